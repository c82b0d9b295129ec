//! Conn3x's plan rules: whether a step that has drifted would be changed back.
//!
//! An attribute is either a setting, which the configuration decides, or an observation. A step is
//! updated if a setting differs from what was read, or if the observations fall short of the settings.

use muster_proto::Attributes;
use serde_json::Value;

use super::configuration::Configuration;
use super::lifecycle::{Ignored, Lifecycle};
use crate::plan_file::change::{Action, Change, UNKNOWN, alike, has_unknown};

/// What an account takes from the host unless the configuration sets it.
const ACCOUNT_DETAILS: [&str; 7] = ["comment", "gid", "group", "groups", "home", "shell", "uid"];
/// The parts of the `ssh` block that decide which machine is reached.
const DESTINATION: [&str; 3] = ["host", "port", "ssh_config_file"];

/// `change` was planned from the values before `drift`. Plans it from those after.
pub(super) fn replan(
    change: &mut Change,
    drift: &Change,
    configuration: &Configuration,
    lifecycle: &Lifecycle,
) {
    let planned = change.clone();
    let ignoring = |ignored| {
        let mut change = planned.clone();
        replan_ignoring(&mut change, drift, configuration, ignored);
        change
    };
    let nothing = Ignored::Paths(Vec::new());
    *change = ignoring(lifecycle.ignored.as_ref().unwrap_or(&nothing));
    if let Err(why) = &lifecycle.ignored
        && *change != ignoring(&Ignored::All)
    {
        change.uncertain = Some(why.clone());
    }
    if change.after.is_some() && change.action() != Action::NoOp {
        gate(change, &planned, lifecycle);
    }
}

/// Where `only_if` is false, `change` goes back to what Conn3x had `planned`, which leaves the host alone.
pub(super) fn gate(change: &mut Change, planned: &Change, lifecycle: &Lifecycle) {
    match &lifecycle.may_run {
        Ok(true) => {}
        Ok(false) if planned.action() == Action::NoOp => {
            change.after.clone_from(&change.before);
            change.set_action(Action::NoOp);
            change.is_held_back = true;
            change.uncertain = None;
        }
        Ok(false) => {
            change.after.clone_from(&planned.after);
            if change.before.is_some() {
                change.set_action(planned.action());
            }
            change.is_held_back = true;
            change.uncertain = None;
        }
        Err(why) => change.uncertain = Some(why.clone()),
    }
}

fn replan_ignoring(
    change: &mut Change,
    drift: &Change,
    configuration: &Configuration,
    ignored: &Ignored,
) {
    let planned = change.clone();
    change.sensitive.extend(drift.sensitive.iter().cloned());
    let observations = observations(change, configuration);
    match (&drift.after, &mut change.before) {
        (Some(read), Some(before)) => {
            before.extend(
                read.iter()
                    .filter(|(name, _)| drift.differs(name))
                    .map(|(name, it)| (name.clone(), it.clone())),
            );
            if change.after.is_some() && change.action() != Action::Replace {
                ignored.keep(change, &planned);
                update(change, &observations);
            }
        }
        _ => {
            change.before = None;
            change.set_action(if change.after.is_some() {
                Action::Create
            } else {
                Action::NoOp
            });
            make_unknown(change, &observations);
            make_unknown(change, &["revision"]);
        }
    }
}

/// Plans a step whose `triggers` have become unknown: it runs again.
pub(super) fn retrigger(change: &mut Change, configuration: &Configuration) {
    if change.action() != Action::Replace {
        change.set_action(Action::Replace);
        change.action_reason = Some("replace_because_cannot_update".into());
    }
    if !change.forces_replacement("triggers") {
        change.replace_paths.push(["triggers"].into());
    }
    make_unknown(change, &observations(change, configuration));
    make_unknown(change, &["revision"]);
}

