//! Joins a manifest with its results. The plan is the same whatever order they arrived in.
//!
//! This is the one place where a step gets its final verdict, and where secrets are taken out.

mod description;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_proto::{Finding, JobResult, Manifest, Reason, Step, StepResult, Unread, Verdict};
use serde_json::Value;

pub use description::{Description, Line, Tone};

/// A verdict for every step of a run.
#[derive(Debug, PartialEq)]
pub struct Plan<'a> {
    /// Sorted by address.
    pub outcomes: Vec<Outcome<'a>>,
    pub warnings: BTreeSet<&'a str>,
    /// For each agent, the hosts that it got no answer from although another agent read them.
    pub missed_by: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

#[derive(Debug, PartialEq)]
pub struct Outcome<'a> {
    pub step: &'a Step,
    pub verdict: Verdict,
    pub changes: Vec<AttributeChange<'a>>,
    pub findings: &'a [Finding],
    /// Set exactly when the verdict is unread.
    pub unread: Option<Unread>,
    pub agent: &'a str,
}

#[derive(Debug, PartialEq)]
pub struct AttributeChange<'a> {
    pub attribute: &'a str,
    pub before: Shown,
    pub after: Shown,
}

#[derive(Debug, PartialEq)]
pub enum Shown {
    Value(Value),
    Sensitive,
    /// Too large to fetch, or no longer readable.
    NotFetched,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub unchanged: usize,
    pub changed: usize,
    pub gone: usize,
    pub skipped: usize,
    pub unread: usize,
}

impl<'a> Plan<'a> {
    /// A host without a result was cancelled. Of two results for one host, the first counts.
    pub fn assemble(manifest: &'a Manifest, results: &'a [JobResult]) -> Self {
        let mut plan = Self::unsorted(manifest, results);
        plan.outcomes
            .sort_by_cached_key(|outcome| outcome.step.address.as_str());
        plan
    }

    /// The cause of each unread step of that plan, in no order.
    pub fn causes(
        manifest: &'a Manifest,
        results: &'a [JobResult],
    ) -> impl Iterator<Item = Reason> {
        Self::unsorted(manifest, results)
            .outcomes
            .into_iter()
            .filter_map(|outcome| Some(outcome.unread?.reason()))
    }

    fn unsorted(manifest: &'a Manifest, results: &'a [JobResult]) -> Self {
        let by_host: HashMap<u32, &JobResult> = results
            .iter()
            .rev()
            .map(|result| (result.job, result))
            .collect();
        let mut plan = Self {
            outcomes: Vec::new(),
            warnings: BTreeSet::new(),
            missed_by: BTreeMap::new(),
        };
        for (index, host) in (0..).zip(&manifest.jobs) {
            for (position, step) in host.steps.iter().enumerate() {
                let outcome = match by_host.get(&index) {
                    None => Outcome::unread(step, "", cancelled()),
                    Some(result) if result.steps.len() != host.steps.len() => {
                        Outcome::unread(step, &result.agent, no_verdict())
                    }
                    Some(result) => {
                        if !result.failed_agent.is_empty() {
                            plan.missed_by
                                .entry(&result.failed_agent)
                                .or_default()
                                .insert(&step.host);
                        }
                        plan.warnings
                            .extend(result.steps[position].warnings.iter().map(String::as_str));
                        Outcome::read(manifest, step, &result.steps[position], &result.agent)
                    }
                };
                plan.outcomes.push(outcome);
            }
        }
        for settled in &manifest.settled {
            let result = settled.result.clone().unwrap_or_default();
            plan.outcomes
                .extend(settled.step.as_ref().map(|step| match result.verdict() {
                    Verdict::Skipped => Outcome::plain(step, "", Verdict::Skipped),
                    _ => Outcome::unread(step, "", result.unread.unwrap_or_else(no_verdict)),
                }));
        }
        plan
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for outcome in &self.outcomes {
            *match outcome.verdict {
                Verdict::Unchanged => &mut counts.unchanged,
                Verdict::Changed => &mut counts.changed,
                Verdict::Gone => &mut counts.gone,
                Verdict::Skipped => &mut counts.skipped,
                Verdict::Unread => &mut counts.unread,
            } += 1;
        }
        counts
    }
}

impl<'a> Outcome<'a> {
    pub fn is_drift(&self) -> bool {
        matches!(self.verdict, Verdict::Changed | Verdict::Gone)
    }

    pub fn describe(&self) -> Description {
        description::describe(self)
    }

    fn plain(step: &'a Step, agent: &'a str, verdict: Verdict) -> Self {
        Self {
            step,
            verdict,
            changes: Vec::new(),
            findings: &[],
            unread: None,
            agent,
        }
    }

    fn unread(step: &'a Step, agent: &'a str, mut unread: Unread) -> Self {
        step.withhold_secrets(&mut unread);
        Self {
            unread: Some(unread),
            ..Self::plain(step, agent, Verdict::Unread)
        }
    }

