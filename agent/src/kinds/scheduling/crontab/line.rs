//! One line of a crontab. Commands and values often hold passwords, so they show as hashes.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::probe::script::is_variable_name;

const NICKNAMES: [&str; 8] = [
    "@annually",
    "@daily",
    "@hourly",
    "@midnight",
    "@monthly",
    "@reboot",
    "@weekly",
    "@yearly",
];

pub(super) enum Line<'a> {
    /// Or a blank line.
    Comment,
    Variable {
        name: &'a str,
        value: &'a str,
    },
    Job {
        schedule: String,
        command: &'a str,
    },
    Unreadable,
}

impl<'a> Line<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let text = text.trim();
        if text.is_empty() || text.starts_with('#') {
            return Self::Comment;
        }
        Self::variable(text)
            .or_else(|| Self::job(text))
            .unwrap_or(Self::Unreadable)
    }

    fn variable(text: &'a str) -> Option<Self> {
        let (name, value) = text.split_once('=')?;
        let name = name.trim_end();
        is_variable_name(name).then_some(Self::Variable {
            name,
            value: value.trim(),
        })
    }

    fn job(mut text: &'a str) -> Option<Self> {
        let mut fields = Vec::new();
        let is_field = |field: &str| {
            field
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "*/,-".contains(c))
        };
        while fields.len() < 5 {
            let (field, rest) = text.split_once([' ', '\t'])?;
            text = rest.trim_start();
            fields.push(field);
            if fields.len() == 1 && NICKNAMES.contains(&field) {
                break;
            }
            if !is_field(field) {
                return None;
            }
        }
        Some(Self::Job {
            schedule: fields.join(" "),
            command: text,
        })
    }

    /// Its entry in Conn3x's `unlisted`.
    pub(super) fn as_unlisted(&self, text: &str) -> String {
        let hash = hash(text);
        match self {
            Self::Variable { name, .. } => format!("env {name} {hash}"),
            Self::Job { schedule, .. } => format!("{schedule} {hash}"),
            Self::Comment | Self::Unreadable => format!("unreadable {hash}"),
        }
    }

    /// The same, with the program that a job runs.
    pub(super) fn describe(&self, text: &str) -> String {
        let Self::Job { schedule, command } = self else {
            return self.as_unlisted(text);
        };
        let program = command
            .split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c))
            .next()
            .unwrap_or_default();
        let more = if program == *command { "" } else { " ..." };
        format!("{schedule} {program}{more} ({})", hash(text))
    }
}

fn hash(text: &str) -> String {
    format!(
        "sha256:{}",
        BASE64_STANDARD_NO_PAD.encode(muster_link::sha256(text.as_bytes()))
    )
}
