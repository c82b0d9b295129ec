//! A history in parts, so that a change stores only the parts that it touched.
//!
//! What every check moves on, such as when a clean host was last read, follows from the times in the head. A part is
//! not stored again for that.

use std::collections::BTreeMap;

use muster_link::sha256;
use muster_proto::{CauseRecord, DriftStatus, History, HostRecord};

const GROUPS: u32 = 0;
const NOTES: u32 = 1;
/// The others each have a share of the hosts, causes and values.
const FIRST_SHARE: u32 = 2;
/// About so many hosts, causes and values are in a share.
const SHARE_SIZE: usize = 128;

#[derive(Default)]
struct Share<'a> {
    hosts: Vec<&'a HostRecord>,
    causes: Vec<(&'a String, &'a CauseRecord)>,
    values: Vec<(&'a String, &'a String)>,
}

/// What changes with every check.
pub(super) fn head(history: &History) -> History {
    History {
        checks: history.checks.clone(),
        last_complete_ms: history.last_complete_ms,
        digest_key: history.digest_key,
        updated_ms: history.updated_ms,
        last_reading_ms: history.last_reading_ms,
        last_full_reading_ms: history.last_full_reading_ms,
        tally: history.tally,
        ..History::default()
    }
}

/// The parts of `after` that those of `before` cannot stand for, by number. One that is gone is empty.
pub(super) fn changed<'a>(
    before: &'a History,
    after: &'a History,
) -> impl Iterator<Item = (u32, History)> {
    let groups = (before.groups != after.groups).then(|| History {
        groups: after.groups.clone(),
        ..History::default()
    });
    let notes = |history: &History| History {
        warnings: history.warnings.clone(),
        unannounced: history.unannounced.clone(),
        ..History::default()
    };
    let notes = Some(notes(after)).filter(|later| *later != notes(before));

    let (mut earlier, mut later) = (shares(before), shares(after));
    for number in earlier.keys() {
        later.entry(*number).or_default();
    }
    let shares = later.into_iter().filter_map(move |(number, share)| {
        let stored = earlier.remove(&number).unwrap_or_default();
        (!stored.stands_for(&share, after)).then(|| (number, share.to_part()))
    });
    let groups = groups.map(|part| (GROUPS, part));
    groups
        .into_iter()
        .chain(notes.map(|part| (NOTES, part)))
        .chain(shares)
}

fn shares(history: &History) -> BTreeMap<u32, Share<'_>> {
    let items = history.hosts.len() + history.causes.len() + history.values.len();
    let count = (items / SHARE_SIZE).next_power_of_two() as u32;
    let number = |key: &str| {
        let digest = sha256(key.as_bytes());
        FIRST_SHARE + u32::from_be_bytes(*digest.first_chunk().expect("a digest is longer")) % count
    };
    let mut shares: BTreeMap<u32, Share<'_>> = BTreeMap::new();
    for host in &history.hosts {
        shares
            .entry(number(&host.name))
            .or_default()
            .hosts
            .push(host);
    }
    for cause in &history.causes {
        shares
            .entry(number(cause.0))
            .or_default()
            .causes
            .push(cause);
    }
    for value in &history.values {
        shares
            .entry(number(value.0))
            .or_default()
            .values
            .push(value);
    }
    shares
}

impl Share<'_> {
    fn stands_for(&self, later: &Self, head: &History) -> bool {
        let becomes = |(host, later): (&&HostRecord, &&HostRecord)| {
            let mut host = HostRecord::clone(host);
            move_on(&mut host, head.last_reading_ms, head.last_full_reading_ms);
            host == **later
        };
        self.causes == later.causes
            && self.values == later.values
            && self.hosts.len() == later.hosts.len()
            && self.hosts.iter().zip(&later.hosts).all(becomes)
    }

    fn to_part(&self) -> History {
        History {
            hosts: self.hosts.iter().copied().cloned().collect(),
            causes: self
                .causes
                .iter()
                .map(|&(id, cause)| (id.clone(), cause.clone()))
                .collect(),
            values: self
                .values
                .iter()
                .map(|&(key, value)| (key.clone(), value.clone()))
                .collect(),
            ..History::default()
        }
    }
}

/// A full check that changed nothing else of a host has read it as before, and has seen its drift again.
fn move_on(host: &mut HostRecord, last_reading_ms: i64, last_full_reading_ms: i64) {
    if host.is_well_read() {
        host.last_read_ms = host.last_read_ms.max(last_full_reading_ms);
    }
    for record in &mut host.differences {
        if !record.is_unconfirmed {
            record.last_seen_ms = record.last_seen_ms.max(last_full_reading_ms);
        }
        if record.first_seen_ms < last_reading_ms {
            record.set_status(DriftStatus::Known);
        }
    }
}

pub(super) fn join<E>(
    head: History,
    parts: impl IntoIterator<Item = Result<History, E>>,
) -> Result<History, E> {
    let mut whole = head;
    whole
        .hosts
        .reserve_exact(whole.tally.map_or(0, |tally| tally.hosts() as usize));
    for part in parts {
        let part = part?;
        whole.groups = whole.groups.or(part.groups);
        whole.warnings.extend(part.warnings);
        whole.unannounced.extend(part.unannounced);
        whole.causes.extend(part.causes);
        whole.values.extend(part.values);
        for mut host in part.hosts {
            move_on(&mut host, whole.last_reading_ms, whole.last_full_reading_ms);
            host.verdicts.shrink_to_fit();
            host.differences.shrink_to_fit();
            whole.hosts.push(host);
        }
    }
    whole.hosts.shrink_to_fit();
    whole
        .hosts
        .sort_unstable_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    Ok(whole)
}
