//! What was not read: one block for each reason, however many hosts share it.

use std::cmp::Reverse;

use itertools::Itertools;
use muster_drift::Gap;
use muster_drift::words::{self, count};
use muster_proto::{Reason, Step};

use super::{Report, hosts};
use crate::render::terminal::{Brevity, PLAIN, Page, RED, YELLOW};

const MAX_DETAILS: usize = 5;

pub(crate) struct Block {
    pub reason: Reason,
    pub is_excused: bool,
    pub lines: Vec<String>,
}

type Member<'a> = (&'a Step, &'a Gap);

impl Block {
    pub(crate) fn heading(&self) -> String {
        format!(
            "{}: {}",
            if self.is_excused { "Warning" } else { "Error" },
            words::title(self.reason)
        )
    }

    pub(crate) fn write(&self, page: &mut Page) {
        page.gap();
        page.line(
            if self.is_excused { YELLOW } else { RED }.bold(),
            self.heading(),
        );
        for line in &self.lines {
            page.line(PLAIN, format!("  {line}"));
        }
    }
}

impl Report<'_> {
    pub(crate) fn unread_blocks(&self, brevity: Brevity) -> Vec<Block> {
        let groups = self
            .outcomes
            .gaps()
            .into_group_map_by(|(_, gap)| (gap.unread.reason(), &gap.unread.advice));
        let mut blocks = Vec::new();
        for ((reason, advice), members) in groups.into_iter().sorted_by_key(|(key, _)| *key) {
            let mut lines = details(reason, &members, brevity);
            let steps = count(
                members.iter().unique_by(|(step, _)| &step.address).count(),
                "step",
            );
            let hosts = count(hosts(members.iter().map(|(step, _)| *step)).len(), "host");
            let extent = if members.iter().all(|(_, gap)| gap.element.is_some()) {
                " in full"
            } else {
                ""
            };
            lines.push(format!("{steps} on {hosts} not read{extent} ({reason})."));
            lines.push(match reason {
                Reason::Unreachable => format!(
                    "{advice} --allow-unreachable keeps a few such hosts out of the exit code."
                ),
                Reason::Unsupported => {
                    format!("{advice} --allow-unsupported keeps them out of the exit code.")
                }
                _ => advice.clone(),
            });
            blocks.push(Block {
                reason,
                is_excused: self.excuses.cover(reason),
                lines,
            });
        }
        blocks
    }
}

fn details(reason: Reason, members: &[Member<'_>], brevity: Brevity) -> Vec<String> {
    let by_detail = members
        .iter()
        .copied()
        .into_group_map_by(|(_, gap)| &gap.unread.detail);
    let by_detail = Vec::from_iter(
        by_detail
            .into_iter()
            .sorted_by_key(|(detail, alike)| (Reverse(alike.len()), *detail)),
    );
    // The names of unsupported kinds are the point of their block.
    let (shown, hidden) = brevity.cut(
        &by_detail,
        if reason == Reason::Unsupported {
            50
        } else {
            MAX_DETAILS
        },
    );
    let mut lines = Vec::new();
    for (detail, alike) in shown {
        lines.extend([
            detail.to_string(),
            format!("  {}", places(reason, alike, brevity)),
        ]);
    }
    if !hidden.is_empty() {
        let others = hosts(
            hidden
                .iter()
                .flat_map(|(_, alike)| alike)
                .map(|(step, _)| *step),
        );
        lines.push(format!(
            "Also {}; --verbose lists all.",
            brevity.names(&others)
        ));
    }
    lines
}

/// The hosts and, for a reason that strikes single steps or elements, those.
fn places(reason: Reason, members: &[Member<'_>], brevity: Brevity) -> String {
    let hosts = hosts(members.iter().map(|(step, _)| *step));
    let on_hosts = match hosts[..] {
        [only] => format!("on {only}"),
        _ => format!(
            "on {}: {}",
            count(hosts.len(), "host"),
            brevity.names(&hosts)
        ),
    };
    if !matches!(
        reason,
        Reason::ReadFailed | Reason::TimedOut | Reason::Unsupported
    ) {
        return on_hosts;
    }
    if (hosts.len() == 1 || brevity.verbose) && members.iter().all(|(_, gap)| gap.element.is_none())
    {
        return brevity.names(&Vec::from_iter(
            members.iter().map(|(step, _)| step.address.as_str()),
        ));
    }
    let name = |(step, gap): &Member<'_>| {
        gap.element
            .as_ref()
            .map_or_else(|| step.shared_address(), |it| it.to_string())
    };
    format!(
        "{} {on_hosts}",
        brevity.names(&Vec::from_iter(members.iter().map(name).unique()))
    )
}
