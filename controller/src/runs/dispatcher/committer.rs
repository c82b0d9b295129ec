//! Commits results in batches: whatever has piled up while the last commit was under way.
//!
//! The results of a project's run are held back for a while, so that a check takes few log entries however long it
//! is. A leader that is lost takes those with it, and the next one has their hosts read again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use muster_proto::{JobResult, RunPhase};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::{Handle, Input};
use crate::runs::scheduler::RunId;
use crate::store::results::KnownResults;
use crate::store::{Error, Store};
use crate::wire::EndRun;
use crate::wire::command::Change;

const MAX_BATCH: usize = 1000;
/// Results are held back for an eighth of the time that their run has taken, within these bounds.
const SHORTEST_HOLD: Duration = Duration::from_millis(250);
const LONGEST_HOLD: Duration = Duration::from_secs(30);

pub(super) enum Task {
    Result(RunId, JobResult),
    End(RunId, RunPhase),
    /// Answers once no result is held back.
    Flush(oneshot::Sender<()>),
    Expire,
}

/// What is held back of a project's run.
struct Held {
    known: Arc<KnownResults>,
    results: Vec<JobResult>,
    /// How many of them are more than a mention that nothing changed.
    telling: usize,
    began: Instant,
    due: Option<Instant>,
}

struct Committer<'a> {
    store: &'a Store,
    held: BTreeMap<RunId, Held>,
}

pub(super) async fn run(
    store: &Store,
    mut tasks: mpsc::UnboundedReceiver<Task>,
    dispatcher: Handle,
) -> Result<(), Error> {
    let mut committer = Committer {
        store,
        held: BTreeMap::new(),
    };
    let mut pending = Vec::new();
    loop {
        let due = committer.held.values().filter_map(|held| held.due).min();
        let due = due.unwrap_or_else(|| Instant::now() + LONGEST_HOLD);
        if tokio::time::timeout_at(due, tasks.recv_many(&mut pending, MAX_BATCH)).await == Ok(0) {
            return Ok(());
        }
        let mut results: BTreeMap<RunId, Vec<JobResult>> = BTreeMap::new();
        let mut endings = Vec::new();
        let mut waiting = Vec::new();
        let mut should_expire = false;
        for task in pending.drain(..) {
            match task {
                Task::Result(run, result) => results.entry(run).or_default().push(result),
                Task::End(run, phase) => endings.push(EndRun {
                    run,
                    phase: phase.into(),
                }),
                Task::Flush(answer) => waiting.push(answer),
                Task::Expire => should_expire = true,
            }
        }
        for (run, results) in results {
            let jobs = results.iter().map(|result| result.job).collect();
            committer.take(run, results).await?;
            dispatcher.send(Input::Committed(run, jobs)).await?;
        }
        committer
            .release(!endings.is_empty() || !waiting.is_empty())
            .await?;
        for answer in waiting {
            _ = answer.send(());
        }
        for ending in endings {
            store.commit(Change::EndRun(ending)).await?;
        }
        if should_expire {
            store.expire().await?;
        }
    }
}

impl Committer<'_> {
    async fn take(&mut self, run: RunId, results: Vec<JobResult>) -> Result<(), Error> {
        if !self.held.contains_key(&run) {
            let is_of_check = self
                .store
                .ledger
                .get()
                .run(run)
                .is_ok_and(|it| it.check != 0 && it.is_live());
            if !is_of_check {
                return self
                    .store
                    .add_results(run, results, &KnownResults::default())
                    .await;
            }
            let known = self.store.known_results(run).await?;
            self.held.insert(
                run,
                Held {
                    known,
                    results: Vec::new(),
                    telling: 0,
                    began: Instant::now(),
                    due: None,
                },
            );
        }
        if let Some(held) = self.held.get_mut(&run) {
            let hold = (held.began.elapsed() / 8).clamp(SHORTEST_HOLD, LONGEST_HOLD);
            held.due.get_or_insert_with(|| Instant::now() + hold);
            held.telling += results.iter().filter(|it| !it.is_unchanged).count();
            held.results.extend(results);
        }
        Ok(())
    }

    /// Commits what has been held for long enough, or completes its run.
    async fn release(&mut self, is_urgent: bool) -> Result<(), Error> {
        let store = self.store;
        let unanswered = |run: RunId| {
            let ledger = store.ledger.get();
            let summary = ledger
                .run(run)
                .ok()
                .filter(|run| run.is_live())?
                .summary
                .as_ref()?;
            Some((summary.hosts - summary.hosts_answered) as usize)
        };
        for (&run, held) in &mut self.held {
            let Some(due) = held.due else { continue };
            let is_last = unanswered(run).is_some_and(|hosts| hosts <= held.results.len());
            if is_urgent || is_last || held.telling >= MAX_BATCH || due <= Instant::now() {
                held.due = None;
                held.telling = 0;
                store
                    .add_results(run, std::mem::take(&mut held.results), &held.known)
                    .await?;
            }
        }
        self.held.retain(|&run, _| unanswered(run).is_some());
        Ok(())
    }
}
