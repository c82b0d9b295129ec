//! What was not read: one block for each cause, however many hosts share it.

use std::cmp::Reverse;

use muster_controller::{Outcome, Plan};
use muster_proto::{Cause, Unread};

use super::{distinct, group_by, hosts, shared_address};
use crate::terminal::{Brevity, count};

const MAX_DETAILS: usize = 5;

pub(super) struct Block {
    pub cause: Cause,
    pub title: &'static str,
    pub lines: Vec<String>,
}

pub(super) fn blocks(plan: &Plan<'_>, brevity: Brevity) -> Vec<Block> {
    let unread = plan.outcomes.iter().filter_map(|outcome| Some((outcome, outcome.unread.as_ref()?)));
    let groups = group_by(unread, |(_, unread)| (unread.cause(), &unread.advice));
    let block = |((cause, advice), members): ((Cause, &String), Vec<_>)| {
        let mut lines = details(cause, &members, brevity);
        let outcomes: Vec<_> = members.iter().map(|(outcome, _)| *outcome).collect();
        let (steps, hosts) = (count(outcomes.len(), "step"), count(hosts(&outcomes).len(), "host"));
        lines.extend([format!("{steps} on {hosts} not read ({cause})."), advice.clone()]);
        Block { cause, title: title(cause), lines }
    };
    groups.into_iter().map(block).collect()
}

fn details(cause: Cause, members: &[(&Outcome<'_>, &Unread)], brevity: Brevity) -> Vec<String> {
    let mut by_detail = Vec::from_iter(group_by(members, |(_, unread)| &unread.detail));
    by_detail.sort_by_key(|(_, alike)| Reverse(alike.len()));
    // The names of unsupported kinds are the point of their block.
    let (shown, hidden) = brevity.cut(&by_detail, if cause == Cause::Unsupported { 50 } else { MAX_DETAILS });
    let mut lines = Vec::new();
    for (detail, alike) in shown {
        let outcomes: Vec<_> = alike.iter().map(|(outcome, _)| *outcome).collect();
        lines.extend([detail.to_string(), format!("  {}", subjects(cause, &outcomes, brevity))]);
    }
    if !hidden.is_empty() {
        let outcomes: Vec<_> = hidden.iter().flat_map(|(_, alike)| alike).map(|(outcome, _)| *outcome).collect();
        lines.push(format!("Also {}; --verbose lists all.", brevity.names(&hosts(&outcomes))));
    }
    lines
}

/// The hosts, and for a cause that strikes single steps, the steps.
fn subjects(cause: Cause, outcomes: &[&Outcome<'_>], brevity: Brevity) -> String {
    let hosts = hosts(outcomes);
    let on_hosts = match hosts[..] {
        [only] => format!("on {only}"),
        _ => format!("on {}: {}", count(hosts.len(), "host"), brevity.names(&hosts)),
    };
    if !matches!(cause, Cause::ReadFailed | Cause::TimedOut | Cause::Unsupported) {
        on_hosts
    } else if hosts.len() == 1 || brevity.verbose {
        brevity.names(&Vec::from_iter(outcomes.iter().map(|outcome| outcome.step.address.as_str())))
    } else {
        let steps: Vec<String> = outcomes.iter().map(|outcome| shared_address(outcome.step)).collect();
        format!("{} {on_hosts}", brevity.names(&distinct(steps.iter().map(String::as_str))))
    }
}

fn title(cause: Cause) -> &'static str {
    match cause {
        // Conn3x's words, which alerts may match on.
        Cause::Unreachable => "Host not reachable during refresh",
        Cause::HostKey => "Host key not trusted",
        Cause::Login => "Login failed",
        Cause::Dns => "Host name not found",
        Cause::Forwarding => "Jump host does not forward",
        Cause::Sudo => "sudo failed",
        Cause::Settings => "Settings cannot be used",
        Cause::ReadFailed => "Step could not be read",
        Cause::TimedOut => "Read timed out",
        Cause::Unsupported => "Step not supported",
        Cause::NotPermitted => "Read not permitted",
        Cause::NoAgent => "No agent for these hosts",
        Cause::Ambiguous => "Several zones cover these hosts",
        Cause::Cancelled => "Run stopped",
    }
}
