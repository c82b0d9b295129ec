//! For benchmarks: gives a project a past that would take a year to come by.

use std::path::Path;

use muster_drift::Audience;
use muster_proto::{Check, CheckSummary, History, HostVerdict, JobResult, Manifest};

use super::folder::Folder;
use super::{Settings, Start};
use crate::history::events;
use crate::history::journal::{Journal, take_events};
use crate::history::{Abridged, Histories, Reading, advance, revision};
use crate::store::audit::PAGE_ENTRIES;
use crate::store::events::{RECENT_PAGES, paged};
use crate::store::ledger::Shared;
use crate::store::{Retention, Store, pages};
use crate::wire::Event;
use crate::wire::command::Change;
use crate::wire::{Blob, ReviseHistory, Revision};

const LONG_AGO_MS: i64 = 30 * 24 * 3600 * 1000;

/// A check of a whole fleet, of which only the hosts with news are given.
pub struct PastCheck {
    pub time_ms: i64,
    pub manifest: Manifest,
    pub results: Vec<JobResult>,
    /// The subjects of entries for the audit log.
    pub notes: Vec<String>,
}

/// Replaces the journal of a project that has had one check with the one that `checks` lead to. Its hosts have then been
/// there since before those. `data_dir` is that of a stopped controller at `address`, which is alone in its group.
pub async fn add_past(
    data_dir: &Path,
    address: &str,
    project: &str,
    checks: impl Iterator<Item = PastCheck>,
) -> anyhow::Result<()> {
    let retention = Retention {
        runs: std::num::NonZeroUsize::MIN,
        history_ms: i64::from(u32::MAX) * 1000,
    };
    let settings = Settings {
        data_dir: data_dir.to_owned(),
        cluster_key: None,
        name: None,
        start: Start::Plain,
        certificate_lifetime_seconds: 3600,
        keep_runs: retention.runs,
        keep_history_seconds: u32::MAX,
        allows_state_command: false,
        site: None,
        page_url: None,
    };
    let folder = Folder::open(&settings, address).await?;
    let store = Store::new(Shared::default(), folder.vault.clone(), None, retention);
    store.ledger.replace(folder.database.replay()?);

    let mut checks = checks.peekable();
    let first_ms = checks.peek().map_or(0, |check| check.time_ms);
    let (version, hosts) = backdate(&store, project, first_ms - LONG_AGO_MS).await?;
    let mut history = History::default();
    let mut journal = Journal::open(&store.vault, Vec::new(), None)?;
    let mut number = 0;
    for check in checks {
        number += 1;
        let mut bundle = store.bundle();
        let (entries, events) = judge(&mut history, &check, number, hosts);
        let pages = journal.append(entries, &mut bundle)?;
        let change = ReviseHistory {
            project: project.to_owned(),
            revision: Some(Revision {
                pages,
                events: paged(events.into_iter(), &mut bundle),
                replaces: version.clone(),
                head: version.clone(),
                ..Revision::default()
            }),
            ..ReviseHistory::default()
        };
        store
            .commit_bundle("", bundle, Change::ReviseHistory(change))
            .await?;
        if store.ledger.get().records.recent_events.len() >= RECENT_PAGES {
            store.file_events().await?;
        }
        for subject in check.notes {
            store.note("simulation", "drift.accept", subject).await?;
            if store.ledger.get().records.audit.len() >= PAGE_ENTRIES {
                store.file_audit().await?;
            }
        }
        let ledger = store.ledger.get();
        let holdings = ledger.project(project)?.holdings.as_ref();
        let pages = pages::hold(&ledger, holdings.map_or(&[][..], |it| &it.journal))?;
        journal = Journal::open(&store.vault, pages, Some(journal))?;
    }
    store.expire().await?;
    let mut ledger = store.ledger.get().clone();
    ledger.records.last_check += number;
    Ok(folder
        .database
        .start_group(folder.credentials.id, address, &ledger)?)
}

/// Makes all hosts join at `time_ms`, and empties the journal. Gives the history's version, and how many hosts it has.
async fn backdate(
    store: &Store,
    project: &str,
    time_ms: i64,
) -> anyhow::Result<(Option<Blob>, u32)> {
    let before = Histories::default()
        .get(store, project, Audience::Trusted)
        .await?;
    let mut after = History {
        checks: Vec::new(),
        ..History::clone(&before.history)
    };
    for host in &mut after.hosts {
        host.joined_ms = time_ms;
        for change in &mut host.verdicts {
            change.time_ms = time_ms;
        }
    }
    let mut bundle = store.bundle();
    let revision = Revision {
        first_page: u64::MAX,
        ..revision::next(&before, &mut after, store.retention.history_ms, &mut bundle)?
    };
    let version = revision.head.clone();
    let change = ReviseHistory {
        project: project.to_owned(),
        revision: Some(revision),
        ..ReviseHistory::default()
    };
    store
        .commit_bundle("", bundle, Change::ReviseHistory(change))
        .await?;
    Ok((version, after.hosts.len() as u32))
}

/// Gives the entries for the journal, and the events. `history` keeps only the hosts that are not clean.
fn judge(
    history: &mut History,
    past: &PastCheck,
    number: u64,
    hosts: u32,
) -> (Vec<History>, Vec<Event>) {
    // As a recheck, so that the hosts that are left out stay in the project.
    let check = Check {
        number,
        is_recheck: true,
        due_ms: past.time_ms,
        ..Check::default()
    };
    let summary = CheckSummary {
        check: Some(check),
        started_ms: past.time_ms,
        ended_ms: past.time_ms,
        ..CheckSummary::default()
    };
    let reading = Reading {
        steps: &Abridged::of(past.manifest.clone().into(), &past.results, history),
        results: &past.results,
        is_complete: true,
        omits_readers: false,
        recorded: None,
    };
    let before = std::mem::take(history);
    *history = advance(&before, summary, Some(&reading), None);
    for summary in &mut history.checks {
        summary.check.get_or_insert_default().is_recheck = false;
        let tally = summary.tally.get_or_insert_default();
        let others = hosts - tally.hosts();
        tally.hosts_clean += others;
        tally.steps_read += others;
    }
    let events = events::between(&before, history).collect();
    let entries = take_events(history, before.updated_ms);
    history.checks.clear();
    history
        .hosts
        .retain(|host| host.verdict() != HostVerdict::Clean);
    let open = Vec::from_iter(
        history
            .hosts
            .iter()
            .flat_map(|host| &host.differences)
            .map(|it| &it.cause),
    );
    history.causes.retain(|id, _| open.contains(&id));
    (entries, events)
}
