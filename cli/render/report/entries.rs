//! Causes as a report lists them: under the step or the subject that they are about, the worst first.

use std::cmp::Reverse;

use itertools::Itertools;
use muster_drift::{
    Audience, Brought, Delta, Difference, Held, Outcomes, evidence, variants, words,
};
use muster_proto::Severity;

use super::hosts;
use crate::render::terminal::Brevity;

pub(super) const MAX_LINES: usize = 40;
pub(super) const MAX_LINE_CHARS: usize = 300;

/// The differences of one cause of which waivers say the same. A step that has another subject on each host
/// gives a cause for each, and those that changed alike share an entry.
pub(super) struct Entry<'a> {
    /// Never empty.
    pub differences: Vec<&'a Difference<'a>>,
    /// What it holds, if it is a change to a package.
    pub brought: Brought<'a>,
}

#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Topic<'a> {
    /// A step that someone wrote, by resource and item.
    Step(&'a str, &'a str),
    Subject(&'a str),
}

pub(super) type Topics<'a> = Vec<(Topic<'a>, Vec<Entry<'a>>)>;

/// Each topic's entries: the worst and the commonest first, and waived ones last. Upgrades are not among them.
pub(super) fn by_topic<'a>(outcomes: &'a Outcomes<'a>, held: &Held<'a>) -> Topics<'a> {
    let mut causes = outcomes.causes();
    for cause in &mut causes {
        cause
            .differences
            .retain(|it| !it.is_held && it.upgrade().is_none());
    }
    let by_topic = causes
        .into_iter()
        .filter(|cause| !cause.differences.is_empty())
        .map(|cause| (topic(&cause.differences), cause.differences))
        .into_group_map();
    let mut topics = Vec::new();
    for (topic, causes) in by_topic {
        let alike = causes
            .into_iter()
            .flatten()
            .into_group_map_by(|it| (it.delta.digest, it.waiver.as_ref()));
        let mut entries = Vec::from_iter(
            alike
                .into_values()
                .map(|differences| Entry::new(differences, held)),
        );
        entries.sort_by_key(|entry| {
            (
                entry.rank(),
                Reverse(entry.differences.len()),
                &entry.first().step.address,
            )
        });
        topics.push((topic, entries));
    }
    topics.sort_by_key(|(topic, entries)| (entries[0].rank(), *topic));
    topics
}

/// Each upgrade with its title, the worst and the widest first.
pub(super) fn upgrades<'a>(
    outcomes: &'a Outcomes<'a>,
    held: &Held<'a>,
) -> Vec<(String, Entry<'a>)> {
    let titled = outcomes
        .differences()
        .filter_map(|it| Some(((it.upgrade()?, it.waiver.as_ref()), it)));
    let groups = titled.into_group_map().into_iter();
    let mut upgrades = Vec::from_iter(
        groups.map(|((title, _), differences)| (title, Entry::new(differences, held))),
    );
    upgrades.sort_by_cached_key(|(title, entry)| {
        let first = entry.first();
        (
            first.is_waived(),
            Reverse(entry.severity()),
            Reverse(entry.differences.len()),
            Reverse(entry.brought.subjects.len()),
            title.clone(),
            &first.step.address,
        )
    });
    upgrades
}

fn topic<'a>(cause: &[&'a Difference<'a>]) -> Topic<'a> {
    let (resource, item) = (&cause[0].step.resource, &cause[0].step.item);
    let is_of_one_step = cause
        .iter()
        .all(|it| (&it.step.resource, &it.step.item) == (resource, item));
    if is_of_one_step && cause[0].delta.element.is_none() && !muster_baseline::holds(resource) {
        Topic::Step(resource, item)
    } else {
        Topic::Subject(cause[0].subject())
    }
}

impl<'a> Entry<'a> {
    fn new(mut differences: Vec<&'a Difference<'a>>, held: &Held<'a>) -> Self {
        differences.sort_by_key(|difference| &difference.step.address);
        Self {
            brought: held.by(&differences),
            differences,
        }
    }

    pub(super) fn rank(&self) -> impl Ord + use<> {
        let worst = self.differences.iter().map(|it| it.rank()).min();
        (self.first().is_waived(), Reverse(self.severity()), worst)
    }

    pub(super) fn severity(&self) -> Severity {
        let own = self.differences.iter().map(|it| it.severity());
        let held = (!self.brought.high.is_empty()).then_some(Severity::High);
        own.chain(held).max().unwrap_or_default()
    }

    /// Why it is not explained, when it changed, and who may have done it.
    pub(super) fn notes(&self, audience: Audience, brevity: Brevity) -> Vec<String> {
        let on_each_host = self.differences.iter().unique_by(|it| it.step.host_name());
        let all = Vec::from_iter(on_each_host.map(|it| (it.step.host_name(), it.evidence())));
        let all = Vec::from_iter(all.iter().map(|(host, evidence)| (*host, evidence)));
        evidence::notes(&all, audience, if brevity.verbose { usize::MAX } else { 1 })
    }

    pub(super) fn brought_lines(&self, brevity: Brevity) -> Vec<String> {
        self.brought
            .lines(if brevity.verbose { usize::MAX } else { 3 })
    }

    /// The one whose lines are shown.
    pub(super) fn first(&self) -> &'a Difference<'a> {
        self.differences[0]
    }

    pub(super) fn hosts(&self) -> Vec<&'a str> {
        hosts(self.differences.iter().map(|difference| difference.step))
    }

    /// What it is listed under: an address or a subject.
    pub(super) fn title(&self, topic: Topic<'_>) -> String {
        match (topic, &self.differences[..]) {
            (Topic::Subject(subject), _) => subject.to_owned(),
            (Topic::Step(..), [only]) => only.step.address.to_string(),
            (Topic::Step(..), _) => self.first().step.shared_address(),
        }
    }

    /// Its subjects, where its title does not say them and they may be shown.
    pub(super) fn subjects(&self, topic: Topic<'_>) -> Vec<&'a str> {
        let subjects = self
            .differences
            .iter()
            .filter_map(|difference| difference.delta.subject.as_ref());
        match topic {
            Topic::Step(..) => subjects.map(|subject| subject.as_str()).unique().collect(),
            Topic::Subject(_) => Vec::new(),
        }
    }

    pub(super) fn rare_values(&self) -> Option<String> {
        let values = self
            .differences
            .iter()
            .filter_map(|it| Some((it.delta.variant.as_ref()?, it.step.host_name())));
        words::rare_values(&variants(values))
    }
}

pub(super) fn verb(delta: &Delta) -> String {
    words::verb(delta.change, delta.is_gone())
}
