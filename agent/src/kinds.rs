//! Step kinds. Each is a pure function from stored attributes and facts to refreshed attributes.
//!
//! A new kind is one module here, and one line in `KINDS`.

mod archive;
mod authorized_key;
mod block;
mod command;
mod container;
mod cron;
mod directory;
mod download;
mod file;
mod firewalld;
mod git;
mod glob;
mod group;
mod hostname;
mod ini;
mod json_value;
mod line;
mod link;
mod locale;
mod mount;
mod package;
mod replace;
mod repository;
mod script;
mod selinux_boolean;
mod selinux_fcontext;
mod selinux_port;
mod service;
mod sudoers;
mod sysctl;
mod timer;
mod timezone;
mod ufw_rule;
mod user;
mod wait_for;

// What kinds share.
mod edit;
mod findings;
mod generated;
mod go_regexp;
#[cfg(test)]
mod manual;
mod selinux;
mod stored;
mod symbolic_mode;

use muster_drift::kinds;
use muster_proto::{Attributes, Change, Step, StepResult, Unread, UnreadElement, Verdict};
use serde_json::Value;

use crate::Permission;
use crate::probe::http::Request;
use crate::reader::{Facts, Read, Stop};
use findings::Findings;
use stored::Stored;

static KINDS: &[Kind] = &[
    archive::KIND,
    authorized_key::KIND,
    block::KIND,
    command::KIND,
    container::KIND,
    cron::KIND,
    directory::KIND,
    download::KIND,
    file::KIND,
    firewalld::KIND,
    git::KIND,
    glob::KIND,
    group::KIND,
    hostname::KIND,
    ini::KIND,
    json_value::KIND,
    line::KIND,
    link::KIND,
    locale::KIND,
    mount::KIND,
    package::KIND,
    replace::KIND,
    repository::KIND,
    script::KIND,
    selinux_boolean::KIND,
    selinux_fcontext::KIND,
    selinux_port::KIND,
    service::KIND,
    sudoers::KIND,
    sysctl::KIND,
    timer::KIND,
    timezone::KIND,
    ufw_rule::KIND,
    user::KIND,
    wait_for::KIND,
    Kind {
        name: "conn3x_reboot",
        attributes: &["boot_id", "timeout"],
        ..Kind::PLAIN
    },
    Kind {
        name: "conn3x_service_action",
        attributes: &["action", "name", "serial"],
        ..Kind::PLAIN
    },
    Kind {
        name: "conn3x_uri",
        attributes: &[
            "body",
            "headers",
            "method",
            "response",
            "skip_tls_verify",
            "status",
            "status_codes",
            "url",
        ],
        ..Kind::PLAIN
    },
];

/// Attributes that any kind may have, and no read uses.
const COMMON_ATTRIBUTES: [&str; 3] = ["on_remove", "only_if", "skipped"];

