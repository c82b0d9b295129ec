//! Beside the real OpenTofu, an S3 server and conftest.

use muster_lab::{Dead, Lab, Process, State, eventually};
use serde_json::{Value, json};

use super::backend::Backend;
use super::{STATE, drifted, finish, json, read, shell, shown, start, write};
use crate::{hostname, lab};

const LEFT: &str = "conn3x_file.site__clean[\"web1\"]\nconn3x_file.site__motd[\"web1\"]\n";
const REMOVE: &str = "tofu state rm -no-color conn3x_file.site__clean";
/// Its apply holds the lock until the file `open` exists.
const GATE: &str = r#"resource "terraform_data" "gate" {
  provisioner "local-exec" { command = "touch held; until [ -e open ]; do sleep 0.1; done" }
}"#;
const ENCRYPTION: &str = r#"
key_provider "pbkdf2" "team" { passphrase = "a \"long\" enough passphrase" }
method "aes_gcm" "team" { keys = key_provider.pbkdf2.team }
state { method = method.aes_gcm.team }"#;

fn push_drifted(lab: &Lab, run: impl Fn(&str) -> muster_lab::Run) -> muster_lab::Machine<'_> {
    let machine = lab.machine().start();
    write(lab, "first", drifted(&machine).to_json());
    run("tofu init && tofu state push first").assert_ok();
    machine
}

fn has_recorded_the_edit(pulled: &str) -> bool {
    pulled.parse::<Value>().unwrap()["resources"]
        .as_array()
        .unwrap()
        .iter()
        .any(|it| it["instances"][0]["attributes"]["content"] == "edited\n")
}

#[test]
#[ignore = "needs the lab"]
fn it_reads_what_muster_wrote_plain_or_encrypted() {
    for encryption in ["", ENCRYPTION] {
        let lab = lab();
        write(&lab, "encryption", encryption);
        let run = |line: &str| {
            shell(
                &lab,
                &format!("export TF_ENCRYPTION=\"$(cat encryption)\"; {line}"),
            )
        };
        let _machine = push_drifted(&lab, run);
        let copy = run("muster plan --out p && muster apply p --state-out next");
        if !encryption.is_empty() {
            copy.assert_fails("--state-out - | conn3x state push -");
            assert!(!lab.path("next").exists());
            run("muster apply p --state-out next --plain-text").assert_ok();
        }
        assert!(has_recorded_the_edit(&read(&lab, "next")));
        run("muster apply p").assert_ok();
        assert_eq!(run("tofu state list").stdout, LEFT);
        assert!(has_recorded_the_edit(&run("tofu state pull").stdout));
        if encryption.is_empty() {
            continue;
        }
        assert_eq!(
            json(&lab, STATE)["serial"],
            json(&lab, "terraform.tfstate.backup")["serial"]
                .as_u64()
                .unwrap()
                + 1
        );
        assert!(!(read(&lab, STATE) + &read(&lab, "terraform.tfstate.backup")).contains("site__"));
        lab.run("show p")
            .assert_fails("is encrypted with a passphrase");
        shell(&lab, "MUSTER_STATE_PASSPHRASE=wrong muster drift").assert_fails("does not open it");
        write(
            &lab,
            "passphrase",
            "\u{feff}a \"long\" enough passphrase\r\n",
        );
        lab.run("show p --passphrase-file passphrase")
            .assert_says("has been deleted");
        write(&lab, "passphrase", "a \"long\" enough passphrase  \n \n");
        lab.run("drift --passphrase-file passphrase").assert_ok();
        write(
            &lab,
            "kms",
            json!({"meta": {"key_provider.aws_kms.k": "e30="}, "encrypted_data": "", "encryption_version": "v0"}),
        );
        lab.run("drift kms")
            .assert_fails("aws_kms")
            .assert_says("--state-command");
    }
}

/// Waits until `process` has the state open, which it does before it asks for the lock.
fn has_opened(process: &Process) {
    eventually("the state is open", || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap();
        descriptors.flatten().any(|it| {
            it.path()
                .read_link()
                .is_ok_and(|path| path.ends_with(STATE))
        })
    });
}

#[test]
#[ignore = "needs the lab"]
fn it_waits_for_the_lock_on_a_file_and_loses_no_write() {
    let lab = lab();
    let _machine = push_drifted(&lab, |line| shell(&lab, line));
    lab.run("plan --out p").assert_ok();
    // The first flush is the backup's, under the lock.
    let apply = start(
        &lab,
        "exec strace -D -o /dev/null -e inject=fsync:signal=STOP:when=1 muster apply p",
    );
    eventually("muster holds the lock", || {
        lab.path(".terraform.tfstate.lock.info").exists()
    });
    shell(&lab, REMOVE).assert_fails("muster apply");
    let waiting = start(
        &lab,
        "exec tofu state rm -lock-timeout=1m conn3x_file.site__clean",
    );
    has_opened(&waiting);
    apply.signal("CONT");
    finish(&lab, apply).assert_ok();
    finish(&lab, waiting).assert_ok();
    assert_eq!(
        shell(&lab, "tofu state list").stdout,
        "conn3x_file.site__motd[\"web1\"]\n"
    );
    assert!(has_recorded_the_edit(&read(&lab, STATE)));
}

