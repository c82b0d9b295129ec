//! Drift that someone has accepted for a time.

mod file;
mod index;
mod offer;

use std::collections::{BTreeSet, HashMap};

use muster_proto::{HostGroups, Manifest, WaiverNote, WaiverStatus};

use crate::fingerprint::{COLLECTION, CONTENT, Fingerprint, HIDDEN, IN_SYNC, UNCOMPARED};
use crate::host_pattern::{Groups, HostPattern};
use crate::subject::SubjectPattern;
use crate::words;
use index::Index;
pub use offer::{Offer, accept};

/// Patterns are indexed, so that a difference meets only the waivers that could name it.
#[derive(Default)]
pub struct Waivers {
    steps: Index<SubjectPattern>,
    subjects: Index<SubjectPattern>,
    hosts: Index<HostPattern>,
    /// By the positions of their patterns in those.
    waivers: HashMap<(Target, usize), Vec<Waiver>>,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Target {
    Step(usize),
    Subject(usize),
}

struct Waiver {
    /// Where it is in its file.
    position: usize,
    accept: Fingerprint,
    owner: String,
    reason: String,
    expires_ms: i64,
}

/// A difference, as waivers name it.
pub struct Case<'a> {
    /// The step's address, its resource, and its address on every host.
    pub step: [&'a str; 3],
    pub subject: &'a str,
    pub host: &'a str,
}

impl Waivers {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut steps = index::Builder::default();
        let mut subjects = index::Builder::default();
        let mut hosts = index::Builder::default();
        let mut waivers: HashMap<_, Vec<Waiver>> = HashMap::new();
        for (names, waiver) in file::parse(text)? {
            let target = match names.target {
                file::Target::Step(pattern) => Target::Step(steps.add(pattern)),
                file::Target::Subject(pattern) => Target::Subject(subjects.add(pattern)),
            };
            waivers
                .entry((target, hosts.add(names.hosts)))
                .or_default()
                .push(waiver);
        }
        Ok(Self {
            steps: steps.finish()?,
            subjects: subjects.finish()?,
            hosts: hosts.finish()?,
            waivers,
        })
    }

    /// The waivers for a state with these groups, if it has any.
    pub fn among(mut self, groups: Option<&HostGroups>) -> anyhow::Result<Self> {
        if let Some(groups) = groups {
            let groups = Groups::new(groups);
            let patterns = self.hosts.patterns().iter();
            self.hosts = Index::new(patterns.map(|it| it.among(&groups)).collect())?;
        }
        Ok(self)
    }

    /// Where a state has no groups, `!prod` removes no host, and its waiver accepts more than it seems to.
    pub fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        let has_all_hosts = manifest.state.as_ref().is_some_and(|it| it.unselected == 0);
        if manifest.groups.is_some() || !has_all_hosts || self.waivers.is_empty() {
            return Vec::new();
        }
        let hosts = BTreeSet::from_iter(manifest.steps().map(|step| (step.host_name(), "")));
        let hosts = Vec::from_iter(hosts);
        let patterns = self.hosts.patterns().iter();
        let idle = BTreeSet::from_iter(patterns.flat_map(|it| it.idle_removals(&hosts)));
        let warn = |term| {
            format!(
                "The term {term} in a waiver's hosts leaves out no host. This state has host names, but no groups."
            )
        };
        idle.into_iter().map(warn).collect()
    }

    /// What the best of the waivers that name a difference says of what was `found`.
    pub fn judge<'a>(
        &self,
        case: &Case<'_>,
        found: impl FnOnce() -> &'a Fingerprint,
        now_ms: i64,
    ) -> Option<WaiverNote> {
        let steps = case
            .step
            .iter()
            .flat_map(|name| self.steps.matching(name))
            .map(Target::Step);
        let subjects = self
            .subjects
            .matching(case.subject)
            .into_iter()
            .map(Target::Subject);
        let hosts = self.hosts.matching(case.host);
        let keys = steps
            .chain(subjects)
            .flat_map(|target| hosts.iter().map(move |&hosts| (target, hosts)));
        let mut naming = keys
            .filter_map(|key| self.waivers.get(&key))
            .flatten()
            .peekable();
        naming.peek()?;

        let found = found();
        let judged = naming.map(|waiver| (waiver.status(found, now_ms), waiver));
        let (status, waiver) =
            judged.max_by_key(|(status, waiver)| (*status, waiver.expires_ms, waiver.position))?;
        Some(WaiverNote {
            status: status.into(),
            owner: waiver.owner.clone(),
            reason: waiver.reason.clone(),
            expires_ms: waiver.expires_ms,
        })
    }
}

impl Waiver {
    fn status(&self, found: &Fingerprint, now_ms: i64) -> WaiverStatus {
        if found.has(HIDDEN) || found.has(UNCOMPARED) {
            WaiverStatus::Unverifiable
        } else if !self.accepts(found) {
            WaiverStatus::Exceeded
        } else if now_ms >= self.expires_ms {
            WaiverStatus::Expired
        } else {
            WaiverStatus::Active
        }
    }

    /// It must name all that differs, and nothing else.
    fn accepts(&self, found: &Fingerprint) -> bool {
        let accept = &self.accept;
        if accept.has(COLLECTION) {
            return accept.0.get(COLLECTION) == found.0.get(COLLECTION);
        }
        let is_named = |name: &str| match name {
            COLLECTION => true,
            IN_SYNC if found.0.len() > 1 => true,
            _ if CONTENT.contains(&name) => CONTENT.iter().any(|name| accept.has(name)),
            _ => accept.has(name),
        };
        let values_agree = accept
            .0
            .iter()
            .all(|(name, value)| found.0.get(name) == Some(value));
        values_agree && found.0.keys().all(|name| is_named(name))
    }
}

/// Whether drift with this note stays out of alerts and the exit code.
pub fn waives(note: Option<&WaiverNote>) -> bool {
    note.is_some_and(|note| note.status() == WaiverStatus::Active)
}

/// The note in a sentence.
pub fn explain(note: &WaiverNote) -> String {
    let WaiverNote { owner, reason, .. } = note;
    let expiry = words::time(note.expires_ms);
    match note.status() {
        WaiverStatus::Active => format!("Waived by {owner} until {expiry}: {reason}"),
        WaiverStatus::Expired => format!("The waiver of {owner} expired at {expiry}: {reason}"),
        WaiverStatus::Exceeded => {
            format!("The waiver of {owner} accepts another value than the one found.")
        }
        WaiverStatus::Unverifiable => {
            format!(
                "The waiver of {owner} cannot apply, since a value is sensitive, or was not fetched or compared."
            )
        }
    }
}
