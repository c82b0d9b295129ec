//! The start of a check whose baseline the cluster holds: following the inventory, and recording what is new.

use std::collections::HashMap;
use std::sync::Arc;

use muster_baseline::{Baseline, Inventory, LoginFlags, Summary, Turnover, Update};
use muster_drift::words::{count, some_of};
use muster_drift::{HostPattern, Outcomes};
use muster_proto::{
    Check, JobResult, Manifest, PackedManifest, ProjectSpec, Reason, RunOptions, RunPhase, Trigger,
    Unread,
};
use muster_state::Selection;

use super::{Checker, FETCH_TIMEOUT, Failure};
use crate::history::{Recorded, approvals};
use crate::projects::baseline::{Held, author};
use crate::projects::definition::{Definition, Origin};
use crate::projects::inventory;
use crate::runs::submission::start_run;
use crate::store::ledger::CLUSTER;
use crate::store::spawn_blocking;
use crate::wire::EndRun;
use crate::wire::command::Change;

const MAX_NAMED_HOSTS: usize = 10;

/// An update under way.
struct Progress {
    update: Update,
    /// Why each host could not be recorded in full.
    failures: HashMap<String, Unread>,
}

impl Checker<'_> {
    /// Brings the baseline up to date, and gives the run that checks against it.
    pub(super) async fn record(&mut self, spec: ProjectSpec) -> Result<PackedManifest, Failure> {
        let store = &self.projects.store;
        self.stop_inherited_recording().await?;
        let definition =
            Arc::new(Definition::new(&spec).map_err(|invalid| Failure::Fetch(invalid.problem))?);
        let held = Arc::new(Held::of(store, self.name)?);
        let options = spec.options.unwrap_or_default();
        let planning = spawn_blocking({
            let (definition, held, check) = (definition.clone(), held.clone(), self.check.clone());
            let (allows_command, limit) = (self.projects.allows_state_command, self.limit.clone());
            move || {
                let mut baseline = held.open()?;
                // An imported baseline knows how it was recorded.
                baseline.login = login(&spec).or(baseline.login);
                let inventory = inventory::fetch(
                    &spec,
                    &definition.environment,
                    allows_command,
                    &baseline.login,
                );
                let inventory = inventory.map_err(Failure::Fetch)?;
                require_most_hosts(&spec.name, &baseline, &inventory, check.may_retire as usize)
                    .map_err(Failure::Fetch)?;
                let limit = limit.map(|it| it.within(Some(&inventory.table)));
                Ok::<_, Failure>((plan(baseline, &inventory, &definition, &check)?, limit))
            }
        });
        let (update, limit) = tokio::time::timeout(FETCH_TIMEOUT, planning)
            .await
            .map_err(|_| Failure::FetchTimedOut)???;
        let Progress {
            mut update,
            failures,
        } = self
            .read(update, &definition, options, limit.as_ref())
            .await?;

        let mut warnings = std::mem::take(&mut update.warnings);
        let now_ms = self.projects.store.clock.now_ms();
        let finish = move || update.finish_unattended(author(CLUSTER, now_ms, None));
        let (mut baseline, summary, turnover) = spawn_blocking(finish).await?;
        if !summary.changes.is_empty() || held.is_amended() {
            let description = (!summary.changes.is_empty()).then(|| describe(&summary, &turnover));
            baseline = self.replace(held, baseline, description).await?;
        }

        if !turnover.retired.is_empty() {
            let hosts = some_of(&turnover.retired, MAX_NAMED_HOSTS);
            warnings.insert(
                0,
                format!("Retired, since the inventory no longer has them: {hosts}."),
            );
        }
        if !turnover.not_compared.is_empty() {
            let hosts = some_of(&Vec::from_iter(&turnover.not_compared), MAX_NAMED_HOSTS);
            warnings.insert(0, format!("Recorded as they were found, since their groups have too few hosts to compare them with: {hosts}."));
        }
        self.recorded = Some(Recorded {
            standing_out: turnover.standing_out,
            accepted_since: Vec::new(),
            warnings,
        });
        spawn_blocking(move || compile(&baseline, &definition, &failures)).await?
    }

    /// Gives it back as the next check will find it, so that their manifests are the same and are stored once.
    async fn replace(
        &self,
        held: Arc<Held>,
        baseline: Baseline,
        description: Option<String>,
    ) -> Result<Baseline, Failure> {
        let store = &self.projects.store;
        let (mut bundle, earlier) = (store.bundle(), held.clone());
        let write = move || (earlier.successor(baseline, &mut bundle), bundle);
        let (mut change, bundle) = spawn_blocking(write).await?;
        if let Some(description) = description {
            change.sealed_summary = store.vault.seal_message(&description);
        }
        let next = change.baseline.clone().unwrap_or_default();
        store
            .commit_bundle("", bundle, Change::SetBaseline(change))
            .await?;
        let held = held.then(store, &next)?;
        Ok(spawn_blocking(move || held.open()).await??)
    }

    /// The leader that began it took the rest of the update with it.
    async fn stop_inherited_recording(&self) -> Result<(), Failure> {
        let store = &self.projects.store;
        let run = self.check.recording;
        if store.ledger.get().run(run).is_ok_and(|run| run.is_live()) {
            store
                .commit(Change::EndRun(EndRun {
                    run,
                    phase: RunPhase::Cancelled.into(),
                }))
                .await?;
        }
        Ok(())
    }

    /// Once a run is stopped or the deadline has passed, the other hosts are left for the next check.
    async fn read(
        &self,
        update: Update,
        definition: &Arc<Definition>,
        options: RunOptions,
        limit: Option<&HostPattern>,
    ) -> Result<Progress, Failure> {
        let began = tokio::time::Instant::now();
        let mut progress = Progress {
            update,
            failures: HashMap::new(),
        };
        let mut is_stopped = false;
        while progress.update.pending_hosts() > 0 {
            let definition = definition.clone();
            let manifest;
            (progress, manifest) = spawn_blocking(move || {
                let batch = progress
                    .update
                    .next_batch(&definition.rules, definition.ssh_configs());
                (progress, batch.manifest)
            })
            .await?;

            let spent = u32::try_from(began.elapsed().as_secs()).unwrap_or(u32::MAX);
            let deadline_seconds = options.deadline_seconds.saturating_sub(spent);
            let mut results = Vec::new();
            if !is_stopped && deadline_seconds > 0 {
                let options = RunOptions {
                    is_recording: true,
                    deadline_seconds,
                    ..options
                };
                (results, is_stopped) = self.read_batch(&manifest, options, limit).await?;
            }
            progress = spawn_blocking(move || {
                let outcomes = Outcomes::assemble(&manifest, &results);
                progress.update.absorb(&outcomes);
                progress.update.pace(&results);
                for (step, gap) in outcomes.gaps() {
                    progress
                        .failures
                        .entry(step.host.to_string())
                        .or_insert_with(|| gap.unread.clone());
                }
                progress
            })
            .await?;
        }
        Ok(progress)
    }

    /// The results for those of its hosts that are within `limit`, and whether the run was stopped.
    async fn read_batch(
        &self,
        batch: &Manifest,
        options: RunOptions,
        limit: Option<&HostPattern>,
    ) -> Result<(Vec<JobResult>, bool), Failure> {
        let store = &self.projects.store;
        let history = self.projects.history(self.name).await?.history;
        let mut manifest = Manifest {
            attribute_sets: batch.attribute_sets.clone(),
            ..Manifest::default()
        };
        let mut positions = Vec::new();
        for (position, job) in (0..).zip(&batch.jobs) {
            if job
                .steps
                .iter()
                .any(|step| limit.is_none_or(|it| it.matches(&step.host)))
            {
                let mut job = job.clone();
                approvals::attach(&history, &mut job);
                manifest.jobs.push(job);
                positions.push(position);
            }
        }
        if positions.is_empty() {
            return Ok((Vec::new(), false));
        }
        let id = start_run(store, manifest, self.run(options)?).await?;
        let is_stopped = self.end_of(id).await?.phase() != RunPhase::Complete;
        let mut results = store.results(id).await?;
        for result in &mut results {
            result.job = positions[result.job as usize];
        }
        Ok((results, is_stopped))
    }
}

