//! The log and the vote. One task writes them in order, so that a slow disk holds up no heartbeat.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use openraft::RaftLogReader;
use openraft::storage::{IOFlushed, LogState, RaftLogStorage};
use prost::Message;
use redb::Durability;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::Types;
use super::convert::{Entry, LogId, Vote};
use super::database::{COMMITTED, Database, MARKS, PURGED, VOTE, Writer};
use super::marks::Marks;
use crate::wire;

/// How much of the log goes into one message to a follower.
const APPEND_BYTES: usize = 1 << 20;
const MAX_BATCH: usize = 256;

#[derive(Clone)]
pub(super) struct Log {
    database: Database,
    pub marks: Arc<Marks>,
    queue: mpsc::UnboundedSender<Write>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    /// Appended, and not on disk yet.
    unwritten: BTreeMap<u64, wire::Entry>,
    committed: Option<LogId>,
    /// How long the last two synced writes took, and when the one under way began.
    sync_times: [Duration; 2],
    syncing_since: Option<Instant>,
    failure: Option<String>,
}

struct Write {
    change: Change,
    waiter: Option<Waiter>,
}

enum Change {
    Append(Vec<wire::Entry>),
    Vote(wire::Vote),
    /// Not synced by itself: losing it only means learning it again from a leader.
    Committed(wire::LogId),
    TruncateFrom(u64),
    Purge(wire::LogId),
    /// Only the marks, which every synced write stores.
    Marks,
}

enum Waiter {
    Raft(IOFlushed<Types>),
    Caller(oneshot::Sender<io::Result<()>>),
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Log {
    pub(super) fn open(database: Database, own_id: u64) -> io::Result<Self> {
        let marks = Arc::new(Marks::new(
            own_id,
            database.value(MARKS)?.unwrap_or_default(),
        ));
        let progress = Arc::new(Mutex::new(Progress {
            committed: database.value::<wire::LogId>(COMMITTED)?.map(Into::into),
            ..Progress::default()
        }));
        let (queue, writes) = mpsc::unbounded_channel();
        tokio::spawn(keep_writing(
            database.clone(),
            marks.clone(),
            progress.clone(),
            writes,
        ));
        Ok(Self {
            database,
            marks,
            queue,
            progress,
        })
    }

    /// Why a write failed. None follows it.
    pub(super) fn failure(&self) -> Option<String> {
        lock(&self.progress).failure.clone()
    }

    /// How long the disk takes now. One slow write does not count, unless it is still under way.
    pub(super) fn sync_time(&self) -> Duration {
        let progress = lock(&self.progress);
        let [earlier, last] = progress.sync_times;
        let so_far = progress.syncing_since.map(|since| since.elapsed());
        earlier.min(last).max(so_far.unwrap_or_default())
    }

    pub(super) async fn save_marks(&self) -> io::Result<()> {
        self.write(Change::Marks).await
    }

    fn enqueue(&self, change: Change, waiter: Option<Waiter>) -> io::Result<()> {
        self.queue
            .send(Write { change, waiter })
            .map_err(io::Error::other)
    }

    async fn write(&self, change: Change) -> io::Result<()> {
        let (done, outcome) = oneshot::channel();
        self.enqueue(change, Some(Waiter::Caller(done)))?;
        outcome.await.map_err(io::Error::other)?
    }

    /// Stops after the entry that reaches `max_bytes`.
    fn read(&self, range: impl RangeBounds<u64>, max_bytes: usize) -> io::Result<Vec<Entry>> {
        // Taken first, so that an entry that is written meanwhile is in one of the two.
        let unwritten: Vec<(u64, wire::Entry)> = lock(&self.progress)
            .unwritten
            .iter()
            .filter(|(index, _)| range.contains(index))
            .map(|(&index, entry)| (index, entry.clone()))
            .collect();
        let end = unwritten
            .first()
            .map_or(range.end_bound().cloned(), |(first, _)| {
                Bound::Excluded(*first)
            });
        let mut entries = self
            .database
            .entries((range.start_bound().cloned(), end), max_bytes)?;
        let mut bytes: usize = entries.iter().map(Message::encoded_len).sum();
        for (index, entry) in unwritten {
            let follows = entries
                .last()
                .is_none_or(|last| last.id.unwrap_or_default().index + 1 == index);
            if bytes >= max_bytes || !follows {
                break;
            }
            bytes += entry.encoded_len();
            entries.push(entry);
        }
        entries.into_iter().map(Entry::try_from).collect()
    }
}

/// All that has piled up during one transaction goes into the next.
async fn keep_writing(
    database: Database,
    marks: Arc<Marks>,
    progress: Arc<Mutex<Progress>>,
    mut queue: mpsc::UnboundedReceiver<Write>,
) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let (changes, waiters): (Vec<_>, Vec<_>) =
            batch.drain(..).map(|it| (it.change, it.waiter)).unzip();
        let failure = lock(&progress).failure.clone();
        let outcome = match failure {
            Some(failure) => Err(failure),
            None => store(&database, &marks, &progress, changes)
                .await
                .map_err(|error| error.to_string()),
        };
        lock(&progress).failure = outcome.clone().err();
        for waiter in waiters.into_iter().flatten() {
            let outcome = outcome.clone().map_err(io::Error::other);
            match waiter {
                Waiter::Raft(flushed) => flushed.io_completed(outcome),
                Waiter::Caller(done) => _ = done.send(outcome),
            }
        }
    }
}

