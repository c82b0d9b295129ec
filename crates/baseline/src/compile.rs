//! From a baseline to a manifest: a step for each record, and one for each host with a gap.

mod builder;

use std::collections::BTreeSet;

use muster_drift::Groups;
use muster_drift::words::{count, some_of};
use muster_proto::Shape;
use muster_proto::{HostGroups, Job, PackedManifest, Reason, StateSummary, Step, Unread};
use muster_state::{
    Candidate, Chosen, Compiled, Itinerary, Names, Routes, Rule, Selection, SshConfigs, StateError,
    StateFile, instance_address,
};

use crate::entry::CIRCUIT;
use crate::format::is_baseline;
use crate::model::{Baseline, Host, Record};
pub(crate) use builder::Builder;

/// The run for a state of either sort. A host of `inventory` that a baseline lacks is unread.
pub fn compile(
    file: &StateFile,
    selection: &Selection,
    rules: &[Rule],
    ssh_configs: SshConfigs<'_>,
    inventory: Option<&HostGroups>,
) -> Result<Compiled, StateError> {
    match inventory {
        _ if is_baseline(file) => {}
        None => return muster_state::compile(file, selection, rules, ssh_configs),
        Some(_) => {
            return Err(
                file.refusal("is not a baseline, and --inventory is only for one. Leave that out")
            );
        }
    }
    let mut baseline = Baseline::open(file)?;
    if let Some(inventory) = inventory {
        baseline.expect(inventory);
    }
    let mut jobs = Vec::new();
    let mut compiled = baseline
        .compile(selection, rules, ssh_configs, |job| jobs.push(job))
        .map_err(|problem| file.refusal(problem))?;
    compiled.manifest.jobs = jobs;
    Ok(compiled)
}

/// How the host of this name is reached, in a state of either sort.
pub fn itineraries(
    file: &StateFile,
    name: &str,
    ssh_configs: SshConfigs<'_>,
) -> Result<Vec<Result<Itinerary, Unread>>, StateError> {
    if !is_baseline(file) {
        return muster_state::itineraries(file, name, ssh_configs);
    }
    let hosts = Baseline::open(file)?
        .hosts
        .into_iter()
        .filter(|host| host.name == name);
    let itinerary = |host: Host| {
        let block = serde_json::from_str(&host.ssh).map_err(|_| not_recorded())?;
        Routes::new(ssh_configs).itinerary(&block)
    };
    Ok(hosts.map(itinerary).collect())
}

fn not_recorded() -> Unread {
    Unread::new(
        Reason::NotRecorded,
        "Some or all of what is watched on these hosts is not in the baseline.",
        "Run `muster baseline update` once they can be read in full. With --retire, it drops hosts that the inventory lacks.",
    )
}

fn gap_step(host: &str) -> Step {
    let shape = Shape {
        resource: format!("{CIRCUIT}.left_out"),
        kind: CIRCUIT.into(),
        in_inventory: true,
        ..Shape::default()
    };
    Step::new(instance_address(CIRCUIT, "left_out", host), host, shape)
}

pub(crate) fn candidate(step: &Step) -> Candidate<'_> {
    Candidate {
        address: &step.address,
        resource: &step.resource,
        dependencies: &[],
        host_and_item: Some((&step.host, &step.item)),
    }
}

/// Those of its records in their order, and last that of its gap.
fn steps_of(host: &Host) -> impl Iterator<Item = Step> {
    let records = host.records.iter();
    let steps = records.map(|it| it.entry.step(&host.name, it.was_absent));
    steps.chain(host.has_gap.then(|| gap_step(&host.name)))
}

impl Baseline {
    /// An error completes "the baseline ...".
    pub fn compile_packed(
        &self,
        selection: &Selection,
        rules: &[Rule],
        ssh_configs: SshConfigs<'_>,
    ) -> Result<PackedManifest, String> {
        let mut packed = PackedManifest::default();
        let compiled = self.compile(selection, rules, ssh_configs, |job| packed.push(&job))?;
        packed.rest = compiled.manifest;
        Ok(packed)
    }

