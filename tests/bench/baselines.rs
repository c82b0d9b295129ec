//! Whole-host baselines: against AIDE, on the wire, on disk, and as trees and fleets grow.

use std::cell::RefCell;

use muster_lab::{Lab, Machine, Process};

use crate::measure::{Row, Target, median, medians, peak_memory, seconds};
use crate::start_own;

const TREES: [&str; 5] = [
    "/etc",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib/python3",
    "/usr/lib/python3.11",
];

const RECORD: &str = "baseline --inventory hosts --watch watch.toml --force --user deploy --become";
const LOGIN: &str = "--identity id --known-hosts known_hosts";

/// What differs between hosts that are made from one image.
pub(crate) const OWN_FILES: [&str; 6] = [
    "/etc/hostname",
    "/etc/hosts",
    "/etc/machine-id",
    "/etc/shadow",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_rsa_key.pub",
];

fn write(lab: &Lab, name: &str, text: &str) {
    std::fs::write(lab.path(name), text).unwrap();
}

pub(crate) fn watch_trees(lab: &Lab, trees: &[&str]) {
    let globs = Vec::from_iter(trees.iter().map(|tree| format!("{tree}/**")));
    write(
        lab,
        "watch.toml",
        &format!("files = {globs:?}\nexclude = ['/etc/mtab']"),
    );
}

pub(crate) fn record(lab: &Lab, machines: &[Machine<'_>], out: &str) -> f64 {
    let line = |machine: &Machine<'_>| {
        format!(
            "h{0} ansible_host=127.0.0.1 ansible_port={0}\n",
            machine.port
        )
    };
    write(lab, "hosts", &String::from_iter(machines.iter().map(line)));
    lab.run(&format!("{RECORD} {LOGIN} --out {out}"))
        .assert_ok();
    std::fs::metadata(lab.path(out)).unwrap().len() as f64
}

/// The seconds and the peak memory in MB of a command that must succeed.
fn measure(lab: &Lab, arguments: &str) -> [f64; 2] {
    let mut command = lab.muster(&["time", "--format=%M", "--output=memory"]);
    command.args(arguments.split_whitespace());
    let time = seconds(|| {
        let output = Process::start(&mut command).wait();
        assert!(output.status.success(), "{output:?}");
    });
    [
        time,
        lab.sh("cat memory").parse::<f64>().unwrap() * 1.024e-3,
    ]
}

/// Both ways, with the headers of TCP and IP.
pub(crate) fn kibibytes_on_the_wire(lab: &Lab, arguments: &str) -> f64 {
    let sent = || {
        lab.sh("ip -s -j link show lo | jq .[0].stats64.tx.bytes")
            .parse::<f64>()
            .unwrap()
    };
    let before = sent();
    lab.run(arguments);
    (sent() - before) / 1024.0
}

pub(crate) fn against_aide(lab: &Lab) -> Vec<Row> {
    let machines = [lab.machine().start()];
    let [machine] = &machines;
    let rules =
        String::from_iter(TREES.map(|tree| format!("{tree}/ p+u+g+l+ftype+acl+caps+sha256\n")));
    machine.write(
        "/srv/aide.conf",
        &format!(
            "database_in=file:/srv/aide.db\ndatabase_out=file:/srv/aide.new\n!/etc/mtab\n{rules}"
        ),
    );
    machine.sh("aide --config /srv/aide.conf --init; mv /srv/aide.new /srv/aide.db");
    let trees = TREES.join(" ");
    let size = machine.sh(&format!("echo $(find {trees} | wc -l) entries, $(du -cs -B 1000000 {trees} | sed -n 's/.total//p') MB"));
    watch_trees(lab, &TREES);
    record(lab, &machines, "base");
    let times = medians(
        7,
        [
            ("aide --check", &|| {
                seconds(|| drop(machine.sh("aide --config /srv/aide.conf --check")))
            }),
            ("muster drift", &|| measure(lab, "drift base")[0]),
        ],
    );
    let clean = kibibytes_on_the_wire(lab, "drift base");
    machine.sh("echo >>/etc/hosts");
    let changed = kibibytes_on_the_wire(lab, "drift base");
    write(lab, "watch.toml", &lab.run("baseline --starter").stdout);
    record(lab, &machines, "starter");
    let starter = kibibytes_on_the_wire(lab, "drift starter");
    let [starter_time] = medians(
        5,
        [("muster drift, starter", &|| {
            measure(lab, "drift starter")[0]
        })],
    );
    let bytes = |case, kibibytes, target| {
        Row::new(
            case,
            "with SSH, TCP and IP".into(),
            kibibytes,
            " KiB",
            target,
        )
    };
    vec![
        Row::ratio(
            &format!("AIDE against muster: {size}"),
            times,
            Target::AtLeast(3.0),
        ),
        bytes(
            "On the wire, when that is clean",
            clean,
            Target::AtMost(32.0),
        ),
        bytes(
            "On the wire, when one file has changed",
            changed,
            Target::None,
        ),
        bytes("On the wire, for the starter file", starter, Target::None),
        Row::new(
            "A check from the starter file",
            "one host".into(),
            starter_time,
            " s",
            Target::None,
        ),
    ]
}

