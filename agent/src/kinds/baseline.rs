//! The steps of a baseline. Each is a collection, or one subject that is read as a collection of one.

mod files;
mod tables;

use std::collections::BTreeMap;

use muster_drift::collection::{self, UNREAD, UNRECORDED};
use muster_drift::kinds::{self, ENTRIES, FILE_FIELDS, GLOB, SETUID};
use muster_drift::name;
use muster_drift::scope::{Scope, Settings};
use muster_proto::{Attributes, Unread, UnreadElement};
use serde::Deserialize;
use serde_json::Value;

use super::shared::{Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::audience::{READ_BY_ALL, Source};
use crate::probe::{Facts, Read, Stop, failure};

const SETTINGS: &[&str] = &[
    ENTRIES,
    UNREAD,
    "exclude",
    "high",
    "keep_content",
    "metadata_only",
    "pattern",
];

const FILE_TOOLS: Tested =
    Tested::Real("dash, bash, GNU coreutils, BusyBox, perl, python3, getfattr");
const PACKAGE_TOOLS: Tested = Tested::Partly {
    real: "dpkg, rpm",
    stand_in: "apk's database",
};

const fn many(name: &'static str, reads: &'static str, tested: Tested) -> Kind {
    Kind {
        name,
        attributes: SETTINGS,
        reads,
        tested,
        read: read_collection,
        ..Kind::DEFAULT
    }
}

const fn one(
    name: &'static str,
    fields: &'static [&'static str],
    reads: &'static str,
    tested: Tested,
) -> Kind {
    Kind {
        name,
        attributes: &[
            UNRECORDED,
            "exclude",
            "high",
            "keep_content",
            "metadata_only",
            "pattern",
        ],
        shared_attributes: fields,
        reads,
        tested,
        read: read_subject,
        is_public: true,
        ..Kind::DEFAULT
    }
}

pub(super) const KINDS: &[Kind] = &[
    one(
        kinds::FILE,
        FILE_FIELDS,
        "One path of a baseline",
        FILE_TOOLS,
    ),
    many(
        "muster_firewall",
        "The rules of each chain",
        Tested::Real("nftables, iptables"),
    ),
    many(GLOB, "Every path that matches `pattern`", FILE_TOOLS),
    many(
        "muster_modules",
        "The loaded kernel modules",
        Tested::StandIn("`/proc/modules`"),
    ),
    many("muster_mounts", "The mounts", Tested::Real("Linux")),
    one(
        "muster_package",
        kinds::PACKAGE_FIELDS,
        "One package of a baseline",
        PACKAGE_TOOLS,
    ),
    many("muster_packages", "The installed packages", PACKAGE_TOOLS),
    many(
        "muster_ports",
        "The listening TCP and UDP sockets",
        Tested::Real("Linux, compared with `ss`"),
    ),
    one(
        "muster_service",
        kinds::SERVICE_FIELDS,
        "One unit of a baseline",
        Tested::Real("systemd"),
    ),
    many(
        "muster_services",
        "The services, timers, sockets and path units",
        Tested::Real("systemd"),
    ),
    many(
        SETUID,
        "The setuid, setgid and capability-bearing files below `pattern`",
        FILE_TOOLS,
    ),
    many(
        "muster_sysctls",
        "The kernel's parameters",
        Tested::Real("Linux, compared with `sysctl`"),
    ),
    one(
        "muster_user",
        kinds::USER_FIELDS,
        "One account of a baseline",
        Tested::Real("glibc"),
    ),
    many(
        "muster_user_groups",
        "The groups of accounts",
        Tested::Real("glibc"),
    ),
    many("muster_users", "The local accounts", Tested::Real("glibc")),
];

/// What a host has of a collection.
#[derive(Default)]
struct Found {
    elements: Attributes,
    /// Nothing more is known of these, or of what lies below them.
    gaps: BTreeMap<String, Unread>,
}

impl Found {
    fn is_in_a_gap(&self, name: &str) -> bool {
        let parents = name.match_indices('/').map(|(end, _)| &name[..end]);
        parents
            .chain(["/", name])
            .any(|path| self.gaps.contains_key(path))
    }
}

fn scope(kind: &str, stored: Stored<'_>) -> Read<Scope> {
    let settings = Settings::deserialize(stored.attributes()).map_err(Stop::malformed)?;
    let has_nul = settings
        .exclude
        .iter()
        .chain([&settings.pattern])
        .any(|text| text.contains('\0'));
    if settings.pattern.is_empty() || has_nul {
        return Err(Stop::malformed(
            "`pattern` is empty, or a pattern holds a NUL",
        ));
    }
    Scope::new(kind, settings).map_err(Stop::malformed)
}

