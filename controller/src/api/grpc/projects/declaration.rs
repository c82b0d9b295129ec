//! What applying a project file comes to.

use std::collections::HashSet;

use muster_drift::words;
use muster_link::sha256;
use muster_proto::{Applied, ApplyRequest, Lines, ProjectSpec, Role};
use tonic::Status;

use crate::access::grant;
use crate::api::grpc::Services;
use crate::projects::{Definition, settings};
use crate::store::{self, Store};
use crate::wire::{ApplyProjects, Declaration, Member};

/// What `request` would change.
pub(super) fn compare(
    services: &Services,
    member: &Member,
    request: ApplyRequest,
) -> Result<(ApplyProjects, Applied), Status> {
    let store = &services.store;
    let is_cluster_admin = grant::may(member, Role::Admin, None);
    if !is_cluster_admin && (request.prune || !request.remove.is_empty()) {
        return Err(grant::lacking(member, Role::Admin, false).into());
    }
    let mut changes = ApplyProjects::default();
    let mut applied = Applied::default();
    let mut names = HashSet::new();
    for spec in &request.projects {
        let sealed = store
            .ledger
            .get()
            .project(&spec.name)
            .ok()
            .map(|it| it.sealed_spec.clone());
        // Settings that cannot be opened are replaced too.
        let present: Option<ProjectSpec> = sealed
            .as_ref()
            .and_then(|it| store.vault.open_message(it).ok());
        if !is_cluster_admin {
            let present = require_reach(member, &spec.name, present.as_ref())?;
            require_unguarded(present, spec)?;
        }
        let declaration = match names.insert(&spec.name) {
            true => declare(services, present.as_ref(), spec),
            false => Err("it is declared twice".into()),
        };
        let refusal = |problem| {
            Status::invalid_argument(format!(
                "project {:?}: {problem}",
                words::shorten(&spec.name, 64)
            ))
        };
        let mut declaration = declaration.map_err(refusal)?;
        if present.as_ref() == Some(spec) {
            applied.unchanged.push(spec.name.clone());
            continue;
        }
        match &sealed {
            Some(_) => applied.changed.push(spec.name.clone()),
            None => applied.created.push(spec.name.clone()),
        }
        // Or it could undo what an admin of the cluster has just narrowed.
        if let Some(sealed) = sealed.filter(|_| !is_cluster_admin) {
            declaration.replaces = sha256(&sealed).to_vec();
        }
        let lines = Lines {
            lines: settings::describe_changes(present.as_ref(), spec),
        };
        declaration.sealed_changes = store.vault.seal_message(&lines);
        applied.changes.insert(spec.name.clone(), lines);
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

/// A baseline says what agents are to read on which hosts, as settings do.
pub(super) fn require_right_to_import(
    store: &Store,
    member: &Member,
    project: &str,
) -> Result<(), Status> {
    if grant::may(member, Role::Admin, None) {
        return Ok(());
    }
    let spec = crate::projects::spec(store, project).ok();
    require_reach(member, project, spec.as_ref()).map(drop)
}

/// For a project's own admin.
fn require_reach<'a>(
    member: &Member,
    project: &str,
    spec: Option<&'a ProjectSpec>,
) -> Result<&'a ProjectSpec, Status> {
    grant::require(member, Role::Admin, project)?;
    let spec = spec.ok_or_else(|| store::Refusal::NoProject(project.to_owned()))?;
    match spec.reach {
        Some(_) => Ok(spec),
        None => Err(Status::permission_denied(format!(
            "{project} has no `reach`, so it could have any host read. Ask an admin of the whole cluster to give it one"
        ))),
    }
}

fn require_unguarded(present: &ProjectSpec, spec: &ProjectSpec) -> Result<(), Status> {
    match settings::guarded_changes(present, spec).as_slice() {
        [] => Ok(()),
        keys => Err(Status::permission_denied(format!(
            "only an admin of the whole cluster may change these keys of {}: {}. Put them back, or ask one",
            spec.name,
            words::some_of(keys, 10)
        ))),
    }
}

fn declare(
    services: &Services,
    present: Option<&ProjectSpec>,
    spec: &ProjectSpec,
) -> Result<Declaration, String> {
    let Definition { schedule, .. } =
        Definition::declared(spec).map_err(|invalid| invalid.problem)?;
    let inventory_command = spec
        .baseline
        .as_ref()
        .map_or("", |it| &it.inventory_command);
    for (key, command) in [
        ("state-command", spec.state_command.as_str()),
        ("inventory-command", inventory_command),
    ] {
        if !command.is_empty() && !services.projects.allows_state_command {
            return Err(format!(
                "`{key}` would run on the controllers. Start each with --allow-state-command"
            ));
        }
    }
    if spec.options.is_none_or(|options| {
        options.for_plan || options.is_recording || options.deadline_seconds == 0
    }) {
        return Err("its runs need a deadline, and cannot be for a plan".into());
    }
    let earlier = present.map_or(&[][..], |it| &it.channels);
    let uninformed = spec.channels.iter().filter(|channel| {
        !earlier
            .iter()
            .any(|it| it.name == channel.name && it.filter == channel.filter)
    });
    Ok(Declaration {
        uninformed: uninformed.map(|channel| channel.name.clone()).collect(),
        sealed_changes: Vec::new(),
        replaces: Vec::new(),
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
