//! Drift that someone has accepted for a time.

mod file;

use std::collections::HashMap;
use std::path::Path;

use anyhow::Context;
use muster_proto::{WaiverNote, WaiverStatus};
use muster_state::HostPattern;
use wildmatch::WildMatch;

use crate::found::{CONTENT, Digests, Found, HIDDEN, IN_SYNC};
use crate::{Outcome, text};

#[derive(Default)]
pub struct Waivers {
    /// By the address or resource that they name.
    exact: HashMap<String, Vec<Waiver>>,
    wildcards: Vec<(WildMatch, Waiver)>,
}

struct Waiver {
    hosts: HostPattern,
    accept: Digests,
    owner: String,
    reason: String,
    expires_ms: i64,
}

/// A drifted step, as far as waivers care.
pub(crate) struct Case<'a> {
    pub address: &'a str,
    pub resource: &'a str,
    pub host: &'a str,
    pub found: &'a Digests,
}

impl Waivers {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let waivers = muster_files::toml::read(path).and_then(|text| Self::parse(&text));
        waivers.with_context(|| format!("the waiver file {} cannot be used", path.display()))
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut waivers = Self::default();
        for (step, waiver) in file::parse(text)? {
            match step.contains(['*', '?']) {
                true => waivers.wildcards.push((WildMatch::new(&step), waiver)),
                false => waivers.exact.entry(step).or_default().push(waiver),
            }
        }
        Ok(waivers)
    }

    /// What the best of the waivers that name this step and its host says of its drift.
    pub fn judge(&self, outcome: &Outcome<'_>, now_ms: i64) -> Option<WaiverNote> {
        let step = outcome.step;
        self.naming(&step.address, &step.resource, step.host_name())
            .next()
            .filter(|_| outcome.is_drift())?;
        let found = &Found::of(outcome, &outcome.describe()).digests();
        self.judge_case(
            &Case {
                address: &step.address,
                resource: &step.resource,
                host: step.host_name(),
                found,
            },
            now_ms,
        )
    }

    pub(crate) fn judge_case(&self, case: &Case<'_>, now_ms: i64) -> Option<WaiverNote> {
        let judged = self
            .naming(case.address, case.resource, case.host)
            .map(|it| (it.status(case.found, now_ms), it));
        let (status, waiver) =
            judged.max_by_key(|(status, waiver)| (*status, waiver.expires_ms))?;
        let Waiver {
            owner,
            reason,
            expires_ms,
            ..
        } = waiver;
        Some(WaiverNote {
            status: status.into(),
            owner: owner.clone(),
            reason: reason.clone(),
            expires_ms: *expires_ms,
        })
    }

    fn naming<'a>(
        &'a self,
        address: &'a str,
        resource: &'a str,
        host: &'a str,
    ) -> impl Iterator<Item = &'a Waiver> {
        let exact = [address, resource]
            .into_iter()
            .filter_map(|step| self.exact.get(step))
            .flatten();
        let matching = self
            .wildcards
            .iter()
            .filter(move |(step, _)| step.matches(address) || step.matches(resource));
        exact
            .chain(matching.map(|(_, waiver)| waiver))
            .filter(move |waiver| waiver.hosts.matches(host))
    }
}

impl Waiver {
    fn status(&self, found: &Digests, now_ms: i64) -> WaiverStatus {
        let is_accepted = |name: &str| match name {
            IN_SYNC if found.len() > 1 => true,
            _ if CONTENT.contains(&name) => {
                CONTENT.iter().any(|name| self.accept.contains_key(*name))
            }
            _ => self.accept.contains_key(name),
        };
        let values_agree = self
            .accept
            .iter()
            .all(|(name, value)| found.get(name) == Some(value));
        if found.contains_key(HIDDEN) {
            WaiverStatus::Unverifiable
        } else if !values_agree || !found.keys().all(|name| is_accepted(name)) {
            WaiverStatus::Exceeded
        } else if now_ms >= self.expires_ms {
            WaiverStatus::Expired
        } else {
            WaiverStatus::Active
        }
    }
}

/// Whether drift with this note stays out of alerts and the exit code.
pub fn waives(note: Option<&WaiverNote>) -> bool {
    note.is_some_and(|note| note.status() == WaiverStatus::Active)
}

/// The note in a sentence.
pub fn explain(note: &WaiverNote) -> String {
    let (owner, expiry) = (&note.owner, text::time(note.expires_ms));
    match note.status() {
        WaiverStatus::Active => format!("Waived by {owner} until {expiry}: {}", note.reason),
        WaiverStatus::Expired => {
            format!("The waiver of {owner} expired at {expiry}: {}", note.reason)
        }
        WaiverStatus::Exceeded => {
            format!("The waiver of {owner} accepts another value than the one found.")
        }
        WaiverStatus::Unverifiable => {
            format!(
                "The waiver of {owner} cannot apply, since the value is sensitive or was not fetched."
            )
        }
    }
}
