//! `conn3x_known_hosts`: one host's key in a known_hosts file.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;

use crate::kinds::shared::public_key::Key;
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_known_hosts",
    attributes: &["host", "in_sync", "key", "state", "user"],
    reads: "The host's keys of that type, by plain or hashed name, in the system's file or the user's",
    tested: Tested::Real("files from ssh-keygen, hashed too"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const SYSTEM_FILE: &str = "/etc/ssh/ssh_known_hosts";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let host = stored.required("host")?;
    let wanted = if stored.is_absent()? {
        None
    } else {
        Some(
            Key::parse(stored.required("key")?)
                .ok_or_else(|| Stop::malformed("`key` is not a public key"))?,
        )
    };
    let mut findings = Findings::default();
    let (path, text) = if stored.argument("user")?.is_some() {
        let user = stored.account("user")?;
        let Some((path, content)) = files::ssh_file(facts, user, "known_hosts")? else {
            findings.add("user", user, NONE);
            return findings.conclude(stored);
        };
        (path, String::from_utf8_lossy(content))
    } else {
        (SYSTEM_FILE.to_owned(), files::text(facts, SYSTEM_FILE)?)
    };

    let mut is_known = false;
    for (algorithm, data) in keys_of(host, &text) {
        let line = format!("{algorithm} {data}");
        let key = Key::parse(&line);
        let found = key.as_ref().map_or(line.clone(), Key::to_string);
        match &wanted {
            None => findings.add(host, NONE, &found),
            Some(wanted) if wanted.algorithm == algorithm => {
                is_known = true;
                findings.compare(host, &wanted.to_string(), found.as_str());
            }
            Some(_) => {}
        }
    }
    if let Some(wanted) = wanted.filter(|_| !is_known) {
        findings.add(host, &wanted.to_string(), NONE);
    }
    findings.are_from(&path);
    findings.conclude(stored)
}

/// Conn3x expands no wildcard, and passes over lines with a marker.
fn keys_of<'a>(host: &str, text: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        let names = words
            .next()
            .filter(|names| !names.starts_with(['#', '@']))?;
        let is_its = names
            .split(',')
            .any(|name| name.eq_ignore_ascii_case(host) || is_hash_of(host, name) == Some(true));
        is_its.then_some((words.next()?, words.next()?))
    })
}

fn is_hash_of(host: &str, name: &str) -> Option<bool> {
    let (salt, hash) = name.strip_prefix("|1|")?.split_once('|')?;
    let key = hmac::Key::new(
        hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        &BASE64_STANDARD.decode(salt).ok()?,
    );
    Some(BASE64_STANDARD.encode(hmac::sign(&key, host.as_bytes())) == hash)
}
