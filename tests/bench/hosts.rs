//! More steps, dead hosts, and many connections.

use std::cell::RefCell;
use std::thread::available_parallelism;

use muster_lab::{Dead, Host, Lab, eventually};

use crate::fleet::{self, Check, Fleet, Shape, USUAL};
use crate::measure::{Row, Target, core_seconds, median, medians, peak_memory};
use crate::start_own;

pub(crate) fn more_steps(lab: &Lab) -> Vec<Row> {
    let machine = fleet::machine(lab);
    let larger = Shape {
        files: 120,
        packages: 40,
        ..USUAL
    };
    let [usual, files, services] = [
        USUAL,
        larger,
        Shape {
            services: 30,
            ..larger
        },
    ]
    .map(|shape| Fleet::new(lab, &machine, 100, shape).check(lab));
    let [usual, files, services] = medians(
        5,
        [
            ("20 steps", &|| usual.in_process()),
            ("164 steps", &|| files.in_process()),
            ("191 steps", &|| services.in_process()),
        ],
    );
    vec![
        Row::ratio(
            "Ten times the files and packages",
            [files, usual],
            Target::AtMost(1.5),
        ),
        Row::ratio(
            "Ten times the services too",
            [services, usual],
            Target::AtMost(3.0),
        ),
    ]
}

/// Every twentieth host drops all packets, the very last among them.
pub(crate) fn black_holes(lab: &Lab) -> Vec<Row> {
    let machine = fleet::machine(lab);
    let mut fleet = Fleet::new(lab, &machine, 2000, USUAL);
    let (healthy, port) = (
        fleet.check(lab),
        lab.dead_hosts("dead", 1, Dead::Silent)[0].ssh["port"].clone(),
    );
    fleet
        .hosts
        .iter_mut()
        .rev()
        .step_by(20)
        .for_each(|host| host.ssh["port"] = port.clone());
    let mut holed = fleet.check(lab);
    holed.unread = 100 * 20;
    let (idle, cores) = (
        [(); 2].map(|()| RefCell::new(Vec::new())),
        available_parallelism().unwrap().get() as f64,
    );
    let time = |check: &Check<'_>, idle: &RefCell<Vec<f64>>| {
        let ([_, before], time) = (core_seconds(), check.in_process());
        idle.borrow_mut().push((core_seconds()[1] - before) / cores);
        time
    };
    let times = medians(
        3,
        [
            ("5% black-holed", &|| time(&holed, &idle[0])),
            ("none", &|| time(&healthy, &idle[1])),
        ],
    );
    let row = |case, [holed, healthy]: [f64; 2]| {
        let measured = format!("{holed:.1} s against {healthy:.1} s");
        Row::new(
            case,
            measured,
            holed - healthy,
            " s more",
            Target::AtMost(11.0),
        )
    };
    // Where the hosts share our cores, their speed varies by more than the target. The waiting does not.
    let idle = idle.map(|readings| median("idle", readings.take()));
    vec![
        row("2,000 hosts, 5% black-holed", times),
        row("The part of that in which the cores were idle", idle),
    ]
}

/// The hosts are simulated: one small SSH server runs the real script, for 19 files and a guard, without sudo.
pub(crate) fn connections(lab: &Lab) -> Vec<Row> {
    const HOSTS: usize = 5000;
    start_own(lab, &[], "--hosts");
    eventually("the hosts listen", || lab.path("port").exists());
    let port = lab.sh("cat port").parse().unwrap();
    let hosts = (1..=HOSTS).map(|n| {
        Host::new(
            &format!("h{n}"),
            &format!("127.1.{}.{}", n / 250, n % 250 + 1),
            port,
        )
    });
    let fleet = Fleet::of(
        hosts.collect(),
        "/run/fleet".into(),
        Shape {
            files: 19,
            packages: 0,
            services: 0,
        },
    );
    lab.sh(&fleet.script_for_files());
    let (cluster, check) = (lab.cluster(1, ""), fleet.check(lab));
    let mut agent = fleet::agent(lab, &cluster);
    let (cold, warm) = (check.on(&cluster), check.on(&cluster));
    assert_eq!(
        lab.sh(&format!("ss -Htn state established dport = {port} | wc -l")),
        HOSTS.to_string()
    );
    let memory = peak_memory(agent.id());

    agent.wrapper = ["prlimit", "--nofile=256"].map(String::from).into();
    fleet::restart(&mut agent, &cluster);
    let limited = check.on(&cluster);
    vec![
        Row::new(
            "One agent with 5,000 connections",
            format!("read in {cold:.1} s, then {warm:.1} s"),
            memory,
            " MB",
            Target::AtMost(600.0),
        ),
        Row::ratio(
            "The same hosts, all read with 256 descriptors",
            [limited, cold],
            Target::None,
        ),
    ]
}
