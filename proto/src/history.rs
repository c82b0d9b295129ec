//! Looking things up in a project's history.

use crate::{
    Check, DifferenceRecord, GapRecord, History, HostList, HostRecord, HostVerdict, Reason, Tally,
    Unread, Window,
};

impl History {
    pub fn host(&self, name: &str) -> Option<&HostRecord> {
        self.hosts
            .binary_search_by(|host| host.name.as_str().cmp(name))
            .ok()
            .map(|position| &self.hosts[position])
    }

    pub fn open_windows(&self) -> impl Iterator<Item = &Window> {
        self.windows.iter().filter(|window| window.closed_ms == 0)
    }

    /// Takes out the digests, some of which are made from sensitive values.
    pub fn without_digests(mut self) -> Self {
        self.digest_key = None;
        self.values.clear();
        for host in &mut self.hosts {
            host.id.clear();
            host.dormant.clear();
            host.steps_digest.clear();
            for record in host.differences.iter_mut().chain(&mut host.past) {
                record.found.clear();
                record.value.clear();
                record.expected.clear();
            }
        }
        self
    }
}

impl Check {
    /// Whether it leaves out some hosts on purpose.
    pub fn is_partial(&self) -> bool {
        self.is_recheck || !self.sealed_limit.is_empty() || !self.limit.is_empty()
    }
}

impl HostList {
    pub fn of(names: &[&str], most: usize) -> Self {
        Self {
            count: names.len() as u32,
            names: names.iter().take(most).map(|it| (*it).to_owned()).collect(),
        }
    }
}

impl HostRecord {
    /// What tells it from every other host.
    pub fn key(&self) -> &str {
        if self.id.is_empty() {
            &self.name
        } else {
            &self.id
        }
    }

    pub fn verdict(&self) -> HostVerdict {
        self.verdicts
            .last()
            .map(|change| change.verdict())
            .unwrap_or_default()
    }

    /// Whether its latest check read all its steps, apart from those that muster has no reader for.
    pub fn is_well_read(&self) -> bool {
        self.steps_read > 0
            && self
                .gaps
                .iter()
                .all(|gap| gap.reason() == Reason::Unsupported)
    }

    pub fn gap(&self, reason: Reason) -> Option<&GapRecord> {
        self.gaps.iter().find(|gap| gap.reason() == reason)
    }

    /// Why it was not read, if that was for a key that could be approved.
    pub fn refused_key(&self) -> Option<&Unread> {
        let unread = self.gap(Reason::HostKey)?.unread.as_ref();
        unread.filter(|it| it.host_key.is_some())
    }
}

impl DifferenceRecord {
    pub fn explained_by(&self) -> Option<String> {
        self.evidence.as_ref()?.provenance.as_ref()?.explained_by()
    }

    /// The `cause` of its alerts, which stays the same for as long as it is open.
    pub fn incident(&self) -> &str {
        if self.first_cause.is_empty() {
            &self.cause
        } else {
            &self.first_cause
        }
    }
}

impl GapRecord {
    pub fn reason(&self) -> Reason {
        self.unread
            .as_ref()
            .map(|unread| unread.reason())
            .unwrap_or_default()
    }
}

impl Tally {
    pub fn hosts(&self) -> u32 {
        self.hosts_clean
            + self.hosts_drifted
            + self.hosts_waived
            + self.hosts_unread
            + self.hosts_skipped
    }
}
