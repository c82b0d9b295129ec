//! Turns the selected objects of a state into steps, grouped by login.

mod body;
mod builder;

use muster_proto::{Manifest, StateSummary};

use crate::baseline;
use crate::file::{Identity, Problem, StateError, StateFile};
use crate::rule::Rule;
use crate::selection::Selection;
use builder::Builder;

pub struct Compiled {
    pub manifest: Manifest,
    pub warnings: Vec<String>,
}

/// Which ssh_config a step gets whose `ssh` block names one.
#[derive(Clone, Copy)]
pub enum SshConfigs<'a> {
    /// The file that it names.
    AsNamed,
    /// This text, whatever it names. No path from the state is opened.
    Only(Option<&'a str>),
}

pub fn compile(
    file: &StateFile,
    selection: &Selection,
    rules: &[Rule],
    ssh_configs: SshConfigs<'_>,
) -> Result<Compiled, StateError> {
    let (instances, Identity { lineage, serial }) =
        (Vec::from_iter(file.current_objects()?), file.identity()?);
    let deposed = file
        .resources()?
        .iter()
        .map(|resource| resource.objects.len())
        .sum::<usize>()
        - instances.len();
    let mut summary = StateSummary {
        lineage,
        serial,
        deposed: deposed as u64,
        ..StateSummary::default()
    };

    let nothing_selected = |message| file.error(Problem::Other(message));
    let candidates = Vec::from_iter(instances.iter().map(|instance| instance.candidate()));
    let chosen = selection.choose(&candidates).map_err(nothing_selected)?;
    let (mut steps, mut idle_rules) = (Vec::new(), Vec::from_iter(0..rules.len()));
    for ((instance, candidate), selected) in instances.iter().zip(&candidates).zip(chosen.selected)
    {
        match (instance.resource.is_managed, instance.is_step(), selected) {
            (false, ..) => summary.data_sources += 1,
            (true, false, _) => summary.other_providers += 1,
            (true, true, false) => summary.unselected += 1,
            (true, true, true) => {
                let rule = rules.iter().position(|rule| rule.covers(candidate));
                idle_rules.retain(|&idle| Some(idle) != rule);
                steps.push((instance, rule.map(|index| &rules[index])));
            }
        }
    }

    let mut manifest = Builder::new(ssh_configs).build(&steps);
    if let (0, Some(message)) = (manifest.steps().count(), selection.leaves_nothing()) {
        return Err(nothing_selected(message));
    }
    manifest.state = Some(summary);
    let idle_rules = idle_rules
        .into_iter()
        .map(|index| format!("--place {} places no step.", rules[index]));
    let is_baseline = file
        .resources()?
        .iter()
        .any(|resource| baseline::holds(&resource.address));
    let gaps = is_baseline
        .then(|| baseline::incompleteness(file))
        .flatten();
    Ok(Compiled {
        manifest,
        warnings: chosen
            .warnings
            .into_iter()
            .chain(idle_rules)
            .chain(gaps)
            .collect(),
    })
}
