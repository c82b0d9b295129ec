//! `conn3x_authorized_key`: one key in a user's authorized_keys, or all of them.

use std::collections::{HashMap, HashSet};

use crate::kinds::shared::public_key::{self, Key};
use crate::kinds::shared::{Findings, Kind, NONE, Observed, Refreshed, Stored, Tested, edit};
use crate::probe::audience::Source;
use crate::probe::{Facts, Read, Stop, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_authorized_key",
    attributes: &["exclusive", "in_sync", "key", "state", "unlisted", "user"],
    reads: "The user's `authorized_keys`, as that user: the key, its options if the step has any, and with `exclusive` every other key",
    tested: Tested::Real("keys and fingerprints from ssh-keygen"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.account("user")?;
    let is_absent = stored.is_absent()?;
    let is_exclusive = stored.is_on("exclusive")?;
    let lines = stored
        .required("key")?
        .lines()
        .filter(|line| !line.trim().is_empty());
    let listed: Option<Vec<Key<'_>>> = lines.map(Key::parse).collect();
    let listed = listed
        .filter(|keys| !keys.is_empty())
        .ok_or_else(|| Stop::malformed("`key` is not a public key"))?;

    let mut findings = Findings::default();
    let mut observed = Observed::default();
    let Some((path, content)) = files::ssh_file(facts, name, "authorized_keys")? else {
        findings.add("user", name, NONE);
        return findings.conclude(stored);
    };

    let wanted: HashMap<&[u8], &Key<'_>> = listed
        .iter()
        .map(|key| (key.data.as_slice(), key))
        .collect();
    let mut seen = HashSet::new();
    let mut unlisted = Vec::new();
    for line in content.split(|&byte| byte == b'\n') {
        let text = String::from_utf8_lossy(line);
        let key = Key::parse(&text);
        // A key shows as its fingerprint, which leaves these out.
        let options = key
            .as_ref()
            .map(|key| key.options.join(","))
            .unwrap_or_default();
        let has_options = !options.is_empty();
        match key
            .as_ref()
            .and_then(|key| Some((key, *wanted.get(key.data.as_slice())?)))
        {
            Some((key, _)) if is_absent => {
                findings.push("key", NONE, &key.to_string(), has_options);
                findings.trace.add("options", options.as_bytes());
            }
            Some((key, wanted)) => {
                // sshd would let the key in through a second line without the options.
                if !seen.insert(&wanted.data) && (is_exclusive || !wanted.options.is_empty()) {
                    findings.push("key, again", NONE, &key.to_string(), has_options);
                    findings.trace.add("options", options.as_bytes());
                } else if !wanted.options.is_empty() && wanted.options != key.options {
                    let found = if has_options { &options } else { NONE };
                    let label = format!("options of {key}");
                    findings.add(&label, &wanted.options.join(","), found);
                }
            }
            None if !is_exclusive || text.trim().is_empty() || text.trim().starts_with('#') => {}
            None => {
                let shown = key.map_or_else(
                    || public_key::describe("unreadable", line),
                    |it| it.to_string(),
                );
                unlisted.push((shown, has_options));
                findings.trace.add("options", options.as_bytes());
            }
        }
    }
    for missing in listed
        .iter()
        .filter(|key| !is_absent && !seen.contains(&key.data))
    {
        findings.add("key", &missing.to_string(), NONE);
    }
    for (extra, has_options) in &unlisted {
        findings.push("extra key", NONE, extra, *has_options);
    }
    edit::require_final_newline(&String::from_utf8_lossy(content), &mut findings);
    edit::trace_undecodable_lines(content, &mut findings);
    findings.sources.push(Source::content(path));
    if is_exclusive {
        observed.set(
            "unlisted",
            Vec::from_iter(unlisted.into_iter().map(|it| it.0)),
        );
    }
    findings.conclude_with(stored, observed)
}
