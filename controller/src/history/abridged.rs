//! As much of a manifest as it takes to judge a run. Most hosts have nothing to tell, and their steps would be most
//! of a controller's memory.

use std::collections::{HashMap, HashSet};

use muster_drift::{HostId, PossiblePeers};
use muster_proto::{History, JobResult, Manifest, PackedManifest};

use super::recheck::StepDigests;

pub(crate) struct Abridged {
    /// It has no logins. Of a quiet host, it has only the first step.
    pub manifest: Manifest,
    pub(super) digests: StepDigests,
    /// How many steps it lacks of each quiet host. They were all read, and are unchanged.
    omitted: HashMap<Box<str>, u32>,
}

impl Abridged {
    pub(crate) fn of(packed: PackedManifest, results: &[JobResult], history: &History) -> Self {
        let digests = StepDigests::of(&packed);
        let is_quiet = quiet_jobs(&packed, results, history);
        let mut omitted = HashMap::new();
        let manifest = packed.into_manifest(|position, job| {
            job.login = None;
            if is_quiet[position] {
                let count = job.steps.len() as u32 - 1;
                omitted.insert(HostId::of(&job.steps[0]).0.into(), count);
                job.steps = vec![job.steps.swap_remove(0)];
            }
        });
        Self {
            manifest,
            digests,
            omitted,
        }
    }

    pub(super) fn omitted_steps(&self, host: HostId<'_>) -> u32 {
        self.omitted.get(host.0).copied().unwrap_or(0)
    }
}

/// A quiet job has all the steps of one host and no others. They were found unchanged, none of them has drift on
/// record, and no other host is compared with this one.
fn quiet_jobs(packed: &PackedManifest, results: &[JobResult], history: &History) -> Vec<bool> {
    let mut is_unchanged = vec![false; packed.job_count()];
    // Of two results for one job, the first counts.
    for result in results.iter().rev() {
        if let Some(flag) = is_unchanged.get_mut(result.job as usize) {
            *flag = result.is_unchanged;
        }
    }
    let records = history
        .hosts
        .iter()
        .flat_map(|host| host.differences.iter().chain(&host.dormant));
    let on_record = HashSet::<&str>::from_iter(records.map(|record| record.address.as_str()));
    let step_counts = step_counts(packed);

    let mut peers = PossiblePeers::default();
    let mut is_quiet = vec![false; packed.job_count()];
    for (position, job) in packed.jobs().enumerate() {
        let Some(host) = job.steps.first().map(HostId::of) else {
            continue;
        };
        let is_whole_host = step_counts[host.0] == job.steps.len()
            && job.steps.iter().all(|step| HostId::of(step) == host);
        let has_record = job
            .steps
            .iter()
            .any(|step| on_record.contains(step.address.as_str()));
        if is_unchanged[position] && is_whole_host && !has_record {
            is_quiet[position] = true;
            peers.offer(position, &job.steps);
        }
    }
    for position in peers.into_jobs() {
        is_quiet[position] = false;
    }
    is_quiet
}

fn step_counts(packed: &PackedManifest) -> HashMap<Box<str>, usize> {
    let mut counts = HashMap::new();
    let settled = packed.rest.steps().cloned();
    for step in packed.jobs().flat_map(|job| job.steps).chain(settled) {
        *counts.entry(HostId::of(&step).0.into()).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests;
