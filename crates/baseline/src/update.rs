//! Brings a baseline in line with an inventory and a watch file. The first recording is an update of an empty one.
//!
//! Hosts are read in batches. Each step of a batch stores a guess, which is what a like host had. So only what
//! differs from that travels, and memory does not grow with the fleet.

mod merge;
mod plan;
mod unattended;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use muster_drift::kinds::ENTRIES;
use muster_drift::{Groups, Outcome, Outcomes};
use muster_proto::{Attributes, JobResult, Unread};
use muster_state::{Compiled, Rule, SshConfigs};
use prost::Message;
use serde_json::Value;

use crate::compile::Builder;
use crate::entry::Entry;
use crate::log::{Action, Author, Changes, LogChange, LogEntry};
use crate::model::{Baseline, Record};
use crate::objects::Elements;

pub use unattended::Turnover;

/// A fleet of up to this many is read at once.
const SMALL_FLEET: usize = 32;
/// The first hosts send all that they have. Later ones send what differs, so batches grow while answers stay small.
const FIRST_BATCH: usize = 8;
const BATCH_GROWTH: usize = 8;
const MAX_BATCH: usize = 1000;
const BATCH_BYTES: usize = 16 << 20;

pub struct Update {
    baseline: Baseline,
    /// The next comes last.
    pending: Vec<Task>,
    /// Those of the batch that is being read, with the guess for each of their entries.
    reading: Vec<(Task, Vec<Elements>)>,
    /// How many hosts the next batch takes, once one has been read.
    batch_size: Option<usize>,
    /// Whether a host is read again for values that it had no tool for.
    retries_values: bool,
    /// The records that it has added, by the position of their host.
    added: Vec<(usize, Arc<Entry>)>,
    turnover: Turnover,
    changes: Changes,
    summary: Summary,
    pub warnings: Vec<String>,
}

/// A host that has to be read.
struct Task {
    position: usize,
    is_new: bool,
    /// All that it is to be watched for.
    wanted: Arc<[Arc<Entry>]>,
    /// Those that have no whole record yet.
    lacking: Vec<Arc<Entry>>,
    /// Why it cannot be logged in to.
    refusal: Option<Unread>,
}

#[derive(Default)]
pub struct Summary {
    /// How many steps were read, on how many hosts.
    pub steps: usize,
    pub hosts: usize,
    pub changes: Vec<LogChange>,
    /// Of the hosts that were to be read, those that the baseline still lacks something of.
    pub with_gaps: Vec<String>,
    /// The hosts on which something differs from its record, which has been left as it was.
    pub with_drift: BTreeSet<String>,
    /// Files whose content was asked for, and that are stored by their hash alone.
    pub without_content: BTreeSet<String>,
}

impl Update {
    pub fn pending_hosts(&self) -> usize {
        self.pending.len()
    }

    /// The run that reads the next hosts. Its outcomes go to `absorb`, and its results to `pace`.
    pub fn next_batch(&mut self, rules: &[Rule], ssh_configs: SshConfigs<'_>) -> Compiled {
        let table = self.baseline.table();
        let mut builder = Builder::new(rules, Some(&Groups::new(&table)), ssh_configs);
        let first_size = if self.pending.len() <= SMALL_FLEET {
            SMALL_FLEET
        } else {
            FIRST_BATCH
        };
        let size = *self.batch_size.get_or_insert(first_size);
        let first = self.pending.len().saturating_sub(size);
        for task in self.pending.drain(first..).rev() {
            let Baseline { hosts, store, .. } = &mut self.baseline;
            let host = &hosts[task.position];
            let mut steps = Vec::new();
            let mut guesses = Vec::new();
            for entry in &task.lacking {
                let key = entry.key();
                let guess = host
                    .record(&key)
                    .map_or_else(|| store.guess(&key), |record| record.elements.clone());
                let mut step = entry.step(&host.name, false);
                builder.describe_collection(&mut step, entry, &guess, &[]);
                steps.push(step);
                guesses.push(guess);
            }
            match &task.refusal {
                Some(unread) => steps
                    .into_iter()
                    .for_each(|step| builder.settle(step, unread.clone())),
                None => builder.add_host(&host.ssh, steps),
            }
            self.reading.push((task, guesses));
        }
        builder.finish()
    }

    pub fn pace(&mut self, results: &[JobResult]) {
        let bytes: usize = results.iter().map(Message::encoded_len).sum();
        let affordable = BATCH_BYTES.saturating_mul(results.len().max(1)) / bytes.max(1);
        let grown = self.batch_size.unwrap_or(FIRST_BATCH) * BATCH_GROWTH;
        self.batch_size = Some(affordable.clamp(FIRST_BATCH, MAX_BATCH).min(grown));
    }

    pub fn absorb(&mut self, outcomes: &Outcomes<'_>) {
        for (task, guesses) in std::mem::take(&mut self.reading) {
            let name = self.baseline.hosts[task.position].name.clone();
            let mut records = Vec::new();
            for (entry, guess) in task.lacking.iter().zip(&guesses) {
                let outcome = outcomes.of_step(&entry.step(&name, false).address);
                if let Some(outcome) = outcome.filter(|it| it.is_answered()) {
                    let patch = match outcomes.refreshed(outcome).remove(ENTRIES) {
                        Some(Some(Value::Object(patch))) => patch,
                        None => Attributes::new(),
                        Some(_) => continue,
                    };
                    records.extend(self.record(&task, entry, guess, patch, outcome));
                }
            }
            self.summary.steps += records.len();
            self.summary.hosts += usize::from(!records.is_empty());
            self.conclude(&task, records);
        }
    }

