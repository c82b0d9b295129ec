//! Who is told what: windows, the filters of channels, and the feed of events.

use std::collections::BTreeMap;

use muster_proto::{AlertChannel, AlertFilter, HostList, WindowRequest};

use super::*;
use crate::history::windows;
use crate::store::events::{Cursor, Entry, Error};

/// A mode for each host; 0 is as stored, and None is silent.
fn modes(modes: &[Option<u8>]) -> Vec<Answer> {
    let answer = |mode: &Option<u8>| match mode {
        None => silent(),
        Some(0) => Verdict::Unchanged.into(),
        Some(mode) => changed("mode", mode.to_string()),
    };
    let numbered = modes.iter().enumerate();
    numbered
        .map(|(host, mode)| (host, json!({"mode": "0"}), answer(mode)))
        .collect()
}

impl Project {
    fn expect(&mut self, hosts: &str, hours: u32) -> Result<(), String> {
        let request = WindowRequest {
            limit: Some(hosts.parse::<muster_drift::HostPattern>()?.to_limit()),
            seconds: hours * 3600,
            reason: "CHG-1".into(),
            ..WindowRequest::default()
        };
        let mut after = self.history.clone();
        self.now_ms += 1;
        after.updated_ms = self.now_ms;
        windows::open(&mut after, request, "ana", self.now_ms, self.now_ms)?;
        self.commit(after);
        Ok(())
    }
}

#[test]
fn a_window_keeps_only_its_own_drift_quiet_and_what_is_left_alerts_at_its_end() {
    let mut project = Project::default();
    let mut hosts = [Some(0); 9];
    hosts[0] = Some(9);
    assert_eq!(project.kinds(modes(&hosts)), [(Kind::New, 1)]);
    assert!(project.expect("h*", 7 * 24 + 1).is_err() && project.expect("h9*", 1).is_err());
    project.expect("h*,!h8", 4).unwrap();

    hosts[1..3].fill(Some(1));
    assert_eq!(project.kinds(modes(&hosts)), []);
    // A second wave, one host that goes its own way, one that is put back, one that is silent, and one outside.
    hosts[2..9].copy_from_slice(&[Some(0), Some(1), Some(1), Some(2), None, Some(0), Some(1)]);
    assert_eq!(
        project.kinds(modes(&hosts)),
        [(Kind::Unread, 1), (Kind::New, 1)]
    );
    let tally = project.history.tally.unwrap();
    assert_eq!((tally.steps_drifted, tally.steps_expected), (6, 4));
    // Drift from before the window ends as it began: aloud.
    hosts[0] = Some(0);
    assert_eq!(project.kinds(modes(&hosts)), [(Kind::Resolved, 1)]);

    let at_the_end = project.kinds(modes(&hosts));
    assert_eq!(
        at_the_end,
        [(Kind::New, 3), (Kind::New, 1), (Kind::WindowClosed, 4)]
    );
    let summary = project.history.windows[0].summary.clone().unwrap();
    let lists = [
        summary.changed,
        summary.missed,
        summary.unread,
        summary.differing,
    ];
    let names = lists.map(|list: Option<HostList>| list.unwrap().names.join(" "));
    assert_eq!(names, ["h1 h3 h4 h5", "h0 h2 h7", "h6", "h5"]);
    assert_eq!((summary.left, project.kinds(modes(&hosts))), (4, vec![]));
}

#[test]
fn a_window_ends_although_checks_fail_and_calls_no_host_missed_then() {
    let mut project = Project::default();
    project.kinds(modes(&[Some(0), Some(0)]));
    project.expect("h*", 2).unwrap();
    assert_eq!(project.kinds(modes(&[Some(1), Some(0)])), []);
    let kinds = Vec::from_iter(project.check(None, false).iter().map(|alert| alert.kind));
    assert_eq!(kinds, [Kind::Failed, Kind::New, Kind::WindowClosed]);
    let summary = project.history.windows[0].summary.clone().unwrap();
    assert_eq!(
        (summary.missed.unwrap().count, summary.unread.unwrap().count),
        (0, 2)
    );
}

