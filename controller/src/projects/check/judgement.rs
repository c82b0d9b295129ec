//! The end of a check: its results become the next version of the history, and alerts.

use muster_drift::waiver::Waivers;
use muster_proto::{CheckSummary, ProjectSpec, RunPhase};

use super::{Checker, Settled};
use crate::history::{self, Abridged, Reading, alerts, revision, windows};
use crate::projects::{courier, post, spec};
use crate::store::results::KnownResults;
use crate::store::{Error, spawn_blocking};
use crate::wire::FinishCheck;
use crate::wire::command::Change;

/// A check without news leaves the known results as they are, unless more than this many of its own differ.
const MAX_SURPRISES: usize = 10;

impl Checker<'_> {
    /// An error in `outcome` says why the check has no verdicts.
    pub(super) async fn judge(
        self,
        started_ms: i64,
        outcome: Result<Settled, String>,
    ) -> Result<(), Error> {
        let Self {
            projects,
            name,
            mut check,
            mut recorded,
            ..
        } = self;
        let store = &projects.store;
        let revising = projects.revising(name).await;
        let before = projects.history(name).await?;
        if let Some(recorded) = &mut recorded {
            let ledger = store.ledger.get();
            let amendments = ledger
                .project(name)?
                .baseline()
                .into_iter()
                .flat_map(|it| &it.amendments);
            recorded.accepted_since = amendments.map(|it| it.time_ms).collect();
        }
        let ProjectSpec {
            waivers: waiver_text,
            heartbeat,
            channels,
            ..
        } = spec(store, name)?;
        let keep_ms = store.retention.history_ms;
        let mut bundle = store.bundle();
        let mut finish = FinishCheck {
            project: name.to_owned(),
            number: check.number,
            ..FinishCheck::default()
        };
        check.recording = 0;
        let ended_ms = store.clock.after(before.history.updated_ms);

        let conclude = move || {
            let groups = outcome.as_ref().map_or(&before.history.groups, |settled| {
                &settled.manifest.rest.groups
            });
            // Without its waivers, the check would alert on all that they accept.
            let (waivers, outcome) =
                match Waivers::parse(&waiver_text).and_then(|it| it.among(groups.as_ref())) {
                    Ok(waivers) => (Some(waivers), outcome),
                    Err(error) => (
                        None,
                        Err(format!(
                            "its waiver file cannot be used: {error:#}. Apply the project again"
                        )),
                    ),
                };
            let failure = outcome.as_ref().err().cloned();
            let mut settled = outcome.ok();
            let is_partial = check.is_partial();
            let summary = CheckSummary {
                check: Some(check),
                started_ms,
                ended_ms,
                failure: failure.clone().unwrap_or_default(),
                serial: settled
                    .iter()
                    .flat_map(|it| &it.manifest.rest.state)
                    .map(|state| state.serial)
                    .sum(),
                tally: None,
            };
            let steps = settled.as_mut().map(|settled| {
                let manifest = std::mem::take(&mut settled.manifest);
                Abridged::of(manifest, &settled.results, &before.history)
            });
            let reading = settled
                .as_ref()
                .zip(steps.as_ref())
                .map(|(settled, steps)| Reading {
                    steps,
                    results: &settled.results,
                    is_complete: settled.run.summary().phase() == RunPhase::Complete,
                    omits_readers: settled.run.omits_readers,
                    recorded: recorded.as_ref(),
                });
            let mut after =
                history::advance(&before.history, summary, reading.as_ref(), waivers.as_ref());
            drop(steps);
            windows::close_due(&mut after, &before.journal)?;
            let alerts = alerts::for_channels(&before.history, &mut after, &channels);
            if let Some(Settled {
                run,
                results,
                known,
                ..
            }) = settled
            {
                after.digest_key = run
                    .options
                    .and_then(|options| options.digest_key)
                    .or(after.digest_key);
                if !is_partial && recorded.is_none() {
                    finish.manifest = run.manifest;
                }
                let tolerated = if alerts.is_empty() { MAX_SURPRISES } else { 0 };
                if !is_partial && known.surprises(&results) > tolerated {
                    finish.known_results = Some(bundle.add(&KnownResults::stored_form(&results)));
                }
            }
            let revision = revision::next(&before, &mut after, keep_ms, &mut bundle)?;
            Ok::<_, Error>((finish, revision, after, bundle, alerts, failure))
        };
        let (mut finish, revision, after, bundle, alerts, failure) =
            spawn_blocking(conclude).await??;
        projects
            .histories
            .expect(store, name, &revision, after)
            .await?;
        finish.revision = Some(revision);

        let (number, count) = (finish.number, alerts.len());
        finish.alerts = courier::addressed(projects, name, alerts);
        store
            .commit_bundle("", bundle, Change::FinishCheck(finish))
            .await?;
        drop(revising);
        tracing::info!(
            project = name,
            check = number,
            alerts = count,
            failure,
            "check ended"
        );
        if failure.is_none() && !heartbeat.is_empty() {
            tokio::spawn(post::heartbeat(name.to_owned(), heartbeat));
        }
        // For the parts that it replaced. Not left to the end of a run, since a check that fails may have none.
        store.expire().await.map(drop)
    }
}
