//! Clocks that jump, and checks that stop.

use muster_lab::{State, eventually};

use super::restart_with_shim;
use crate::projects::central::Central;
use crate::{hostname, lab};

const YEAR: i64 = 365 * 24 * 3600;

#[test]
#[ignore = "needs the lab"]
fn no_jump_of_a_clock_stops_checks_or_locks_anyone_out() {
    let lab = lab();
    let mut central = Central::new(&lab, 1, "");
    let mut agent = central.cluster.agent("a", None, "", "");
    let runner = central.user("ci", "--role runner");
    restart_with_shim(&lab, &mut agent);
    restart_with_shim(&lab, &mut central.cluster.controllers[0].0);
    let controller = central.cluster.controllers[0].0.name.clone();
    central.set_state(
        &State::of([&lab.machine().start().host("h")], "f", &hostname()),
        1,
    );
    let heartbeat = format!("heartbeat = '{}/alive'", central.receiver);
    central.apply("1s", &heartbeat).assert_ok();

    let assert_checks_go_on = |central: &Central<'_>| {
        let number = || {
            central.status()["last_check"]["number"]
                .as_u64()
                .unwrap_or(0)
        };
        let before = number();
        eventually("checks go on", || {
            number() > before + 2 && central.status()["standing"] == "clean"
        });
    };
    // With a restart, the controller cannot know that its clock is wrong.
    for (member, seconds, restarts) in [
        (&*controller, 2 * YEAR, false),
        (&controller, -2 * YEAR, false),
        ("a", 2 * YEAR, true),
        (&controller, -2 * YEAR, true),
        (&controller, 2 * YEAR, true),
    ] {
        let clock = format!("{member}.clock");
        central.write(&clock, &seconds.to_string());
        if restarts {
            let service = if member == "a" {
                &mut agent
            } else {
                &mut central.cluster.controllers[0].0
            };
            service.kill();
            service.start();
        }
        assert_checks_go_on(&central);
        central.write(&clock, "0");
        assert_checks_go_on(&central);
        lab.run(&format!("runs {runner}")).assert_ok();
        if !restarts {
            let ended = central.status()["last_check"]["ended"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap();
            assert!(
                ended <= jiff::Timestamp::now(),
                "the jump has got into the history: {ended}"
            );
        }
    }
    assert!(!agent.has_ended());
    assert!(lab.sh("cat hooks.log").matches("/alive").count() > 10);
}
