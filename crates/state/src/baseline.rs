//! What a check needs to know of a baseline. Recording one is `muster-baseline`'s job.

use muster_drift::kinds::GLOB;
use muster_proto::{Attributes, HostGroup, HostGroups, Reason, SettledStep, Step, Unread};
use serde_json::Value;

use crate::error::Problem;
use crate::selection::Candidate;
use crate::{Edit, Instance, StateError, StateFile, instance_address};

/// The circuit that its steps seem to be of, and the name of its output.
pub const CIRCUIT: &str = "muster_baseline";
/// In 1, `ssh` blocks are Conn3x's, and there are no groups.
pub const FORMAT_VERSION: &str = "2";
const LEFT_OUT: &str = "left_out";
const GAP_RESOURCE: &str = "muster_baseline.left_out";

pub fn is_baseline(file: &StateFile) -> bool {
    file.outputs().is_ok_and(|it| it[CIRCUIT].is_object())
}

/// Whether the resource at this address, which has no keys, is a baseline's. Conn3x knows nothing of those.
pub fn holds(resource: &str) -> bool {
    list(resource).is_some()
}

/// The list of the watch file that a resource is for.
fn list(resource: &str) -> Option<&str> {
    resource
        .rsplit('.')
        .next()?
        .strip_prefix(CIRCUIT)?
        .strip_prefix("__")
}

/// The attributes of a glob that stands for the missing file or directory of `step`.
/// Unlike a file that should be absent, a glob goes on to watch what appears once that is accepted.
pub fn absent(step: &Attributes) -> Attributes {
    let stored = |name: &str| step.get(name).cloned().unwrap_or_default();
    Attributes::from_iter([
        ("id".into(), stored("id")),
        ("ssh".into(), stored("ssh")),
        ("pattern".into(), stored("path")),
        ("entries".into(), Attributes::new().into()),
        ("keep_content".into(), stored("content").is_string().into()),
    ])
}

/// Which reader an instance gets. A baseline's path keeps its address when it becomes a glob.
pub(crate) fn step_kind<'a>(instance: &Instance<'a>) -> &'a str {
    if instance.object.has_pattern && holds(instance.resource()) {
        return GLOB;
    }
    &instance.resource.kind
}

impl Edit {
    /// For an instance that is gone. Conn3x forgets it, and creates it again at its next apply.
    /// Nothing would bring a baseline's step back, so that stays.
    pub fn gone(instance: &Instance<'_>) -> Self {
        if !holds(instance.resource()) {
            return Self::Remove;
        }
        let mut stored = instance.stored();
        // The mark would not cover the content of a match.
        if stored.sensitive.iter().any(|name| name == "content") {
            stored.attributes.remove("content");
        }
        Self::Replace(absent(&stored.attributes))
    }
}

/// The inventory name in the key of a baseline's step. The item after it is an absolute path, or has no slash.
pub(crate) fn host_in<'a>(resource: &str, key: &'a str) -> &'a str {
    let parts = match list(resource) {
        Some("files" | "directories") => key.split_once("//").or(key.split_once('/')),
        _ => key.rsplit_once('/'),
    };
    parts.map_or(key, |(host, _)| host)
}

/// Refuses a baseline that a later muster wrote.
pub(crate) fn check_version(file: &StateFile) -> Result<(), StateError> {
    match file.outputs()?[CIRCUIT]["value"]["format_version"].as_str() {
        None | Some("1" | FORMAT_VERSION) => Ok(()),
        Some(later) => Err(file.error(Problem::Other(format!(
            "is a baseline of format {later}, and this muster reads up to {FORMAT_VERSION}. Upgrade muster"
        )))),
    }
}

/// None for a state that is no baseline, and for a baseline from before they were recorded.
pub(crate) fn groups(file: &StateFile) -> Result<Option<HostGroups>, StateError> {
    let output = &file.outputs()?[CIRCUIT]["value"];
    if output["groups"].is_null() {
        return Ok(None);
    }
    let names = |list: &Value| -> Option<Vec<String>> {
        let names = list.as_array()?.iter();
        names.map(|it| it.as_str().map(str::to_owned)).collect()
    };
    let group = |group: &Value| {
        Some(HostGroup {
            name: group["name"].as_str()?.to_owned(),
            hosts: names(&group["hosts"])?,
        })
    };
    let read = || {
        let groups = output["groups"].as_array()?.iter();
        Some(HostGroups {
            hosts: names(&output["hosts"])?,
            groups: groups.map(group).collect::<Option<_>>()?,
        })
    };
    read().map(Some).ok_or_else(|| {
        file.error(Problem::Other(
            "is a damaged baseline: its `hosts` or `groups` cannot be read. Restore it from a backup, or record it again"
                .into(),
        ))
    })
}

/// A host on which something could not be read when the baseline was recorded.
pub(crate) struct Gap<'a> {
    pub host: &'a str,
    address: String,
}

/// Empty for a state that is no baseline.
pub(crate) fn gaps(file: &StateFile) -> Result<Vec<Gap<'_>>, StateError> {
    let left_out = &file.outputs()?[CIRCUIT]["value"][LEFT_OUT];
    let hosts: Option<Vec<&str>> = match left_out {
        Value::Null => Some(Vec::new()),
        Value::Array(hosts) => hosts.iter().map(Value::as_str).collect(),
        _ => None,
    };
    let mut hosts = hosts.ok_or_else(|| {
        file.error(Problem::Other(format!(
            "is a damaged baseline: `{LEFT_OUT}` is not a list of hosts. Restore it from a backup, or record it again"
        )))
    })?;
    hosts.sort_unstable();
    hosts.dedup();
    let gap = |host| Gap {
        host,
        address: instance_address(CIRCUIT, LEFT_OUT, host),
    };
    Ok(hosts.into_iter().map(gap).collect())
}

impl Gap<'_> {
    pub(crate) fn candidate(&self) -> Candidate<'_> {
        Candidate {
            address: &self.address,
            resource: GAP_RESOURCE,
            dependencies: &[],
            host_and_item: Some((self.host, "")),
        }
    }

    pub(crate) fn unread() -> Unread {
        Unread::new(
            Reason::NotRecorded,
            "Some or all of what is watched could not be read when the baseline was recorded.",
            "Record the baseline again once these hosts can be read in full, or record it without them.",
        )
    }

    pub(crate) fn settle(&self) -> SettledStep {
        SettledStep {
            step: Some(Step {
                address: self.address.clone(),
                resource: GAP_RESOURCE.into(),
                kind: CIRCUIT.into(),
                host: self.host.to_owned(),
                in_inventory: true,
                ..Step::default()
            }),
            result: Some(Self::unread().into()),
        }
    }
}
