//! Large states: to a saved plan through a real controller and 50 simulated agents, and on hosts that all fail.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufWriter, Write};

use muster_lab::state::sha256;
use muster_lab::{Lab, Process, Run};
use serde_json::{Value, json};

use crate::measure::{Row, Target, median, medians, peak_memory, seconds};
use crate::start_own;

const ZONES: usize = 10;
const AGENTS_IN_A_ZONE: usize = 5;

struct Size<'a> {
    lab: &'a Lab,
    hosts: usize,
    megabytes: f64,
    /// The peak memory of the controller and of the command, in each run.
    memory: RefCell<Vec<[f64; 2]>>,
}

pub(crate) fn two_million_instances(lab: &Lab) -> Vec<Row> {
    let [full, tenth] = [100_000, 10_000].map(|hosts| Size {
        lab,
        hosts,
        megabytes: write_state(lab, hosts),
        memory: RefCell::default(),
    });
    let [large, small, jq] = medians(
        3,
        [
            ("100,000 hosts", &|| full.plan()),
            ("10,000 hosts", &|| tenth.plan()),
            ("jq empty", &|| parse_with_jq(lab, full.hosts)),
        ],
    );
    let memory = |side: usize, name: &str| {
        [&full, &tenth].map(|size| {
            median(
                name,
                size.memory.borrow().iter().map(|it| it[side]).collect(),
            )
        })
    };
    let (controller, command) = (
        memory(0, "the controller's MB"),
        memory(1, "the command's MB"),
    );
    let mut rows = vec![
        Row::ratio(
            "2,000,000 instances: state to saved plan, against `jq empty`",
            [large, jq],
            Target::AtMost(0.33),
        ),
        Row::megabytes(
            "The command's peak memory, against the state's size",
            [command[0], full.megabytes],
            0.4,
        ),
        Row::megabytes("The controller's", [controller[0], full.megabytes], 0.4),
        Row::ratio(
            "Time, against a tenth of the hosts",
            [large, small],
            Target::AtMost(12.0),
        ),
        Row::megabytes("The command's memory, against a tenth", command, 12.0),
        Row::megabytes("The controller's memory, against a tenth", controller, 12.0),
    ];
    rows.extend(full.use_plan());
    rows
}

/// All is muster's own work here: without its key, no login is tried.
pub(crate) fn failing_at_once(lab: &Lab) -> Vec<Row> {
    let hosts = 15_000;
    let megabytes = write_state(lab, hosts);
    lab.sh("rm id");
    let memory = RefCell::new(Vec::new());
    let drift = || {
        let (time, run, peak) = measured(lab, &["drift", &format!("{hosts}.tfstate")]);
        run.assert_says("Read 0 of 300000 steps");
        memory.borrow_mut().push(peak);
        time
    };
    let times = medians(
        5,
        [
            ("drift", &drift),
            ("jq empty", &|| parse_with_jq(lab, hosts)),
        ],
    );
    vec![
        Row::ratio(
            "300,000 instances on hosts that fail at once, against `jq empty`",
            times,
            Target::AtMost(0.33),
        ),
        Row::megabytes(
            "The peak memory, against the state's size",
            [median("the command's MB", memory.take()), megabytes],
            0.6,
        ),
    ]
}

fn parse_with_jq(lab: &Lab, hosts: usize) -> f64 {
    seconds(|| _ = lab.sh(&format!("jq empty {hosts}.tfstate")))
}

/// Runs muster. Returns its time, its outcome and its peak memory in MB.
fn measured(lab: &Lab, arguments: &[&str]) -> (f64, Run, f64) {
    let mut command = lab.muster(&["time", "--quiet", "--format=%M", "--output=memory"]);
    command.args(arguments);
    let mut output = None;
    let time = seconds(|| output = Some(Process::start(&mut command).wait()));
    let run = Run::new(output.unwrap(), &lab.path("report.json"));
    let kibibytes: f64 = lab.sh("cat memory").parse().unwrap();
    (time, run, kibibytes * 1.024e-3)
}

impl Size<'_> {
    /// Each command reads what an earlier one wrote.
    fn use_plan(&self) -> [Row; 4] {
        let (plan, state) = (
            format!("{}.plan", self.hosts),
            format!("{}.tfstate", self.hosts),
        );
        let commands: [&[&str]; 4] = [
            &["show", &plan],
            &["show", "--json", &plan],
            &["apply", &plan],
            &["explain", &state],
        ];
        commands.map(|arguments| {
            let (time, run, peak) = measured(self.lab, arguments);
            assert_eq!(run.code, 0, "{}", run.stderr);
            let case = format!(
                "`{}`: peak memory, against the state's size",
                arguments.join(" ")
            );
            let measured = format!("{peak:.0} MB, in {time:.0} s");
            Row::new(&case, measured, peak / self.megabytes, "x", Target::None)
        })
    }

    fn plan(&self) -> f64 {
        let cluster = self.lab.cluster(1, "");
        let token = |zone| {
            cluster.token(&format!(
                "--role agent --pool --zone z{zone} --network 127.{}.0.0/16",
                10 + zone
            ))
        };
        let tokens =
            Vec::from_iter((0..ZONES).flat_map(|zone| vec![token(zone); AGENTS_IN_A_ZONE]));
        start_own(self.lab, &[], &format!("--agents {}", tokens.join(" ")));
        (0..tokens.len()).for_each(|n| {
            cluster.wait_for("agents", &format!("simulated{n}"), |it| {
                it["connected"] == true
            })
        });

        let [state, plan] = ["tfstate", "plan"].map(|ending| format!("{}.{ending}", self.hosts));
        let (time, run, command) = measured(
            self.lab,
            &[
                "plan",
                &state,
                "--out",
                &plan,
                "--credentials",
                &cluster.admin,
            ],
        );
        let counts = format!(
            "{} unchanged, {} changed.",
            self.hosts * 20 - self.hosts / 5,
            self.hosts / 5
        );
        run.assert_ok()
            .assert_says(&counts)
            .assert_says("Saved the plan");
        self.memory
            .borrow_mut()
            .push([peak_memory(cluster.controllers[0].0.id()), command]);
        time
    }
}

