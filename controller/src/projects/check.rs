//! One project's checks: waiting for the next, running it, and recording what it found.

use std::sync::Arc;
use std::time::Duration;

use muster_proto::{
    Check, CheckSummary, DigestKey, History, JobResult, Manifest, RunOptions, RunPhase, RunSummary,
    Trigger,
};
use muster_state::Source;

use super::{Definition, Projects, definition, queued, spec};
use crate::history::{self, Reading, alerts, narrow};
use crate::runs::submission::{self, start_run};
use crate::store::ledger::Ledger;
use crate::store::{Error, now_ms, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{FinishCheck, QueueCheck, Run};
use muster_drift::waiver::{Waivers, waives};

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
    let history = projects.history(name).await?;
    let scheduled = definition::schedule(&spec(store, name)?).next(project.covered_ms, now_ms());
    let scheduled = scheduled.map(|due| (due.start_ms, due.slot_ms, Trigger::Schedule));
    let expiry = first_expiry(&history).filter(|_| project.pending.is_empty());
    let next = scheduled
        .into_iter()
        .chain(expiry.map(|time| (time, time, Trigger::WaiverExpiry)))
        .min();

    if let Some((_, due_ms, trigger)) = next.filter(|(start_ms, ..)| *start_ms <= now_ms()) {
        let check = Some(Check {
            trigger: trigger.into(),
            due_ms,
            ..Check::default()
        });
        store
            .commit(Change::QueueCheck(QueueCheck {
                project: name.to_owned(),
                check,
            }))
            .await?;
    }
    let first = store.ledger.get().project(name)?.pending.first().cloned();
    if let Some(check) = first {
        return Checker {
            projects,
            name,
            check,
            history,
        }
        .carry_out()
        .await;
    }
    let pause = next.map_or(MAX_SLEEP_MS, |(start_ms, ..)| {
        (start_ms - now_ms()).clamp(1, MAX_SLEEP_MS)
    });
    let has_news = |ledger: &Ledger| {
        !ledger
            .project(name)
            .is_ok_and(|now| now.pending.is_empty() && now.sealed_spec == project.sealed_spec)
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
    history: Arc<History>,
}

/// A run that has ended, and whose state is still the current one.
struct Settled {
    run: RunSummary,
    manifest: Manifest,
    results: Vec<JobResult>,
    digest_key: Option<DigestKey>,
}

/// Why a check has no results to judge.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Fetch(String),
    #[error("the state did not come in {} minutes", FETCH_TIMEOUT.as_secs() / 60)]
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

impl Checker<'_> {
    async fn carry_out(mut self) -> Result<(), Error> {
        let first_run = self
            .check
            .runs
            .first()
            .and_then(|&run| Some(self.projects.store.ledger.get().run(run).ok()?.summary()));
        let started_ms = first_run.map_or_else(now_ms, |run| run.started_ms);
        let outcome = match self.settle().await {
            // The cluster's trouble, not the project's: the check is taken up again.
            Err(Failure::Store(error) | Failure::Submission(submission::Error::Store(error)))
                if error.is_transient() =>
            {
                return Err(error);
            }
            outcome => outcome.map_err(|error| error.to_string()),
        };

        let Self {
            projects,
            name,
            check,
            history: before,
        } = self;
        let store = &projects.store;
        let number = check.number;
        // Without its waivers, the check would alert on all that they accept.
        let text = spec(store, name)?.waivers;
        let groups = match &outcome {
            Ok(settled) => settled.manifest.groups.clone(),
            Err(_) => before.groups.clone(),
        };
        let parse = move || Waivers::parse(&text)?.among(groups.as_ref());
        let (waivers, outcome) = match spawn_blocking(parse).await? {
            Ok(waivers) => (Some(waivers), outcome),
            Err(error) => (
                None,
                Err(format!(
                    "its waiver file cannot be used: {error:#}. Apply the project again"
                )),
            ),
        };
        let summary = CheckSummary {
            check: Some(check),
            started_ms,
            // Drift is told apart by its times, so no two checks may share one, whatever the clocks say.
            ended_ms: now_ms().max(before.checks.last().map_or(0, |last| last.ended_ms + 1)),
            failure: outcome.as_ref().err().cloned().unwrap_or_default(),
            serial: outcome
                .as_ref()
                .ok()
                .and_then(|it| it.manifest.state.as_ref())
                .map_or(0, |state| state.serial),
            tally: None,
        };
        let failure = outcome.as_ref().err().cloned();
        let (after, alerts) = spawn_blocking(move || {
            let reading = outcome.as_ref().ok().map(|settled| Reading {
                manifest: &settled.manifest,
                results: &settled.results,
                is_complete: settled.run.phase() == RunPhase::Complete,
            });

            let mut after = history::advance(&before, summary, reading.as_ref(), waivers.as_ref());
            after.digest_key = outcome
                .ok()
                .and_then(|settled| settled.digest_key)
                .or(after.digest_key);
            let alerts = alerts::between(&before, &mut after);
            (after, alerts)
        })
        .await?;

        let count = alerts.len();
        let alerts = alerts
            .into_iter()
            .map(|alert| queued(projects, name, alert))
            .collect();
        let finish = FinishCheck {
            project: name.to_owned(),
            number,
            history: None,
            alerts,
        };
        store
            .commit_with(after, |blob| {
                Change::FinishCheck(FinishCheck {
                    history: Some(blob),
                    ..finish
                })
            })
            .await?;
        tracing::info!(
            project = name,
            check = number,
            alerts = count,
            failure,
            "check ended"
        );
        Ok(())
    }

    /// Runs until the state has stood still for a whole run: an apply's own work is no drift.
    async fn settle(&mut self) -> Result<Settled, Failure> {
        let store = &self.projects.store;
        let mut id = match self.check.runs.last() {
            Some(&inherited) => inherited,
            None => self.start().await?,
        };
        loop {
            let run = {
                let mut ledger = store.ledger.watch();
                let ledger = ledger
                    .wait_for(|ledger| !ledger.run(id).is_ok_and(Run::is_live))
                    .await;
                let ledger = ledger.map_err(|_| Error::NotLeading)?;
                ledger.run(id).map_err(Error::from)?.summary()
            };
            let manifest = store.manifest(id).await?;
            let now = self.fetch(Definition::identity).await?;
            if manifest
                .state
                .as_ref()
                .is_some_and(|then| (&then.lineage, then.serial) == (&now.lineage, now.serial))
            {
                let options = store.ledger.get().run(id).map_err(Error::from)?.options;
                return Ok(Settled {
                    digest_key: options.and_then(|options| options.digest_key),
                    run,
                    manifest,
                    results: store.results(id).await?,
                });
            }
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

    async fn start(&mut self) -> Result<u64, Failure> {
        let history = self.check.is_recheck.then(|| self.history.clone());
        let compile = move |definition: &Definition| {
            let (mut manifest, warnings) = definition.compile()?;
            if let Some(history) = history {
                narrow(&mut manifest, &history);
            }
            Ok((manifest, warnings))
        };
        let (manifest, warnings) = self.fetch(compile).await?;
        for warning in warnings {
            tracing::warn!(project = self.name, warning);
        }
        // No member can have such a name, so only an admin can cancel a scheduled run.
        let is_requested = self.check.trigger() == Trigger::Request;
        let owner = if is_requested {
            self.check.by.clone()
        } else {
            format!("({})", self.name)
        };
        let random = || u64::from_be_bytes(muster_link::random_bytes());
        let digest_key = self.history.digest_key.or_else(|| {
            Some(DigestKey {
                high: random(),
                low: random(),
            })
        });
        let options = spec(&self.projects.store, self.name)?.options;
        let run = Run {
            summary: Some(RunSummary {
                owner,
                project: self.name.to_owned(),
                ..RunSummary::default()
            }),
            options: options.map(|options| RunOptions {
                digest_key,
                ..options
            }),
            check: self.check.number,
            ..Run::default()
        };
        let id = start_run(&self.projects.store, manifest, run).await?;
        self.check.runs.push(id);
        Ok(id)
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
            if matches!(definition.source, Source::Command(_)) && !allows_command {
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
