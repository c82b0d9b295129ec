//! The forms with which a member acts. Each shows only to those whose role allows it.

use maud::{Markup, html};
use muster_drift::words::count;
use muster_proto::{HostRecord, Role};

use super::parts::{link, shown};
use crate::api::web::visit::{Project, Visit};
use crate::history::view::CauseView;

pub(super) fn recheck(visit: &Visit, project: &Project) -> Markup {
    let tally = project.tally();
    html! {
        @if visit.may(Role::Runner, project) && tally.hosts_drifted + tally.hosts_unread > 0 {
            form #recheck method="post" action=(link(project, "/recheck")) {
                input type="hidden" name="token" value=(visit.form_token);
                button title="Read the drifted and the unread hosts again" { "Recheck" }
            }
        }
    }
}

pub(super) fn may_accept(visit: &Visit, project: &Project, cause: &CauseView<'_>) -> bool {
    project.status.holds_baseline && !cause.open.is_empty() && visit.may(Role::Operator, project)
}

/// It names the check that the page shows, so that nothing newer is accepted with it.
pub(super) fn accept(visit: &Visit, project: &Project, cause: &CauseView<'_>) -> Markup {
    let last = project
        .history
        .checks
        .last()
        .and_then(|summary| summary.check.as_ref());
    let mut hosts = Vec::from_iter(cause.open.iter().map(|(host, _)| &host.name));
    hosts.dedup();
    html! {
        @if may_accept(visit, project, cause) {
            form #accept.card.action method="post" action=(link(project, "/accept")) {
                input type="hidden" name="token" value=(visit.form_token);
                input type="hidden" name="cause" value=(cause.id);
                input type="hidden" name="as_of" value=(last.map_or(0, |check| check.number));
                label.grow {
                    "Why is this change right?"
                    input #reason name="reason" placeholder="CHG-1042: new NTP servers" maxlength="2000" autocomplete="off" required;
                }
                // The Enter key presses the first button, so that is the cautious one.
                @if hosts.len() > 1 { button #ticked name="scope" value="ticked" { "Accept on the ticked hosts" } }
                button #all.primary name="scope" value="all" {
                    @if let [only] = &hosts[..] { "Accept on " (shown(only)) } @else { "Accept on all " (count(hosts.len(), "host")) }
                }
                p.note { "The baseline takes the values that this page shows, and the record has your name and this reason." }
            }
        }
    }
}

pub(super) fn tick(host: &HostRecord) -> Markup {
    html! { input type="checkbox" form="accept" name="host" value=(host.name) aria-label={ "Tick " (shown(&host.name)) }; }
}
