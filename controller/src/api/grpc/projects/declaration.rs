//! What applying a project file comes to.

use std::collections::HashSet;

use muster_drift::words;
use muster_proto::{Applied, ApplyRequest, ProjectSpec};
use tonic::Status;

use crate::api::grpc::Services;
use crate::projects::{self, Definition};
use crate::store::{Error, Refusal};
use crate::wire::{ApplyProjects, Declaration};

/// What `request` would change.
pub(super) fn compare(
    services: &Services,
    request: ApplyRequest,
) -> Result<(ApplyProjects, Applied), Status> {
    let mut changes = ApplyProjects::default();
    let mut applied = Applied::default();
    let mut names = HashSet::new();
    for spec in &request.projects {
        let declaration =
            declare(services, spec).and_then(|declaration| match names.insert(&spec.name) {
                true => Ok(declaration),
                false => Err("it is declared twice".into()),
            });
        let refusal = |problem| {
            Status::invalid_argument(format!(
                "project {:?}: {problem}",
                words::shorten(&spec.name, 64)
            ))
        };
        let declaration = declaration.map_err(refusal)?;
        match projects::spec(&services.store, &spec.name) {
            Ok(present) if present == *spec => {
                applied.unchanged.push(spec.name.clone());
                continue;
            }
            Err(Error::Refused(Refusal::NoProject(_))) => applied.created.push(spec.name.clone()),
            // Settings that cannot be opened are replaced too.
            Ok(_) | Err(_) => applied.changed.push(spec.name.clone()),
        }
        changes.declared.push(declaration);
    }
    let ledger = services.store.ledger.get();
    for name in &request.remove {
        ledger.project(name)?;
    }
    let is_unwanted =
        |name: &&String| !names.contains(name) && (request.prune || request.remove.contains(name));
    changes.removed = ledger
        .records
        .projects
        .keys()
        .filter(is_unwanted)
        .cloned()
        .collect();
    applied.removed.clone_from(&changes.removed);
    Ok((changes, applied))
}

fn declare(services: &Services, spec: &ProjectSpec) -> Result<Declaration, String> {
    let Definition { schedule, .. } =
        Definition::declared(spec).map_err(|invalid| invalid.problem)?;
    if !spec.state_command.is_empty() && !services.projects.allows_state_command {
        return Err(
            "`state-command` would run on the controllers. Start each with --allow-state-command"
                .into(),
        );
    }
    if spec.options.is_none_or(|options| {
        options.for_plan || options.is_recording || options.deadline_seconds == 0
    }) {
        return Err("its runs need a deadline, and cannot be for a plan".into());
    }
    Ok(Declaration {
        name: spec.name.clone(),
        sealed_spec: services.store.vault.seal_message(spec),
        schedule: schedule.to_string(),
        channels: spec
            .channels
            .iter()
            .map(|channel| channel.name.clone())
            .collect(),
        checks_at_once: !schedule.is_manual(),
    })
}
