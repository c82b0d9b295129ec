//! A waiver for a cause, ready to paste.

use crate::delta::{Delta, found_texts};
use crate::fingerprint::{CONTENT, GONE, HIDDEN, IN_SYNC};
use crate::words;

/// A waiver for more hosts than this is offered for all.
const MAX_NAMED_HOSTS: usize = 20;
const MAX_ACCEPT_BYTES: usize = 4096;

pub struct Offer<'a> {
    /// Empty if the waiver has to name the step.
    pub subject: &'a str,
    pub step: &'a str,
    pub hosts: &'a [&'a str],
    /// From [`accept`].
    pub accept: &'a str,
    pub expires_ms: i64,
}

impl Offer<'_> {
    pub fn to_toml(&self) -> String {
        let target = match self.subject {
            "" => format!("step = {}", quoted(self.step)),
            subject if subject.contains(['*', '?']) => {
                format!("subject = {}", quoted(&format!("={subject}")))
            }
            subject => format!("subject = {}", quoted(subject)),
        };
        let hosts = if self.hosts.len() > MAX_NAMED_HOSTS {
            quoted("all")
        } else {
            format!(
                "[{}]",
                Vec::from_iter(self.hosts.iter().map(|name| quoted(&format!("={name}"))))
                    .join(", ")
            )
        };
        let expiry = jiff::Timestamp::from_millisecond(self.expires_ms)
            .unwrap_or_default()
            .strftime("%F");
        format!(
            "[[waiver]]\n{target}\nhosts = {hosts}\nowner = \"\"\nreason = \"\"\nexpires = {expiry}\n{}",
            self.accept
        )
    }
}

/// The lines of a waiver that accept just this. None if part of it is hidden, or it is too long.
pub fn accept(delta: &Delta) -> Option<String> {
    let mut found = found_texts(delta);
    if found.contains_key(HIDDEN) || delta.is_partly_compared {
        return None;
    }
    if found.contains_key(GONE) {
        return Some(format!("accept = \"{GONE}\"\n"));
    }
    if found.len() > 1 {
        found.remove(IN_SYNC);
    }
    let is_short = |name: &&str| {
        found
            .get(name)
            .is_some_and(|text| text.len() < MAX_ACCEPT_BYTES / 2)
    };
    let content = CONTENT.into_iter().find(is_short);
    if content.is_none() && CONTENT.iter().any(|name| found.contains_key(name)) {
        return None;
    }
    found.retain(|name, _| !CONTENT.contains(name) || Some(*name) == content);

    let mut lines = String::from("[waiver.accept]\n");
    for (name, text) in found {
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if is_bare {
            name.to_owned()
        } else {
            quoted(name)
        };
        lines += &format!("{key} = {}\n", quoted(&text));
    }
    Some(lines).filter(|lines| lines.len() <= MAX_ACCEPT_BYTES)
}

/// A TOML string that is the same after any page or terminal has escaped it.
fn quoted(text: &str) -> String {
    let mut quoted = String::new();
    // JSON's escapes are all TOML's too.
    for c in serde_json::Value::from(text).to_string().chars() {
        if words::is_unsafe(c) {
            quoted += &format!("\\u{:04X}", u32::from(c));
        } else {
            quoted.push(c);
        }
    }
    quoted
}
