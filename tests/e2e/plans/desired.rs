//! `--desired`. The rules for each kind are tested in the plan crate.

use muster_lab::state::{file, handler, package};
use muster_lab::{Dead, Host, State};
use serde_json::{Value, json};

use super::{STATE, json, shell, shown, write};
use crate::lab;

/// What `-refresh=false` plans for a configuration that matches `state`.
fn no_changes(state: &Value) -> Vec<Value> {
    let entry = |resource: &Value, instance: &Value| {
        let mut values = instance["attributes"].clone();
        values
            .get_mut("triggers")
            .into_iter()
            .for_each(|triggers| *triggers = triggers["value"].take());
        let address = format!(
            "{}.{}[{}]",
            resource["type"].as_str().unwrap(),
            resource["name"].as_str().unwrap(),
            instance["index_key"]
        );
        json!({"address": address, "mode": "managed", "type": resource["type"], "name": resource["name"], "index": instance["index_key"],
               "change": {"actions": ["no-op"], "before": values, "after": values}})
    };
    let resources = state["resources"].as_array().unwrap().iter();
    resources
        .flat_map(|resource| {
            resource["instances"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| entry(resource, it))
        })
        .collect()
}

fn plan(entry: &mut Value, actions: &[&str], unknown: Value) {
    entry["change"]["actions"] = json!(actions);
    entry["change"]["after_unknown"] = unknown;
}

#[test]
#[ignore = "needs the lab"]
fn a_reviewer_sees_what_conn3x_would_do_after_the_refresh() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/etc/motd", "edited\n");
    let moved = lab
        .dead_hosts("moved", 1, Dead::Refusing)
        .remove(0)
        .with("timeout", "1s");
    let mut state = State::default();
    for (host, revision) in [
        (machine.host("web1"), "000000000000000a"),
        (moved, "000000000000000b"),
    ] {
        state.add(
            &host,
            "motd",
            file("/etc/motd", "managed\n").with("revision", revision),
        );
        let triggers = json!({"value": [revision], "type": ["tuple", ["string"]]});
        state.add(
            &host,
            "restart",
            handler()
                .with("revision", revision.replace('0', "1"))
                .with("triggers", triggers),
        );
    }
    state.add(&machine.host("web1"), "old", file("/etc/hostname", "lab\n"));
    state.add(&machine.host("web1"), "sudo", package("sudo", Some("0.1")));
    write(&lab, STATE, state.to_json());

    let mut changes = no_changes(&state.to_json());
    plan(&mut changes[1], &["update"], json!({"revision": true}));
    changes[1]["change"]["after"]["ssh"]["port"] = 2200.into();
    plan(&mut changes[2], &["delete"], json!({}));
    changes[2]["change"]["after"] = Value::Null;
    plan(
        &mut changes[5],
        &["delete", "create"],
        json!({"revision": true, "triggers": [true]}),
    );
    changes[5]["change"]["replace_paths"] = json!([["triggers"]]);
    // With this key, any attempt to reach it would fail the plan.
    let new = Host::new("new1", "127.0.0.1", 1).with("private_key_file", "./absent");
    changes.extend(no_changes(
        &State::of([&new], "motd", &file("/etc/motd", "managed\n")).to_json(),
    ));
    plan(&mut changes[6], &["create"], json!({"revision": true}));
    changes[6]["change"]["before"] = Value::Null;
    write(
        &lab,
        "desired.json",
        json!({"format_version": "1.2", "resource_changes": changes}),
    );

    let actions = || {
        let line = |it: &Value| {
            format!("{} {} {}", it["name"], it["index"], it["change"]["actions"]).replace('"', "")
        };
        Vec::from_iter(
            shown(&lab, "p")["resource_changes"]
                .as_array()
                .unwrap()
                .iter()
                .map(line),
        )
    };
    let run = lab.run("plan --desired desired.json --out p");
    run.assert_ok()
        .assert_says("Warning: Host not reachable during refresh")
        .assert_says("-> 2200");
    run.assert_says(
        r#"~ triggers = ["000000000000000a"] -> [(known after apply)] # forces replacement"#,
    );
    run.assert_says("Plan: 3 to add, 2 to change, 3 to destroy.\nConn3x would destroy 1 resource and replace 2.");
    run.assert_says("Handlers would run `restart nginx` on 2 hosts: moved1, web1");
    let mut expected = vec![
        "site__old web1 [delete]",
        "site__motd moved1 [update]",
        "site__motd new1 [create]",
        "site__motd web1 [update]",
        "site__restart moved1 [delete,create]",
        "site__restart web1 [delete,create]",
    ];
    assert_eq!(actions(), expected);
    assert_eq!(
        shown(&lab, "p")["resource_changes"][5]["change"]["after_unknown"],
        json!({"revision": true, "triggers": [true]})
    );
    lab.run("apply p --state-out next")
        .assert_ok()
        .assert_says("2 steps updated and 0 removed");
    assert_eq!(
        json(&lab, "next")["resources"][1],
        state.to_json()["resources"][1]
    );

    let logins = machine.logins();
    assert_eq!(
        lab.run("plan -refresh=false -detailed-exitcode --desired desired.json --out p")
            .assert_says("No host was read")
            .code,
        2
    );
    expected.retain(|line| !line.contains("web1") || line.contains("old"));
    assert_eq!(
        (actions(), &shown(&lab, "p")["counts"]["unread"]),
        (
            Vec::from_iter(expected.into_iter().map(String::from)),
            &json!(6)
        )
    );
    lab.run("plan next --desired desired.json")
        .assert_fails("made from another state");
    assert_eq!(machine.logins(), logins);
}

