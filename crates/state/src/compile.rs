//! Turns the selected objects of a state into steps, grouped by login.

mod blocks;
mod body;
mod builder;
mod hosts;
mod secret_files;
mod secrets;
#[cfg(test)]
mod tests;

use crate::error::{Problem, StateError};
use crate::route::SshConfigs;
use muster_proto::{Manifest, StateSummary};

use crate::baseline;
use crate::file::{Identity, StateFile};
use crate::rule::Rule;
use crate::selection::{Candidate, Selection};
use blocks::SshBlocks;
use builder::{Builder, Selected};
use hosts::Host;
use secret_files::SecretFiles;

pub struct Compiled {
    pub manifest: Manifest,
    pub warnings: Vec<String>,
}

pub fn compile(
    file: &StateFile,
    selection: &Selection,
    rules: &[Rule],
    ssh_configs: SshConfigs<'_>,
) -> Result<Compiled, StateError> {
    let instances = Vec::from_iter(file.current_objects()?);
    let Identity { lineage, serial } = file.identity()?;
    let gaps = baseline::gaps(file)?;
    let left_out = Vec::from_iter(gaps.iter().map(|gap| gap.host));
    let mut blocks = SshBlocks::new(ssh_configs);
    let hosts = hosts::identify(&instances, &left_out, &lineage, &mut blocks);
    let secret_files = SecretFiles::of(&instances, &hosts, &mut blocks);

    let mut candidates =
        Vec::from_iter(
            instances
                .iter()
                .zip(&hosts)
                .map(|(instance, host)| Candidate {
                    address: instance.address(),
                    resource: instance.resource(),
                    dependencies: instance.dependencies(),
                    host_and_item: host.as_ref().map(Host::name_and_item),
                }),
        );
    candidates.extend(gaps.iter().map(baseline::Gap::candidate));
    let nothing_selected = |message| file.error(Problem::Other(message));
    let chosen = selection.choose(&candidates).map_err(nothing_selected)?;

    let mut summary = StateSummary {
        serial,
        deposed: (file.objects()?.count() - instances.len()) as u64,
        ..StateSummary::default()
    };
    let mut steps = Vec::new();
    let mut idle_rules = Vec::from_iter(0..rules.len());
    for (position, instance) in instances.iter().enumerate() {
        match &hosts[position] {
            None if instance.resource.is_managed => summary.other_providers += 1,
            None => summary.data_sources += 1,
            Some(_) if !chosen.selected[position] => summary.unselected += 1,
            Some(host) => {
                let rule = rules
                    .iter()
                    .position(|rule| rule.covers(&candidates[position]));
                idle_rules.retain(|&idle| Some(idle) != rule);
                steps.push(Selected {
                    instance,
                    host,
                    rule: rule.map(|index| &rules[index]),
                });
            }
        }
    }

    let mut manifest = Builder::new(blocks, secret_files, selection.subjects()).build(&steps);
    summary.unselected += (steps.len() - manifest.steps().count()) as u64;
    for (gap, &is_selected) in gaps.iter().zip(&chosen.selected[instances.len()..]) {
        let touches_host = || manifest.steps().any(|step| step.host == gap.host);
        if is_selected || selection.could_target_a_gap(touches_host) {
            manifest.settled.push(gap.settle());
        }
    }
    if let (None, Some(message)) = (
        manifest.steps().next(),
        selection.leaves_nothing(!steps.is_empty()),
    ) {
        return Err(nothing_selected(message));
    }
    manifest.secrets = secrets::digests(file, &lineage)?;
    let patterns = selection
        .subjects()
        .into_iter()
        .flat_map(|subjects| &subjects.0);
    manifest.state = Some(StateSummary {
        lineage,
        subjects: patterns.map(ToString::to_string).collect(),
        ..summary
    });

    let mut warnings = chosen.warnings;
    warnings.extend(
        idle_rules
            .into_iter()
            .map(|index| format!("--place {} places no step.", rules[index])),
    );
    Ok(Compiled { manifest, warnings })
}

/// Refuses what was compiled from `file` if there is nothing to check, or a wiped state would pass for a clean fleet.
pub fn require_steps(file: &StateFile, manifest: &Manifest) -> Result<(), StateError> {
    match manifest.steps().next() {
        Some(_) => Ok(()),
        None => Err(file.error(Problem::Other(
            "has no host steps, so there is nothing to check. Check that this is the right state and workspace, and \
             that Conn3x has applied it"
                .into(),
        ))),
    }
}