/// With windows coming and going, too.
#[test]
fn a_channel_held_to_some_hosts_hears_what_a_project_of_those_would() {
    let gist = |alert: &Alert| {
        (
            alert.kind,
            alert.cause.clone(),
            alert.hosts.clone(),
            alert.open_host_count,
        )
    };
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut whole, mut part) = (Project::default(), Project::default());
        whole.channels.push(AlertChannel {
            name: "some".into(),
            filter: Some(AlertFilter {
                hosts: vec!["h[0-2]".into()],
                ..AlertFilter::default()
            }),
            ..AlertChannel::default()
        });
        for round in 0..15 {
            let hosts = [(); 6].map(|()| Some(random.u8(0..4)).filter(|mode| *mode < 3));
            whole.check(Some(modes(&hosts)), false);
            let heard = whole
                .addressed
                .iter()
                .filter(|(_, channels)| channels == &["some"]);
            let expected = part.check(Some(modes(&hosts[..3])), false);
            let heard = Vec::from_iter(heard.map(|(alert, _)| gist(alert)));
            assert_eq!(
                heard,
                Vec::from_iter(expected.iter().map(gist)),
                "seed {seed}, round {round}"
            );
            if random.u8(0..5) == 0 {
                whole.expect("h1,h2", 2).unwrap();
                part.expect("h1,h2", 2).unwrap();
            }
        }
    }
}

#[test]
fn the_events_alone_give_what_is_open_from_any_cursor_and_however_they_are_filed() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut project = Project::default();
    let store = project.store.clone();
    let read = |after: Option<Cursor>| {
        let entries = store
            .events_after(store.events_start(after).unwrap())
            .unwrap();
        Vec::from_iter(entries.map(Result::unwrap))
    };
    let mut open = BTreeMap::new();
    let mut cursors = Vec::new();
    for round in 0..40 {
        // The first check has more events than a page holds.
        let count = if round == 0 { 2500 } else { random.usize(5..9) };
        let hosts =
            Vec::from_iter((0..count).map(|_| Some(random.u8(0..4)).filter(|mode| *mode < 3)));
        project.check(Some(modes(&hosts)), false);
        project
            .runtime
            .block_on(store.note("ana", "test", String::new()))
            .unwrap();
        if round % 7 == 3 {
            project.runtime.block_on(store.file_events()).unwrap();
            project.runtime.block_on(store.expire()).unwrap();
        }
        for entry in read(cursors.last().copied()) {
            cursors.push(entry.cursor());
            let Entry::OfHistory(event) = entry else {
                continue;
            };
            let data: Value = event.data.parse().unwrap();
            let host = data["host"].as_str().unwrap_or_default().to_owned();
            match event.kind.as_str() {
                "drift.new" => assert!(open.insert(host, data["cause"].clone()).is_none()),
                // What has left with its host is still told to be put back, once the host returns.
                "drift.resolved" | "drift.superseded" | "drift.left" => _ = open.remove(&host),
                _ => {}
            }
        }
        let hosts = project.history.hosts.iter();
        let truth = hosts
            .filter_map(|host| Some((host.name.clone(), json!(host.differences.first()?.cause))));
        assert_eq!(open, truth.collect(), "round {round}");
    }
    assert!(
        cursors
            .iter()
            .map(|it| it.number)
            .eq(1..=cursors.len() as u64)
    );
    assert!(
        read(None)
            .iter()
            .map(Entry::cursor)
            .eq(cursors.iter().copied())
    );
    let of_another_past = Cursor {
        time_ms: 1,
        ..cursors[5]
    };
    assert!(matches!(
        store.events_start(Some(of_another_past)),
        Err(Error::Unknown)
    ));

    let mut ledger = store.ledger.get().clone();
    ledger.records.expired_events = 10;
    store.ledger.replace(ledger);
    assert!(matches!(
        store.events_start(Some(cursors[5])),
        Err(Error::Expired)
    ));
    assert_eq!(read(None)[0].cursor().number, 11);
}