    fn read(manifest: &Manifest, step: &'a Step, result: &'a StepResult, agent: &'a str) -> Self {
        match (result.verdict(), &result.unread) {
            (_, Some(unread)) => Self::unread(step, agent, unread.clone()),
            (Verdict::Unread | Verdict::Skipped, None) => Self::unread(step, agent, no_verdict()),
            (Verdict::Gone, None) => Self::plain(step, agent, Verdict::Gone),
            (Verdict::Unchanged, None) if result.changes.is_empty() => {
                Self::plain(step, agent, Verdict::Unchanged)
            }
            (Verdict::Unchanged | Verdict::Changed, None) => {
                let findings = if step.may_show_findings() {
                    &result.findings[..]
                } else {
                    &[]
                };
                Self {
                    changes: changes(manifest, step, result),
                    findings,
                    ..Self::plain(step, agent, Verdict::Changed)
                }
            }
        }
    }
}

fn changes<'a>(
    manifest: &Manifest,
    step: &Step,
    result: &'a StepResult,
) -> Vec<AttributeChange<'a>> {
    let mut stored = manifest.attributes(step);
    let change = |change: &'a muster_proto::Change| {
        let attribute = change.attribute.as_str();
        let (before, after) = if step.is_sensitive(attribute) {
            (Shown::Sensitive, Shown::Sensitive)
        } else {
            let after = change
                .after
                .as_deref()
                .and_then(|json| serde_json::from_str(json).ok());
            (
                Shown::Value(stored.remove(attribute).unwrap_or_default()),
                after.map_or(Shown::NotFetched, Shown::Value),
            )
        };
        AttributeChange {
            attribute,
            before,
            after,
        }
    };
    let mut changes: Vec<_> = result.changes.iter().map(change).collect();
    changes.sort_by_key(|change| change.attribute);
    changes
}

fn cancelled() -> Unread {
    Unread::new(
        Reason::Cancelled,
        "The run was stopped before these were read.",
        "Run muster again to read them.",
    )
}

fn no_verdict() -> Unread {
    Unread::new(
        Reason::ReadFailed,
        "The agent gave no verdict.",
        "Check that the agent runs the same version of muster.",
    )
}

#[cfg(test)]
mod tests {
    use muster_proto::{Change, Job};

    use super::*;

    fn manifest(hosts: u32, sensitive: &[&str]) -> Manifest {
        let host = |index| Job {
            steps: vec![Step {
                address: format!("conn3x_file.a[{index}]"),
                sensitive: sensitive.iter().map(|name| name.to_string()).collect(),
                ..Step::default()
            }],
            ..Job::default()
        };
        Manifest {
            attribute_sets: vec![r#"{"content":"hunter2","sha256":"f52fbd"}"#.into()],
            jobs: (0..hosts).map(host).collect(),
            ..Manifest::default()
        }
    }

    fn answer(host: u32, steps: Vec<StepResult>) -> JobResult {
        JobResult {
            job: host,
            steps,
            ..JobResult::default()
        }
    }

    #[test]
    fn only_an_explicit_verdict_is_unchanged_in_any_order() {
        let manifest = manifest(7, &[]);
        let mut results = vec![
            answer(0, vec![Verdict::Unchanged.into()]),
            answer(1, vec![]),
            answer(2, vec![StepResult::default()]),
            answer(
                3,
                vec![StepResult {
                    verdict: 99,
                    ..StepResult::default()
                }],
            ),
            answer(4, vec![Verdict::Skipped.into()]),
            answer(5, vec![Verdict::Unchanged.into(); 2]),
            answer(70, vec![Verdict::Unchanged.into()]),
        ];
        let forwards = format!("{:?}", Plan::assemble(&manifest, &results));
        results.reverse();
        let plan = Plan::assemble(&manifest, &results);
        assert_eq!(
            plan.counts(),
            Counts {
                unchanged: 1,
                unread: 6,
                ..Counts::default()
            }
        );
        assert_eq!(format!("{plan:?}"), forwards);
    }

    #[test]
    fn secrets_stay_out_even_if_an_agent_sends_them() {
        let manifest = manifest(2, &["content", "path"]);
        let change = |attribute: &str| Change {
            attribute: attribute.into(),
            after: Some("\"hunter3\"".into()),
        };
        let changed = StepResult {
            changes: vec![change("content"), change("sha256")],
            ..Verdict::Changed.into()
        };
        let failed = Unread::new(Reason::ReadFailed, "/hunter4 cannot be read", "");
        let results = [answer(0, vec![changed]), answer(1, vec![failed.into()])];
        let plan = Plan::assemble(&manifest, &results);
        assert_eq!(plan.outcomes[0].changes.len(), 2);
        let printed = format!("{plan:?}");
        assert!(
            !printed.contains("hunter") && !printed.contains("f52fbd"),
            "{printed}"
        );
    }
}
