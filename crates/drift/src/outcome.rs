//! Joins a manifest with its results. The outcomes are the same whatever order the results arrived in.
//!
//! This is the one place where a step gets its final verdict.

mod census;
mod explanation;
mod overlap;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use muster_proto::{Attributes, JobResult, Manifest, Reason, Step, StepResult, Unread, Verdict};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::comparison::Comparison;
use crate::contents::Contents;
use crate::difference::Difference;
use crate::kinds;
use crate::redaction::Redactor;
use crate::subject::Subject;
use crate::waiver::{Case, Waivers};
pub use census::PossiblePeers;

static UNCHANGED: LazyLock<StepResult> = LazyLock::new(|| Verdict::Unchanged.into());

/// A verdict for every step of a run.
pub struct Outcomes<'a> {
    /// Sorted by address.
    pub steps: Vec<Outcome<'a>>,
    pub warnings: BTreeSet<&'a str>,
    /// For each agent and reason, the hosts that it failed on although another agent read them.
    pub missed_by: BTreeMap<(&'a str, Reason), BTreeSet<&'a str>>,
    comparison: Comparison<'a>,
    last_failure: Option<Failure<'a>>,
}

/// All steps of a host that is down have the same gap, unless their marks hide another part of it.
struct Failure<'a> {
    unread: Unread,
    marks: &'a [String],
    gaps: Arc<[Gap]>,
}

#[derive(Debug)]
pub struct Outcome<'a> {
    pub step: &'a Step,
    /// A collection is `Unread` if any of its elements is, and may then still have differences.
    pub verdict: Verdict,
    pub differences: Vec<Difference<'a>>,
    /// Not empty exactly when the verdict is `Unread`.
    pub gaps: Arc<[Gap]>,
    pub agent: &'a str,
    answer: Option<&'a StepResult>,
}

/// Something that was not read.
#[derive(Debug)]
pub struct Gap {
    /// The element of a collection, with all below it. None if the whole step was not read.
    pub element: Option<Subject>,
    pub unread: Unread,
}

/// What tells hosts apart: an inventory name, or else a route. It is never shown.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct HostId<'a>(pub &'a str);

/// The attributes of a step that differ, with their values on the host. None is a value that was not fetched.
pub type Refreshed = BTreeMap<String, Option<Value>>;

/// They add up to the selected steps.
#[derive(Clone, Copy, Debug, Default, JsonSchema, PartialEq, Serialize)]
pub struct Counts {
    pub unchanged: usize,
    pub changed: usize,
    pub gone: usize,
    pub skipped: usize,
    pub unread: usize,
}

impl<'a> HostId<'a> {
    pub fn of(step: &'a Step) -> Self {
        Self(if step.host_id.is_empty() {
            step.host_name()
        } else {
            &step.host_id
        })
    }
}

impl<'a> Outcomes<'a> {
    /// A job without a result was cancelled. Of two results for one job, the first counts.
    pub fn assemble(manifest: &'a Manifest, results: &'a [JobResult]) -> Self {
        let by_job: HashMap<u32, &JobResult> = results
            .iter()
            .rev()
            .map(|result| (result.job, result))
            .collect();
        let mut outcomes = Self {
            steps: Vec::with_capacity(manifest.steps().count()),
            warnings: BTreeSet::new(),
            missed_by: BTreeMap::new(),
            comparison: Comparison::new(manifest, Contents::of(results)),
            last_failure: None,
        };
        let of_state = manifest.state.iter().flat_map(|state| &state.warnings);
        outcomes.warnings.extend(of_state.map(String::as_str));
        for (index, job) in (0..).zip(&manifest.jobs) {
            let result = by_job.get(&index).copied();
            let answers = result.and_then(|result| result.answers(job.steps.len()));
            for (position, step) in job.steps.iter().enumerate() {
                let outcome = match (result, &answers) {
                    (None, _) => outcomes.unread(step, &CANCELLED),
                    (Some(result), _) if result.is_unchanged => {
                        outcomes.answered(step, result, &UNCHANGED)
                    }
                    (Some(_), None) => outcomes.unread(step, &NO_VERDICT),
                    (Some(result), Some(answers)) => {
                        outcomes.answered(step, result, answers[position])
                    }
                };
                outcomes.steps.push(outcome);
            }
        }
        for settled in &manifest.settled {
            let Some(step) = &settled.step else { continue };
            let result = settled.result.clone().unwrap_or_default();
            let outcome = match result.verdict() {
                Verdict::Skipped => Outcome::new(step, Verdict::Skipped),
                _ => outcomes.unread(step, result.unread.as_ref().unwrap_or(&NO_VERDICT)),
            };
            outcomes.steps.push(outcome);
        }
        outcomes
            .steps
            .sort_by_cached_key(|outcome| outcome.step.address.as_str());
        overlap::unite(&mut outcomes.steps);
        explanation::explain(&mut outcomes);
        outcomes
    }