async fn store(
    database: &Database,
    marks: &Marks,
    progress: &Mutex<Progress>,
    changes: Vec<Change>,
) -> io::Result<()> {
    let apply = |changes: &[Change], writer: &Writer<'_>| {
        changes.iter().try_for_each(|change| change.apply(writer))
    };
    if changes.iter().all(|it| matches!(it, Change::Committed(_))) {
        let write = move |database: &Database| {
            database.write_with(Durability::None, |writer| apply(&changes, &writer))
        };
        return database.in_background(write).await;
    }

    let (next, started) = (marks.next(), Instant::now());
    lock(progress).syncing_since = Some(started);
    let write = move |database: &Database| {
        database.write(|writer| {
            apply(&changes, &writer)?;
            writer.set(MARKS, &next)
        })?;
        Ok((changes, next))
    };
    let (changes, stored) = database.in_background(write).await?;
    marks.confirm(&stored);

    let mut progress = lock(progress);
    progress.syncing_since = None;
    progress.sync_times = [progress.sync_times[1], started.elapsed()];
    for change in changes {
        if let Change::Append(entries) = change {
            for entry in entries {
                progress
                    .unwritten
                    .remove(&entry.id.unwrap_or_default().index);
            }
        }
    }
    Ok(())
}

impl Change {
    fn apply(&self, writer: &Writer<'_>) -> io::Result<()> {
        match self {
            Self::Append(entries) => writer.append(entries),
            Self::Vote(vote) => writer.set(VOTE, vote),
            Self::Committed(id) => writer.set(COMMITTED, id),
            Self::TruncateFrom(index) => writer.remove_entries(*index..),
            Self::Purge(last) => {
                writer.set(PURGED, last)?;
                writer.remove_entries(..=last.index)
            }
            Self::Marks => Ok(()),
        }
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.read(range, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, APPEND_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.database.value::<wire::Vote>(VOTE)?.map(Into::into))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let unwritten = lock(&self.progress)
            .unwritten
            .values()
            .next_back()
            .and_then(|entry| entry.id);
        let written = self.database.last_entry()?.and_then(|entry| entry.id);
        let purged = self.database.value::<wire::LogId>(PURGED)?;
        Ok(LogState {
            last_purged_log_id: purged.map(Into::into),
            last_log_id: unwritten.or(written).or(purged).map(Into::into),
        })
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(Change::Vote((*vote).into())).await
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        lock(&self.progress).committed = committed;
        committed.map_or(Ok(()), |id| {
            self.enqueue(Change::Committed(id.into()), None)
        })
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(lock(&self.progress).committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let entries: Vec<wire::Entry> = entries.into_iter().map(Into::into).collect();
        let by_index = entries
            .iter()
            .map(|entry| (entry.id.unwrap_or_default().index, entry.clone()));
        lock(&self.progress).unwritten.extend(by_index);
        self.enqueue(Change::Append(entries), Some(Waiter::Raft(flushed)))
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        self.write(Change::TruncateFrom(last_kept.map_or(0, |id| id.index + 1)))
            .await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.write(Change::Purge(last.into())).await
    }
}
