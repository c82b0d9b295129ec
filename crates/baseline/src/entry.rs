//! One thing that a host is watched for, and the step that reads it.

use muster_drift::kinds::{FILE, GLOB, SETUID};
use muster_drift::scope::{Scope, Settings, is_name_glob, is_path_glob};
use muster_drift::{name, unit_name};
use muster_proto::Shape;
use muster_proto::{Attributes, Step};
use muster_state::instance_address;
use serde::{Deserialize, Serialize};

/// The circuit that a baseline's steps seem to be of, and the name of its output.
pub(crate) const CIRCUIT: &str = "muster_baseline";

/// A key of the watch file.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum List {
    Files,
    Directories,
    Setuid,
    Packages,
    Services,
    Users,
    UserGroups,
    Ports,
    Sysctls,
    Modules,
    Mounts,
    Firewall,
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) struct Entry {
    pub list: List,
    /// As the watch file has it.
    pub name: String,
    pub settings: Settings,
}

/// What stays the same when only an entry's settings change.
pub(crate) type Key = (List, String);

/// Whether the resource at this address, which has no keys, is a baseline's. Conn3x knows nothing of those.
pub fn holds(resource: &str) -> bool {
    List::of_resource(resource).is_some()
}

impl List {
    /// Each with its key, and the kind of its collections.
    const ALL: [(Self, &str, &str); 12] = [
        (Self::Files, "files", GLOB),
        (Self::Directories, "directories", GLOB),
        (Self::Setuid, "setuid", SETUID),
        (Self::Packages, "packages", "muster_packages"),
        (Self::Services, "services", "muster_services"),
        (Self::Users, "users", "muster_users"),
        (Self::UserGroups, "user_groups", "muster_user_groups"),
        (Self::Ports, "ports", "muster_ports"),
        (Self::Sysctls, "sysctls", "muster_sysctls"),
        (Self::Modules, "modules", "muster_modules"),
        (Self::Mounts, "mounts", "muster_mounts"),
        (Self::Firewall, "firewall", "muster_firewall"),
    ];

    pub(crate) fn all() -> [Self; 12] {
        Self::ALL.map(|(list, ..)| list)
    }

    pub(crate) fn key(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub(crate) fn collection_kind(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    /// What its subjects start with.
    pub(crate) fn class(self) -> &'static str {
        muster_drift::kinds::of(self.collection_kind()).class
    }

    pub(crate) fn of_resource(resource: &str) -> Option<Self> {
        let key = resource
            .rsplit('.')
            .next()?
            .strip_prefix(CIRCUIT)?
            .strip_prefix("__")?;
        Self::all().into_iter().find(|list| list.key() == key)
    }
}

impl Entry {
    pub(crate) fn new(list: List, name: &str) -> Self {
        let pattern = match list {
            List::Directories if is_path_glob(name) => format!("{name}/"),
            List::Services if !is_name_glob(name) => unit_name(name, "service"),
            _ => name.to_owned(),
        };
        Self {
            list,
            name: name.to_owned(),
            settings: Settings {
                pattern,
                metadata_only: list == List::Directories,
                ..Settings::default()
            },
        }
    }

    pub(crate) fn key(&self) -> Key {
        (self.list, self.name.clone())
    }

    pub(crate) fn scope(&self) -> Result<Scope, String> {
        Scope::new(self.list.collection_kind(), self.settings.clone())
    }

    /// For an entry of one subject: the type in its address, and the kind that reads it.
    pub(crate) fn single(&self) -> Option<(&'static str, &'static str)> {
        match self.list {
            List::Files | List::Directories if is_path_glob(&self.name) => None,
            _ if is_name_glob(&self.name) => None,
            List::Files => Some(("conn3x_file", FILE)),
            List::Directories => Some(("conn3x_directory", FILE)),
            List::Packages => Some(("conn3x_package", "muster_package")),
            List::Services => Some(("conn3x_service", "muster_service")),
            List::Users => Some(("conn3x_user", "muster_user")),
            _ => None,
        }
    }

    /// The name of that one subject's element.
    pub(crate) fn element_name(&self) -> String {
        name::encode(self.settings.pattern.as_bytes())
    }

    pub(crate) fn attributes(&self) -> Attributes {
        match serde_json::to_value(&self.settings) {
            Ok(serde_json::Value::Object(attributes)) => attributes,
            _ => unreachable!("settings are a struct of texts and flags"),
        }
    }

    /// Its step on `host`, as a collection and without attributes.
    pub(crate) fn step(&self, host: &str, was_absent: bool) -> Step {
        let kind = self.list.collection_kind();
        let single = self.single().filter(|_| !was_absent);
        let address_type = single.map_or(kind, |(address_type, _)| address_type);
        let name = format!("{CIRCUIT}__{}", self.list.key());
        let shape = Shape {
            resource: format!("{address_type}.{name}"),
            kind: kind.to_owned(),
            in_inventory: true,
            item: self.name.clone(),
            ..Shape::default()
        };
        Step::new(
            instance_address(address_type, &name, &format!("{host}/{}", self.name)),
            host,
            shape,
        )
    }
}