    /// None if nothing of the entry was read.
    fn record(
        &mut self,
        task: &Task,
        entry: &Arc<Entry>,
        guess: &Elements,
        patch: Attributes,
        outcome: &Outcome<'_>,
    ) -> Option<Record> {
        let gaps = outcome
            .gaps
            .iter()
            .filter_map(|gap| gap.element.as_ref()?.as_str().split_once(':'));
        let mut unread = Vec::from_iter(gaps.map(|(_, name)| name.to_owned()));
        if entry.single().is_some() && !unread.is_empty() {
            return None;
        }
        if entry.settings.keep_content {
            let bare = patch
                .iter()
                .filter(|(_, it)| it["sha256"].is_string() && it["content"].is_null());
            self.summary
                .without_content
                .extend(bare.map(|(name, _)| name.clone()));
        }
        let Baseline { hosts, store, .. } = &mut self.baseline;
        let host = &hosts[task.position];
        let key = entry.key();
        let earlier = Vec::from_iter(
            host.records
                .iter()
                .filter(|it| merge::overlap(&it.entry, entry)),
        );
        let elements = if earlier.is_empty() {
            store.patched(key.clone(), guess, patch)
        } else {
            let mut found = guess.to_map();
            muster_proto::apply_patch(&mut found, patch);
            let merged = merge::merge(entry, found, &unread, &earlier);
            if merged.has_drift {
                self.summary.with_drift.insert(host.name.clone());
            }
            // What was recorded in full before is no gap now.
            unread.retain(|path| !merge::was_read(entry, path, &earlier));
            store.add(key.clone(), merged.elements)
        };
        let mut record = Record {
            entry: entry.clone(),
            was_absent: false,
            elements,
            unread,
        };
        record.was_absent = host
            .record(&key)
            .map_or_else(|| record.is_of_absent_path(), |old| old.was_absent);
        Some(record)
    }

    /// Gives a host its new records, and drops those that are not wanted any more.
    fn conclude(&mut self, task: &Task, read: Vec<Record>) {
        let host = &mut self.baseline.hosts[task.position];
        let is_all_read =
            read.len() == task.lacking.len() && read.iter().all(|it| it.unread.is_empty());
        let mut note = |what: String| {
            self.changes
                .add(&host.name, if task.is_new { "added".into() } else { what })
        };
        let describe = |entry: &Entry| format!("{} {}", entry.list.key(), entry.name);
        let mut records = std::mem::take(&mut host.records);
        let positions =
            HashMap::<_, _>::from_iter(records.iter().map(|it| it.entry.key()).zip(0..));
        for record in read {
            let Some(&position) = positions.get(&record.entry.key()) else {
                note(format!("now watched: {}", describe(&record.entry)));
                self.added.push((task.position, record.entry.clone()));
                records.push(record);
                continue;
            };
            let old = &records[position];
            if old.entry != record.entry {
                note(format!("settings changed: {}", describe(&record.entry)));
            } else if old.unread != record.unread
                || old.elements.to_map() != record.elements.to_map()
            {
                note("missing values recorded".into());
            }
            records[position] = record;
        }
        let wanted = HashSet::<&Entry>::from_iter(task.wanted.iter().map(Arc::as_ref));
        let whole = records
            .iter()
            .filter(|it| wanted.contains(&*it.entry) && it.unread.is_empty());
        let has_gap = whole.count() < wanted.len() || (host.has_gap && !is_all_read);
        // An old record shows drift in what its successor will cover, so it stays until that is whole.
        for record in records.extract_if(.., |it| !has_gap && !wanted.contains(&*it.entry)) {
            note(format!("no longer watched: {}", describe(&record.entry)));
        }
        if task.is_new || has_gap != host.has_gap {
            note(if has_gap { "has a gap" } else { "gap closed" }.into());
        }
        if has_gap {
            self.summary.with_gaps.push(host.name.clone());
        }
        records.shrink_to_fit();
        host.records = records;
        host.has_gap = has_gap;
    }

    /// The baseline, if the update has changed it.
    pub fn finish(self, author: Author) -> (Option<Baseline>, Summary) {
        let (baseline, summary) = self.into_baseline(author);
        ((!summary.changes.is_empty()).then_some(baseline), summary)
    }

    fn into_baseline(self, author: Author) -> (Baseline, Summary) {
        let Self {
            mut baseline,
            changes,
            mut summary,
            ..
        } = self;
        if !changes.is_empty() {
            let action = if baseline.serial == 0 {
                Action::Recorded
            } else {
                Action::Updated
            };
            let entry = LogEntry::new(baseline.next_serial(), action, author, changes);
            summary.changes.clone_from(&entry.changes);
            baseline.log.push(entry);
        }
        (baseline, summary)
    }
}