    fn unread(&mut self, step: &'a Step, unread: &Unread) -> Outcome<'a> {
        let last = self
            .last_failure
            .take()
            .filter(|last| last.unread == *unread && last.marks == step.sensitive);
        let failure = last.unwrap_or_else(|| Failure {
            unread: unread.clone(),
            marks: &step.sensitive,
            gaps: [self.gap(step, None, unread.clone())].into(),
        });
        Outcome {
            gaps: self.last_failure.insert(failure).gaps.clone(),
            ..Outcome::new(step, Verdict::Unread)
        }
    }

    fn gap(&self, step: &Step, element: Option<Subject>, mut unread: Unread) -> Gap {
        self.comparison.redactor.redact_unread(step, &mut unread);
        Gap { element, unread }
    }

    fn answered(
        &mut self,
        step: &'a Step,
        result: &'a JobResult,
        answer: &'a StepResult,
    ) -> Outcome<'a> {
        if let Some(fault) = result.agent_fault() {
            self.missed_by.entry(fault).or_default().insert(&step.host);
        }
        self.warnings
            .extend(answer.warnings.iter().map(String::as_str));
        let outcome = match (answer.verdict(), &answer.unread) {
            _ if !answer.unread_elements.is_empty() => self.read(step, answer),
            (_, Some(unread)) => self.unread(step, unread),
            (Verdict::Unread | Verdict::Skipped, None) => self.unread(step, &NO_VERDICT),
            _ => self.read(step, answer),
        };
        Outcome {
            agent: &result.agent,
            ..outcome
        }
    }

    fn read(&mut self, step: &'a Step, answer: &'a StepResult) -> Outcome<'a> {
        let mut outcome = Outcome {
            answer: Some(answer),
            ..Outcome::new(step, Verdict::Unchanged)
        };
        if !answer.changes.is_empty()
            || matches!(answer.verdict(), Verdict::Changed | Verdict::Gone)
        {
            outcome.differences = self.differences_in(step, answer);
        }
        let mut gaps = Vec::new();
        for element in &answer.unread_elements {
            let subject = Subject::element(step, &element.name);
            let filter = &self.comparison.filter;
            if filter.includes(subject.as_str()) || filter.reaches(&below(subject.as_str())) {
                let unread = element.unread.as_ref().unwrap_or(&NO_VERDICT).clone();
                gaps.push(self.gap(step, Some(subject), unread));
            }
        }
        if !gaps.is_empty() {
            outcome.gaps = gaps.into();
            outcome.verdict = Verdict::Unread;
        } else if answer.verdict() == Verdict::Gone {
            outcome.verdict = Verdict::Gone;
        } else if !outcome.differences.is_empty() {
            outcome.verdict = Verdict::Changed;
        }
        outcome
    }

    fn differences_in(&mut self, step: &'a Step, answer: &'a StepResult) -> Vec<Difference<'a>> {
        let traces = HashMap::<_, _>::from_iter(
            answer
                .traces
                .iter()
                .map(|trace| (trace.element.as_str(), trace)),
        );
        let mut leads = answer.leads.clone();
        self.comparison.redactor.redact_leads(step, &mut leads);
        let leads = (!leads.is_empty()).then(|| Arc::new(leads));
        let deltas = self.comparison.deltas(step, answer).into_iter();
        let differences = deltas.map(|delta| {
            let element = delta.element.as_ref().map_or("", |element| &element.name);
            Difference {
                trace: traces.get(element).copied(),
                leads: leads.clone(),
                ..Difference::new(step, delta)
            }
        });
        differences.collect()
    }

    /// Notes on each difference what the waivers say of it.
    pub fn waive(&mut self, waivers: &Waivers, now_ms: i64) {
        for difference in self
            .steps
            .iter_mut()
            .flat_map(|outcome| &mut outcome.differences)
        {
            let step = difference.step;
            let case = Case {
                step: [&step.address, &step.resource, &step.shared_address()],
                subject: difference.subject(),
                host: step.host_name(),
            };
            difference.waiver = waivers.judge(&case, || difference.delta.fingerprint(), now_ms);
        }
        explanation::release_from_waived_packages(&mut self.steps);
    }

    pub fn of_step(&self, address: &str) -> Option<&Outcome<'a>> {
        let position = self
            .steps
            .binary_search_by(|outcome| outcome.step.address.as_str().cmp(address));
        position.ok().map(|position| &self.steps[position])
    }

    pub fn drifted(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.steps.iter().filter(|outcome| outcome.has_drift())
    }

    pub fn differences(&self) -> impl Iterator<Item = &Difference<'a>> {
        self.steps.iter().flat_map(|outcome| &outcome.differences)
    }

    pub fn gaps(&self) -> impl Iterator<Item = (&'a Step, &Gap)> {
        self.steps
            .iter()
            .flat_map(|outcome| outcome.gaps.iter().map(|gap| (outcome.step, gap)))
    }

    /// What each of the gaps is about, as it may be shown. None where the state does not say.
    pub fn gap_subjects(&self) -> impl Iterator<Item = Option<String>> {
        let mut attribute_sets: HashMap<u32, Attributes> = HashMap::new();
        let manifest = self.comparison.manifest;
        let settled = HashSet::<&str>::from_iter(
            manifest
                .settled
                .iter()
                .flat_map(|it| &it.step)
                .map(|it| &*it.address),
        );
        self.gaps().map(move |(step, gap)| match &gap.element {
            Some(element) => Some(element.to_string()),
            None if settled.contains(step.address.as_str()) => None,
            None => {
                let stored = attribute_sets
                    .entry(step.attributes)
                    .or_insert_with(|| self.comparison.stored(step, &StepResult::default()));
                let subject = self.comparison.subject(step, stored);
                Some(
                    subject.map_or_else(|| step.address.to_string(), |subject| subject.to_string()),
                )
            }
        })
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for outcome in &self.steps {
            match outcome.verdict {
                Verdict::Unchanged => counts.unchanged += 1,
                Verdict::Changed => counts.changed += 1,
                Verdict::Gone => counts.gone += 1,
                Verdict::Skipped => counts.skipped += 1,
                Verdict::Unread => counts.unread += 1,
            }
        }
        counts
    }

    pub fn redactor(&self) -> &Redactor {
        &self.comparison.redactor
    }

    /// A step's attributes. Of a collection's elements, it may lack those that did not change.
    pub fn stored(&self, outcome: &Outcome<'_>) -> Attributes {
        let no_answer = StepResult::default();
        self.comparison
            .stored(outcome.step, outcome.answer.unwrap_or(&no_answer))
    }

    /// What a state would record of a step; of a collection, a patch. It is not redacted, so it is for writing and
    /// never for showing.
    pub fn refreshed(&self, outcome: &Outcome<'_>) -> Refreshed {
        let Some(answer) = outcome.answer else {
            return Refreshed::new();
        };
        let Comparison {
            contents, filter, ..
        } = &self.comparison;
        let step = outcome.step;
        if let Some(attribute) = kinds::of(&step.kind).elements
            && let Some((_, mut patch)) =
                self.comparison
                    .changed_elements(step, &self.stored(outcome), answer)
        {
            patch.retain(|name, _| filter.includes(Subject::element(step, name).as_str()));
            return [(attribute.to_owned(), Some(patch.into()))].into();
        }
        let sensitivity = crate::Sensitivity::of(step);
        let value = |change: &muster_proto::Change| match change.after.as_deref()? {
            json if sensitivity.hides(&change.attribute) => serde_json::from_str(json).ok(),
            json => contents.value(json),
        };
        answer
            .changes
            .iter()
            .map(|change| (change.attribute.clone(), value(change)))
            .collect()
    }
}

