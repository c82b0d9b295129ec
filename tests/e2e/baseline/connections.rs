//! Templates, vaults, arguments and patterns against `ansible` itself.

use muster_baseline::{AnsibleConfig, Defaults, Inventory};
use muster_drift::{Groups, HostPattern};
use muster_lab::Lab;
use muster_state::{SshConfigs, openssh};

use crate::lab;

/// In place of `ssh`. It prints where the real one would log in.
const SSH: &str = r#"#!/bin/sh
/usr/bin/ssh -G "$@" | awk '
  /^(hostname|user|port) / { got[$1] = $2 }
  /^identityfile \/k/ { keys = keys $2 }
  END { print got["user"] "@" got["hostname"] ":" got["port"] " " keys }'
"#;

const CONFIG: &str = "
[defaults]
remote_user = configured ; a comment
vault_password_file = password
[ssh_connection]
ssh_args = -F none
  -o IdentityFile=/k/first
";

const HOSTS: &str = r#"
all:
  vars:
    domain: lab
    motd: "one
    two"
    ports: [
    2201,
    2202]
    sites: { eu: { gate: 10.0.0.1,
    user: "{{ admin | upper }}" } }
    unrelated: "{{ ansible_facts.fqdn | ipaddr }}"
  children:
    web:
      hosts:
        configured:
        Web Server: {ansible_host: 127.0.0.2}
        named.eu: {ansible_host: "{{ inventory_hostname_short }}.{{ domain }}"}
        indexed: {ansible_port: "{{ ports[1] }}", ansible_user: "{{ sites.eu.user }}"}
        octal: {ansible_port: 0100, ansible_user: 1_000}
        borrowed: {ansible_host: "{{ hostvars[groups['db'][0]].address }}"}
        defaulted: {ansible_user: "{{ absent | default(group_names | join('-')) }}"}
        chosen: {ansible_port: "{{ ('no' | bool) | ternary(1, 2) }}"}
        branched: {ansible_user: "{% if 'web' in group_names %}www{% else %}x{% endif %}"}
        cut-7: {ansible_host: "10.0.0.{{ inventory_hostname.split('-')[1] | int + 1 }}"}
        replaced-8: {ansible_host: '{{ inventory_hostname | regex_replace("^\w+-(\d)$", "h\1") }}'}
        looked_up: {ansible_user: "{{ lookup('env', 'NOT_SET') | default('me', true) }}"}
        literal: {ansible_private_key_file: !unsafe "/k/{{x}}"}
    db:
      hosts:
        vaulted_file: {address: 10.0.0.9, ansible_user: "{{ vault_user }}"}
        vaulted_value:
        arguments_first:
          ansible_ssh_args: -F none -o User=argument -p 2203
          ansible_user: variable
          ansible_port: 1
        arguments_last:
          ansible_ssh_common_args: -o User=argument -o Port=1 -o HostName=elsewhere
          ansible_ssh_extra_args: -o IdentityFile=/k/last -o HostName=later
          ansible_private_key_file: /k/variable
          ansible_port: 2204
        user_in_address: {ansible_host: ops@127.0.0.3}
"#;

fn ansible(lab: &Lab, line: &str) -> String {
    lab.sh(&format!(
        "export HOME=$PWD LC_ALL=C.UTF-8 PATH=$PWD/bin:$PATH; exec </dev/null; {line} | cat"
    ))
}

fn open(lab: &Lab, name: &str, config: AnsibleConfig) -> Inventory {
    let defaults = Defaults {
        ansible: config,
        ..Defaults::default()
    };
    Inventory::open(&[lab.path(name)], defaults).unwrap()
}

#[test]
#[ignore = "needs the lab"]
fn each_host_is_reached_where_ansible_reaches_it() {
    let lab = lab();
    lab.sh("mkdir -p bin group_vars/db host_vars; echo ' a password ' >password");
    for (name, text) in [
        ("bin/ssh", SSH),
        ("ansible.cfg", CONFIG),
        ("hosts.yml", HOSTS),
        ("group_vars/all.yml", "{admin: ops}"),
        ("group_vars/db/vault.yml", "vault_user: secret-{{ admin }}"),
    ] {
        lab.append(name, text);
    }
    ansible(
        &lab,
        "chmod +x bin/ssh; ansible-vault encrypt group_vars/db/vault.yml 2>&1 | cat
         ansible-vault encrypt_string --name ansible_user inline 2>&1 | grep -v ^Encryption >host_vars/vaulted_value; true",
    );
    let printed = ansible(
        &lab,
        "ansible all -i hosts.yml -m raw -a true --one-line 2>&1",
    );
    let inventory = open(
        &lab,
        "hosts.yml",
        AnsibleConfig::open(&lab.path("ansible.cfg")).unwrap(),
    );
    let resolver = openssh::Resolver::new(SshConfigs::LOCAL);
    assert_eq!(inventory.table.hosts.len(), 18);
    for (position, name) in inventory.table.hosts.iter().enumerate() {
        let block = inventory.ssh_block(position).unwrap();
        let target = block.itinerary(&resolver).unwrap().login().target.unwrap();
        let keys = target.openssh.as_ref().unwrap().identity_files.concat();
        let expected = format!(
            "{name} | CHANGED | rc=0 | (stdout) {}@{target} {keys}",
            target.user
        );
        let is_expected =
            |line: &str| line.trim_end_matches("\\n").trim_end() == expected.trim_end();
        assert!(printed.lines().any(is_expected), "{expected}\n{printed}");
    }

    lab.sh("mv password program; printf '#!/bin/sh\\necho a password' >program; chmod +x program; echo wrong >wrong");
    let explain = "explain vaulted_file -i hosts.yml";
    lab.run(explain).assert_says("and no password is given");
    lab.run(&format!("{explain} --skip-vaulted"))
        .assert_says("needs `vault_user`");
    lab.run(&format!("{explain} --vault-password-file wrong"))
        .assert_says("no password that is given opens it");
    lab.run(&format!(
        "{explain} --vault-password-file wrong --vault-password-file program"
    ))
    .assert_says("secret-ops@vaulted_file:22")
    .assert_says("ansible.cfg line 6 (ssh_args)")
    .assert_says("hosts.yml line 31 (ansible_user)");
}

#[test]
#[ignore = "needs the lab"]
fn a_pattern_chooses_the_hosts_that_ansible_chooses() {
    let lab = lab();
    let hosts = "lone\n[web]\nw3\nw1.eu\nw2\n[db]\nd1.eu\nw2\n[eu:children]\ndb\nweb\n[eu]\ngate\n";
    lab.append("hosts", hosts);
    let table = open(&lab, "hosts", AnsibleConfig::default()).table;
    for text in [
        "web:&db",
        "!db,eu",
        "*.eu,lone",
        "ungrouped",
        "w*:!web[0]",
        "eu[1:2]",
        "all[-1]",
        "~(d|g).*",
        "web[1:],!~.*eu",
        "&eu:&w?",
    ] {
        let listed = ansible(
            &lab,
            &format!("ansible all -i hosts --list-hosts --limit '{text}' 2>&1"),
        );
        let mut expected = Vec::from_iter(listed.lines().skip(1).map(str::trim));
        let pattern = text
            .parse::<HostPattern>()
            .unwrap()
            .among(&Groups::new(&table));
        let mut chosen = Vec::from_iter(table.hosts.iter().filter(|host| pattern.matches(host)));
        expected.sort();
        chosen.sort();
        assert_eq!(chosen, expected, "{text}");
    }
}
