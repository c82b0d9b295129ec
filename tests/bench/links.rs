//! Bastions and long links. A long link is 150 ms each way, simulated by a relay.

use std::cell::RefCell;

use muster_lab::{Cluster, Lab};

use crate::fleet::{self, Fleet, Shape, USUAL};
use crate::measure::{Row, Target, medians};
use crate::start_own;

const DELAY_MS: u32 = 150;

pub(crate) fn bastion(lab: &Lab) -> Vec<Row> {
    let (machine, bastion) = (fleet::machine(lab), lab.machine().stock_bastion().start());
    let fleet = Fleet::new(lab, &machine, 500, USUAL);
    let (direct, through) = (
        fleet.check(lab),
        fleet.check_of(lab, &fleet.state().via(&bastion.as_jump_host())),
    );
    let times = medians(
        3,
        [
            ("through the bastion", &|| through.in_process()),
            ("direct", &|| direct.in_process()),
        ],
    );
    vec![Row::ratio(
        "500 hosts behind a stock bastion, none failing",
        times,
        Target::AtMost(1.2),
    )]
}

pub(crate) fn far_controller(lab: &Lab) -> Vec<Row> {
    let machine = fleet::machine(lab);
    let fleet = Fleet::new(lab, &machine, 500, USUAL);
    let check = fleet.check(lab);
    // The agents have a group of their own, to which only the relays are open.
    lab.sh(&format!("nft 'table inet far {{ chain o {{ type filter hook output priority 0; meta skgid 7 tcp dport {} reject; }}; }}'", Cluster::PORT));
    let [far, near] = [DELAY_MS, 0].map(|delay| {
        let (cluster, relay) = (lab.cluster(1, ""), format!("127.0.0.1:{}", lab.port()));
        start_own(
            lab,
            &[],
            &format!("--relay {relay} {} {delay}", cluster.address(0)),
        );
        let mut agent = fleet::agent(lab, &cluster);
        agent.wrapper = ["setpriv", "--pdeathsig=keep", "--clear-groups", "--regid=7"]
            .map(String::from)
            .into();
        agent.arguments.push(format!("--controller={relay}"));
        let (agent, check) = (RefCell::new(agent), &check);
        move || {
            fleet::restart(&mut agent.borrow_mut(), &cluster);
            check.on(&cluster)
        }
    });

    // In this network, the hosts' loopback addresses lead to the relay.
    let (office, mut alone) = (lab.network(), fleet.check(lab));
    alone.wrapper = office.wrapper().into();
    start_own(
        lab,
        &alone.wrapper,
        &format!(
            "--relay 0.0.0.0:{0} {1}:{0} {DELAY_MS}",
            machine.port, office.gateway
        ),
    );
    let [far, near, alone] = medians(
        3,
        [
            ("controller far", &far),
            ("no delay", &near),
            ("in process, far", &|| alone.in_process()),
        ],
    );
    vec![
        Row::ratio(
            "500 hosts, the controller 150 ms from their agent",
            [far, near],
            Target::AtMost(1.15),
        ),
        Row::ratio(
            "The same link, with no agent near the hosts",
            [alone, near],
            Target::None,
        ),
    ]
}

/// What the delay adds to the read of one clean host on a warm agent, in round trips.
pub(crate) fn round_trips(lab: &Lab) -> Vec<Row> {
    let (machine, cluster) = (fleet::machine(lab), lab.cluster(1, ""));
    let ports = [DELAY_MS, 0].map(|delay| {
        let port = lab.port();
        start_own(
            lab,
            &[],
            &format!("--relay 0.0.0.0:{port} 127.0.0.1:{} {delay}", machine.port),
        );
        lab.append(
            "known_hosts",
            &format!("[*]:{port} {}\n", machine.host_key()),
        );
        port
    });
    let _agent = fleet::agent(lab, &cluster);
    let row = |shape: Shape| {
        let mut fleet = Fleet::new(lab, &machine, 1, shape);
        std::mem::take(&mut fleet.planted)
            .iter()
            .for_each(|(host, n)| {
                machine.write(&format!("{}/{host}/{n}", fleet.folder), &fleet::content())
            });
        let [far, near] = ports.map(|port| {
            fleet.hosts[0].ssh["port"] = port.into();
            let check = fleet.check(lab);
            check.on(&cluster);
            check
        });
        let [far, near] = medians(
            9,
            [
                ("host far", &|| far.on(&cluster)),
                ("no delay", &|| near.on(&cluster)),
            ],
        );
        let case = format!(
            "A warm, clean host of {} steps, 150 ms away",
            shape.files + shape.packages + shape.services + 1
        );
        let trips = (far - near) * 1000.0 / f64::from(2 * DELAY_MS);
        Row::new(
            &case,
            format!("{far:.2} s against {near:.2} s"),
            trips.round(),
            " round trips",
            Target::AtMost(3.0),
        )
    };
    [
        USUAL,
        Shape {
            files: 120,
            packages: 40,
            services: 30,
        },
    ]
    .map(row)
    .into()
}
