//! The report in a terminal.

use std::collections::HashMap;

use itertools::Itertools;
use muster_drift::waiver::explain;
use muster_drift::words::{count, shorten};
use muster_drift::{Audience, Brought, LineKind, Outcome};
use muster_proto::{ChangeKind, Severity, Step};

use super::entries::{self, Entry, MAX_LINE_CHARS, MAX_LINES, Topic};
use super::{Report, hosts, left_out, upgrades};
use crate::render::terminal::{Brevity, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};

const MAX_TOPICS: usize = 200;
const MAX_ENTRIES: usize = 5;

impl Report<'_> {
    pub(crate) fn text(&self, brevity: Brevity) -> Page {
        let mut page = Page::default();
        for caveat in self.caveats() {
            page.line(RED.bold(), caveat);
        }
        if let Some((style, headline)) = self.headline() {
            page.line(style, headline);
        }
        self.write_drift(&mut page, brevity);
        self.write_out_of_sync(&mut page, brevity);
        self.write_unread(&mut page, brevity);
        page.gap();
        self.write_coverage(&mut page);
        for (sentence, command) in self.remedies() {
            page.gap();
            page.line(PLAIN, sentence);
            page.line(CYAN, format!("  {command}"));
        }
        page
    }

    pub(crate) fn write_drift(&self, page: &mut Page, brevity: Brevity) {
        let (topics, crowds) = self.unexplained(brevity);
        let upgrades = entries::upgrades(self.outcomes, &self.held);
        if !topics.is_empty() || !crowds.is_empty() {
            page.heading(if upgrades.is_empty() {
                "Hosts"
            } else {
                "Not explained by an upgrade"
            });
            self.write_topics(page, &topics, brevity);
        }
        for crowd in crowds {
            page.line(YELLOW, format!("  ~ {}", crowd.summary));
            page.line(
                DIM,
                format!(
                    "      {}; no package lists them, and --verbose shows each",
                    brevity.names(&crowd.hosts)
                ),
            );
        }
        upgrades::write(page, &upgrades, brevity, |entry| {
            let first = entry.first();
            let peers = self
                .outcomes
                .steps
                .iter()
                .filter(|outcome| step_key(outcome.step) == step_key(first.step));
            unchanged_on(
                Topic::Subject(first.subject()),
                entry,
                &Vec::from_iter(peers),
                brevity,
            )
        });
    }

    fn write_topics(
        &self,
        page: &mut Page,
        topics: &[(Topic<'_>, Vec<Entry<'_>>)],
        brevity: Brevity,
    ) {
        let by_step: HashMap<_, _> = self
            .outcomes
            .steps
            .iter()
            .into_group_map_by(|outcome| step_key(outcome.step));
        let (shown, hidden) = brevity.cut(topics, MAX_TOPICS);
        for (topic, entries) in shown {
            let differences = entries.iter().flat_map(|entry| &entry.differences);
            let steps = differences
                .map(|difference| step_key(difference.step))
                .unique();
            let peers = Vec::from_iter(steps.flat_map(|step| by_step[&step].iter().copied()));
            write_topic(page, *topic, entries, &peers, brevity);
        }
        if !hidden.is_empty() {
            let rest = count(
                hidden.iter().map(|(_, entries)| entries.len()).sum(),
                "more change",
            );
            page.line(
                YELLOW,
                format!("  and {rest}, none of higher severity; --verbose lists all"),
            );
        }
    }

    fn write_out_of_sync(&self, page: &mut Page, brevity: Brevity) {
        let groups = self
            .out_of_sync()
            .into_group_map_by(|step| (step_key(step), &step.out_of_sync));
        if !groups.is_empty() {
            page.heading("Already out of sync in the state (not counted as drift)");
        }
        for ((_, reason), steps) in groups.into_iter().sorted_by_key(|(key, _)| *key) {
            if let [only] = steps[..] {
                page.line(PLAIN, format!("  ! {}  {reason}", only.address));
                continue;
            }
            let address = steps[0].shared_address();
            let hosts = hosts(steps);
            page.line(
                PLAIN,
                format!("  ! {address}  {reason}, on {}", count(hosts.len(), "host")),
            );
            page.line(DIM, format!("      {}", brevity.names(&hosts)));
        }
    }

    pub(crate) fn write_unread(&self, page: &mut Page, brevity: Brevity) {
        for block in self.unread_blocks(brevity) {
            block.write(page);
        }
        for (&(agent, reason), missed) in &self.outcomes.missed_by {
            let hosts = Vec::from_iter(missed.iter().copied());
            let (failure, advice) = muster_drift::words::agent_fault(agent, reason, hosts.len());
            page.gap();
            page.line(YELLOW.bold(), format!("Warning: {failure}"));
            page.line(
                PLAIN,
                format!(
                    "  Another agent of its zone read them: {}",
                    brevity.names(&hosts)
                ),
            );
            page.line(PLAIN, format!("  {advice}"));
        }
    }

    pub(crate) fn write_coverage(&self, page: &mut Page) {
        page.line(PLAIN, self.coverage());
        if let Some(left_out) = left_out(&self.state) {
            page.line(DIM, left_out);
        }
    }
}

