//! What `ansible-inventory` cannot vouch for. `tests/e2e/baseline/inventories.rs` has the rest.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// The first file is the inventory. Each host's `ssh` block without its nulls, or why it has none.
fn open_with(
    files: &[(&str, &str)],
    defaults: impl FnOnce(&Path) -> Defaults,
) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let inventory = Inventory::open(&folder.path().join(files[0].0), &defaults(folder.path()));
    let describe = |host: Host| match host.ssh {
        Ok(block) => (
            host.name,
            block
                .into_iter()
                .filter(|(_, it)| !it.is_null() && *it != false)
                .collect(),
        ),
        Err(unread) => (host.name, Value::from(unread.detail)),
    };
    let hosts: Value = inventory
        .map_err(|error| format!("{error:#}"))?
        .hosts
        .into_iter()
        .map(describe)
        .collect();
    Ok(serde_json::from_str(
        &hosts
            .to_string()
            .replace(folder.path().to_str().unwrap(), "DIR"),
    )
    .unwrap())
}

fn open(files: &[(&str, &str)]) -> Result<Value, String> {
    open_with(files, |_| Defaults::default())
}

#[test]
fn a_list_loses_no_host() {
    let list = "\u{feff}# fleet\r\nweb[1:2]  # two\r\n\r\nssh://me@db:2222\rme@[::1]:23\nbox:1\nbox:2\nweb1\n";
    let expected = json!({
        "web1": {"host": "web1"}, "web2": {"host": "web2"}, "db": {"host": "db", "port": 2222, "user": "me"},
        "::1": {"host": "::1", "port": 23, "user": "me"},
        "box:1": {"host": "box", "port": 1}, "box:2": {"host": "box", "port": 2},
    });
    assert_eq!(open(&[("hosts", list)]), Ok(expected));
}

#[test]
fn an_ssh_config_gives_its_plain_names() {
    let config = "ServerAliveInterval=9\nhost Web1 db* !x\n  User me\nMatch host y\n  Port 2\nHost *\n  User other\nHOST=gate\n";
    let block = |name: &str| json!({"host": name, "ssh_config_file": "DIR/config"});
    let defaults = |_: &Path| Defaults {
        user: Some("unused".into()),
        ..Defaults::default()
    };
    assert_eq!(
        open_with(&[("config", config)], defaults),
        Ok(json!({"Web1": block("Web1"), "gate": block("gate")}))
    );
}

#[test]
fn ssh_arguments_become_routes() {
    let own = |folder: &Path| Defaults {
        ssh_config: Some(format!("{}/own", folder.display())),
        ..Defaults::default()
    };
    for (arguments, setting, expected) in [
        (
            "-o ProxyJump=me@a:2,b",
            "jump_hosts",
            json!(["me@a:2", "b:22"]),
        ),
        (
            "-4C -Jgate -o ProxyJump=later",
            "jump_hosts",
            json!(["ops@127.0.0.9:22"]),
        ),
        (
            r#"-o "proxyjump [::1]:2""#,
            "jump_hosts",
            json!(["[::1]:2"]),
        ),
        (
            r#"-o ProxyCommand="ssh -qW %h:%p -p 2 -l me a""#,
            "jump_hosts",
            json!(["me@a:2"]),
        ),
        (
            r#"-oProxyCommand="ssh -i k -W %h:%p a""#,
            "proxy_command",
            json!(["ssh", "-i", "k", "-W", "%h:%p", "a"]),
        ),
        ("-o ProxyJump=none", "jump_hosts", json!([])),
        (
            "-i key -o UserKnownHostsFile=/dev/null",
            "private_key_file",
            json!("key"),
        ),
    ] {
        let inventory =
            format!("all:\n  hosts:\n    h:\n      ansible_ssh_common_args: '{arguments}'\n");
        let hosts = open_with(
            &[
                ("hosts", &inventory),
                ("own", "Host gate\n HostName 127.0.0.9\n User ops\n"),
            ],
            own,
        );
        assert_eq!(
            hosts,
            Ok(json!({"h": {"host": "h", setting: expected}})),
            "{arguments}"
        );
    }
}

#[test]
fn what_muster_cannot_follow_is_named_and_costs_only_its_host() {
    let inventory = "fine other='{{ x }}'\ntemplated ansible_host='{{ x }}'\nvaulted\nsealed\nlocal ansible_connection=local\n\
        su ansible_become=yes ansible_become_method=su\npassword ansible_ssh_pass=hunter2\n\
        sudo ansible_become=true ansible_become_pass=hunter2";
    let hosts = open(&[
        ("hosts", inventory),
        (
            "host_vars/vaulted.yml",
            "ansible_user: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  00\n",
        ),
        ("host_vars/sealed/vault", "$ANSIBLE_VAULT;1.1;AES256\n00\n"),
    ]);
    let expected = json!({
        "fine": {"host": "fine"},
        "templated": "ansible_host is a template.",
        "vaulted": "ansible_user is encrypted with Ansible Vault.",
        "sealed": "DIR/host_vars/sealed/vault is encrypted with Ansible Vault, and may hold connection settings.",
        "local": "ansible_connection is local.",
        "su": "ansible_become_method is su.",
        "password": "ansible_ssh_pass asks for a login with a password.",
        "sudo": "ansible_become_pass is set, plain, templated or vaulted, and a state holds no password.",
    });
    assert_eq!(hosts, Ok(expected));
}

#[test]
fn a_bad_or_boundless_inventory_is_refused() {
    let doubling: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let chain: String = (1..200)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    for (text, words) in [
        ("# nothing\n", "names no hosts"),
        (
            "a b\n",
            "line 1: a list has one [user@]host[:port] on each line",
        ),
        ("[web]\na hunter2\n", "line 2: only NAME=VALUE"),
        ("[web]\na/b\n", "not a host name"),
        ("[web:var]\n", "is none of"),
        (
            "[web]\na\n[wbe:vars]\nx=1\n",
            "line 3: the group `wbe` has no",
        ),
        ("[a:children]\nb\n[b:children]\na\n", "its own child"),
        ("w[9:1]\n", "ends before it begins"),
        ("w[01:100]\n", "not like [1:9]"),
        ("w[0:18446744073709551615]\n", "more than 100000 hosts"),
        ("w[1:999][1:999]\n", "more than 100000 hosts"),
        ("all:\n  web1:\n", "check its indentation"),
        ("all:\n  hosts: [\n", "not valid YAML"),
        ("plugin: aws_ec2\n", "configures a plugin"),
        ("#!/bin/sh\n", "is a program"),
        ("$ANSIBLE_VAULT;1.1;AES256\n", "Ansible Vault"),
        ("a: &a [*a]\n", "inside its own anchor"),
        (&format!("a0: &a0 x\n{doubling}"), "aliases stand for more"),
        (&format!("a0: &a0 x\n{chain}"), "aliases nest"),
        (&format!("a:\n{}x", "- ".repeat(100_000)), "nests more than"),
        (&"{\"a\":".repeat(100_000), "recursion limit"),
    ] {
        let error = open(&[("hosts", text)]).unwrap_err();
        assert!(
            error.contains(words) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_text_panics(text in r#"(all|hosts|:vars|:children|ansible_ssh_args=|Host |-[oJé]|<<|&a |\*a|[\[\]:= \n'"{}@#aé019-]){0,24}"#) {
        _ = open(&[("hosts", &text)]);
    }
}
