//! History and alerts, on simulated runs.

mod incidents;
mod record;
mod told;

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_proto::{
    Change, Check, CheckSummary, DriftStatus, Finding, History, HostVerdict, Job, JobResult,
    Manifest, Reason, Shape, Step, StepResult, Unread, Verdict,
};
use serde_json::{Value, json};

use super::alerts::{Addressed, Alert, Kind, between, for_channels};
use super::{Abridged, Histories, Opened, Reading, advance, revision};
use crate::history::view::Standing;
use crate::store::Store;
use crate::wire::command::Change as Command;
use crate::wire::{self, ReviseHistory};
use muster_drift::Audience;
use muster_drift::waiver::Waivers;

const HOUR_MS: i64 = 3600 * 1000;

const KEEP_MS: i64 = 400 * 24 * HOUR_MS;

/// Each change goes through a store, and must come back from it as it was.
struct Project {
    history: History,
    waivers: Waivers,
    now_ms: i64,
    /// By the last check.
    parts_stored: usize,
    addressed: Vec<Addressed>,
    channels: Vec<muster_proto::AlertChannel>,
    store: Arc<Store>,
    histories: Histories,
    runtime: tokio::runtime::Runtime,
}

impl Default for Project {
    fn default() -> Self {
        let store = Store::in_memory();
        let mut ledger = store.ledger.get().clone();
        ledger
            .records
            .projects
            .insert("p".into(), wire::Project::default());
        store.ledger.replace(ledger);
        Self {
            history: History::default(),
            waivers: Waivers::default(),
            now_ms: 0,
            parts_stored: 0,
            addressed: Vec::new(),
            channels: Vec::new(),
            store,
            histories: Histories::default(),
            runtime: tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap(),
        }
    }
}

/// A host's number, the stored attributes of its one step, and the answer for it.
type Answer = (usize, Value, StepResult);

impl Project {
    /// Without answers, the check fails.
    fn check(&mut self, answers: Option<Vec<Answer>>, is_recheck: bool) -> Vec<Alert> {
        let (mut manifest, mut results) = (Manifest::default(), Vec::new());
        for (index, (number, stored, result)) in (0..).zip(answers.iter().flatten()) {
            let (host, resource) = (format!("h{number}"), "conn3x_file.a__b".to_owned());
            let step = Step {
                address: format!("{resource}[{host:?}]").into(),
                host: host.into(),
                attributes: index,
                shape: Shape {
                    resource,
                    ..Shape::default()
                }
                .into(),
            };
            manifest.attribute_sets.push(stored.to_string());
            manifest.jobs.push(Job {
                steps: vec![step],
                ..Job::default()
            });
            results.push(JobResult {
                job: index,
                steps: vec![result.clone()],
                ..JobResult::default()
            });
        }
        self.now_ms += HOUR_MS;
        let summary = CheckSummary {
            check: Some(Check {
                is_recheck,
                ..Check::default()
            }),
            started_ms: self.now_ms,
            ended_ms: self.now_ms,
            failure: if answers.is_some() { "" } else { "no state" }.into(),
            ..CheckSummary::default()
        };
        let reading = Reading {
            steps: &Abridged::of(manifest.into(), &results, &self.history),
            results: &results,
            is_complete: true,
            omits_readers: false,
            recorded: None,
        };
        let mut after = advance(
            &self.history,
            summary,
            answers.and(Some(&reading)),
            Some(&self.waivers),
        );
        super::windows::close_due(&mut after, &self.open().journal).unwrap();
        self.addressed = for_channels(&self.history, &mut after, &self.channels);
        let alerts = between(&self.history, &mut after);
        self.parts_stored = self.commit(after);
        alerts
    }

    fn open(&self) -> Opened {
        self.runtime
            .block_on(self.histories.get(&self.store, "p", Audience::Trusted))
            .unwrap()
    }

    /// Returns how many parts it stored.
    fn commit(&mut self, mut after: History) -> usize {
        let mut bundle = self.store.bundle();
        let revision = revision::next(&self.open(), &mut after, KEEP_MS, &mut bundle).unwrap();
        let parts = revision.parts.len();
        let change = ReviseHistory {
            project: "p".into(),
            revision: Some(revision),
            ..ReviseHistory::default()
        };
        self.runtime
            .block_on(
                self.store
                    .commit_bundle("", bundle, Command::ReviseHistory(change)),
            )
            .unwrap();
        self.history = History::clone(&self.open().history);
        assert_eq!(self.history, after);
        parts
    }