    fn choose(&self, selection: &Selection, names: Names<'_>) -> Result<Chosen, String> {
        // All steps at once take more memory than the baseline does.
        if matches!(selection, Selection::All) {
            let counts = self
                .hosts
                .iter()
                .map(|host| host.records.len() + usize::from(host.has_gap));
            return Ok(Chosen {
                selected: vec![true; counts.sum()],
                warnings: Vec::new(),
            });
        }
        let steps = Vec::from_iter(self.hosts.iter().flat_map(steps_of));
        selection.choose(&Vec::from_iter(steps.iter().map(candidate)), names)
    }

    /// The jobs go to `take`, and are not in the manifest.
    fn compile(
        &self,
        selection: &Selection,
        rules: &[Rule],
        ssh_configs: SshConfigs<'_>,
        mut take: impl FnMut(Job),
    ) -> Result<Compiled, String> {
        let table = self.groups.is_some().then(|| self.table());
        let groups = table.as_ref().map(Groups::new);
        let names = groups.as_ref().map_or(Names::BaselineHosts, Names::Groups);
        let chosen = self.choose(selection, names)?;
        let had_steps = chosen.selected.contains(&true);

        let mut builder = Builder::new(rules, groups.as_ref(), ssh_configs);
        let mut has_jobs = false;
        let mut lacking = Lacking::default();
        let mut unselected = 0;
        let mut steps = self.hosts.iter().flat_map(steps_of).zip(chosen.selected);
        for host in &self.hosts {
            let mut own = Vec::new();
            for (record, (mut step, is_chosen)) in host.records.iter().zip(&mut steps) {
                let has_subject = |step: &Step| {
                    selection
                        .subjects()
                        .is_none_or(|it| builder::selects(it, record, step))
                };
                if is_chosen && has_subject(&step) {
                    builder.describe(&mut step, record);
                    lacking.note(host, record);
                    own.push(step);
                } else {
                    unselected += 1;
                }
            }
            if host.has_gap
                && let Some((gap, is_chosen)) = steps.next()
                && (is_chosen || selection.could_target_a_gap(|| !own.is_empty()))
            {
                builder.settle(gap, not_recorded());
            }
            builder.add_host(&host.ssh, own);
            for job in builder.take_jobs() {
                has_jobs = true;
                take(job);
            }
        }

        let mut compiled = builder.finish();
        if !has_jobs
            && compiled.manifest.settled.is_empty()
            && let Some(message) = selection.leaves_nothing(had_steps)
        {
            return Err(message);
        }
        compiled.manifest.state = Some(StateSummary {
            lineage: self.lineage.clone(),
            serial: self.serial,
            unselected,
            subjects: selection.subject_patterns(),
            warnings: lacking.warning().into_iter().collect(),
            ..StateSummary::default()
        });
        compiled.manifest.groups = table;
        compiled.warnings.splice(..0, chosen.warnings);
        Ok(compiled)
    }
}

/// The values that were not recorded, and so are not compared.
#[derive(Default)]
struct Lacking<'a> {
    hosts: BTreeSet<&'a str>,
    values: BTreeSet<&'static str>,
}

impl<'a> Lacking<'a> {
    fn note(&mut self, host: &'a Host, record: &Record) {
        for field in record.elements.unrecorded() {
            self.hosts.insert(&host.name);
            self.values.insert(match field.as_str() {
                "acl" | "default_acl" => "ACLs",
                "architectures" => "package architectures",
                "capabilities" => "capabilities",
                "content" => "firewall rules",
                "device" => "device numbers",
                "gid" | "uid" => "numeric owners",
                "is_failing" => "failures of services",
                "sha256" => "hashes",
                _ => "the targets of links",
            });
        }
    }

    fn warning(&self) -> Option<String> {
        let hosts = Vec::from_iter(&self.hosts);
        let values = Vec::from_iter(self.values.iter().copied()).join(", ");
        (!hosts.is_empty()).then(|| {
            format!(
                "Not recorded, and so not compared, on {} ({}): {values}. `muster baseline update` records them, where a \
                 host has a tool that may read them.",
                count(hosts.len(), "host"),
                some_of(&hosts, 3),
            )
        })
    }
}
