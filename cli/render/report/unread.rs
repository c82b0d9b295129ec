//! What was not read: one block for each cause, however many hosts share it.

use std::cmp::Reverse;

use muster_controller::{Outcome, Plan};
use muster_proto::{Reason, Unread};

use super::{distinct, group_by, hosts};
use crate::render::terminal::{Brevity, PLAIN, Page, RED, YELLOW, count};

const MAX_DETAILS: usize = 5;

pub(crate) struct Block {
    pub cause: Reason,
    pub title: &'static str,
    pub lines: Vec<String>,
}

impl Block {
    pub(crate) fn write(&self, page: &mut Page, is_excused: bool) {
        page.gap();
        match is_excused {
            true => page.line(YELLOW.bold(), format!("Warning: {}", self.title)),
            false => page.line(RED.bold(), format!("Error: {}", self.title)),
        }
        self.lines
            .iter()
            .for_each(|line| page.line(PLAIN, format!("  {line}")));
    }
}

pub(super) fn blocks(plan: &Plan<'_>, brevity: Brevity) -> Vec<Block> {
    let unread = plan
        .outcomes
        .iter()
        .filter_map(|outcome| Some((outcome, outcome.unread.as_ref()?)));
    let groups = group_by(unread, |(_, unread)| (unread.reason(), &unread.advice));
    let block = |((cause, advice), members): ((Reason, &String), Vec<_>)| {
        let mut lines = details(cause, &members, brevity);
        let outcomes: Vec<_> = members.iter().map(|(outcome, _)| *outcome).collect();
        let (steps, hosts) = (
            count(outcomes.len(), "step"),
            count(hosts(&outcomes).len(), "host"),
        );
        lines.extend([
            format!("{steps} on {hosts} not read ({cause})."),
            advice.clone(),
        ]);
        Block {
            cause,
            title: cause.title(),
            lines,
        }
    };
    groups.into_iter().map(block).collect()
}

fn details(cause: Reason, members: &[(&Outcome<'_>, &Unread)], brevity: Brevity) -> Vec<String> {
    let mut by_detail = Vec::from_iter(group_by(members, |(_, unread)| &unread.detail));
    by_detail.sort_by_key(|(_, alike)| Reverse(alike.len()));
    // The names of unsupported kinds are the point of their block.
    let (shown, hidden) = brevity.cut(
        &by_detail,
        if cause == Reason::Unsupported {
            50
        } else {
            MAX_DETAILS
        },
    );
    let mut lines = Vec::new();
    for (detail, alike) in shown {
        let outcomes: Vec<_> = alike.iter().map(|(outcome, _)| *outcome).collect();
        lines.extend([
            detail.to_string(),
            format!("  {}", subjects(cause, &outcomes, brevity)),
        ]);
    }
    if !hidden.is_empty() {
        let outcomes: Vec<_> = hidden
            .iter()
            .flat_map(|(_, alike)| alike)
            .map(|(outcome, _)| *outcome)
            .collect();
        lines.push(format!(
            "Also {}; --verbose lists all.",
            brevity.names(&hosts(&outcomes))
        ));
    }
    lines
}

/// The hosts, and for a cause that strikes single steps, the steps.
fn subjects(cause: Reason, outcomes: &[&Outcome<'_>], brevity: Brevity) -> String {
    let hosts = hosts(outcomes);
    let on_hosts = match hosts[..] {
        [only] => format!("on {only}"),
        _ => format!(
            "on {}: {}",
            count(hosts.len(), "host"),
            brevity.names(&hosts)
        ),
    };
    if !matches!(
        cause,
        Reason::ReadFailed | Reason::TimedOut | Reason::Unsupported
    ) {
        on_hosts
    } else if hosts.len() == 1 || brevity.verbose {
        brevity.names(&Vec::from_iter(
            outcomes.iter().map(|outcome| outcome.step.address.as_str()),
        ))
    } else {
        let steps: Vec<String> = outcomes
            .iter()
            .map(|outcome| outcome.step.shared_address())
            .collect();
        format!(
            "{} {on_hosts}",
            brevity.names(&distinct(steps.iter().map(String::as_str)))
        )
    }
}