#[test]
#[ignore = "needs the lab"]
fn muster_waits_for_its_lock_on_a_file() {
    let lab = lab();
    write(&lab, "main.tf", "resource \"terraform_data\" \"first\" {}");
    shell(&lab, "tofu apply -auto-approve").assert_ok();
    write(&lab, "gate.tf", GATE);
    let holder = start(&lab, "exec tofu apply -auto-approve");
    eventually("OpenTofu holds the lock", || lab.path("held").exists());
    // Only a plan with a configuration takes a state without host steps.
    shell(
        &lab,
        "tofu plan -lock=false -out=planned && tofu show -json planned >desired",
    )
    .assert_ok();
    lab.run("plan --desired desired --out p").assert_ok();
    lab.run("apply p")
        .assert_fails("is locked by root@lab")
        .assert_says("OperationTypeApply");
    lab.run("apply p -lock-timeout=1s")
        .assert_fails("is locked by");
    lab.run("apply p -lock=false").assert_ok();
    let waiting = start(
        &lab,
        "exec strace -D -o trace -e trace=fcntl muster apply p -lock-timeout=1m",
    );
    eventually("muster waits", || {
        std::fs::read_to_string(lab.path("trace")).is_ok_and(|it| it.contains("EAGAIN"))
    });
    write(&lab, "open", "");
    finish(&lab, holder).assert_ok();
    finish(&lab, waiting).assert_fails("it is stale");
}

#[test]
#[ignore = "needs the lab"]
fn each_respects_the_lock_of_the_other_on_http() {
    let lab = lab();
    let backend = Backend::start(&lab);
    let address = &backend.address;
    let block = format!(
        "address = \"{address}\"\nlock_address = \"{address}\"\nunlock_address = \"{address}\""
    );
    write(
        &lab,
        "main.tf",
        format!("terraform {{\nbackend \"http\" {{\n{block}\n}}\n}}"),
    );
    let begin = |line: &str| {
        start(
            &lab,
            &format!("export TF_HTTP_USERNAME=ci TF_HTTP_PASSWORD=hunter2; {line}"),
        )
    };
    let run = |line: &str| finish(&lab, begin(line));
    let _machine = push_drifted(&lab, run);
    lab.run(&format!("drift {address}"))
        .assert_fails("TF_HTTP_USERNAME");
    assert_eq!(
        lab.run(&format!("drift {}", address.replace("//", "//ci:hunter2@")))
            .assert_never_says("hunter2")
            .code,
        2
    );

    // `holder` is kept at its write until `waiter` has been refused the lock.
    let contend = |holder: &str, waiter: &str, refusal: &str| {
        run(&format!("muster plan {address} --out p")).assert_ok();
        backend.store().is_stalled = true;
        let holding = begin(holder);
        eventually("the lock is taken", || backend.store().lock.is_some());
        run(&waiter.replace("WAIT", "")).assert_fails(refusal);
        let refusals = backend.store().refusals;
        let waiting = begin(&waiter.replace("WAIT", "-lock-timeout=1m"));
        eventually("the lock is refused", || {
            backend.store().refusals > refusals
        });
        backend.store().is_stalled = false;
        finish(&lab, holding).assert_ok();
        finish(&lab, waiting)
    };
    contend(REMOVE, "muster apply p WAIT", "is locked by root@lab").assert_fails("it is stale");
    contend(
        "muster apply p",
        "tofu state rm WAIT conn3x_file.site__motd",
        "already locked",
    )
    .assert_ok();
    assert_eq!(
        (
            run("tofu state list").stdout.as_str(),
            backend.store().lock.clone()
        ),
        ("", None)
    );
    assert!(read(&lab, "p.backup").contains("site__gone"));
}

