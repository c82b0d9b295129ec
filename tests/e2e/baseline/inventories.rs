//! Inventories against `ansible-inventory`, which has the last word on what they mean.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};

use muster_baseline::{Baseline, Defaults, Inventory, Update, Watch};
use muster_lab::output_of;
use muster_state::SshConfigs;
use serde_json::Value;

/// Each host's login, in words, and its groups.
type Hosts = BTreeMap<String, (String, BTreeSet<String>)>;

fn according_to_ansible(listing: &Value) -> Hosts {
    fn visit(listing: &Value, path: &[&str], hosts: &mut Hosts) {
        let names = |key: &str| {
            listing[path[0]][key]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| it.as_str().unwrap())
        };
        for name in names("hosts") {
            let get = |variable: &str, default: &str| {
                let variables = &listing["_meta"]["hostvars"][name];
                let values = ["ansible_ssh_", "ansible_"]
                    .map(|prefix| &variables[format!("{prefix}{variable}")]);
                let value = values.into_iter().find(|value| !value.is_null());
                value.map_or(default.to_owned(), |it| {
                    it.as_str().map_or(it.to_string(), str::to_owned)
                })
            };
            let sudo = matches!(get("become", "").as_str(), "true" | "yes");
            let jump = get("common_args", "")
                .replace("-o ProxyJump=", "")
                .replace("-J ", "");
            let (user, key) = (get("user", "me"), get("private_key_file", ""));
            let login = format!(
                "{user} {} {} {key} {sudo} {jump}",
                get("host", name),
                get("port", "22")
            );
            hosts
                .entry(name.to_owned())
                .or_insert((login, BTreeSet::new()))
                .1
                .extend(path.iter().map(|it| it.to_string()));
        }
        names("children").for_each(|child| visit(listing, &[&[child], path].concat(), hosts));
    }
    let mut hosts = Hosts::new();
    visit(listing, &["all"], &mut hosts);
    hosts
}

/// A watch file with a user for each group shows which groups a host is in.
fn according_to_muster(inventory: &Path, groups: &BTreeSet<&String>) -> Hosts {
    let watch = tempfile::NamedTempFile::new().unwrap();
    let lists: String = groups
        .iter()
        .map(|group| format!("[groups.{group}]\nusers = ['{group}']\n"))
        .collect();
    std::fs::write(&watch, lists).unwrap();
    let defaults = Defaults {
        user: Some("me".into()),
        ..Defaults::default()
    };
    let update = Update::new(
        Baseline::empty(),
        &Inventory::open(&[inventory.to_owned()], defaults).unwrap(),
        &Watch::open(watch.path()).unwrap(),
        None,
        false,
    );
    let manifest = update.unwrap().next_batch(&[], SshConfigs::LOCAL).manifest;
    assert_eq!(manifest.settled, []);
    let mut hosts = Hosts::new();
    for (login, step) in manifest
        .jobs
        .iter()
        .flat_map(|host| host.steps.iter().map(|step| (&host.login, step)))
    {
        let login = login.as_ref().unwrap();
        let jump = Vec::from_iter(
            login
                .jump_hosts
                .iter()
                .map(|hop| format!("{}@{hop}", hop.user)),
        )
        .join(",");
        let (to, sudo) = (login.target.as_ref().unwrap(), step.sudo.is_some());
        let login = format!(
            "{} {} {} {} {sudo} {jump}",
            to.user,
            to.host,
            to.port,
            to.openssh.as_ref().unwrap().identity_files.concat()
        );
        hosts
            .entry(step.host.to_string())
            .or_insert((login, BTreeSet::new()))
            .1
            .insert(step.item.clone());
    }
    hosts
}

/// Checks the inventory at `source` among `files`, and also what Ansible lists for it.
#[track_caller]
fn assert_agrees(source: &str, files: &[(impl AsRef<Path>, impl AsRef<str>)], count: usize) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.as_ref()).unwrap();
    }
    let (inventory, listed) = (
        folder.path().join(source),
        folder.path().join("listed.json"),
    );
    let mut ansible = Command::new("ansible-inventory");
    ansible
        .env("HOME", folder.path())
        .env("LC_ALL", "C.UTF-8")
        .current_dir("/")
        .stdin(Stdio::null());
    let listing = output_of(ansible.arg("--list").arg("--inventory").arg(&inventory));
    std::fs::write(&listed, &listing).unwrap();

    let expected = according_to_ansible(&serde_json::from_str(&listing).unwrap());
    assert_eq!(expected.len(), count, "{listing}");
    let groups = expected.values().flat_map(|(_, groups)| groups).collect();
    assert_eq!(
        according_to_muster(&inventory, &groups),
        expected,
        "{}",
        files[0].1.as_ref()
    );
    assert_eq!(according_to_muster(&listed, &groups), expected, "{listing}");
}