#[cfg_attr(
    not(test),
    expect(
        dead_code,
        reason = "a test writes the manual from `reads` and `tested`"
    )
)]
struct Kind {
    name: &'static str,
    /// Every attribute that muster knows the meaning of is in one of these two.
    attributes: &'static [&'static str],
    shared_attributes: &'static [&'static str],
    reads: &'static str,
    tested: Tested,
    read: fn(Stored<'_>, &Facts) -> Read<Refreshed>,
    /// What the agent must allow before the step is read.
    needs: fn(Stored<'_>) -> Option<Permission>,
    /// The HTTP request that `read` wants the response to.
    request: fn(Stored<'_>) -> Read<Option<Request>>,
}

/// What the tests run a kind against.
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "a test writes the manual from it")
)]
enum Tested {
    Real(&'static str),
    Partly {
        real: &'static str,
        recorded: &'static str,
    },
    Recorded(&'static str),
}

impl Kind {
    /// A kind that reads nothing, and what other kinds start from.
    const PLAIN: Self = Self {
        name: "",
        attributes: &[],
        shared_attributes: &[],
        reads: "Nothing; the login must work",
        tested: Tested::Real("OpenSSH"),
        read: |_, _| Ok(Refreshed::from([])),
        needs: |_| None,
        request: |_| Ok(None),
    };
}

enum Refreshed {
    Gone,
    Present(Observed),
}

/// What the host has for each attribute that a refresh overwrites.
#[derive(Default)]
struct Observed {
    /// None: it differs from the stored value, but was not fetched.
    values: Vec<(&'static str, Option<Value>)>,
    findings: Findings,
    warning: Option<String>,
    unread_elements: Vec<UnreadElement>,
}

impl Observed {
    fn set(&mut self, attribute: &'static str, value: impl Into<Value>) {
        self.values.push((attribute, Some(value.into())));
    }

    fn set_differing(&mut self, attribute: &'static str) {
        self.values.push((attribute, None));
    }
}

impl<const N: usize> From<[(&'static str, Value); N]> for Refreshed {
    fn from(values: [(&'static str, Value); N]) -> Self {
        Self::Present(Observed {
            values: values
                .into_iter()
                .map(|(name, value)| (name, Some(value)))
                .collect(),
            ..Observed::default()
        })
    }
}

/// A step of a kind that muster can read.
pub(crate) struct Readable<'a> {
    pub step: &'a Step,
    pub warnings: Vec<String>,
    attributes: &'a Attributes,
    kind: &'static Kind,
}

impl<'a> Readable<'a> {
    pub(crate) fn new(
        step: &'a Step,
        attributes: &'a Attributes,
        strict: bool,
    ) -> Result<Self, Unread> {
        let kind = KINDS.iter().find(|kind| kind.name == step.kind);
        let kind = kind.ok_or_else(|| Unread::no_reader(&step.kind))?;
        let is_known = |name: &str| {
            [kind.attributes, kind.shared_attributes, &COMMON_ATTRIBUTES]
                .iter()
                .any(|names| names.contains(&name))
        };
        let unknown = attributes
            .iter()
            .filter(|(name, value)| !value.is_null() && !is_known(name));
        let warnings: Vec<String> = unknown
            .map(|(name, _)| {
                format!(
                    "{} has the attribute `{name}`, which muster does not check.",
                    kind.name
                )
            })
            .collect();
        match warnings.first() {
            Some(warning) if strict => Err(Unread::unsupported(warning)),
            _ => Ok(Self {
                step,
                warnings,
                attributes,
                kind,
            }),
        }
    }

    /// What the step is about, for messages.
    pub(crate) fn subject(&self) -> &str {
        let names = ["path", "name", "dest", "pattern"];
        let named = names
            .into_iter()
            .find_map(|name| self.attributes.get(name)?.as_str());
        named.unwrap_or(if self.kind.name == command::KIND.name {
            "the guards"
        } else {
            self.kind.name
        })
    }

    pub(crate) fn needs(&self) -> Option<Permission> {
        (self.kind.needs)(self.stored())
    }

    pub(crate) fn request(&self) -> Option<Request> {
        (self.kind.request)(self.stored()).ok()?
    }

    fn stored(&self) -> Stored<'a> {
        Stored::new(self.step, self.attributes)
    }

    /// The step's result, or none while it waits for the probes that it has asked `facts` for.
    pub(crate) fn judge(&self, facts: &Facts) -> Option<StepResult> {
        let mut result = match (self.kind.read)(self.stored(), facts) {
            Err(Stop::Waiting) => return None,
            Err(Stop::Unread(unread)) => unread.into(),
            Ok(Refreshed::Gone) => Verdict::Gone.into(),
            Ok(Refreshed::Present(observed)) => self.compare(observed, facts),
        };
        result.reader = kinds::of(self.kind.name).reader_revision;
        result.warnings.extend_from_slice(&self.warnings);
        Some(result)
    }

    fn change(&self, attribute: &str, mut value: Option<Value>, facts: &Facts) -> Change {
        let is_sensitive = self.stored().is_sensitive(attribute);
        let mut is_patch = false;
        if is_sensitive && !facts.returns_sensitive {
            value = None;
        }
        if let Some(Value::Object(found)) = &mut value
            && let Some(Value::Object(stored)) = self.attributes.get(attribute)
            && kinds::of(self.kind.name).elements == Some(attribute)
            && !is_sensitive
        {
            *found = muster_drift::patch(stored, found);
            is_patch = true;
        }
        Change {
            attribute: attribute.to_owned(),
            after: value.map(|value| value.to_string()),
            is_patch,
        }
    }

    fn compare(&self, observed: Observed, facts: &Facts) -> StepResult {
        let differs =
            |(name, value): &(&str, Option<Value>)| self.stored().differs(name, value.as_ref());
        let change = |(name, value)| self.change(name, value, facts);
        let changes: Vec<Change> = observed
            .values
            .into_iter()
            .filter(differs)
            .map(change)
            .collect();
        let unread = observed
            .unread_elements
            .first()
            .and_then(|element| element.unread.clone());
        let verdict = match unread {
            Some(_) => Verdict::Unread,
            None if changes.is_empty() => Verdict::Unchanged,
            None => Verdict::Changed,
        };
        let is_explained = verdict == Verdict::Changed && self.stored().shows_findings(facts);
        let findings = if is_explained {
            observed.findings.into_vec()
        } else {
            Vec::new()
        };
        StepResult {
            changes,
            findings,
            unread,
            unread_elements: observed.unread_elements,
            warnings: observed.warning.into_iter().collect(),
            ..verdict.into()
        }
    }
}