/// What the host has, in the fields that can be compared with `before`.
fn find(kind: &str, scope: &Scope, before: &Attributes, facts: &Facts) -> Read<Found> {
    let mut found = match kind {
        GLOB | SETUID => files::find(scope, before, facts)?,
        _ => tables::find(kind, scope, before, facts)?,
    };
    if facts.is_recording {
        return Ok(found);
    }
    let mut lost_tool = None;
    for (name, element) in &mut found.elements {
        let Some(stored) = before.get(name).filter(|stored| *stored != element) else {
            continue;
        };
        if collection::knows_less(element, stored) {
            lost_tool.get_or_insert(name.clone());
        }
        if let Value::Object(fields) = element.take() {
            *element = collection::comparable(fields, stored).into();
        }
    }
    if let Some(name) = lost_tool {
        let problem = "ACLs and capabilities were recorded, and the host has no perl, python3 or getfattr to read them";
        found.gaps.insert(name, failure(problem));
    }
    for (name, stored) in before {
        if !found.elements.contains_key(name) && found.is_in_a_gap(name) {
            found.elements.insert(name.clone(), stored.clone());
        }
    }
    Ok(found)
}

fn read_collection(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let before = stored.typed(ENTRIES, "a map", Value::as_object)?;
    let before = before.ok_or_else(|| Stop::malformed("it has no `entries`"))?;
    let scope = scope(stored.kind(), stored)?;
    let Found { mut elements, gaps } = find(stored.kind(), &scope, before, facts)?;
    // What the recording could not see is not new.
    for path in stored.list(UNREAD)? {
        elements.retain(|name, _| before.contains_key(name) || !name::is_within(name, path));
    }
    let mut observed = Observed::default();
    let gone = before.keys().filter(|name| !elements.contains_key(*name));
    for name in elements.keys().chain(gone).filter(|_| !facts.is_recording) {
        let (old, new) = (before.get(name), elements.get(name));
        if old != new
            && let Some(source) = source(name, old, new)
        {
            observed.element_sources.push((name.clone(), source));
        }
    }
    let gap = |(name, unread)| UnreadElement {
        name,
        unread: Some(unread),
    };
    observed.unread_elements = gaps.into_iter().map(gap).collect();
    observed.set(ENTRIES, elements);
    Ok(Refreshed::Present(observed))
}

fn read_subject(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let kind = kinds::of(stored.kind());
    let collection = match kind.class {
        "file" => GLOB.to_owned(),
        _ => format!("{}s", kind.name),
    };
    let scope = scope(&collection, stored)?;
    let name = name::encode(scope.settings.pattern.as_bytes());
    let mut fields = stored.attributes().clone();
    fields.retain(|field, value| {
        !value.is_null() && (field == UNRECORDED || kind.fields.contains(&field.as_str()))
    });
    let before = Attributes::from_iter((!fields.is_empty()).then(|| (name.clone(), fields.into())));
    let found = find(&collection, &scope, &before, facts)?;
    let (old, new) = (before.get(&name), found.elements.get(&name));
    if let Some(unread) = found.gaps.into_values().next() {
        return Err(Stop::Unread(unread));
    }
    if new.is_none() && kind.class == "file" {
        return Ok(Refreshed::Gone);
    }
    let mut observed = Observed::default();
    for &field in kind.fields {
        match new.and_then(|element| element.get(field)) {
            None if field == "content" && stored.has(field) => observed.set_differing(field),
            value => observed.set(field, value.cloned()),
        }
    }
    if let Some(source) = source(&name, old, new) {
        observed.quote(source);
    }
    Ok(Refreshed::Present(observed))
}

/// Where the content is from that a change quotes, if it quotes any. That is what it held as well as what it holds.
fn source(name: &str, old: Option<&Value>, new: Option<&Value>) -> Option<Source> {
    let has_content = |fields: &&Value| fields.get("content").is_some();
    let was_readable = |fields: &Value| {
        let mode = fields[if fields["type"] == "link" {
            "target_mode"
        } else {
            "mode"
        }]
        .as_str();
        let is_same_file = new.is_none_or(|new| new["target"] == fields["target"]);
        let bits = u32::from_str_radix(mode.unwrap_or_default(), 8);
        bits.is_ok_and(|bits| bits & READ_BY_ALL == READ_BY_ALL)
            && fields["acl"].is_null()
            && is_same_file
    };
    match (old.filter(has_content), new.filter(has_content)) {
        (None, None) => None,
        _ if !name.starts_with('/') => Some(Source::Privileged),
        (Some(old), _) if !was_readable(old) => Some(Source::Privileged),
        (_, Some(_)) => Some(Source::content(name::decode(name))),
        (_, None) => Some(Source::metadata(name::decode(name))),
    }
}
