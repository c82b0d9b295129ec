//! Alerts about hosts that begin, or cease, to be unread.

use std::collections::{BTreeMap, HashMap};

use muster_drift::words::{self, count};
use muster_proto::{GapRecord, History, HostRecord, Reason};

use super::filter::Lens;
use super::{Alert, Kind, on_hosts};

pub(super) fn between(earlier: &Lens<'_>, later: &Lens<'_>) -> Vec<Alert> {
    let (before, after) = (earlier.history, later.history);
    let has_gaps = |history: &History| history.hosts.iter().any(|host| !host.gaps.is_empty());
    let has_read = before.last_reading_ms != after.last_reading_ms;
    if !has_read || (!has_gaps(before) && !has_gaps(after)) {
        return Vec::new();
    }
    let (earlier_hosts, later_hosts) = (by_key_and_name(earlier), by_key_and_name(later));
    let mut groups: BTreeMap<(Reason, Kind), Vec<(&str, &GapRecord)>> = BTreeMap::new();
    for host in later.hosts() {
        for gap in gaps_only_in(host, find(&earlier_hosts, host)) {
            groups
                .entry((gap.reason(), Kind::Unread))
                .or_default()
                .push((&host.name, gap));
        }
    }
    for host in earlier.hosts() {
        let now = find(&later_hosts, host);
        // Failing in another way, or leaving the state, is not being read again.
        let is_read_again =
            now.is_some_and(|now| now.steps_read > 0 && gaps_only_in(now, Some(host)).is_empty());
        let kind = if is_read_again {
            Kind::ReadAgain
        } else {
            Kind::UnreadEnded
        };
        for gap in gaps_only_in(host, now) {
            groups
                .entry((gap.reason(), kind))
                .or_default()
                .push((&host.name, gap));
        }
    }

    let mut alerts = Vec::new();
    for (&(reason, kind), members) in &groups {
        let open_host_count = later
            .hosts()
            .filter(|host| host.gap(reason).is_some())
            .count();
        // It is news only where nothing else says that the incident is over.
        if kind == Kind::UnreadEnded
            && (open_host_count > 0 || groups.contains_key(&(reason, Kind::ReadAgain)))
        {
            continue;
        }
        let alert = on_hosts(kind, members.iter().map(|(host, _)| *host));
        let hosts = count(alert.host_count, "host");
        let title = words::title(reason);
        let unread = members[0]
            .1
            .unread
            .as_ref()
            .filter(|_| kind == Kind::Unread);
        alerts.push(Alert {
            summary: match kind {
                Kind::Unread => format!("{hosts} not read: {title}"),
                Kind::ReadAgain => format!("{hosts} read again, after: {title}"),
                _ => format!(
                    "{hosts} no longer checked or now unread in another way, after: {title}"
                ),
            },
            detail: unread.map(|unread| format!("{} {}", unread.detail, unread.advice)),
            cause: Some(reason.to_string()),
            open_host_count,
            ..alert
        });
    }
    alerts
}

fn by_key_and_name<'a>(lens: &Lens<'a>) -> HashMap<&'a str, &'a HostRecord> {
    lens.hosts()
        .flat_map(|host| [(host.key(), host), (host.name.as_str(), host)])
        .collect()
}

fn find<'a>(hosts: &HashMap<&str, &'a HostRecord>, host: &HostRecord) -> Option<&'a HostRecord> {
    hosts
        .get(host.key())
        .or(hosts.get(host.name.as_str()))
        .copied()
}

fn gaps_only_in<'a>(host: &'a HostRecord, other: Option<&HostRecord>) -> Vec<&'a GapRecord> {
    let is_shared = |gap: &GapRecord| other.is_some_and(|other| other.gap(gap.reason()).is_some());
    host.gaps.iter().filter(|gap| !is_shared(gap)).collect()
}