/// Plans a step whose `triggers` turn out to stay as they are.
pub(super) fn untrigger(change: &mut Change, configuration: &Configuration) {
    change.replace_paths.retain(|path| path[0] != "triggers");
    let has_other_reason = change
        .action_reason
        .as_ref()
        .is_some_and(|it| it != "replace_because_cannot_update");
    if change.replace_paths.is_empty() && !has_other_reason {
        update(change, &observations(change, configuration));
    }
}

fn observations(change: &Change, configuration: &Configuration) -> Vec<&'static str> {
    let setting = |name| change.sides(name).1;
    let mut names = match change.name.kind.trim_start_matches("conn3x_") {
        "file" if !setting("source_path").is_null() => vec!["sha256", "source_sha256"],
        "user" | "group" => {
            let resource = change.name.resource();
            ACCOUNT_DETAILS
                .into_iter()
                .filter(|name| !configuration.sets(&resource, name))
                .collect()
        }
        _ => muster_drift::kinds::of(&change.name.kind).observed.to_vec(),
    };
    // Null where the step has no use for them.
    names.extend(["backup_file", "in_sync"]);
    names.retain(|name| {
        !["backup_file", "changes_under", "in_sync", "source_version"].contains(name)
            || !setting(name).is_null()
    });
    names
}

fn update(change: &mut Change, observations: &[&str]) {
    let is_setting = |name: &&str| *name != "revision" && !observations.contains(name);
    let settings = Vec::from_iter(
        change
            .attribute_names()
            .into_iter()
            .filter(is_setting)
            .filter(|it| change.differs(it)),
    );
    let touches_host = settings.iter().any(|name| touches_host(change, name));
    let is_update = !settings.is_empty();

    let (Some(before), Some(after)) = (&change.before, &change.after) else {
        return;
    };
    let as_read = |name: &str| {
        before
            .get(name)
            .map(|value| (name.to_owned(), value.clone()))
    };
    let mut planned = after.clone();
    planned.extend(
        observations
            .iter()
            .chain(&["revision"])
            .filter_map(|name| as_read(name)),
    );
    let falls_short = falls_short(&change.name.kind, &planned, before);
    // Conn3x knows best which changes of settings put an observation in doubt.
    let is_copy = planned.get("source_path").is_some_and(Value::is_string);
    let in_doubt = |name: &&str| {
        falls_short || (touches_host && (is_copy || after.get(*name).is_some_and(has_unknown)))
    };
    let unknown = Vec::from_iter(observations.iter().copied().filter(in_doubt));

    change.after = Some(planned);
    make_unknown(change, &unknown);
    if falls_short || touches_host {
        make_unknown(change, &["revision"]);
    }
    change.set_action(if falls_short || is_update {
        Action::Update
    } else {
        Action::NoOp
    });
}

/// Whether changing this setting changes something on the host, and so the step's revision.
fn touches_host(change: &Change, setting: &str) -> bool {
    let (before, after) = change.sides(setting);
    match setting {
        "on_remove" => false,
        "timeout" => !matches!(
            change.name.kind.as_str(),
            "conn3x_reboot" | "conn3x_wait_for"
        ),
        "ssh" => DESTINATION
            .iter()
            .any(|part| !alike(&before[part], &after[part])),
        _ => true,
    }
}

/// `planned` has the configuration's settings and the host's observations.
fn falls_short(kind: &str, planned: &Attributes, read: &Attributes) -> bool {
    let is_null = |name: &str| read.get(name).is_some_and(Value::is_null);
    let is_missing = match kind {
        "conn3x_file" => {
            planned.get("source_path").is_some_and(Value::is_string) && is_null("source_sha256")
        }
        "conn3x_group" => is_null("gid"),
        "conn3x_service" => is_null("running"),
        "conn3x_user" => is_null("uid"),
        _ => false,
    };
    is_missing || muster_state::is_out_of_sync(kind, planned)
}

fn make_unknown(change: &mut Change, names: &[&str]) {
    for (_, value) in change
        .after
        .iter_mut()
        .flatten()
        .filter(|(name, _)| names.contains(&name.as_str()))
    {
        *value = UNKNOWN.into();
    }
}