/// The same for a step on all its hosts.
fn step_key(step: &Step) -> (&str, &str) {
    (&step.resource, &step.item)
}

/// `peers` are all instances of the steps that the entries are about.
fn write_topic(
    page: &mut Page,
    topic: Topic<'_>,
    entries: &[Entry<'_>],
    peers: &[&Outcome<'_>],
    brevity: Brevity,
) {
    let all_hosts = hosts(peers.iter().map(|outcome| outcome.step));
    let (shown, hidden) = brevity.cut(entries, MAX_ENTRIES);
    for entry in shown {
        write_entry(page, topic, entry, all_hosts.len(), brevity);
    }
    if !hidden.is_empty() {
        let rest = Entry {
            differences: hidden
                .iter()
                .flat_map(|entry| entry.differences.clone())
                .collect(),
            brought: Brought::default(),
        };
        let others = rest.hosts();
        page.line(
            YELLOW,
            format!(
                "  ~ {}  drifted in other ways on {}",
                rest.title(topic),
                count(others.len(), "host")
            ),
        );
        page.line(
            DIM,
            format!("      {}; --verbose shows each", brevity.names(&others)),
        );
    }

    if let Some(unchanged) = unchanged_on(topic, &entries[0], peers, brevity) {
        page.line(DIM, format!("    {unchanged}"));
    }
}

/// When most hosts changed, those that did not are the outliers.
fn unchanged_on(
    topic: Topic<'_>,
    commonest: &Entry<'_>,
    peers: &[&Outcome<'_>],
    brevity: Brevity,
) -> Option<String> {
    let is_unchanged = |outcome: &&&Outcome<'_>| {
        let differs = match topic {
            Topic::Step(..) => outcome.has_drift(),
            Topic::Subject(subject) => outcome.differences.iter().any(|it| it.subject() == subject),
        };
        outcome.is_read() && !differs
    };
    let unchanged = hosts(
        peers
            .iter()
            .filter(is_unchanged)
            .map(|outcome| outcome.step),
    );
    let are_few = !unchanged.is_empty() && commonest.hosts().len() > unchanged.len();
    are_few.then(|| format!("unchanged on {}", brevity.names(&unchanged)))
}

fn write_entry(
    page: &mut Page,
    topic: Topic<'_>,
    entry: &Entry<'_>,
    total: usize,
    brevity: Brevity,
) {
    let first = entry.first();
    let (style, sign) = match first.delta.change {
        ChangeKind::Added => (YELLOW, '+'),
        ChangeKind::Changed => (YELLOW, '~'),
        ChangeKind::Removed => (RED, '-'),
    };
    let style = if first.is_waived() { CYAN } else { style };
    let verb = entries::verb(&first.delta);
    let severity = if entry.severity() == Severity::High {
        "  (high severity)"
    } else {
        ""
    };
    let title = entry.title(topic);
    let names = entry.hosts();
    match (topic, &names[..]) {
        (Topic::Step(..), _) if entry.differences.len() == 1 || brevity.verbose => {
            for difference in &entry.differences {
                page.line(
                    style,
                    format!("  {sign} {}  {verb}{severity}", difference.step.address),
                );
            }
        }
        (_, [only]) => page.line(
            style,
            format!("  {sign} {title}  {verb} on {only}{severity}"),
        ),
        _ => {
            let on = count(names.len(), "host");
            page.line(
                style,
                format!("  {sign} {title}  {verb} on {on} of {total}{severity}"),
            );
            page.line(DIM, format!("      {}", brevity.names(&names)));
        }
    }
    let subjects = entry.subjects(topic);
    if !subjects.is_empty() {
        page.line(DIM, format!("      {}", brevity.names(&subjects)));
    }
    if let Some(note) = &first.waiver {
        page.line(style, format!("      {}", explain(note)));
    }

    let most = if brevity.verbose {
        usize::MAX
    } else {
        MAX_LINE_CHARS
    };
    let lines = first.delta.lines(Audience::Trusted);
    let (shown, hidden) = brevity.cut(&lines, MAX_LINES);
    for line in shown {
        let style = match line.kind {
            LineKind::Statement | LineKind::Label | LineKind::Context => PLAIN,
            LineKind::Removed | LineKind::Expected => RED,
            LineKind::Added | LineKind::Found => GREEN,
            LineKind::Position => CYAN,
        };
        page.line(style, format!("      {}", shorten(&line.to_string(), most)));
    }
    if !hidden.is_empty() {
        page.line(
            DIM,
            format!(
                "      and {} more; --verbose shows them",
                count(hidden.len(), "line")
            ),
        );
    }
    if let Some(rare) = entry.rare_values() {
        page.line(YELLOW, format!("      {rare}"));
    }
    for note in entry
        .brought_lines(brevity)
        .into_iter()
        .chain(entry.notes(Audience::Trusted, brevity))
    {
        page.line(PLAIN, format!("      {}", shorten(&note, most)));
    }
    // `muster accept` selects by it.
    if muster_baseline::holds(&first.step.resource) {
        page.line(DIM, format!("      cause {}", first.delta.cause));
    }
}
