//! Hosts that were shut down between reading the inventory and reading them. That is a scale-in, and no outage.

use std::collections::HashSet;

use muster_baseline::LoginFlags;
use muster_proto::{History, JobResult, Verdict};

use super::{Checker, Failure, Settled};
use crate::projects::{inventory, spec};
use crate::store::spawn_blocking;

impl Checker<'_> {
    /// Takes out of the run the hosts that have newly fallen silent, and that the inventory no longer has. The next
    /// check retires them from the baseline.
    pub(super) async fn drop_departed(&self, settled: Settled) -> Result<Settled, Failure> {
        let history = self.projects.history(self.name).await?.history;
        let (silent, mut settled) =
            spawn_blocking(move || (newly_silent(&settled, &history), settled)).await?;
        if silent.is_empty() {
            return Ok(settled);
        }
        let spec = spec(&self.projects.store, self.name)?;
        let allows_command = self.projects.allows_state_command;
        let fetching = self.fetch(move |definition| {
            let inventory = inventory::fetch(
                &spec,
                &definition.environment,
                allows_command,
                &LoginFlags::default(),
            )?;
            Ok(HashSet::<String>::from_iter(inventory.table.hosts))
        });
        // Without a sound inventory, they are as silent as they seem.
        let listed = fetching.await.unwrap_or_default();
        let all = settled
            .manifest
            .rest
            .groups
            .as_ref()
            .map_or(&[][..], |it| &it.hosts);
        if 2 * all.iter().filter(|name| !listed.contains(*name)).count() > all.len() {
            return Ok(settled);
        }
        let drop_steps = move || {
            settled.manifest.retain_jobs(|job| {
                let has_left = |host: &str| silent.contains(host) && !listed.contains(host);
                if job.steps.iter().all(|step| has_left(&step.host)) {
                    job.steps.clear();
                }
                // Results name their jobs by position.
                true
            });
            settled
        };
        Ok(spawn_blocking(drop_steps).await?)
    }
}

fn newly_silent(settled: &Settled, history: &History) -> HashSet<String> {
    let has_gap = |result: &&JobResult| {
        result
            .steps
            .iter()
            .any(|step| step.verdict() == Verdict::Unread)
    };
    let jobs = settled
        .results
        .iter()
        .filter(has_gap)
        .map(|result| settled.manifest.job(result.job));
    let names = jobs
        .flat_map(|job| job.steps)
        .map(|step| step.host.to_string());
    names
        .filter(|name| history.host(name).is_none_or(|host| host.gaps.is_empty()))
        .collect()
}
