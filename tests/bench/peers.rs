//! muster beside other readers of the same 100 hosts. What they are told to do is in `peers/`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use muster_lab::{Lab, Machine};
use serde_json::{Value, json};

use crate::fleet::{self, Fleet, GUARD, USUAL, content};
use crate::floor::{Floor, PARALLELISM};
use crate::measure::{Row, Target, busy_seconds, median, medians, process_seconds, seconds};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/peers");
/// OpenSSH 9.2 prefers sntrup761, which would cost it more than everything else together.
const KEY_EXCHANGE: &str = "-o KexAlgorithms=curve25519-sha256";

/// One OpenSSH call for each host. It compares nothing.
pub(crate) fn script(lab: &Lab) -> Vec<Row> {
    let machine = fleet::machine(lab);
    let (fleet, cluster) = (Fleet::new(lab, &machine, 100, USUAL), lab.cluster(1, ""));
    let (_agent, check, floor) = (
        fleet::agent(lab, &cluster),
        fleet.check(lab),
        floor(lab, &machine, &fleet),
    );
    let ssh = format!(
        "ssh -n -F none -i id -p {} -o BatchMode=yes -o UserKnownHostsFile=known_hosts",
        machine.port
    );
    let calls = format!("xargs -a calls -d '\\n' -n 2 -P {PARALLELISM} {ssh}");
    let script = |options: &str| seconds(|| _ = lab.sh(&format!("{calls} {options} >/dev/null")));

    check.on(&cluster);
    let [stock, script, cold, cold_floor, warm, warm_floor] = medians(
        7,
        [
            ("stock script", &|| script("")),
            ("script", &|| script(KEY_EXCHANGE)),
            ("cold", &|| check.in_process()),
            ("the floor, cold", &|| floor.cold()),
            ("warm", &|| check.on(&cluster)),
            ("the floor, warm", &|| floor.warm()),
        ],
    );
    [
        against(
            "100 hosts: the OpenSSH script, cold",
            script,
            [cold, cold_floor],
            1.2,
        ),
        against("The script, warm", script, [warm, warm_floor], 2.5),
        Row::ratio(
            "The script with OpenSSH's default key exchange, cold",
            [stock, cold],
            Target::None,
        ),
        Row::ratio("The same, warm", [stock, warm], Target::None),
    ]
    .into()
}

/// What a host costs all cores, against the bare client, and how much of that is muster's own processes.
pub(crate) fn cpu(lab: &Lab) -> Vec<Row> {
    let machine = fleet::machine(lab);
    let (fleet, cluster) = (Fleet::new(lab, &machine, 100, USUAL), lab.cluster(1, ""));
    let (agent, floor) = (fleet::agent(lab, &cluster), floor(lab, &machine, &fleet));
    let clean = Fleet::new(lab, &machine, 100, USUAL).without_drift(&machine);
    let [clean, drifted] = [&clean, &fleet].map(|fleet| {
        let mut check = fleet.check(lab);
        check.wrapper = vec!["time", "--quiet", "--format=%U %S", "--output=cpu"];
        check
    });
    let for_each_host = |seconds: f64| seconds * 1000.0 / fleet.hosts.len() as f64;
    let of_services =
        || process_seconds(agent.id()) + process_seconds(cluster.controllers[0].0.id());

    let own = [(); 4].map(|()| RefCell::new(Vec::new()));
    let of_muster = |case: usize, run: &dyn Fn() -> f64| {
        let before = of_services();
        let busy = busy_seconds(run);
        let times = lab.sh("cat cpu");
        let of_command: f64 = times.split(' ').map(|it| it.parse::<f64>().unwrap()).sum();
        own[case]
            .borrow_mut()
            .push(for_each_host(of_command + of_services() - before));
        for_each_host(busy)
    };
    let of_floor = |run: &dyn Fn() -> f64| for_each_host(busy_seconds(run));
    clean.on(&cluster);
    drifted.on(&cluster);
    let [all @ .., cold_floor, warm_floor] = medians(
        7,
        [
            ("clean, cold", &|| of_muster(0, &|| clean.in_process())),
            ("clean, warm", &|| of_muster(1, &|| clean.on(&cluster))),
            ("drifted, cold", &|| of_muster(2, &|| drifted.in_process())),
            ("drifted, warm", &|| of_muster(3, &|| drifted.on(&cluster))),
            ("the floor, cold", &|| of_floor(&|| floor.cold())),
            ("the floor, warm", &|| of_floor(&|| floor.warm())),
        ],
    );
    let cases = [
        (
            "CPU for each clean host against the bare client, cold",
            cold_floor,
            1.05,
        ),
        ("The same, warm", warm_floor, 1.15),
        ("With drift on one host in five, cold", cold_floor, 1.05),
        ("The same, warm", warm_floor, 1.15),
    ];
    let row = |(position, (case, floor, most)): (usize, (&str, f64, f64))| {
        let (all, own) = (all[position], median("muster's own", own[position].take()));
        let measured = format!("{all:.1} ms, {own:.1} of them muster's own, against {floor:.1} ms");
        Row::new(case, measured, all / floor, "x", Target::AtMost(most))
    };
    cases.into_iter().enumerate().map(row).collect()
}

