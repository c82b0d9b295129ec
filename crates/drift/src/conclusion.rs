//! What fails a check. This is the only place that decides it.

use std::collections::HashSet;
use std::str::FromStr;

use muster_proto::{Reason, Severity, Verdict};

use crate::difference::Difference;
use crate::outcome::{HostId, Outcomes};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    /// Something was not read, or nothing was. There may be drift too.
    Incomplete,
    Drifted,
    Clean,
}

/// Which unread steps may leave a check complete, and which drift may leave it clean.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    pub unreachable: Option<HostAllowance>,
    pub unsupported: bool,
    pub milder_than: Option<Severity>,
}

#[derive(Clone, Copy)]
pub enum HostAllowance {
    Count(usize),
    Percent(f64),
}

/// The reasons for unread steps, and the drift, that do not fail one run.
#[derive(Clone, Copy, Default)]
pub struct Excuses {
    pub unreachable: bool,
    pub unsupported: bool,
    pub milder_than: Option<Severity>,
}

impl Conclusion {
    /// From the steps that were read or excused, those that were neither, and the drift that no waiver accepts.
    pub fn of(accounted_for: usize, unread: usize, unwaived: usize) -> Self {
        if unread > 0 || accounted_for == 0 {
            Self::Incomplete
        } else if unwaived > 0 {
            Self::Drifted
        } else {
            Self::Clean
        }
    }
}

impl Outcomes<'_> {
    pub fn conclusion(&self, excuses: Excuses) -> Conclusion {
        let mut accounted_for = 0;
        let mut unread = 0;
        for outcome in self
            .steps
            .iter()
            .filter(|outcome| outcome.verdict != Verdict::Skipped)
        {
            if outcome
                .gaps
                .iter()
                .all(|gap| excuses.cover(gap.unread.reason()))
            {
                accounted_for += 1;
            } else {
                unread += 1;
            }
        }
        let failing = self
            .differences()
            .filter(|difference| !excuses.let_pass(difference));
        Conclusion::of(accounted_for, unread, failing.count())
    }
}

impl Excuses {
    pub fn let_pass(self, difference: &Difference<'_>) -> bool {
        difference.is_waived()
            || self
                .milder_than
                .is_some_and(|least| difference.severity() < least)
    }

    pub fn cover(self, reason: Reason) -> bool {
        match reason {
            Reason::Unreachable => self.unreachable,
            Reason::Unsupported => self.unsupported,
            _ => false,
        }
    }
}

impl Tolerance {
    pub fn excuses(self, outcomes: &Outcomes<'_>) -> Excuses {
        let silent = outcomes
            .gaps()
            .filter(|(_, gap)| gap.unread.reason() == Reason::Unreachable);
        let silent = HashSet::<_>::from_iter(silent.map(|(step, _)| HostId::of(step))).len();
        let unreachable = self.unreachable.is_some_and(|allowance| match allowance {
            HostAllowance::Count(count) => silent <= count,
            HostAllowance::Percent(share) => {
                let selected = outcomes
                    .steps
                    .iter()
                    .filter(|outcome| outcome.verdict != Verdict::Skipped);
                let all =
                    HashSet::<_>::from_iter(selected.map(|outcome| HostId::of(outcome.step))).len();
                silent as f64 * 100.0 <= share * all as f64
            }
        });
        Excuses {
            unreachable,
            unsupported: self.unsupported,
            milder_than: self.milder_than,
        }
    }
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
