//! States, baselines and plans.

use muster_lab::state::sha256;
use muster_lab::{Lab, Run};
use serde_json::{Value, json};

use super::{
    assert_has, drifted_machine, item, items, lab_with_fixtures, read_json, unchanged_machine,
};

const MOTD: &str = "keep out\nto production\n";

/// A file of /run/states, which only the lab sees.
fn state(lab: &Lab, name: &str) -> Value {
    lab.sh(&format!("cat /run/states/{name}")).parse().unwrap()
}

/// The attributes of each instance of the resource with this type and name.
fn attributes<'a>(state: &'a mut Value, kind: &str, name: &str) -> Vec<&'a mut Value> {
    let mut resources = state["resources"].as_array_mut().unwrap().iter_mut();
    let resource = resources
        .find(|resource| resource["type"] == kind && resource["name"] == name)
        .unwrap();
    resource["instances"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .map(|instance| &mut instance["attributes"])
        .collect()
}

fn set_content(file: &mut Value, content: &str) {
    file["content"] = content.into();
    file["sha256"] = sha256(content).into();
}

fn check(lab: &Lab, name: &str, flags: &str) -> Run {
    lab.run(&format!(
        "drift /run/states/{name} --report report.json {flags}"
    ))
}

#[test]
#[ignore = "needs the lab"]
fn a_plan_shows_what_was_read() {
    let lab = lab_with_fixtures();
    let shown: Value = lab
        .run("show --json prod.plan")
        .assert_ok()
        .stdout
        .parse()
        .unwrap();
    let summary = json!({
        "complete": false,
        "errored": false,
        "counts": {"unchanged": 1, "changed": 6, "gone": 1, "skipped": 0, "unread": 1},
        "unread": [{"address": r#"conn3x_file.site__motd["db1"]"#, "host": "db1", "cause": "unreachable"}],
        "state": {"lineage": "lab", "serial": 7, "location": "/run/states/prod.tfstate"},
    });
    assert_has(&shown, &summary);

    let update = |attribute: &str, before: Value, after: Value| json!({"actions": ["update"], "before": {attribute: before}, "after": {attribute: after}});
    let motd = update("content", json!("welcome\nto production\n"), json!(MOTD));
    let key = update("mode", json!("0644"), json!("0664"));
    let changes = [
        (
            "conn3x_file.banner",
            update("content", json!("hand-written\n"), json!("defaced\n")),
        ),
        (r#"conn3x_file.site__key["web1"]"#, key.clone()),
        (r#"conn3x_file.site__key["web2"]"#, key),
        (r#"conn3x_file.site__motd["web1"]"#, motd.clone()),
        (r#"conn3x_file.site__motd["web2"]"#, motd),
        (
            r#"conn3x_file.site__report["web1"]"#,
            json!({"actions": ["delete"], "after": null}),
        ),
        (
            r#"conn3x_line.site__port["web1"]"#,
            update("in_sync", json!(true), json!(false)),
        ),
    ];
    assert_eq!(items(&shown["resource_drift"]).len(), changes.len());
    for (address, change) in changes {
        assert_has(
            &item(&shown["resource_drift"], "address", address)["change"],
            &change,
        );
    }
    lab.run("show prod.plan")
        .assert_ok()
        .assert_says("keep out")
        .assert_says("Port 2200")
        .assert_says("db1");
}

#[test]
#[ignore = "needs the lab"]
fn a_plan_applies() {
    let lab = lab_with_fixtures();
    let mut expected = state(&lab, "prod.tfstate");
    expected["serial"] = 8.into();
    expected["resources"]
        .as_array_mut()
        .unwrap()
        .retain(|resource| resource["name"] != "site__report");
    for file in attributes(&mut expected, "conn3x_file", "site__motd") {
        if file["id"] != "db1:motd" {
            set_content(file, MOTD);
        }
    }
    for file in attributes(&mut expected, "conn3x_file", "site__key") {
        file["mode"] = "0664".into();
    }
    set_content(
        attributes(&mut expected, "conn3x_file", "banner")[0],
        "defaced\n",
    );
    attributes(&mut expected, "conn3x_line", "site__port")[0]["in_sync"] = false.into();

    lab.run("apply prod.plan").assert_ok();
    assert_eq!(state(&lab, "prod.tfstate"), expected);
}

#[test]
#[ignore = "needs the lab"]
fn a_plan_over_a_baseline_applies() {
    let lab = lab_with_fixtures();
    lab.run("show baseline.plan")
        .assert_ok()
        .assert_says("workers = 16")
        .assert_says("/srv/conf.d/b.conf");
    let before = state(&lab, "baseline.tfstate");

    lab.run("apply baseline.plan").assert_ok();
    assert_eq!(state(&lab, "baseline.tfstate.backup"), before);
    let after = state(&lab, "baseline.tfstate");
    assert_has(&after, &json!({"serial": 2, "lineage": before["lineage"]}));
    assert_eq!(
        after["outputs"]["muster_baseline"]["value"]["format_version"],
        "2"
    );
    let machine = drifted_machine(&lab);
    check(&lab, "baseline.tfstate", "").assert_clean(12);
    machine.sh("echo 'workers = 8' >/srv/conf.d/a.conf; echo Ubuntu >/srv/issue");
    check(&lab, "baseline.tfstate", "")
        .assert_says("-workers = 16")
        .assert_says("-Debian");
}

#[test]
#[ignore = "needs the lab"]
fn what_a_baseline_did_not_record_is_not_compared_until_an_update() {
    let lab = lab_with_fixtures();
    let machine = unchanged_machine(&lab);
    let before = state(&lab, "baseline.tfstate");
    machine.sh("setfacl -m u:4242:r /srv/issue /srv/conf.d/a.conf");
    let run = check(&lab, "baseline.tfstate", "");
    assert_eq!(
        run.assert_clean(12).stderr.matches("Not recorded").count(),
        1
    );
    assert!(
        run.report["warnings"][0]
            .as_str()
            .unwrap()
            .contains("ACLs, capabilities, numeric owners")
    );
    assert_eq!(state(&lab, "baseline.tfstate"), before);

    machine.sh("echo 'cache = off' >/srv/conf.d/b.conf");
    lab.append("hosts", "web1 ansible_host=127.1.0.1 ansible_port=2222\nweb2 ansible_host=127.1.0.2 ansible_port=2222\n");
    lab.run("baseline update /run/states/baseline.tfstate --inventory hosts --watch watch.toml")
        .assert_ok()
        .assert_says("missing values recorded")
        .assert_never_says("watched");
    machine.sh("setfacl -b /srv/issue /srv/conf.d/a.conf");
    let run = check(&lab, "baseline.tfstate", "");
    let differences = run.report["differences"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["host"] == "web1");
    assert_eq!(
        Vec::from_iter(differences.map(|it| {
            format!("{} {}", it["address"], it["changes"][0]["attribute"]).replace(['"', '\\'], "")
        })),
        [
            "conn3x_file.muster_baseline__files[web1//srv/issue] acl",
            "muster_glob.muster_baseline__files[web1//srv/conf.d/*.conf] acl",
            "muster_glob.muster_baseline__files[web1//srv/conf.d/*.conf] content",
        ]
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_baseline_is_clean_until_its_machine_changes() {
    let lab = lab_with_fixtures();
    let machine = unchanged_machine(&lab);
    check(&lab, "baseline.tfstate", "").assert_clean(12);

    machine.sh("cd /srv; echo 'workers = 8' >conf.d/a.conf; echo Ubuntu >issue; touch conf.d/d.conf not-yet
                echo other >/etc/hostname; chmod 775 conf.d; usermod --shell /bin/bash keeper");
    let run = check(&lab, "baseline.tfstate", "");
    assert_has(&run.report["counts"], &json!({"changed": 12, "unread": 0}));
    assert_eq!(run.code, 2);
    for words in [
        "-workers = 4",
        "+workers = 8",
        "-Debian",
        "+Ubuntu",
        "/srv/conf.d/d.conf",
        "0775",
        "/bin/bash",
    ] {
        run.assert_says(words);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_baseline_sees_the_return_of_a_file_whose_removal_was_accepted() {
    let lab = lab_with_fixtures();
    let machine = unchanged_machine(&lab);
    machine.sh("rm /srv/issue");
    lab.run("plan /run/states/baseline.tfstate --out baseline.plan")
        .assert_ok();
    lab.run("apply baseline.plan")
        .assert_says("recorded as absent");
    check(&lab, "baseline.tfstate", "").assert_clean(12);
    machine.sh("echo Ubuntu >/srv/issue");
    check(&lab, "baseline.tfstate", "").assert_says("+ file:/srv/issue  added");
}

#[test]
#[ignore = "needs the lab"]
fn a_baseline_still_names_the_host_that_it_left_out() {
    let lab = lab_with_fixtures();
    let _machine = unchanged_machine(&lab);
    let run = check(&lab, "left-out.tfstate", "");
    run.assert_finds(&["muster_baseline.left_out@db1 unread:not_recorded"]);
    assert_eq!(run.report["unread"][0]["host"], "db1");
    assert_has(
        &run.report["counts"],
        &json!({"unchanged": 6, "changed": 0, "gone": 0}),
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_waiver_file_accepts_the_same_drift() {
    let lab = lab_with_fixtures();
    let _machine = drifted_machine(&lab);
    check(&lab, "prod.tfstate", "--waivers waivers.toml");
    let report = read_json(&lab, "report.json");
    let waiver = |host: &str| {
        &item(
            &report["drift"],
            "address",
            &format!(r#"conn3x_file.site__key["{host}"]"#),
        )["waiver"]
    };
    assert_has(waiver("web1"), &json!({"status": "active", "owner": "ops"}));
    assert_eq!(*waiver("web2"), Value::Null);
    assert_eq!(report["waived"], 1);
}