#[test]
#[ignore = "needs the lab"]
fn muster_reads_the_state_that_it_put_on_s3() {
    let lab = lab();
    let keys = json!([{"accessKey": "ci", "secretKey": "hunter2"}]);
    write(
        &lab,
        "s3.json",
        json!({"identities": [{"name": "ci", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}]}),
    );
    lab.sh("mkdir data; weed server -dir=data -ip=127.0.0.1 -s3 -s3.config=s3.json -master.telemetry=false -master.raftHashicorp -master.volumeSizeLimitMB=10 -volume.max=20 >weed.log 2>&1 &");
    eventually("the bucket exists", || {
        shell(
            &lab,
            "ss -Hltn sport = 8333 | grep . && echo s3.bucket.create -name states | weed shell -master=127.0.0.1:9333",
        )
        .stdout
        .contains("created bucket")
    });
    let skips = [
        "skip_credentials_validation",
        "skip_requesting_account_id",
        "skip_metadata_api_check",
        "use_path_style",
    ];
    let settings = skips.map(|name| format!("{name} = true\n")).concat();
    write(
        &lab,
        "main.tf",
        format!(
            "terraform {{\nbackend \"s3\" {{\nbucket = \"states\"\nkey = \"env:/a b+c.tfstate\"\n{settings}}}\n}}"
        ),
    );
    let variables = "AWS_ACCESS_KEY_ID=ci AWS_SECRET_ACCESS_KEY=hunter2 AWS_REGION=eu-west-1 AWS_ENDPOINT_URL_S3=http://127.0.0.1:8333";
    let run = |line: &str| {
        shell(
            &lab,
            &format!("export {variables}; s3='s3://states/env:/a b+c.tfstate'; {line}"),
        )
    };
    let _machine = push_drifted(&lab, run);

    assert_eq!(
        run("muster drift \"$s3\"")
            .assert_says("Drift found in 2 resources")
            .code,
        2
    );
    run("AWS_SECRET_ACCESS_KEY=wrong muster drift \"$s3\"")
        .assert_fails("403 Forbidden (SignatureDoesNotMatch)");
    run("muster drift s3://states/absent").assert_fails("NoSuchKey");
    run("muster plan \"$s3\" --out p && muster apply p").assert_fails("--state-out");
    run("muster apply p --state-out - | tofu state push -").assert_ok();
    assert_eq!(run("tofu state list").stdout, LEFT);
    run("muster drift \"$s3\"").assert_ok();
    run("muster apply p --state-out next").assert_fails("it is stale");

    run("tofu workspace new prod && tofu state push first && cp first terraform.tfstate")
        .assert_ok();
    run("muster drift").assert_says("Drift found in 2 resources");
    run("muster drift \"$s3\"").assert_ok();
    run("muster drift \"$s3\" --workspace prod").assert_says("Drift found in 2 resources");
    // Only the backend is set up again: OpenTofu has no provider for the steps that the state now holds.
    run("rm terraform.tfstate && tofu workspace select default && tofu init -reconfigure -backend-config=workspace_key_prefix=teams/web").assert_says("Successfully configured the backend");
    run("tofu workspace new test && tofu state push first").assert_ok();
    run("muster drift \"$s3\" --workspace test").assert_says("Drift found in 2 resources");
}

#[test]
#[ignore = "needs the lab"]
fn its_own_changes_to_other_resources_pass_through() {
    let lab = lab();
    let resource =
        |name: &str, body: &str| format!("resource \"terraform_data\" \"{name}\" {{\n{body}\n}}\n");
    let configure = |input: &str, extra: &str| {
        let first = resource(
            "z",
            &format!(
                "count = 1\ninput = {{ a = [{input}], b = sensitive(\"hunter{input}\") }}\ntriggers_replace = {input}"
            ),
        );
        write(
            &lab,
            "main.tf",
            first + &resource("a", "input = [terraform_data.z[0].id, 1]") + &resource(extra, ""),
        );
    };
    configure("1", "old");
    shell(&lab, "tofu apply -auto-approve").assert_ok();
    configure("2", "new");
    shell(
        &lab,
        "tofu plan -refresh=false -out=theirs && tofu show -json theirs >desired.json",
    )
    .assert_ok();
    lab.run("plan --desired desired.json --out p")
        .assert_says("Plan: 2 to add, 1 to change, 2 to destroy.");

    let (ours, theirs) = (
        shown(&lab, "--show-sensitive p"),
        json(&lab, "desired.json"),
    );
    let ours = ours["resource_changes"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(ours.iter().map(|it| &it["name"])),
        ["old", "z", "a", "new"]
    );
    for their in theirs["resource_changes"].as_array().unwrap() {
        let our = ours
            .iter()
            .find(|it| it["address"] == their["address"])
            .unwrap();
        for field in [
            "/index",
            "/action_reason",
            "/provider_name",
            "/change/actions",
            "/change/before",
            "/change/after",
            "/change/replace_paths",
        ] {
            assert_eq!(our.pointer(field), their.pointer(field), "{field}");
        }
    }
    shell(&lab, "tofu apply theirs").assert_ok();
    lab.run("plan --desired desired.json")
        .assert_fails("made from another state");
}

#[test]
#[ignore = "needs the lab"]
fn the_example_policy_passes_only_a_complete_plan_without_drift() {
    let lab = lab();
    let machine = lab.machine().start();
    let verdict = |state: &State| {
        write(&lab, STATE, state.to_json());
        let policy = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/policy");
        shell(
            &lab,
            &format!(
                "muster plan --out p >/dev/null && muster show --json p | conftest test --policy '{policy}' --parser json -"
            ),
        )
    };
    let mut state = State::of([&machine.host("web1")], "name", &hostname());
    verdict(&state).assert_ok();
    verdict(&drifted(&machine)).assert_fails("site__motd[\"web1\"] has drifted");
    state.add(
        &lab.dead_hosts("down", 1, Dead::Refusing)
            .remove(0)
            .with("timeout", "1s"),
        "name",
        hostname(),
    );
    verdict(&state).assert_fails("was not read (unreachable)");
}