/// Files of a configuration, in which `TYPE` and `ARGUMENT` stand for a resource's type and one of its arguments.
const CONFIGURATION: [(&str, &str); 7] = [
    (
        "main.tf",
        r#"resource "TYPE" "plain" { ARGUMENT = "managed" }
        resource "TYPE" "listed" {
          ARGUMENT = <<-TEXT
            ${"}"} lifecycle {
          TEXT
          lifecycle { ignore_changes = [ARGUMENT] }
        }
        resource "TYPE" "commented" {
          ARGUMENT = "managed"
          # lifecycle { ignore_changes = all }
        }
        resource "TYPE" "overridden" { ARGUMENT = "managed" }
        module "local" { source = "./local" }
        module "remote" { source = "git::file://REPOSITORY" }"#,
    ),
    (
        "a_override.tf",
        "resource \"TYPE\" \"overridden\" {\r\nlifecycle { ignore_changes = all }\r\n}",
    ),
    (
        "more.tf.json",
        r#"{"resource": {"TYPE": {"json": {"ARGUMENT": "managed", "lifecycle": {"ignore_changes": ["ARGUMENT"]}}}}}"#,
    ),
    (
        "hidden.tf",
        "resource \"TYPE\" \"hidden\" {\nlifecycle { ignore_changes = all }\n}",
    ),
    (
        "hidden.tofu",
        r#"resource "TYPE" "hidden" { ARGUMENT = "managed" }"#,
    ),
    ("local/main.tf", IGNORING),
    ("repository/main.tf", IGNORING),
];
const IGNORING: &str = r#"resource "TYPE" "plain" {
  ARGUMENT = "managed"
  lifecycle { ignore_changes = [ARGUMENT] }
}"#;

#[test]
#[ignore = "needs the lab"]
fn ignore_changes_prevents_the_same_updates_as_in_opentofu() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/etc/motd", "edited");
    lab.sh("mkdir -p site/local site/repository; cp -p id known_hosts site");
    let repository = lab.path("site/repository");
    let configure = |kind: &str, argument: &str| {
        for (name, text) in CONFIGURATION {
            let text = text
                .replace("TYPE", kind)
                .replace("ARGUMENT", argument)
                .replace("REPOSITORY", repository.to_str().unwrap());
            write(&lab, &format!("site/{name}"), text);
        }
    };
    let updated = |plan: &Value| {
        let changes = plan["resource_changes"].as_array().unwrap().iter();
        let updates = changes.filter(|it| it["change"]["actions"] == json!(["update"]));
        let name = |it: &Value| format!("{} {}", it["module_address"], it["name"]);
        std::collections::BTreeSet::from_iter(updates.map(name))
    };

    // OpenTofu plans from a state in which every argument has drifted.
    configure("terraform_data", "input");
    shell(&lab, "cd site/repository && git init -q && git add . && git -c user.name=a -c user.email=a@localhost commit -qm a && cd .. && tofu init && tofu apply -auto-approve").assert_ok();
    let mut theirs = json(&lab, "site/terraform.tfstate");
    let mut ours = State::of(
        [&machine.host("web1")],
        "motd",
        &file("/etc/motd", "managed"),
    )
    .to_json();
    let step = ours["resources"][0].take();
    let mut steps = Vec::new();
    for resource in theirs["resources"].as_array_mut().unwrap() {
        resource["instances"][0]["attributes"]["input"] =
            json!({"value": "edited", "type": "string"});
        let mut step = step.clone();
        step["name"] = resource["name"].clone();
        step["module"] = resource["module"].clone();
        steps.push(step);
    }
    ours["resources"] = steps.into();
    write(&lab, "site/terraform.tfstate", theirs);
    shell(
        &lab,
        "cd site && tofu plan -refresh=false -out=p && tofu show -json p >../theirs.json",
    )
    .assert_ok();
    let expected = updated(&json(&lab, "theirs.json"));
    assert_eq!(expected.len(), 3, "{expected:?}");

    configure("conn3x_file", "content");
    lab.sh("cp site/repository/main.tf site/.terraform/modules/remote");
    write(&lab, STATE, &ours);
    let mut changes = no_changes(&ours);
    for (change, resource) in changes
        .iter_mut()
        .zip(ours["resources"].as_array().unwrap())
    {
        if let Some(module) = resource["module"].as_str() {
            change["address"] = format!("{module}.{}", change["address"].as_str().unwrap()).into();
            change["module_address"] = module.into();
        }
    }
    write(
        &lab,
        "desired.json",
        json!({"format_version": "1.2", "resource_changes": changes}),
    );
    for line in [
        "muster plan --desired desired.json --config-dir site --out p",
        "cd site && muster plan ../terraform.tfstate --desired ../desired.json --out ../p",
    ] {
        shell(&lab, line).assert_ok().assert_never_says("uncertain");
        assert_eq!(updated(&shown(&lab, "p")), expected);
    }

    let uncertain = |flags: &str, why: &str| {
        lab.run(&format!("plan --desired desired.json --out p {flags}"))
            .assert_says("may be updated in-place\n  # (uncertain: ")
            .assert_says(why);
        let plan = shown(&lab, "p");
        let changes = plan["resource_changes"].as_array().unwrap().iter();
        changes.filter(|it| it["uncertain"] == true).count()
    };
    assert_eq!(uncertain("", "name the configuration with --config-dir"), 8);
    lab.sh("rm -r site/.terraform");
    assert_eq!(
        uncertain("--config-dir site", "the module remote is not installed"),
        1
    );
    lab.run("plan --desired desired.json --json")
        .assert_says(r#""uncertain":true"#);
}
