use muster_drift::Redactor;
use muster_proto::Step;
use serde_json::{Value, json};

use super::*;

fn ssh(host: &str) -> Value {
    json!({"host": host, "user": "deploy"})
}

fn ssh_with(host: &str, setting: &str, value: impl Into<Value>) -> Value {
    let mut block = ssh(host);
    block[setting] = value.into();
    block
}

/// `address` is a type and a name. Each mark is a path with dots.
fn resource(address: &str, key: Option<&str>, attributes: Value, marks: &[&str]) -> Value {
    let (kind, name) = address.split_once('.').unwrap();
    let step = |(position, part): (usize, &str)| match (position, part.parse::<u64>()) {
        (0, _) => json!({"type": "get_attr", "value": part}),
        (_, Ok(index)) => json!({"type": "index", "value": {"value": index, "type": "number"}}),
        _ => json!({"type": "index", "value": {"value": part, "type": "string"}}),
    };
    let paths = Vec::from_iter(
        marks
            .iter()
            .map(|mark| Vec::from_iter(mark.split('.').enumerate().map(step))),
    );
    json!({"mode": "managed", "type": kind, "name": name,
           "instances": [{"index_key": key, "attributes": attributes, "sensitive_attributes": paths}]})
}

fn by_hand(name: &str, ssh: Value, marks: &[&str]) -> Value {
    resource(
        &format!("conn3x_file.{name}"),
        None,
        json!({"ssh": ssh}),
        marks,
    )
}

fn keyed(address: &str, key: &str, host: &str) -> Value {
    resource(address, Some(key), json!({"ssh": ssh(host)}), &[])
}

fn compiled(resources: &[Value], selection: &Selection) -> Manifest {
    let outputs = json!({"token": {"value": "of-an-output", "sensitive": true}, "plain": {"value": "of-a-plain-output"}});
    let state =
        json!({"version": 4, "lineage": "test", "resources": resources, "outputs": outputs});
    let file = StateFile::from_text("state", state.to_string());
    compile(&file, selection, &[], SshConfigs::LOCAL)
        .unwrap()
        .manifest
}

fn limit(pattern: &str) -> Selection {
    Selection::Limit(pattern.parse().unwrap())
}

fn sorted_steps(manifest: &Manifest) -> Vec<Step> {
    let mut steps = Vec::from_iter(manifest.steps().cloned());
    steps.sort_by(|a, b| a.address.cmp(&b.address));
    steps
}

#[test]
fn each_route_is_one_host_whose_name_selects_it() {
    let state = [
        by_hand("a", ssh("alone"), &[]),
        by_hand("b", ssh_with("ALONE", "user", "root"), &[]),
        by_hand("c", ssh("10.0.0.1"), &[]),
        by_hand("d", ssh_with("10.0.0.1", "port", 2222), &[]),
        by_hand("e", ssh("fd00::5"), &[]),
        by_hand("f", ssh_with("fd00::5", "port", 2222), &[]),
        by_hand("g", ssh("web1"), &[]),
        by_hand("h", ssh("hidden"), &[]),
        by_hand("i", ssh("hidden"), &["ssh.host"]),
        by_hand("j", Value::Null, &[]),
        by_hand("k", json!({}), &[]),
        by_hand("l", json!({"host": "no-user"}), &[]),
        keyed("conn3x_file.m__m", "web1", "10.0.0.9"),
        by_hand("n", ssh_with("inner", "jump_hosts", ["east"]), &[]),
        by_hand("o", ssh_with("inner", "jump_hosts", ["west"]), &[]),
        by_hand("p", ssh_with("inner", "proxy_command", ["nc", "%h"]), &[]),
    ];
    let steps = sorted_steps(&compiled(&state, &Selection::All));
    let names = Vec::from_iter(steps.iter().map(|step| step.host.as_str()));
    assert_eq!(
        names[..13].join(" "),
        "alone alone 10.0.0.1:22 10.0.0.1:2222 [fd00::5]:22 [fd00::5]:2222 web1:22 conn3x_file.h conn3x_file.h \
         conn3x_file.j conn3x_file.k no-user web1"
    );
    assert!(names[13..].iter().all(|name| name.starts_with("inner-")));
    for step in &steps {
        let same_id = steps.iter().filter(|other| other.host_id == step.host_id);
        let selected = compiled(&state, &limit(&format!("={}", step.host)));
        assert_eq!(sorted_steps(&selected), Vec::from_iter(same_id.cloned()));
    }
}

#[test]
fn a_slash_is_part_of_a_name_where_the_state_can_tell() {
    let state = [
        keyed("conn3x_file.s__a", "eu/db1", "10.0.0.1"),
        keyed("conn3x_file.s__b", "eu/db1/jq", "10.0.0.1"),
        keyed("conn3x_file.s__c", "eu/db2//etc/motd", "10.0.0.2"),
        keyed("conn3x_file.s__d", "eu", "10.0.0.3"),
        keyed("conn3x_file.s__e", "eu/jq", "10.0.0.3"),
        keyed("conn3x_file.s__f", "us/a/1/x", "10.0.1.1"),
        keyed("conn3x_file.s__g", "us/a/2/x", "10.0.1.2"),
        keyed("conn3x_file.s__h", "web1/curl", "10.0.2.1"),
        keyed("conn3x_file.s__i", "web1/jq", "10.0.2.1"),
    ];
    let steps = sorted_steps(&compiled(&state, &Selection::All));
    assert_eq!(
        Vec::from_iter(
            steps
                .iter()
                .map(|step| format!("{}|{}", step.host, step.item))
        )
        .join(" "),
        "eu/db1| eu/db1|jq eu/db2|/etc/motd eu| eu|jq us/a/1|x us/a/2|x web1|curl web1|jq"
    );
    assert_eq!(sorted_steps(&compiled(&state, &limit("=eu"))), steps[3..5]);
    assert_eq!(
        sorted_steps(&compiled(&state, &limit("=eu/db2"))),
        steps[2..3]
    );
}

