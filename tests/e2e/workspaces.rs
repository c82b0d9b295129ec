//! Without a named state, muster reads the one that OpenTofu would.

mod encryption;
mod servers;

use muster_lab::{Host, Lab, State};

use crate::plans::shell;
use crate::{hostname, lab};

/// Gives the selected workspace a state whose only host is called `on-NAME`.
fn push(lab: &Lab, variables: &str, name: &str) {
    let host = Host::new(&format!("on-{name}"), "127.0.0.1", 22);
    let state = State::of([&host], "name", &hostname());
    std::fs::write(lab.path("pushed"), state.to_json().to_string()).unwrap();
    shell(lab, &format!("{variables} tofu state push pushed")).assert_ok();
}

#[track_caller]
fn assert_both_read(lab: &Lab, variables: &str, name: &str) {
    for command in ["tofu state list", "muster explain"] {
        shell(lab, &format!("{variables} {command}"))
            .assert_ok()
            .assert_says(&format!("on-{name}"));
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_selected_workspace_is_read() {
    let own_paths = "terraform {\n  backend \"local\" {\n    path = \"a/main\"\n    workspace_dir = \"b\"\n  }\n}\n";
    for (configuration, variables) in [("", ""), (own_paths, ""), (own_paths, "TF_DATA_DIR=data")] {
        let lab = lab();
        let run = |line: &str| shell(&lab, &format!("{variables} {line}"));
        lab.append("main.tf", configuration);
        run("tofu init").assert_ok();
        push(&lab, variables, "default");
        assert_both_read(&lab, variables, "default");
        for name in ["test", "prod"] {
            run(&format!("tofu workspace new {name}")).assert_ok();
            push(&lab, variables, name);
        }
        assert_both_read(&lab, variables, "prod");
        assert_both_read(&lab, &format!("TF_WORKSPACE=test {variables}"), "test");
        assert_both_read(
            &lab,
            &format!("TF_WORKSPACE=default {variables}"),
            "default",
        );

        run("TF_WORKSPACE=test muster drift --workspace default").assert_says("on-default");
        run("muster plan --workspace test").assert_says("on-test");
        run("muster explain --workspace test --state-command 'tofu state pull'")
            .assert_says("on-test");
        run("TF_WORKSPACE=test muster explain pushed").assert_says("on-prod");
        run("muster explain pushed --workspace test").assert_fails("has no workspaces");
        run("muster drift --workspace typo").assert_fails("the workspace typo has no state");
        run("TF_WORKSPACE=../a muster drift").assert_fails("is no name of a workspace");
        run("muster drift --report $(find . -path '*/prod/terraform.tfstate')")
            .assert_fails("the file that this command reads");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_stale_file_does_not_stand_in_for_a_backend() {
    let lab = lab();
    let backend = crate::plans::backend::Backend::start(&lab);
    push(&lab, "", "stale");
    lab.append("main.tf", "terraform {\n  backend \"http\" {}\n}\n");
    shell(&lab, "tofu state list").assert_fails("Backend initialization required");
    lab.run("drift")
        .assert_fails("`http` backend that is not initialised");

    let variables = format!(
        "TF_HTTP_ADDRESS={0} TF_HTTP_LOCK_ADDRESS={0} TF_HTTP_UNLOCK_ADDRESS={0} TF_HTTP_USERNAME=ci TF_HTTP_PASSWORD=hunter2",
        backend.address
    );
    shell(
        &lab,
        &format!("mv terraform.tfstate stale; {variables} tofu init && mv stale terraform.tfstate"),
    )
    .assert_ok();
    lab.run("drift").assert_fails("Set TF_HTTP_ADDRESS");
    lab.sh("mv terraform.tfstate stale");
    push(&lab, &variables, "backend");
    lab.sh("mv stale terraform.tfstate");
    assert_both_read(&lab, &variables, "backend");
    lab.sh("sed -i s/http/pg/ main.tf .terraform/terraform.tfstate");
    for command in ["drift", "plan", "explain"] {
        lab.run(command)
            .assert_fails("in the `pg` backend")
            .assert_says("--state-command");
    }
    lab.run("explain terraform.tfstate").assert_says("on-stale");
}
