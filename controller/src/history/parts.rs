//! A history in parts, so that a change stores only the parts that it touched.
//!
//! What every check moves on, such as when a clean host was last read, follows from the times in the head. A part is
//! not stored again for that.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use itertools::{EitherOrBoth, Itertools};
use muster_proto::{CauseRecord, DriftStatus, History, HostRecord, KeyApproval};

const GROUPS: u32 = 0;
const NOTES: u32 = 1;
const WINDOWS: u32 = 2;
/// The others each have a share of the hosts, causes, values and approved keys.
const FIRST_SHARE: u32 = 3;
/// About so many hosts, causes and values are in a share.
const SHARE_SIZE: usize = 128;

#[derive(Default)]
struct Share<'a> {
    hosts: Vec<&'a HostRecord>,
    causes: Vec<(&'a String, &'a CauseRecord)>,
    values: Vec<(&'a String, &'a String)>,
    approved_keys: Vec<(&'a String, &'a KeyApproval)>,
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
        unannounced_to: history.unannounced_to.clone(),
        ..History::default()
    };
    let notes = Some(notes(after)).filter(|later| *later != notes(before));
    let windows = (before.windows != after.windows).then(|| History {
        windows: after.windows.clone(),
        ..History::default()
    });

    let shares = shares(after, &changed_shares(before, after)).into_iter();
    let groups = groups.map(|part| (GROUPS, part));
    groups
        .into_iter()
        .chain(notes.map(|part| (NOTES, part)))
        .chain(windows.map(|part| (WINDOWS, part)))
        .chain(shares.map(|(number, share)| (number, share.to_part())))
}

fn share_count(history: &History) -> u32 {
    let items = history.hosts.len()
        + history.causes.len()
        + history.values.len()
        + history.approved_keys.len();
    (items / SHARE_SIZE).next_power_of_two() as u32
}

fn share_of(key: &str, count: u32) -> u32 {
    FIRST_SHARE + crc32fast::hash(key.as_bytes()) % count
}

fn changed_shares(before: &History, after: &History) -> BTreeSet<u32> {
    let (earlier_count, count) = (share_count(before), share_count(after));
    if earlier_count != count {
        return (FIRST_SHARE..FIRST_SHARE + earlier_count.max(count)).collect();
    }
    let has_read = before.last_reading_ms != after.last_reading_ms;
    let stands_for = |earlier: &HostRecord, later: &HostRecord| {
        if !has_read {
            return earlier == later;
        }
        let mut host = earlier.clone();
        move_on(&mut host, after.last_reading_ms, after.last_full_reading_ms);
        host == *later
    };
    let pairs = before
        .hosts
        .iter()
        .merge_join_by(&after.hosts, |a, b| order(a, b));
    let hosts = pairs.filter(
        |pair| !matches!(pair, EitherOrBoth::Both(earlier, later) if stands_for(earlier, later)),
    );
    let names = hosts.map(|pair| &pair.into_left().name);
    let keys = names
        .chain(changed_keys(&before.causes, &after.causes))
        .chain(changed_keys(&before.values, &after.values))
        .chain(changed_keys(&before.approved_keys, &after.approved_keys));
    keys.map(|key| share_of(key, count)).collect()
}

fn changed_keys<'a, T: PartialEq>(
    before: &'a BTreeMap<String, T>,
    after: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = &'a String> {
    let keys = before.keys().chain(after.keys());
    keys.filter(|key| before.get(*key) != after.get(*key))
}

fn shares<'a>(history: &'a History, numbers: &BTreeSet<u32>) -> BTreeMap<u32, Share<'a>> {
    let count = share_count(history);
    let mut shares = BTreeMap::from_iter(numbers.iter().map(|&number| (number, Share::default())));
    for host in &history.hosts {
        if let Some(share) = shares.get_mut(&share_of(&host.name, count)) {
            share.hosts.push(host);
        }
    }
    for cause in &history.causes {
        if let Some(share) = shares.get_mut(&share_of(cause.0, count)) {
            share.causes.push(cause);
        }
    }
    for value in &history.values {
        if let Some(share) = shares.get_mut(&share_of(value.0, count)) {
            share.values.push(value);
        }
    }
    for key in &history.approved_keys {
        if let Some(share) = shares.get_mut(&share_of(key.0, count)) {
            share.approved_keys.push(key);
        }
    }
    shares
}

/// That of a history's hosts.
pub(super) fn order(a: &HostRecord, b: &HostRecord) -> Ordering {
    (&a.name, &a.id).cmp(&(&b.name, &b.id))
}

impl Share<'_> {
    fn to_part(&self) -> History {
        History {
            hosts: self.hosts.iter().copied().cloned().collect(),
            causes: cloned(&self.causes),
            values: cloned(&self.values),
            approved_keys: cloned(&self.approved_keys),
            ..History::default()
        }
    }
}

fn cloned<T: Clone>(items: &[(&String, &T)]) -> BTreeMap<String, T> {
    items
        .iter()
        .map(|&(key, item)| (key.clone(), item.clone()))
        .collect()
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
        whole.unannounced_to.extend(part.unannounced_to);
        whole.windows.extend(part.windows);
        whole.approved_keys.extend(part.approved_keys);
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
    whole.hosts.sort_unstable_by(order);
    Ok(whole)
}
