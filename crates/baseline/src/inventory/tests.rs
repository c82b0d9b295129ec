//! What Ansible cannot vouch for. `tests/e2e/baseline/inventories.rs` has the rest.

use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// The first file is the inventory. Each host's `ssh` command line, or why it has none.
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
    let inventory = Inventory::open(&[folder.path().join(files[0].0)], defaults(folder.path()));
    let inventory = inventory.map_err(|error| format!("{error:#}"))?;
    let describe = |(position, name): (usize, &String)| {
        let text = match inventory.ssh_block(position) {
            Ok(BaselineBlock { openssh, sudo, .. }) => {
                let mut words =
                    Vec::from_iter(openssh.arguments.into_iter().flat_map(|it| it.words));
                words.push(openssh.destination);
                words.extend(sudo.then(|| "sudo".to_owned()));
                words.join(" ").replace('"', "").replace("-o ", "")
            }
            Err(unread) => unread.detail,
        };
        let text = text.replace(&format!("{}/", folder.path().display()), "");
        (name.clone(), Value::from(text))
    };
    Ok(inventory
        .table
        .hosts
        .iter()
        .enumerate()
        .map(describe)
        .collect())
}

fn open(files: &[(&str, &str)]) -> Result<Value, String> {
    open_with(files, |_| Defaults::default())
}

#[test]
fn a_list_loses_no_host() {
    let list = "\u{feff}# fleet\r\nweb[1:2]  # two\r\n\r\nssh://me@db:2222\rme@[::1]:23\nbox:1\nbox:2\nweb1\n";
    let expected = json!({
        "web1": "web1", "web2": "web2", "db": "Port=2222 User=me db", "::1": "Port=23 User=me ::1",
        "box:1": "Port=1 box", "box:2": "Port=2 box",
    });
    assert_eq!(open(&[("hosts", list)]), Ok(expected));
}

fn configured(folder: &Path) -> Defaults {
    Defaults {
        ansible: AnsibleConfig::open(&folder.join("ansible.cfg")).unwrap(),
        ..Defaults::default()
    }
}

#[test]
fn an_ssh_config_gives_its_plain_names_and_owes_ansible_nothing() {
    let config = "ServerAliveInterval=9\nhost Web1 db* !x\n  User me\nMatch host y\n  Port 2\nHost *\n  User other\nHOST=gate\n";
    let files = [
        ("config", config),
        ("ansible.cfg", "[defaults]\nremote_user=x"),
    ];
    let expected = json!({"Web1": "-F config Web1", "gate": "-F config gate"});
    assert_eq!(open_with(&files, configured), Ok(expected));
}

#[test]
fn flags_win_over_ansibles_configuration_and_variables_over_both() {
    let files = [
        ("hosts", "plain\nown ansible_user=own ansible_become=no\n"),
        (
            "ansible.cfg",
            "\u{feff}[defaults]\r\n  # note\r\nRemote_User: cfg ; note\r\nprivate_key_file = key\r\n[privilege_escalation]\r\nbecome=False\r\n",
        ),
    ];
    let own = "IdentityFile=key User=own own";
    let expected = json!({"plain": "IdentityFile=key User=cfg plain", "own": own});
    assert_eq!(open_with(&files, configured), Ok(expected));
    let with_flags = |folder: &Path| Defaults {
        user: Some("flag".into()),
        sudo: true,
        ..configured(folder)
    };
    let expected = json!({"plain": "IdentityFile=key plain sudo", "own": own});
    assert_eq!(open_with(&files, with_flags), Ok(expected));
}