impl<'a> Outcome<'a> {
    fn new(step: &'a Step, verdict: Verdict) -> Self {
        Self {
            step,
            verdict,
            differences: Vec::new(),
            gaps: Arc::default(),
            agent: "",
            answer: None,
        }
    }

    pub fn is_read(&self) -> bool {
        matches!(
            self.verdict,
            Verdict::Unchanged | Verdict::Changed | Verdict::Gone
        )
    }

    /// Whether the host was seen, if only for some of a collection's elements.
    pub fn is_answered(&self) -> bool {
        self.answer.is_some()
    }

    pub fn has_drift(&self) -> bool {
        !self.differences.is_empty()
    }

    pub fn is_waived(&self) -> bool {
        self.has_drift() && self.differences.iter().all(Difference::is_waived)
    }

    /// Whether a gap leaves it open how `subject` is. An empty subject stands for the whole step.
    pub fn misses(&self, subject: &str) -> bool {
        self.gaps
            .iter()
            .any(|gap| match gap.element.as_ref().map(Subject::as_str) {
                Some(element) => {
                    subject.is_empty() || subject == element || subject.starts_with(&below(element))
                }
                None => true,
            })
    }
}

/// How the subjects below a directory start.
fn below(directory: &str) -> String {
    format!("{}/", directory.trim_end_matches('/'))
}

static CANCELLED: LazyLock<Unread> = LazyLock::new(|| {
    Unread::new(
        Reason::Cancelled,
        "The run was stopped before these were read.",
        "Run muster again to read them.",
    )
});

static NO_VERDICT: LazyLock<Unread> = LazyLock::new(|| {
    Unread::new(
        Reason::ReadFailed,
        "The agent gave no verdict.",
        "Check that the agent runs the same version of muster.",
    )
});
