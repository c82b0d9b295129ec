//! Where in a journal each host and each cause turns up. Every controller builds its own, in memory.

use std::collections::HashMap;

use indexmap::IndexSet;
use muster_drift::Audience;
use muster_drift::words::shorten;
use muster_proto::{CauseRecord, DiffLine, DifferenceRecord, History, HostRecord};
use roaring::RoaringBitmap;

use super::Journal;
use crate::history::causes::public_lines;
use crate::history::view::{self, Ending, Gravity, Status};

/// Of the lines of a cause that has ended, so much can be searched.
const MAX_SEARCHED_CHARS: usize = 300;

#[derive(Clone, Default)]
pub(super) struct Index {
    /// The position of the last page that it has seen, and how many entries that had.
    seen: (usize, usize),
    /// The names and the ids of hosts.
    keys: IndexSet<Box<str>>,
    /// For each of those, the positions of its pages.
    pages_by_key: Vec<Vec<u32>>,
    causes: HashMap<String, Box<EndedCause>>,
}

/// A cause that has ended on at least one host.
#[derive(Clone, Default)]
pub(crate) struct EndedCause {
    /// Those with its differences, and the latest with its record.
    pub(super) pages: Vec<u32>,
    pub(super) record_page: u32,
    pub gravity: Gravity,
    /// Its step, its subject and its first lines; and lines that not everyone may see.
    public_text: String,
    private_text: String,
    /// Those that a package's change holds count only if there are no others.
    ending: Option<Ending>,
    /// Positions among the keys.
    hosts: RoaringBitmap,
}

fn note_page(pages: &mut Vec<u32>, position: u32) {
    if pages.last() != Some(&position) {
        pages.push(position);
    }
}

impl Index {
    pub(super) fn last_page(&self) -> usize {
        self.seen.0
    }

    /// Pages come in their order. The last one may come again, with more entries.
    pub(super) fn add_page(&mut self, position: usize, entries: &[History]) {
        let known = if position == self.seen.0 {
            self.seen.1
        } else {
            0
        };
        self.seen = (position, entries.len());
        let position = position as u32;
        for entry in entries.iter().skip(known) {
            for host in &entry.hosts {
                let name = self.add_key(&host.name, position);
                if !host.id.is_empty() {
                    self.add_key(&host.id, position);
                }
                for record in &host.past {
                    let cause = self.causes.entry(record.cause.clone()).or_default();
                    note_page(&mut cause.pages, position);
                    cause.add(name, record);
                }
            }
            for (id, record) in &entry.causes {
                // Its differences may have expired.
                if let Some(cause) = self.causes.get_mut(id) {
                    cause.describe(record, position);
                }
            }
        }
    }

    fn add_key(&mut self, key: &str, position: u32) -> u32 {
        let (number, is_new) = self.keys.insert_full(key.into());
        if is_new {
            self.pages_by_key.push(Vec::new());
        }
        note_page(&mut self.pages_by_key[number], position);
        number as u32
    }

    pub(super) fn pages_of(&self, host: &HostRecord) -> impl Iterator<Item = u32> {
        let numbers = [&host.name, &host.id].map(|key| self.keys.get_index_of(key.as_str()));
        numbers
            .into_iter()
            .flatten()
            .flat_map(|number| &self.pages_by_key[number])
            .copied()
    }
}

impl EndedCause {
    fn add(&mut self, host: u32, record: &DifferenceRecord) {
        if self
            .ending
            .take_if(|ending| ending.is_held && !record.is_held)
            .is_some()
        {
            self.hosts.clear();
        }
        let ending = self.ending.get_or_insert_with(|| Ending {
            status: Status::of(record),
            is_held: record.is_held,
            explained_by: record.explained_by(),
            host_count: 0,
            first_seen_ms: record.first_seen_ms,
            ended_ms: 0,
        });
        if record.ended_ms >= ending.ended_ms {
            ending.status = Status::of(record);
        }
        if record.is_held == ending.is_held {
            ending.host_count += usize::from(self.hosts.insert(host));
            ending.first_seen_ms = ending.first_seen_ms.min(record.first_seen_ms);
            ending.ended_ms = ending.ended_ms.max(record.ended_ms);
            ending
                .explained_by
                .take_if(|_| record.explained_by().is_none());
        }
    }

    fn describe(&mut self, record: &CauseRecord, position: u32) {
        let text = |lines: &[DiffLine]| {
            let lines = Vec::from_iter(lines.iter().map(|line| line.text.as_str()));
            shorten(&lines.join("\n"), MAX_SEARCHED_CHARS)
        };
        self.record_page = position;
        self.gravity = view::gravity(record);
        self.public_text = [
            record.step.as_str(),
            &record.subject,
            &text(public_lines(record)),
        ]
        .join("\n");
        self.private_text = if record.is_public {
            String::new()
        } else {
            text(&record.lines)
        };
        self.hosts.optimize();
    }

    pub(crate) fn ending(&self) -> &Ending {
        self.ending.as_ref().expect("it was made for a difference")
    }
}

impl Journal {
    /// In no order. Some may be open again, or on other hosts.
    pub(crate) fn ended_causes(&self) -> impl Iterator<Item = (&String, &EndedCause)> {
        self.index.causes.iter().map(|(id, cause)| (id, &**cause))
    }

    pub(super) fn ended_cause(&self, id: &str) -> Option<&EndedCause> {
        self.index.causes.get(id).map(|cause| &**cause)
    }

    /// What a search looks in.
    pub(crate) fn texts<'a>(&'a self, cause: &'a EndedCause) -> impl Iterator<Item = &'a str> {
        let private = (self.audience == Audience::Trusted).then_some(cause.private_text.as_str());
        let hosts = cause
            .hosts
            .iter()
            .map(|number| &*self.index.keys[number as usize]);
        [cause.public_text.as_str()]
            .into_iter()
            .chain(private)
            .chain(hosts)
    }
}