#[test]
fn what_muster_cannot_follow_is_named_and_costs_only_its_host() {
    let inventory = "fine other='{{ x }}'\nvaulted\nsealed\nbroken\nlocal ansible_connection=local\n\
        su ansible_become=yes ansible_become_method=su\npassword ansible_ssh_pass=hunter2\n\
        sudo ansible_become=true ansible_become_pass=hunter2\nwrapped ansible_ssh_executable=tsh\na/b";
    let files = [
        ("hosts", inventory),
        (
            "host_vars/vaulted.yml",
            "secret: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  00\nansible_user: \"{{ secret | default('me') }}\"",
        ),
        ("host_vars/sealed/vault", "$ANSIBLE_VAULT;1.1;AES256\n00\n"),
        ("host_vars/broken", "- a"),
    ];
    let mut expected = json!({
        "fine": "fine",
        "vaulted": "host_vars/vaulted.yml line 4 (ansible_user) needs a value that is encrypted with Ansible Vault, and no password is given.",
        "sealed": "host_vars/sealed/vault is encrypted with Ansible Vault, and no password is given.",
        "broken": "The variables in host_vars/broken cannot be read: it is not a map of the form NAME: VALUE.",
        "local": "ansible_connection is local.",
        "su": "ansible_become_method is su.",
        "password": "ansible_ssh_pass asks for a login with a password.",
        "sudo": "ansible_become_pass is set, and a state holds no password.",
        "wrapped": "ansible_ssh_executable is tsh.",
        "a/b": "hosts line 10 has a host name with a slash, a control character, a wrong encoding or over 255 bytes.",
    });
    assert_eq!(open(&files), Ok(expected.clone()));
    let skipping = |_: &Path| Defaults {
        skips_vaulted: true,
        ..Defaults::default()
    };
    expected["sealed"] = "sealed".into();
    assert_eq!(open_with(&files, skipping), Ok(expected));
}

#[test]
fn a_template_that_cannot_be_evaluated_refuses_its_host() {
    let doubling = (1..15).map(|n| format!("d{n}: '{{{{ d{0} ~ d{0} }}}}'\n", n - 1));
    let variables = format!(
        "d0: x\ncircle: '{{{{ circle }}}}'\nword: hunter2\nlist: [a]\n{}",
        String::from_iter(doubling)
    );
    for (template, problem) in [
        ("{{ absent }}", "needs `absent`, which is not defined"),
        ("a{{ ansible_facts.fqdn }}", "needs `ansible_facts`"),
        ("{{ absent | lower }}", "needs `absent`"),
        ("{{ [absent] | join }}", "needs `absent`"),
        ("{{ word | ipaddr }}", "filter ipaddr is unknown"),
        ("{{ lookup('pipe', 'id') }}", "only the lookup env"),
        ("{{ word | int }}", "invalid operation"),
        ("{{ word", "syntax error"),
        ("{{ circle | default('x') }}", "refer to each other"),
        ("{{ d14 }}", "refer to each other"),
        ("{{ 'x' * 70000 }}", "more than 65536 bytes"),
        (
            "{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}",
            "fuel",
        ),
        ("{{ list }}", "is a list or a map"),
        ("a{{ list }}", "cannot be evaluated"),
    ] {
        let inventory = format!("all:\n  hosts:\n    h:\n      ansible_host: \"{template}\"\n");
        let hosts = open(&[("hosts", &inventory), ("group_vars/all", &variables)]).unwrap();
        let detail = hosts["h"].as_str().unwrap();
        let is_named = detail.starts_with("hosts line 4 (ansible_host) ");
        assert!(
            is_named && detail.contains(problem) && !detail.contains("hunter2"),
            "{template}: {detail}"
        );
    }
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
        (&"{\"a\":".repeat(100_000), "nests more than"),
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
    fn no_text_panics(text in r#"(all|hosts|:vars|:children|ansible_ssh_args=|Host |-[oJé]|<<|&a |\*a|[\[\]:= \n'"{}@#aé019|>!%?,\\\t-]){0,24}"#) {
        _ = open(&[("hosts", &text)]);
        _ = open(&[("hosts.yml", &text)]);
        _ = open(&[("hosts", "h"), ("host_vars/h", &format!("ansible_host: {text}"))]);
    }
}
