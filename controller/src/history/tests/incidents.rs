//! What a receiver that opens and closes incidents by `open_host_count` is left with.

use std::collections::BTreeSet;

use muster_drift::waiver::{Waivers, waives};
use muster_proto::{History, Reason, Unread, Verdict};
use serde_json::json;

use super::{Answer, Project, changed};
use crate::history::alerts::{Alert, Kind, still_open};

#[derive(Default)]
struct Receiver {
    incidents: BTreeSet<String>,
}

impl Receiver {
    fn hear(&mut self, alerts: &[Alert]) {
        for alert in alerts {
            match (&alert.cause, alert.open_host_count) {
                (Some(cause), 0) => self.incidents.remove(cause),
                (Some(cause), _) => self.incidents.insert(cause.clone()),
                (None, _) => false,
            };
        }
    }
}

fn open_in(history: &History) -> BTreeSet<String> {
    let mut open = BTreeSet::new();
    for host in &history.hosts {
        let unwaived = host
            .differences
            .iter()
            .filter(|record| !waives(record.waiver.as_ref()));
        open.extend(unwaived.map(|record| record.incident().to_owned()));
        open.extend(host.gaps.iter().map(|gap| gap.reason().to_string()));
    }
    open
}

#[derive(Clone, Copy, Default)]
struct Host {
    stored: usize,
    actual: usize,
    silence: Option<Reason>,
    has_left: bool,
}

impl Host {
    fn change(&mut self, random: &mut fastrand::Rng, values: usize) {
        let silences = [
            None,
            None,
            Some(Reason::Unreachable),
            Some(Reason::TimedOut),
        ];
        match random.u8(..9) {
            0..=3 => self.actual = random.usize(..values),
            4 => self.stored = self.actual,
            5 => self.actual = self.stored,
            6 => self.silence = random.choice(silences).flatten(),
            7 => self.has_left = random.u8(..3) == 0,
            _ => {}
        }
    }

    fn answer(&self, number: usize) -> Answer {
        let result = match self.silence {
            Some(reason) => Unread::new(reason, "", "").into(),
            None if self.actual == self.stored => Verdict::Unchanged.into(),
            None => changed("size", self.actual),
        };
        (number, json!({"size": self.stored}), result)
    }
}

fn waiver_of(value: usize, ends_ms: i64) -> Waivers {
    let expires = jiff::Timestamp::from_millisecond(ends_ms).unwrap();
    let fields = "step = '*'\nhosts = 'all'\nowner = 'a'\nreason = 'b'";
    let text = format!("[[waiver]]\n{fields}\nexpires = {expires}\naccept = {{ size = {value} }}");
    Waivers::parse(&text).unwrap()
}

#[test]
fn however_drift_or_silence_ends_its_incident_is_closed() {
    let mut heard = BTreeSet::new();
    for seed in 0..120 {
        // Some fleets have more causes than one check may announce.
        let (size, values) = if seed % 20 == 0 { (400, 900) } else { (4, 3) };
        let mut random = fastrand::Rng::with_seed(seed);
        let mut hosts = vec![Host::default(); size];
        let (mut project, mut receiver) = (Project::default(), Receiver::default());
        for round in 0..25 {
            for host in &mut hosts {
                host.change(&mut random, values);
            }
            match random.u8(..8) {
                0 => {
                    let ends_ms = project.now_ms + random.i64(1..6) * super::HOUR_MS;
                    project.waivers = waiver_of(random.usize(..values), ends_ms);
                }
                1 => project.waivers = Waivers::default(),
                _ => {}
            }
            let is_recheck = round > 0 && random.u8(..4) == 0;
            let answers = (0..size)
                .filter(|&number| !hosts[number].has_left && (!is_recheck || random.bool()))
                .map(|number| hosts[number].answer(number))
                .collect();
            let fails = random.u8(..10) == 0;
            let alerts = project.check((!fails).then_some(answers), is_recheck);
            heard.extend(alerts.iter().map(|alert| alert.kind));
            receiver.hear(&alerts);

            let mut announced = open_in(&project.history);
            announced.retain(|incident| !project.history.unannounced.contains(incident));
            assert_eq!(receiver.incidents, announced, "seed {seed}, round {round}");
            let mut newcomer = Receiver::default();
            newcomer.hear(&still_open(&project.history, &Default::default()));
            assert_eq!(newcomer.incidents, announced, "seed {seed}, round {round}");
        }
        let clean = (0..size).map(|number| Host::default().answer(number));
        receiver.hear(&project.check(Some(clean.collect()), false));
        assert_eq!(receiver.incidents, BTreeSet::new(), "seed {seed}");
    }
    for kind in [
        Kind::Resolved,
        Kind::Accepted,
        Kind::Left,
        Kind::Superseded,
        Kind::Waived,
        Kind::WaiverEnded,
        Kind::ReadAgain,
        Kind::UnreadEnded,
        Kind::More,
    ] {
        assert!(heard.contains(&kind), "no run led to {kind:?}");
    }
}
