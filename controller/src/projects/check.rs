//! One project's checks: waiting for the next, running it, and recording what it found.

mod departures;
mod judgement;
mod recording;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use muster_drift::HostPattern;
use muster_drift::waiver::waives;
use muster_drift::words::shorten;
use muster_proto::{
    Check, DigestKey, History, HostLimit, Job, JobResult, PackedManifest, Role, RunOptions,
    RunPhase, RunSummary, Trigger,
};
use muster_state::Source;

use super::definition::{self, Definition, Origin};
use super::{Projects, baseline, spec};
use crate::history::{Recorded, approvals, narrow, narrow_to};
use crate::runs::placement::Zones;
use crate::runs::submission::{self, start_run};
use crate::store::ledger::Ledger;
use crate::store::results::KnownResults;
use crate::store::{Error, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{QueueCheck, Run};

/// In a larger fleet, saying at each check which agent read each clean host would be most of the log.
const MAX_JOBS_WITH_READERS: usize = 500;
/// A check gives up when the state has moved during each of this many runs.
const MAX_RUNS: usize = 3;
const FETCH_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// Timers do not follow a clock that is set, so a long wait is cut into these.
const MAX_SLEEP_MS: i64 = 10_000;

/// Queues the check that is due, if any, and then carries out the first in the queue or waits for one.
pub(super) async fn run_next(projects: &Projects, name: &str) -> Result<(), Error> {
    let store = &projects.store;
    let mut ledger = store.ledger.watch();
    let project = ledger.borrow_and_update().project(name)?.clone();
    let history = projects.history(name).await?.history;
    let expiry = first_expiry(&history);
    let window_end = history.open_windows().map(|window| window.ends_ms).min();
    drop(history);
    let scheduled =
        definition::schedule(&spec(store, name)?).next(project.covered_ms, store.clock.now_ms());
    let rewinds = scheduled.is_some_and(|due| due.rewinds);
    let scheduled = scheduled.map(|due| (due.start_ms, due.slot_ms, Trigger::Schedule));
    let expiry = expiry.filter(|_| project.pending.is_empty());
    let window_end = window_end.filter(|_| project.pending.iter().all(Check::is_partial));
    let next = scheduled
        .into_iter()
        .chain(window_end.map(|time| (time, time, Trigger::WindowEnd)))
        .chain(expiry.map(|time| (time, time, Trigger::WaiverExpiry)))
        .min();

    if let Some((_, due_ms, trigger)) =
        next.filter(|(start_ms, ..)| *start_ms <= store.clock.now_ms())
    {
        let check = Some(Check {
            trigger: trigger.into(),
            due_ms,
            ..Check::default()
        });
        store
            .commit(Change::QueueCheck(QueueCheck {
                project: name.to_owned(),
                check,
                rewinds: rewinds && trigger == Trigger::Schedule,
            }))
            .await?;
    }
    let first = store.ledger.get().project(name)?.pending.first().cloned();
    if let Some(check) = first {
        return Checker::new(projects, name, check)?.carry_out().await;
    }
    let pause = next.map_or(MAX_SLEEP_MS, |(start_ms, ..)| {
        (start_ms - store.clock.now_ms()).clamp(1, MAX_SLEEP_MS)
    });
    let has_news = |ledger: &Ledger| {
        !ledger.project(name).is_ok_and(|now| {
            now.pending.is_empty()
                && now.sealed_spec == project.sealed_spec
                && now.history == project.history
        })
    };
    _ = tokio::time::timeout(
        Duration::from_millis(pause as u64),
        ledger.wait_for(has_news),
    )
    .await;
    Ok(())
}

/// When the first of the waivers in use runs out.
fn first_expiry(history: &History) -> Option<i64> {
    let notes = history
        .hosts
        .iter()
        .flat_map(|host| &host.differences)
        .filter_map(|drift| drift.waiver.as_ref());
    notes
        .filter(|note| waives(Some(note)))
        .map(|note| note.expires_ms)
        .min()
}

struct Checker<'a> {
    projects: &'a Projects,
    name: &'a str,
    check: Check,
    /// Set if it is to read only these hosts.
    limit: Option<HostPattern>,
    /// Set if the cluster holds the project's baseline.
    recorded: Option<Recorded>,
}