fn login(spec: &ProjectSpec) -> LoginFlags {
    let settings = spec.baseline.as_ref();
    LoginFlags {
        user: settings.and_then(|it| it.user.clone()),
        sudo: settings.is_some_and(|it| it.sudo),
        become_password_file: settings.and_then(|it| it.become_password_file.clone()),
        ..LoginFlags::default()
    }
}

/// A source that half fails looks like a fleet that has shrunk, and what is retired is no longer checked.
fn require_most_hosts(
    project: &str,
    baseline: &Baseline,
    inventory: &Inventory,
    may_retire: usize,
) -> Result<(), String> {
    let is_empty = inventory.table.hosts.is_empty();
    let (lost, all) = (
        baseline.count_missing_from(&inventory.table),
        baseline.host_count(),
    );
    if is_empty && all == 0 && !baseline.has_retired_hosts() {
        return Err("the inventory cannot be used: it names no hosts".into());
    }
    if 2 * lost <= all || lost <= may_retire {
        return Ok(());
    }
    let trouble = match is_empty {
        true => "names no hosts".into(),
        false => format!("has lost {lost} of its {}", count(all, "host")),
    };
    Err(format!(
        "the inventory {trouble}, so nobody is retired. If that is right, confirm it with `muster project check {project} --retire {lost}`"
    ))
}