pub(crate) fn like_hosts(lab: &Lab) -> Vec<Row> {
    let make_own = |n| {
        format!(
            "for file in {}; do echo '# {n}' >>$file; done",
            OWN_FILES.join(" ")
        )
    };
    let machines = Vec::from_iter((0..11).map(|n| lab.machine().setup(&make_own(n)).start()));
    watch_trees(lab, &TREES);
    let [one, all] = [&machines[..1], &machines].map(|some| record(lab, some, "base") / 1e3);
    let measured = format!("{one:.0} kB for 1, {all:.0} kB for 11");
    vec![Row::new(
        "Stored for each further like host",
        measured,
        (all - one) / 10.0,
        " kB",
        Target::AtMost(10.0),
    )]
}

pub(crate) fn more_entries(lab: &Lab) -> Vec<Row> {
    let machines = [lab.machine().start()];
    for (name, directories) in [("small", 40), ("large", 400)] {
        machines[0].sh(&format!(
            "for n in $(seq {directories}); do mkdir -p /srv/{name}/$n; head -c 990000 /dev/urandom | split -b 10000 - /srv/{name}/$n/; done"
        ));
        watch_trees(lab, &[&format!("/srv/{name}")]);
        record(lab, &machines, name);
    }
    let memories = [(); 2].map(|()| RefCell::new(Vec::new()));
    let check = |side: usize, name: &str| {
        let [time, memory] = measure(lab, &format!("drift {name}"));
        memories[side].borrow_mut().push(memory);
        time
    };
    let times = medians(
        5,
        [
            ("40,000 entries", &|| check(0, "large")),
            ("4,000 entries", &|| check(1, "small")),
        ],
    );
    let [large, small] = memories.map(|readings| median("MB", readings.into_inner()));
    let memory = format!("{large:.0} MB against {small:.0} MB");
    vec![
        Row::ratio("Ten times the entries: time", times, Target::AtMost(12.0)),
        Row::new(
            "Ten times the entries: memory",
            memory,
            large / small,
            "x",
            Target::AtMost(12.0),
        ),
    ]
}

/// The large fleet is simulated: its agent dials no host. The small one is read over SSH, by the command's own agent.
pub(crate) fn recording(lab: &Lab) -> Vec<Row> {
    let machines = [lab.machine().start()];
    write(lab, "watch.toml", &lab.run("baseline --starter").stdout);
    record(lab, &machines, "template");
    write(
        lab,
        "hosts",
        &format!("[all]\n127.1.0.[1:150] ansible_port={}\n", machines[0].port),
    );
    let [real_time, real_memory] = measure(
        lab,
        &format!("{RECORD} {LOGIN} --out real --read-timeout 20m"),
    );

    let cluster = lab.cluster(1, "");
    start_own(
        lab,
        &[],
        &format!("--recording-agent {}", cluster.token("--role agent")),
    );
    cluster.wait_for("agents", "simulated0", |it| it["connected"] == true);
    write(lab, "hosts", "[all]\n127.1.[0:39].[1:250]\n");
    let [time, command] = measure(
        lab,
        &format!("{RECORD} --out fleet --credentials {}", cluster.admin),
    );
    let controller = peak_memory(cluster.controllers[0].0.id());
    let stored = std::fs::metadata(lab.path("fleet")).unwrap().len() as f64 / 1e6;
    vec![
        Row::new(
            "Recording 10,000 simulated hosts from the starter file",
            format!(
                "command {command:.0} MB and controller {controller:.0} MB; {time:.0} s; {stored:.0} MB stored"
            ),
            command + controller,
            " MB",
            Target::AtMost(500.0),
        ),
        Row::new(
            "Recording 150 real hosts from it, without a cluster",
            format!("{real_time:.0} s"),
            real_memory,
            " MB",
            Target::None,
        ),
    ]
}
