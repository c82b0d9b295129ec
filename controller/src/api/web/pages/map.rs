//! A square for each host, by zone, in the colour of its verdict.

use std::collections::BTreeMap;

use maud::{Markup, html};
use muster_proto::{HostRecord, HostVerdict};

use super::parts::{host_href, hosts_link, shown};
use crate::api::web::filter::{self, NO_ZONE};
use crate::api::web::visit::Project;
use crate::history::view::{self, Standing};
use muster_drift::words::count;

/// A larger fleet shows each zone's share of this many, the worst first.
const MAX_SQUARES: usize = 12_000;

pub(super) fn render(project: &Project) -> Markup {
    let mut zones: BTreeMap<&str, Vec<&HostRecord>> = BTreeMap::new();
    view::present(&project.history)
        .for_each(|host| zones.entry(filter::zone(host)).or_default().push(host));
    zones.values_mut().for_each(|hosts| filter::sort(hosts));
    let total: usize = zones.values().map(Vec::len).sum();
    let size = match total {
        ..=200 => "large",
        201..=1500 => "middle",
        _ => "small",
    };
    html! {
        section #map.card {
            h2 {
                "Hosts by zone"
                span.legend { @for (verdict, _) in view::verdicts(&project.tally()) { span { span.dot.(verdict) {} (verdict) } } }
            }
            div.zones.(size).dated[project.standing() == Standing::Failed] {
                @for (zone, hosts) in &zones {
                    @let squares = hosts.len().min((hosts.len() * MAX_SQUARES).div_ceil(total));
                    @let with = |verdict| hosts.iter().filter(|host| host.verdict() == verdict).count();
                    div.zone {
                        h3 {
                            a href=(hosts_link(project, "zone", zone)) { @if *zone == NO_ZONE { "No zone" } @else { (zone) } }
                            span.muted {
                                (count(hosts.len(), "host"))
                                @for verdict in [HostVerdict::Drifted, HostVerdict::Unread] {
                                    @if with(verdict) > 0 { " · " (with(verdict)) " " (verdict) }
                                }
                            }
                        }
                        // The list of hosts says the same to keyboards and screen readers.
                        div.squares aria-hidden="true" {
                            @for host in &hosts[..squares] {
                                a.(host.verdict()) href=(host_href(project, &host.name)) title=(shown(&host.name)) tabindex="-1" {}
                            }
                        }
                        @if squares < hosts.len() { p.muted { "and " (hosts.len() - squares) " more" } }
                    }
                }
            }
        }
    }
}
