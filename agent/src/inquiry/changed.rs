//! A subject that drifted, with what was stored of it and what was found.

use muster_drift::{Sensitivity, Subject, kinds, name};
use muster_proto::{Attributes, Step, StepResult, Verdict};
use serde_json::Value;

use crate::kinds::Readable;

const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];

pub(super) struct Changed {
    /// Its step's position in the session.
    pub step: usize,
    /// Such as `file` or `package`.
    pub class: &'static str,
    pub name: String,
    /// The fields of each side, or null where the subject is not there.
    pub before: Value,
    pub after: Value,
    /// Only a baseline records enough for a package to explain a change.
    pub is_recorded: bool,
    is_element: bool,
    /// The files in which a step of Conn3x keeps it.
    kept_in: Vec<String>,
}

impl Changed {
    /// Leaves out a step with sensitive settings, which its host's logs may quote.
    pub(super) fn all(position: usize, readable: &Readable<'_>, result: &StepResult) -> Vec<Self> {
        let step = readable.step;
        let has_drift = !result.changes.is_empty() || result.verdict() == Verdict::Gone;
        if !has_drift || !Sensitivity::of(step).shows_findings() {
            return Vec::new();
        }
        let stored = readable.own_attributes();
        let mut subjects = match kinds::of(&step.kind).elements {
            Some(attribute) => Self::elements(position, step, stored.get(attribute), result),
            None => Vec::from_iter(Self::whole(position, step, &stored, result)),
        };
        subjects.retain(Self::can_be_asked_about);
        for fields in subjects
            .iter_mut()
            .flat_map(|it| [&mut it.before, &mut it.after])
        {
            if let Value::Object(fields) = fields {
                fields.remove("content");
            }
        }
        subjects
    }

    fn elements(
        position: usize,
        step: &Step,
        stored: Option<&Value>,
        result: &StepResult,
    ) -> Vec<Self> {
        let patch = result
            .changes
            .first()
            .and_then(|change| change.after.as_deref());
        let patch: Attributes = serde_json::from_str(patch.unwrap_or_default()).unwrap_or_default();
        let element = |(name, after): (String, Value)| Self {
            step: position,
            class: kinds::of(&step.kind).class,
            before: stored.map_or(Value::Null, |elements| elements[&name].clone()),
            name,
            after,
            is_recorded: true,
            is_element: true,
            kept_in: Vec::new(),
        };
        patch.into_iter().map(element).collect()
    }

    fn whole(
        position: usize,
        step: &Step,
        stored: &Attributes,
        result: &StepResult,
    ) -> Option<Self> {
        let kind = kinds::of(&step.kind);
        let subject = Subject::of(step, stored)?;
        let mut found = stored.clone();
        for change in &result.changes {
            let value = change.after.as_deref().and_then(|json| json.parse().ok());
            found.insert(change.attribute.clone(), value.unwrap_or_default());
        }
        let is_recorded = kind.is_recorded();
        let side = |mut fields: Attributes| {
            fields.retain(|name, value| {
                !value.is_null() && (!is_recorded || kind.fields.contains(&name.as_str()))
            });
            if fields.is_empty() {
                Value::Null
            } else {
                fields.into()
            }
        };
        let is_gone = result.verdict() == Verdict::Gone;
        Some(Self {
            step: position,
            class: kind.class,
            name: subject.name().to_owned(),
            before: side(stored.clone()),
            after: if is_gone { Value::Null } else { side(found) },
            is_recorded,
            is_element: false,
            kept_in: kinds::files(&step.kind, stored),
        })
    }

    /// Names go to the host as lines, and those of packages also as arguments and patterns.
    fn can_be_asked_about(&self) -> bool {
        let is_plain = |text: &String| {
            !text.contains(char::is_control) && name::decode(text) == text.as_bytes()
        };
        let fits_class = match self.class {
            "file" => self.name.starts_with('/'),
            "package" => {
                self.name.starts_with(char::is_alphanumeric)
                    && self
                        .name
                        .chars()
                        .all(|c| c.is_alphanumeric() || "+-._:".contains(c))
            }
            // These are named by their steps, of which a host knows nothing.
            "command" | "script" | "step" | "uri" | "wait_for" => false,
            _ => true,
        };
        fits_class && is_plain(&self.name) && self.kept_in.iter().all(is_plain)
    }

    pub(super) fn element(&self) -> &str {
        if self.is_element { &self.name } else { "" }
    }

    pub(super) fn is_added(&self) -> bool {
        self.before.is_null()
    }

    pub(super) fn is_removed(&self) -> bool {
        self.after.is_null()
    }

    /// A link that leads somewhere, and that the session was allowed to follow.
    pub(super) fn is_live_link(&self) -> bool {
        self.after["type"] == "link" && self.after["target_type"].is_string()
    }

    /// Without an architecture.
    pub(super) fn package_name(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }

    /// The paths whose inodes changed when it did, or since.
    pub(super) fn dating_paths(&self) -> Vec<&str> {
        match self.class {
            "file" if self.is_removed() => Vec::from_iter(ancestors(&self.name).next()),
            "file" => vec![&self.name],
            "user" | "group" => ACCOUNT_FILES.into(),
            "authorized_key" | "cron" | "repository" | "sudoers" => {
                self.kept_in.iter().map(String::as_str).collect()
            }
            _ => Vec::new(),
        }
    }

    /// What a command that changed it is likely to say.
    pub(super) fn name_in_logs(&self) -> &str {
        match self.class {
            "package" => self.package_name(),
            "unit" => self.name.trim_end_matches(".service"),
            "port" => self.name.rsplit(':').next().unwrap_or_default(),
            _ => self.name.rsplit('/').next().unwrap_or_default(),
        }
    }
}

/// The directories above a path, the nearest first, without the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    let directories = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    directories.filter(|directory| !directory.is_empty())
}