/// Writes `HOSTS.tfstate` on one line, with every attribute that Conn3x stores. Returns its size in MB.
fn write_state(lab: &Lab, hosts: usize) -> f64 {
    let path = lab.path(&format!("{hosts}.tfstate"));
    let mut file = BufWriter::new(File::create(&path).unwrap());
    write!(
        file,
        r#"{{"version":4,"terraform_version":"1.13.2","serial":7,"lineage":"lab","outputs":{{}},"resources":["#
    )
    .unwrap();
    let (mut random, mut dependencies) = (fastrand::Rng::with_seed(1), json!([]));
    for step in 0..20 {
        let (kind, attributes) = attributes(step);
        let provider = json!(r#"provider["terraform.io/builtin/conn3x"]"#);
        let comma = if step == 0 { "" } else { "," };
        write!(file, r#"{comma}{{"mode":"managed","type":"conn3x_{kind}","name":"site__s{step}","provider":{provider},"instances":["#).unwrap();
        let instance = format!(
            r#"{{"index_key":"<NAME>","schema_version":0,"attributes":{attributes},"sensitive_attributes":[],"dependencies":{dependencies}}}"#
        );
        for host in 0..hosts {
            let (name, index) = (format!("host-{host:05}"), host / ZONES);
            let address = format!(
                "127.{}.{}.{}",
                10 + host % ZONES,
                index / 250,
                index % 250 + 1
            );
            let mut instance = instance
                .replace("<NAME>", &name)
                .replace("<ADDRESS>", &address);
            if instance.contains("<HASH>") {
                instance = instance.replace("<HASH>", &sha256(&content(&name)));
            }
            write!(
                file,
                "{}{}",
                if host == 0 { "" } else { "," },
                instance.replace("<REVISION>", &format!("{:016x}", random.u64(..)))
            )
            .unwrap();
        }
        write!(file, "]}}").unwrap();
        dependencies = json!([format!("conn3x_{kind}.site__s{step}")]);
    }
    writeln!(file, r#"],"check_results":null}}"#)
        .and_then(|()| file.flush())
        .unwrap();
    path.metadata().unwrap().len() as f64 / 1e6
}

fn content(name: &str) -> String {
    format!("name = {name}\n{}", "setting = value\n".repeat(10))
}

/// 12 files, of which 2 differ from host to host, 4 packages, 3 services and a guard.
fn attributes(step: usize) -> (&'static str, Value) {
    let (kind, mut attributes, unset) = match step {
        0..12 => {
            let (content, hash) = if step < 2 {
                (content("<NAME>"), "<HASH>".into())
            } else {
                (content("all"), sha256(&content("all")))
            };
            let unset = "backup backup_file backup_keep confirm_after content_hmac content_wo in_sync reload source_path source_sha256 state validate";
            (
                "file",
                json!({"path": format!("/etc/app/{step}.conf"), "content": content, "sha256": hash, "mode": "0644", "owner": "root", "group": "root"}),
                unset,
            )
        }
        12..16 => {
            let unset = "enable_repositories install_recommends latest_version source source_version target_release version";
            (
                "package",
                json!({"name": format!("app{step}"), "state": "present", "installed_version": "1.2.3-4"}),
                unset,
            )
        }
        16..19 => {
            let stored = json!({"name": format!("app{step}"), "state": "started", "enabled": true, "running": true, "is_enabled": true, "is_masked": false});
            ("service", stored, "masked")
        }
        _ => {
            let stored = json!({"command": "app init", "unless": "app ready", "satisfied": true, "stdout": "", "stderr": ""});
            (
                "command",
                stored,
                "creates environment removes stdin_hmac stdin_wo triggers",
            )
        }
    };
    let unset_ssh = "agent become_password_file confirm_after container container_engine controller host_key jump_hosts \
                     kube_context kube_namespace legacy_algorithms port proxy_command ssh_config_file timeout";
    attributes["ssh"] = json!({"host": "<ADDRESS>", "user": "deploy", "become": true, "private_key_file": "./id", "known_hosts_file": "./known_hosts"});
    unset_ssh
        .split(' ')
        .for_each(|name| attributes["ssh"][name] = Value::Null);
    unset
        .split(' ')
        .chain(["only_if", "skipped"])
        .for_each(|name| attributes[name] = Value::Null);
    attributes["id"] = format!("<ADDRESS>:{kind}:{step}").into();
    (attributes["revision"], attributes["on_remove"]) = ("<REVISION>".into(), "forget".into());
    (kind, attributes)
}