const INI: &str = r#"
; before any group
lone:2200 ansible_user=solo
[::1]:2201
fe80::1

[eu:children]
web  # a comment
db

[web] # a comment
web[08:11].eu ansible_ssh_common_args='-o ProxyJump=ops@gate:22,ops@inner:2222'
rack[a:e:2]-[1:2]:2202
both ansible_host=127.0.0.5 ansible_port=1 ansible_ssh_port=2

[db]
both ansible_user="'quoted'" ansible_become=yes # a comment
127.0.1.[:2]

[eu:vars]
ansible_user = eu
ansible_port=2203 # a comment
ansible_become=True

[db:vars]
ansible_ssh_common_args="-J ops@gate:22"
ansible_group_priority=5
ansible_private_key_file=db key

[web:vars]
ansible_private_key_file='~/.ssh/web'
ansible_become=false

[all:vars]
ansible_user=everyone
"#;

const YAML: &str = r#"
---
all:
  vars: &common
    ansible_user: everyone
    unrelated: "{{ lookup('env', 'X') }}"
  hosts:
    lone:
    both: {ansible_port: 1}
  children:
    eu:
      vars:
        <<: [{ansible_user: first}, *common]
        ansible_become: yes
      children:
        web:
          hosts:
            web[1:3]:2200:
            both:
              <<: *common
              ansible_user: own
              ansible_host: >-
                127.0.0.5
        db:
db:
  hosts: single
  vars:
    ansible_port: "2201"
    ansible_become: ~
"#;

const VARIABLE_FILES: [(&str, &str); 7] = [
    ("group_vars/all.yaml", "ansible_port: 2300\n"),
    (
        "group_vars/db/1.yml",
        "ansible_user: early\nansible_host: 127.0.0.6\n",
    ),
    ("group_vars/db/2/more", "ansible_user: late\n"),
    ("group_vars/db/notes.md", "ansible_user: ignored\n"),
    ("group_vars/db.yml", "ansible_user: hidden\n"),
    ("group_vars/ungrouped.yml", "# nothing\n"),
    (
        "host_vars/both.json",
        r#"{"ansible_private_key_file": "own", "ansible_user": "file"}"#,
    ),
];

#[test]
#[ignore = "needs Ansible"]
fn written_inventories() {
    for (name, text, count) in [("hosts", INI, 17), ("hosts.yml", YAML, 6)] {
        assert_agrees(name, &[(name, text)], count);
        assert_agrees(
            name,
            &[&[(name, text)], &VARIABLE_FILES[..]].concat(),
            count,
        );
    }
    let folder = [
        ("all/1", INI),
        ("all/more/2.yml", YAML),
        ("all/README.md", "a b"),
        ("all/host_vars/lone", "ansible_port: 9"),
    ];
    assert_agrees("all", &folder, 21);
}

#[test]
#[ignore = "needs Ansible"]
fn random_trees_of_groups() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3 {
        let mut groups = Vec::from_iter((0..20).map(|number| format!("g{number}")));
        random.shuffle(&mut groups);
        let (mut inventory, mut files) = (String::new(), Vec::new());
        for (index, group) in groups.iter().enumerate() {
            let (host, other) = (format!("h{index}"), random.usize(..20));
            inventory += &format!("[{group}]\n{host}\nh{other}\n[{group}:children]\n");
            groups[..index]
                .iter()
                .filter(|_| random.u8(..8) == 0)
                .for_each(|child| inventory += &format!("{child}\n"));
            inventory += &format!(
                "[{group}:vars]\nansible_group_priority={}\n",
                random.u8(..3)
            );
            for variable in ["user", "host", "private_key_file"] {
                match random.u8(..8) {
                    0..4 => inventory += &format!("ansible_{variable}={group}\n"),
                    4 => files.push((
                        format!("group_vars/{group}/{variable}"),
                        format!("ansible_{variable}: file-{group}"),
                    )),
                    _ => {}
                }
            }
        }
        files.insert(0, ("hosts".into(), inventory));
        assert_agrees("hosts", &files, 20);
    }
}