fn plan(
    baseline: Baseline,
    inventory: &Inventory,
    definition: &Definition,
    check: &Check,
) -> Result<Update, Failure> {
    let Origin::Inventory(watch) = &definition.origin else {
        return Err(Failure::Fetch("the project has no inventory".into()));
    };
    let limit = match &definition.selection {
        Selection::Limit(pattern) => Some(pattern),
        _ => None,
    };
    // A host may have gained a tool. Asking at every check would read such hosts twice.
    let retries_values = check.trigger() == Trigger::Apply;
    Update::unattended(
        baseline,
        inventory,
        watch,
        limit,
        jiff::Timestamp::now(),
        retries_values,
    )
    .map_err(|error| Failure::Fetch(format!("{error:#}")))
}

fn compile(
    baseline: &Baseline,
    definition: &Definition,
    failures: &HashMap<String, Unread>,
) -> Result<PackedManifest, Failure> {
    let selection = match &definition.selection {
        // The baseline has no other hosts.
        Selection::Limit(_) => &Selection::All,
        selection => selection,
    };
    let compiled = baseline.compile_packed(selection, &definition.rules, definition.ssh_configs());
    let mut manifest =
        compiled.map_err(|problem| Failure::Fetch(format!("the baseline {problem}")))?;
    // Why a host is not in the baseline says more than that it is not.
    for settled in &mut manifest.rest.settled {
        let failure = settled
            .step
            .as_ref()
            .and_then(|step| failures.get(step.host.as_str()));
        let unread = settled
            .result
            .as_mut()
            .and_then(|result| result.unread.as_mut());
        if let Some((unread, failure)) = unread
            .filter(|it| it.reason() == Reason::NotRecorded)
            .zip(failure)
        {
            unread.clone_from(failure);
        }
    }
    Ok(manifest)
}

/// For the audit log.
fn describe(summary: &Summary, turnover: &Turnover) -> String {
    let mut parts = Vec::new();
    for (verb, hosts) in [
        ("added", &turnover.added),
        ("returned", &turnover.returned),
        ("retired", &turnover.retired),
    ] {
        if !hosts.is_empty() {
            parts.push(format!("{verb} {}", some_of(hosts, MAX_NAMED_HOSTS)));
        }
    }
    if summary.steps > 0 {
        parts.push(format!(
            "recorded {} on {}",
            count(summary.steps, "step"),
            count(summary.hosts, "host")
        ));
    }
    if parts.is_empty() {
        let others = summary.changes.iter().flat_map(|change| &change.what);
        return some_of(&Vec::from_iter(others), 3);
    }
    parts.join("; ")
}