    /// With all that is in the journal.
    fn whole(&self) -> History {
        let Opened {
            history, journal, ..
        } = self.open();
        journal
            .with_past(&history, &Vec::from_iter(&history.hosts))
            .unwrap()
    }

    fn kinds(&mut self, answers: Vec<Answer>) -> Vec<(Kind, usize)> {
        self.check(Some(answers), false)
            .iter()
            .map(|alert| (alert.kind, alert.host_count))
            .collect()
    }
}

fn changed(attribute: &str, value: impl Into<Value>) -> StepResult {
    let changes = vec![Change {
        attribute: attribute.into(),
        after: Some(value.into().to_string()),
        is_patch: false,
    }];
    StepResult {
        changes,
        ..Verdict::Changed.into()
    }
}

fn silent() -> StepResult {
    Unread::new(Reason::Unreachable, "", "").into()
}

/// What is so on one host, and what its last read saw of it.
#[derive(Clone, Copy, Default)]
struct Truth {
    stored: u8,
    actual: u8,
    is_silent: bool,
    seen_drifted: Option<u8>,
}

#[test]
fn alerts_are_exactly_what_changed_between_reads() {
    for seed in 0..60 {
        let (mut random, mut project, mut hosts) = (
            fastrand::Rng::with_seed(seed),
            Project::default(),
            [Truth::default(); 6],
        );
        for round in 0..30 {
            for host in &mut hosts {
                match random.u8(..10) {
                    0 | 1 => host.actual = random.u8(..3),
                    2 => host.stored = host.actual,
                    3 => host.stored = random.u8(..3),
                    4 => host.is_silent = !host.is_silent,
                    _ => {}
                }
            }
            if random.u8(..10) == 0 {
                let before = project.history.hosts.clone();
                assert_eq!(
                    Vec::from_iter(project.check(None, false).iter().map(|it| it.kind)),
                    [Kind::Failed]
                );
                assert!(
                    project.history.hosts == before
                        && Standing::of(project.history.checks.last().unwrap()) == Standing::Failed
                );
            }

            let is_recheck = round > 0 && random.u8(..4) == 0;
            let (mut answers, mut expected) = (Vec::new(), BTreeSet::new());
            for (number, host) in hosts
                .iter_mut()
                .enumerate()
                .filter(|_| !is_recheck || random.bool())
            {
                let drifted = (host.actual != host.stored).then_some(host.actual);
                let result =
                    drifted.map_or(Verdict::Unchanged.into(), |actual| changed("mode", actual));
                answers.push((
                    number,
                    json!({"mode": host.stored}),
                    if host.is_silent { silent() } else { result },
                ));
                if !host.is_silent {
                    let kind = match (std::mem::replace(&mut host.seen_drifted, drifted), drifted) {
                        (earlier, now) if earlier == now => continue,
                        (_, Some(_)) => Kind::New,
                        (earlier, None) if earlier == Some(host.actual) => Kind::Accepted,
                        (_, None) => Kind::Resolved,
                    };
                    expected.insert((kind, format!("h{number}")));
                }
            }
            let alerts = project.check(Some(answers.clone()), is_recheck);
            let about_drift = alerts
                .iter()
                .filter(|alert| alert.step.is_some() && alert.kind != Kind::Superseded);
            let told = about_drift
                .flat_map(|alert| alert.hosts.iter().map(|host| (alert.kind, host.clone())));
            assert_eq!(
                BTreeSet::from_iter(told),
                expected,
                "seed {seed}, round {round}"
            );
            assert_eq!(
                BTreeSet::from_iter(alerts.iter().map(|it| (it.kind, &it.cause))).len(),
                alerts.len()
            );
            for (number, ..) in &answers {
                let (truth, record) = (hosts[*number], &project.history.hosts[*number]);
                assert_eq!(
                    record.verdict() == HostVerdict::Clean,
                    !truth.is_silent && truth.actual == truth.stored
                );
                assert_eq!(record.last_read_ms == project.now_ms, !truth.is_silent);
                assert_eq!(
                    record.differences.len(),
                    usize::from(truth.seen_drifted.is_some())
                );
            }
            assert_eq!(
                project.check(Some(answers), is_recheck),
                [],
                "seed {seed}, round {round}"
            );
            if !is_recheck {
                assert_eq!(project.parts_stored, 0, "seed {seed}, round {round}");
            }
        }
    }
}

