//! Which unread steps may stay out of the exit code.

use std::collections::HashSet;
use std::str::FromStr;

use muster_controller::{Outcome, Plan};
use muster_proto::{Reason, Verdict};

#[derive(Clone, Copy, Default)]
pub(crate) struct Tolerance {
    pub unreachable: Option<HostAllowance>,
    pub unsupported: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum HostAllowance {
    Count(usize),
    Percent(f64),
}

impl FromStr for HostAllowance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowance = match text.strip_suffix('%') {
            Some(share) => share
                .parse()
                .ok()
                .filter(|it| (0.0..=100.0).contains(it))
                .map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        allowance.ok_or("give a number of hosts, such as 3, or a share from 0% to 100%")
    }
}

impl Tolerance {
    /// The causes that do not fail this run.
    pub(crate) fn excused(self, plan: &Plan<'_>) -> Vec<Reason> {
        let hosts = |wanted: &dyn Fn(&Outcome<'_>) -> bool| {
            plan.outcomes
                .iter()
                .filter(|it| wanted(it))
                .map(|it| &it.step.host)
                .collect::<HashSet<_>>()
                .len()
        };
        let down = hosts(&|outcome| {
            outcome
                .unread
                .as_ref()
                .is_some_and(|it| it.reason() == Reason::Unreachable)
        });
        let few_are_down = self.unreachable.is_some_and(|allowance| match allowance {
            HostAllowance::Count(count) => down <= count,
            HostAllowance::Percent(share) => {
                down as f64 * 100.0
                    <= share * hosts(&|outcome| outcome.verdict != Verdict::Skipped) as f64
            }
        });
        let causes = [
            few_are_down.then_some(Reason::Unreachable),
            self.unsupported.then_some(Reason::Unsupported),
        ];
        causes.into_iter().flatten().collect()
    }
}