/// Writes the hand-batched script, with one call of each tool, into the file `calls`.
fn floor<'a>(lab: &'a Lab, machine: &Machine<'_>, fleet: &Fleet) -> Floor<'a> {
    let files = Vec::from_iter((0..fleet.files).map(|n| n.to_string())).join(" ");
    let packages = Vec::from_iter(fleet.packages.iter().map(|(name, _)| name.as_str())).join(" ");
    for host in &fleet.hosts {
        let script = format!(
            "cd {}/{} && stat -c %a:%U:%G {files} && sha256sum {files} && dpkg-query -W {packages} && \
             systemctl show -p LoadState,ActiveState,UnitFileState {} && {GUARD}",
            fleet.folder,
            host.name,
            fleet.services.join(" ")
        );
        lab.append(
            "calls",
            &format!(
                "deploy@{}\nsudo -n sh -c '{script}'\n",
                host.ssh["host"].as_str().unwrap()
            ),
        );
    }
    lab.append("host_key", &machine.host_key());
    Floor::start(lab, machine.port)
}

/// How many times as fast as a peer muster is, and the floor.
fn against(case: &str, peer: f64, [muster, floor]: [f64; 2], least: f64) -> Row {
    let measured = format!(
        "{peer:.2} s against {muster:.2} s; the floor {floor:.2} s, or {:.2}x",
        peer / floor
    );
    Row::new(case, measured, peer / muster, "x", Target::AtLeast(least))
}

pub(crate) fn pyinfra_and_ansible(lab: &Lab) -> Vec<Row> {
    let programs = PathBuf::from(
        std::env::var_os("MUSTER_PEERS").expect("use tests/benchmark, which installs the peers"),
    );
    let machine = fleet::machine(lab);
    let (fleet, cluster) = (Fleet::new(lab, &machine, 100, USUAL), lab.cluster(1, ""));
    let (_agent, check, floor) = (
        fleet::agent(lab, &cluster),
        fleet.check(lab),
        floor(lab, &machine, &fleet),
    );
    let packages = Vec::from_iter(fleet.packages.iter().map(|(name, _)| name));
    let addresses: Value = fleet
        .hosts
        .iter()
        .map(|host| (&host.name, json!({"ansible_host": host.ssh["host"]})))
        .collect();
    let steps = json!({
        "folder": fleet.folder, "files": Vec::from_iter(0..fleet.files), "packages": packages,
        "services": fleet.services, "guard": GUARD, "ansible_port": machine.port,
    });
    lab.append(
        "fleet.json",
        &json!({"all": {"hosts": addresses, "vars": steps}}).to_string(),
    );
    lab.append("content", &content());
    // paramiko knows no patterns in known_hosts.
    let names = Vec::from_iter(
        fleet
            .hosts
            .iter()
            .map(|host| format!("[{}]:{}", host.ssh["host"].as_str().unwrap(), machine.port)),
    );
    lab.append(
        "plain_hosts",
        &format!("{} {}\n", names.join(","), machine.host_key()),
    );
    lab.sh(&format!(
        "cp '{PEERS}'/*.* .; ln -s '{}'/lib/*/site-packages/ansible_mitogen .",
        programs.display()
    ));

    let time = |command: &str, found: fn(&str) -> BTreeSet<(String, usize)>| {
        let mut output = String::new();
        let time = seconds(|| {
            output = lab.sh(&format!(
                "LC_ALL=C.UTF-8 '{}'/bin/{command}",
                programs.display()
            ))
        });
        assert_eq!(found(&output), fleet.planted, "{output}");
        time
    };
    let pyinfra = || {
        time(
            "pyinfra inventory.py deploy.py --dry --json --parallel 64",
            found_by_pyinfra,
        )
    };
    let ansible = || time("ansible-playbook playbook.yaml --check", found_by_ansible);

    check.on(&cluster);
    let [pyinfra, cold, cold_floor, warm, warm_floor] = medians(
        3,
        [
            ("pyinfra", &pyinfra),
            ("cold", &|| check.in_process()),
            ("the floor, cold", &|| floor.cold()),
            ("warm", &|| check.on(&cluster)),
            ("the floor, warm", &|| floor.warm()),
        ],
    );
    let [ansible] = medians(1, [("Ansible", &ansible)]);
    [
        against("pyinfra `--dry`, cold", pyinfra, [cold, cold_floor], 10.0),
        against("pyinfra, warm", pyinfra, [warm, warm_floor], 20.0),
        against(
            "Ansible `--check` with Mitogen, cold",
            ansible,
            [cold, cold_floor],
            35.0,
        ),
    ]
    .into()
}

fn found_by_pyinfra(output: &str) -> BTreeSet<(String, usize)> {
    let plan: Value = output.parse().unwrap();
    let changes = plan["plan"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|operation| {
            let file = operation["name"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap_or(usize::MAX);
            operation["hosts_with_change"]
                .as_array()
                .unwrap()
                .iter()
                .map(move |host| (host.as_str().unwrap().to_owned(), file))
        });
    changes.collect()
}

/// From lines such as `changed: [h1] => (item=3)`.
fn found_by_ansible(output: &str) -> BTreeSet<(String, usize)> {
    let changes = output
        .lines()
        .filter_map(|line| line.strip_prefix("changed: [")?.split_once(']'));
    let file = |rest: &str| {
        rest.trim_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .unwrap_or(usize::MAX)
    };
    changes
        .map(|(host, rest)| (host.to_owned(), file(rest)))
        .collect()
}