#[test]
fn a_host_that_leaves_the_state_is_neither_resolved_nor_read_again() {
    let mut project = Project::default();
    let clean = || (2, json!({}), Verdict::Unchanged.into());
    let first = vec![
        (0, json!({}), Verdict::Gone.into()),
        (1, json!({}), silent()),
        clean(),
    ];
    assert_eq!(
        project.kinds(first.clone()),
        [(Kind::Unread, 1), (Kind::New, 1)]
    );
    let first_seen_ms = project.now_ms;
    assert_eq!(
        project.kinds(vec![clean()]),
        [(Kind::UnreadEnded, 1), (Kind::Left, 1)]
    );
    let verdicts = Vec::from_iter(project.history.hosts.iter().map(|host| host.verdict()));
    assert_eq!(
        verdicts,
        [
            HostVerdict::Removed,
            HostVerdict::Removed,
            HostVerdict::Clean
        ]
    );
    assert_eq!(project.kinds(first), [(Kind::Unread, 1), (Kind::New, 1)]);
    let returned = &project.history.hosts[0];
    assert_eq!(returned.verdict(), HostVerdict::Drifted);
    assert_eq!(returned.differences[0].first_seen_ms, first_seen_ms);
    assert_eq!(project.whole().hosts[0].past[0].status(), DriftStatus::Left);
}

#[test]
fn one_edit_to_a_template_is_one_cause_and_one_waiver() {
    let edited = |line: &str| {
        let answer = |n| {
            (
                n,
                json!({"content": format!("name h{n}\nold\n")}),
                changed("content", format!("name h{n}\n{line}\n")),
            )
        };
        Vec::from_iter((0..300).map(answer))
    };
    let mut project = Project::default();
    assert_eq!(project.kinds(edited("new")), [(Kind::New, 300)]);
    let accept = &project.history.causes.values().next().unwrap().accept;
    let waiver = "[[waiver]]\nstep = '*'\nhosts = 'all'\nowner = 'a'\nreason = 'b'\nexpires = 1970-01-01T04:30:00Z";
    project.waivers = Waivers::parse(&format!("{waiver}\n{accept}")).unwrap();
    assert_eq!(project.kinds(edited("new")), [(Kind::Waived, 300)]);
    assert_eq!(
        Standing::of(project.history.checks.last().unwrap()),
        Standing::Clean
    );
    assert_eq!(project.kinds(edited("newer")), [(Kind::New, 300)]);
    assert_eq!(project.kinds(edited("new")), [(Kind::Superseded, 300)]);
    // It ends on time even if the hosts cannot be read then.
    let unread = Vec::from_iter(
        edited("new")
            .into_iter()
            .map(|(number, stored, _)| (number, stored, silent())),
    );
    assert_eq!(
        project.kinds(unread),
        [(Kind::Unread, 300), (Kind::WaiverEnded, 300)]
    );
}

#[test]
fn a_waiver_must_name_each_finding() {
    let found = |value: &str| {
        let findings = vec![Finding {
            subject: "live value".into(),
            expected: "0".into(),
            found: value.into(),
            is_partial: false,
        }];
        vec![(
            0,
            json!({"in_sync": true}),
            StepResult {
                findings,
                ..changed("in_sync", false)
            },
        )]
    };
    for (accept, value, is_quiet) in [
        ("in_sync = false", "1", false),
        ("'live value' = 1", "1", true),
        ("'live value' = 1", "2", false),
    ] {
        let waiver = "[[waiver]]\nstep = '*'\nhosts = 'all'\nowner = 'a'\nreason = 'b'\nexpires = 2999-01-01";
        let waivers = Waivers::parse(&format!("{waiver}\naccept = {{ {accept} }}")).unwrap();
        assert_eq!(
            Project {
                waivers,
                ..Project::default()
            }
            .kinds(found(value))
            .is_empty(),
            is_quiet,
            "{accept}"
        );
    }
}

#[test]
fn a_check_raises_only_so_many_alerts() {
    let mut project = Project::default();
    let alerts = project.check(
        Some(Vec::from_iter(
            (0..250).map(|n| (n, json!({}), changed("mode", n))),
        )),
        false,
    );
    assert_eq!((alerts.len(), alerts[100].kind), (101, Kind::More));
    assert!(alerts[100].summary.starts_with("150 more"));
}