/// A run that has ended, and whose state is still the current one.
struct Settled {
    run: Run,
    manifest: PackedManifest,
    results: Vec<JobResult>,
    known: Arc<KnownResults>,
}

/// Why a check has no results to judge.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Fetch(String),
    #[error("the state or the inventory did not come in {} minutes", FETCH_TIMEOUT.as_secs() / 60)]
    FetchTimedOut,
    #[error(
        "the state changed during each run of the check, and is now at serial {serial}. Check again when no apply is under way"
    )]
    StateMoved { serial: u64 },
    #[error(transparent)]
    Submission(#[from] submission::Error),
    #[error(transparent)]
    Store(#[from] Error),
}

impl From<baseline::Error> for Failure {
    fn from(error: baseline::Error) -> Self {
        match error {
            baseline::Error::Store(error) => error.into(),
            other => Self::Fetch(other.to_string()),
        }
    }
}

impl<'a> Checker<'a> {
    fn new(projects: &'a Projects, name: &'a str, mut check: Check) -> Result<Self, Error> {
        let mut limit = None;
        if !check.sealed_limit.is_empty() {
            let opened: HostLimit = projects
                .store
                .vault
                .open_message(&std::mem::take(&mut check.sealed_limit))?;
            limit = HostPattern::of_limit(&opened).ok();
            check.limit = limit
                .iter()
                .map(|it| shorten(&it.to_string(), 200))
                .collect();
        }
        Ok(Self {
            projects,
            name,
            check,
            limit,
            recorded: None,
        })
    }

    async fn carry_out(mut self) -> Result<(), Error> {
        let now_ms = self.projects.store.clock.now_ms();
        let first_run = self
            .check
            .runs
            .first()
            .and_then(|&run| Some(self.projects.store.ledger.get().run(run).ok()?.summary()));
        let started_ms = first_run.map_or(now_ms, |run| run.started_ms.min(now_ms));
        let outcome = match self.settle().await {
            // The cluster's trouble, not the project's: the check is taken up again.
            Err(Failure::Store(error) | Failure::Submission(submission::Error::Store(error)))
                if error.is_transient() =>
            {
                return Err(error);
            }
            outcome => outcome.map_err(|error| error.to_string()),
        };

        self.judge(started_ms, outcome).await
    }

    /// Runs until the state has stood still for a whole run: an apply's own work is no drift.
    async fn settle(&mut self) -> Result<Settled, Failure> {
        let store = &self.projects.store;
        let mut id = match self.check.runs.last().filter(|_| self.check.recording == 0) {
            Some(&inherited) => inherited,
            None => self.start().await?,
        };
        loop {
            let run = self.end_of(id).await?;
            let now = if spec(store, self.name)?.baseline.is_some() {
                self.recorded.get_or_insert_default();
                baseline::identity(store, self.name)?
            } else {
                self.recorded = None;
                self.fetch(Definition::identity).await?
            };
            let manifest = store.packed_manifest(id).await?;
            if manifest
                .rest
                .state
                .as_ref()
                .is_some_and(|then| (&then.lineage, then.serial) == (&now.lineage, now.serial))
            {
                let run = store.ledger.get().run(id).map_err(Error::from)?.clone();
                let settled = Settled {
                    run,
                    manifest,
                    results: store.results(id).await?,
                    known: store.known_results(id).await?,
                };
                return match self.recorded {
                    Some(_) => self.drop_departed(settled).await,
                    None => Ok(settled),
                };
            }
            drop(manifest);
            if self.check.runs.len() >= MAX_RUNS || run.phase() == RunPhase::Cancelled {
                return Err(Failure::StateMoved { serial: now.serial });
            }
            tracing::info!(
                project = self.name,
                serial = now.serial,
                "the state moved during the run; running again"
            );
            id = self.start().await?;
        }
    }

    async fn end_of(&self, id: u64) -> Result<RunSummary, Error> {
        let mut ledger = self.projects.store.ledger.watch();
        let ledger = ledger
            .wait_for(|ledger| !ledger.run(id).is_ok_and(Run::is_live))
            .await;
        Ok(ledger.map_err(|_| Error::NotLeading)?.run(id)?.summary())
    }

    async fn start(&mut self) -> Result<u64, Failure> {
        let store = &self.projects.store;
        let spec = spec(store, self.name)?;
        let options = spec.options.unwrap_or_default();
        let mut manifest = if spec.baseline.is_some() {
            self.record(spec).await?
        } else {
            let (manifest, warnings) = self.fetch(Definition::compile).await?;
            for warning in warnings {
                tracing::warn!(project = self.name, warning);
            }
            spawn_blocking(move || manifest.into()).await?
        };

        let history = self.projects.history(self.name).await?.history;
        let random = || u64::from_be_bytes(muster_link::random_bytes());
        let digest_key = history.digest_key.unwrap_or_else(|| DigestKey {
            high: random(),
            low: random(),
        });
        let mut run = self.run(RunOptions {
            digest_key: Some(digest_key),
            ..options
        })?;
        let (is_recheck, limit) = (self.check.is_recheck, self.limit.clone());
        let (zones, agents) = {
            let ledger = store.ledger.get();
            let holdings = &ledger.project(self.name).map_err(Error::from)?.holdings;
            run.known_results = holdings
                .as_ref()
                .and_then(|it| it.known_results.clone())
                .filter(|_| !self.check.is_partial());
            (
                Zones::of(&ledger, run.reach.as_ref()),
                ledger
                    .members_in(Role::Agent)
                    .map(|agent| agent.name.clone())
                    .collect(),
            )
        };
        (manifest, run.omits_readers) = spawn_blocking(move || {
            if !history.approved_keys.is_empty() {
                manifest.retain_jobs(|job| {
                    approvals::attach(&history, job);
                    true
                });
            }
            if let Some(limit) = limit {
                narrow_to(&mut manifest, &limit);
            }
            if is_recheck {
                narrow(&mut manifest, &history);
            }
            let is_large = manifest.job_count() > MAX_JOBS_WITH_READERS;
            let omits_readers = is_large
                && manifest
                    .jobs()
                    .all(|job| knows_reader(&history, &job, &zones, &agents));
            (manifest, omits_readers)
        })
        .await?;

        let id = start_run(store, manifest, run).await?;
        self.check.recording = 0;
        self.check.runs.push(id);
        Ok(id)
    }

    fn run(&self, options: RunOptions) -> Result<Run, Error> {
        // No member can have such a name, so only an admin can cancel a scheduled run.
        let is_requested = self.check.trigger() == Trigger::Request;
        let owner = if is_requested {
            self.check.by.clone()
        } else {
            format!("({})", self.name)
        };
        Ok(Run {
            summary: Some(RunSummary {
                owner,
                project: self.name.to_owned(),
                is_recording: options.is_recording,
                ..RunSummary::default()
            }),
            options: Some(options),
            check: self.check.number,
            reach: spec(&self.projects.store, self.name)?.reach,
            ..Run::default()
        })
    }

    /// Does something with the project's source, under its present settings.
    async fn fetch<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Definition) -> Result<T, String> + Send + 'static,
    ) -> Result<T, Failure> {
        let spec = spec(&self.projects.store, self.name)?;
        let allows_command = self.projects.allows_state_command;
        let fetching = spawn_blocking(move || {
            let mut definition = Definition::new(&spec).map_err(|invalid| invalid.problem)?;
            // An AWS profile can run a program, and a role can send any file as its token.
            if allows_command {
                definition.environment.allow_machine();
            }
            if matches!(definition.origin, Origin::State(Source::Command(_))) && !allows_command {
                return Err("the leading controller runs no `state-command`. Start each with --allow-state-command".into());
            }
            work(&definition)
        });
        tokio::time::timeout(FETCH_TIMEOUT, fetching)
            .await
            .map_err(|_| Failure::FetchTimedOut)??
            .map_err(Failure::Fetch)
    }
}

/// Whether the history has the zone that `job` goes to, and an agent that is still enrolled.
fn knows_reader(history: &History, job: &Job, zones: &Zones, agents: &HashSet<String>) -> bool {
    let host = job
        .steps
        .first()
        .and_then(|step| history.host(step.host_name()));
    let zone = zones.place(job).map_or("", |placed| placed.zone);
    host.is_some_and(|host| {
        host.zone == zone && (agents.contains(&host.agent) || !host.gaps.is_empty())
    })
}