#[test]
fn secrets_come_from_the_whole_state_and_spare_its_vocabulary() {
    let block = json!({"host": "marked-host", "user": "plain-login", "private_key_file": "plain-key",
                       "jump_hosts": ["me@marked-gate:22"], "proxy_command": ["ncat", "--auth=marked-proxy"]});
    let state = [
        keyed("conn3x_file.s__selected", "web1", "10.0.0.1"),
        by_hand("route", block, &["ssh"]),
        by_hand("login", ssh("plain-host"), &["ssh.user"]),
        resource(
            "conn3x_command.map",
            None,
            json!({"environment": {"A": "marked-entry", "B": "plain-entry"}, "argv": ["plain-word", "marked-word"],
                   "stdout": "done", "stderr": "marked-output", "owner": "plain-owner", "unless": "true",
                   "triggers": {"value": {"k": "marked-trigger"}, "type": ["object", {"k": "plain-type"}]}}),
            &["environment.A", "argv.1", "owner", "unless", "triggers"],
        ),
        resource(
            "conn3x_script.s",
            None,
            json!({"args": r#"{"a": ["marked\"arg"]}"#}),
            &["args"],
        ),
        resource(
            "conn3x_container.c",
            None,
            json!({"env": {"P": "marked-env"}, "image": "plain-image"}),
            &[],
        ),
        resource(
            "random_password.p",
            None,
            json!({"result": "marked-result", "hint": "short", "env": "plain-env"}),
            &["result", "hint"],
        ),
    ];
    let manifest = compiled(&state, &limit("web1"));
    assert_eq!(manifest.secrets, compiled(&state, &Selection::All).secrets);
    let redactor = Redactor::of(&manifest);
    let secrets = "marked-host marked-gate --auth=marked-proxy marked-entry marked-word marked-output marked-trigger \
                   marked\"arg marked-env marked-result of-an-output";
    for secret in secrets.split(' ') {
        assert_eq!(redactor.mask(secret), muster_drift::REDACTED, "{secret}");
    }
    let plain = "plain-login plain-key ncat plain-host deploy plain-entry plain-word done plain-owner true plain-type \
                 object plain-image short plain-env of-a-plain-output";
    assert_eq!(redactor.mask(plain), plain);
}

#[test]
fn a_secret_file_is_secret_for_every_step_of_its_host() {
    let keepers = [
        (
            "conn3x_file",
            json!({"content_hmac": "hmac-sha256:1:2"}),
            "content_wo",
        ),
        ("conn3x_file", json!({"content": "x"}), "content"),
        ("conn3x_file", json!({"sha256": "x"}), "sha256"),
        ("conn3x_line", json!({"line": "x"}), "line"),
        ("conn3x_ini", json!({"value": "x"}), "value"),
        ("conn3x_block", json!({"block": "x"}), "block"),
        ("conn3x_cron", json!({"name": "job", "job": "x"}), "job"),
    ];
    let file = |name: &str, key: &str, host: &str, path: &str| {
        let attributes = json!({"ssh": ssh_with(host, "become", true), "path": path, "content": "stored", "sha256": "1"});
        resource(
            &format!("conn3x_file.s__{name}"),
            Some(key),
            attributes,
            &[],
        )
    };
    for (kind, mut attributes, mark) in keepers {
        attributes["ssh"] = ssh("10.0.0.1");
        attributes["path"] = "/etc//cron.d/./job".into();
        let state = [
            file("a_other_host", "web2", "10.0.0.2", "/etc/cron.d/job"),
            file("b_other_path", "web1", "10.0.0.1", "/etc/cron.d/other"),
            file("c_same_name", "web1", "10.0.0.3", "/etc/cron.d/job"),
            file(
                "d_same_address",
                "alias",
                "10.0.0.1",
                "/etc/x/../cron.d/job",
            ),
            resource(
                "conn3x_cron.s__generated",
                Some("web1"),
                json!({"ssh": ssh("10.0.0.1"), "name": "job"}),
                &[],
            ),
            resource(
                &format!("{kind}.s__keeper"),
                Some("web1"),
                attributes,
                &[mark],
            ),
        ];
        let keeper = format!("{kind}.s__keeper").parse().unwrap();
        let manifest = compiled(&state, &Selection::Excludes(vec![keeper]));
        let steps = sorted_steps(&manifest);
        let is_secret = Vec::from_iter(steps.iter().map(|step| step.sensitive == ["content"]));
        assert_eq!(is_secret, [true, false, false, true, true], "{mark}");
        assert_eq!(manifest.attributes(&steps[1])["content"], "stored");
        assert_eq!(
            manifest.attributes(&steps[3])["content"],
            muster_drift::REDACTED
        );
    }
}
