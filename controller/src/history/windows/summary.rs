//! What a window came to: what changed, which hosts were missed, and which differ from the rest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use muster_drift::words::{self, count, shorten};
use muster_proto::{
    DifferenceRecord, DriftStatus, History, HostList, Window, WindowChange, WindowSummary,
};

use super::Cover;
use crate::history::journal::Journal;
use crate::history::{MAX_TEXT_CHARS, view};
use crate::store::Error;

const MAX_CHANGES: usize = 100;
const MAX_HOSTS: usize = 1000;
const MAX_HOSTS_OF_CHANGE: usize = 20;

/// The hosts of each cause, each with its own value where that is known only by a hash.
type Changes = BTreeMap<String, BTreeMap<String, String>>;

/// `history` is as the window's last check left it.
pub(super) fn of(
    window: &Window,
    history: &History,
    journal: &Journal,
) -> Result<WindowSummary, Error> {
    let is_its = |record: &DifferenceRecord| {
        let has_lasted = matches!(
            record.status(),
            DriftStatus::New | DriftStatus::Known | DriftStatus::Accepted
        );
        has_lasted
            && !record.is_held
            && record
                .ticket
                .as_ref()
                .is_some_and(|it| it.window == window.id)
    };
    let mut changes = Changes::new();
    let mut add = |history: &History| {
        for host in &history.hosts {
            for record in host
                .past
                .iter()
                .chain(&host.differences)
                .filter(|it| is_its(it))
            {
                let hosts = changes.entry(record.cause.clone()).or_default();
                hosts.insert(host.name.clone(), record.variant.clone());
            }
        }
    };
    for position in journal.pages_since(window.opened_ms) {
        journal.entries(position)?.iter().for_each(&mut add);
    }
    add(history);

    let changed = BTreeSet::from_iter(
        changes
            .values()
            .flat_map(BTreeMap::keys)
            .map(String::as_str),
    );
    let cover = Cover::of(window, history);
    let hosts =
        view::present(history).filter(|host| cover.as_ref().is_some_and(|it| it.has_host(host)));
    let (read, unread): (Vec<_>, Vec<_>) =
        hosts.partition(|host| host.last_read_ms == history.updated_ms);
    let missed = read
        .iter()
        .map(|host| host.name.as_str())
        .filter(|name| !changed.contains(name));
    let list = |names: Vec<&str>| Some(HostList::of(&names, MAX_HOSTS));

    let widest = changes
        .iter()
        .sorted_by_key(|(_, hosts)| Reverse(hosts.len()))
        .take(MAX_CHANGES)
        .collect_vec();
    let ended = journal.causes(widest.iter().map(|(id, _)| id.as_str()))?;
    let change = |(id, hosts): (&String, &BTreeMap<String, String>)| {
        let headline = history
            .causes
            .get(id)
            .or(ended.get(id))
            .map(words::headline);
        WindowChange {
            cause: id.clone(),
            headline: shorten(&headline.unwrap_or_default(), MAX_TEXT_CHARS),
            hosts: Some(HostList::of(
                &hosts.keys().map(String::as_str).collect_vec(),
                MAX_HOSTS_OF_CHANGE,
            )),
        }
    };
    let open = history.hosts.iter().flat_map(|host| &host.differences);
    Ok(WindowSummary {
        host_count: (read.len() + unread.len()) as u32,
        changed: list(changed.iter().copied().collect()),
        missed: list(missed.collect()),
        unread: list(unread.iter().map(|host| host.name.as_str()).collect()),
        differing: list(differing(&changes, &changed)),
        changes: widest.into_iter().map(change).collect(),
        changes_omitted: changes.len().saturating_sub(MAX_CHANGES) as u32,
        left: open.filter(|record| is_its(record)).count() as u32,
    })
}

/// Those that lack a change that most have, or have one that most lack, or have it with another value than most.
fn differing<'a>(changes: &'a Changes, changed: &BTreeSet<&'a str>) -> Vec<&'a str> {
    let mut differing = BTreeSet::new();
    for hosts in changes.values() {
        if 2 * hosts.len() <= changed.len() {
            differing.extend(hosts.keys().map(String::as_str));
            continue;
        }
        differing.extend(changed.iter().filter(|name| !hosts.contains_key(**name)));
        let counts: HashMap<&String, usize> = hosts.values().counts();
        if let Some((usual, _)) = counts
            .into_iter()
            .find(|(_, count)| 2 * count > hosts.len())
        {
            let others = hosts.iter().filter(|(_, variant)| *variant != usual);
            differing.extend(others.map(|(name, _)| name.as_str()));
        }
    }
    Vec::from_iter(differing)
}

fn size(hosts: &Option<HostList>) -> usize {
    hosts.as_ref().map_or(0, |hosts| hosts.count as usize)
}

pub fn headline(window: &Window) -> String {
    let summary = window.summary.clone().unwrap_or_default();
    format!(
        "Window {} ({}) has ended: {} of {} changed, {} missed, {} not read, {} unlike the rest",
        window.id,
        shorten(&window.reason, 100),
        size(&summary.changed),
        count(summary.host_count as usize, "host"),
        size(&summary.missed),
        size(&summary.unread),
        size(&summary.differing),
    )
}

/// The rest of a summary, with `most` names in a list and as many changes.
pub fn lines(summary: &WindowSummary, most: usize) -> Vec<String> {
    let names = |hosts: &Option<HostList>| {
        let first = hosts.as_ref().map_or(&[][..], |it| &it.names);
        words::some_of_total(first, size(hosts), most)
    };
    let mut lines = Vec::new();
    for (title, hosts) in [
        ("Not read", &summary.unread),
        ("Missed", &summary.missed),
        ("Unlike the rest", &summary.differing),
    ] {
        if size(hosts) > 0 {
            lines.push(format!("{title}: {}", names(hosts)));
        }
    }
    for change in summary.changes.iter().take(most) {
        lines.push(format!(
            "{} on {}: {}",
            change.headline,
            count(size(&change.hosts), "host"),
            names(&change.hosts)
        ));
    }
    if let more @ 1.. =
        summary.changes.len().saturating_sub(most) + summary.changes_omitted as usize
    {
        lines.push(format!("and {}", count(more, "more change")));
    }
    lines
}
