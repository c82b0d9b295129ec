//! Runs, their results, and their expiry.

use std::collections::HashSet;

use muster_proto::{RunPhase, RunSummary};

use super::{Ledger, Refusal, Reply};
use crate::store::jobs;
use crate::store::sealed::Sealed;
use crate::wire::{AddResults, Batch, Blob, EndRun, Expire, Run};

pub(crate) const MAX_LIVE_RUNS: usize = 64;
/// Ended runs are dropped, oldest first, while the chunks of all runs are larger.
const MAX_STORED_BYTES: usize = 1 << 30;
/// For this long a late comer is told that the token expired, and not that it is unknown.
const EXPIRED_TOKEN_MEMORY_MS: i64 = 7 * 24 * 3600 * 1000;

impl Run {
    pub(crate) fn summary(&self) -> RunSummary {
        self.summary.clone().unwrap_or_default()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.summary
            .as_ref()
            .is_some_and(|summary| summary.phase() == RunPhase::Running)
    }

    pub(crate) fn has_result(&self, job: u32) -> bool {
        self.answered
            .get(job as usize / 8)
            .is_some_and(|bits| bits >> (job % 8) & 1 == 1)
    }

    fn hashes(&self) -> impl Iterator<Item = &Vec<u8>> {
        let results = self.batches.iter().flat_map(|batch| &batch.results);
        self.manifest
            .iter()
            .chain(&self.known_results)
            .chain(results)
            .flat_map(|blob| &blob.chunks)
    }

    fn end_if_complete(&mut self, now_ms: i64) {
        if let Some(summary) = self
            .summary
            .as_mut()
            .filter(|summary| summary.hosts_answered == summary.hosts)
        {
            summary.set_phase(RunPhase::Complete);
            summary.ended_ms = now_ms;
        }
    }
}

impl Ledger {
    pub(crate) fn run(&self, id: u64) -> Result<&Run, Refusal> {
        self.records.runs.get(&id).ok_or(Refusal::NoRun(id))
    }

    pub(crate) fn live_runs(&self) -> usize {
        self.records
            .runs
            .values()
            .filter(|run| run.is_live())
            .count()
    }

    pub(crate) fn sealed(&self, blob: Option<&Blob>) -> Result<Vec<Sealed>, Refusal> {
        let hashes = blob.iter().flat_map(|blob| &blob.chunks);
        let chunks: Option<Vec<Sealed>> =
            hashes.map(|hash| self.chunks.get(hash).cloned()).collect();
        chunks.ok_or(Refusal::MissingChunks)
    }

    /// The ended runs that are beyond the newest `keep`, or beyond the room for them.
    pub(crate) fn surplus_runs(&self, keep: usize) -> Vec<u64> {
        let mut counted = HashSet::new();
        let mut bytes = 0;
        let awaited = self.awaited_runs();
        let ended = self
            .records
            .runs
            .iter()
            .rev()
            .filter(|(id, run)| !run.is_live() && !awaited.contains(id));
        let surplus = ended.enumerate().filter(|(newer, (_, run))| {
            let unseen = run.hashes().filter(|hash| counted.insert(*hash));
            bytes += unseen
                .filter_map(|hash| self.chunks.get(hash))
                .map(Sealed::size)
                .sum::<usize>();
            *newer >= keep || (*newer > 0 && bytes > MAX_STORED_BYTES)
        });
        surplus.map(|(_, (&id, _))| id).collect()
    }

    pub(super) fn start_run(&mut self, mut run: Run, now_ms: i64) -> Reply {
        let is_retry_of = |other: &Run| !run.request.is_empty() && other.request == run.request;
        if let Some((&id, _)) = self
            .records
            .runs
            .iter()
            .find(|(_, other)| is_retry_of(other))
        {
            return Ok(id);
        }
        if self.live_runs() >= MAX_LIVE_RUNS {
            return Err(Refusal::TooManyRuns {
                limit: MAX_LIVE_RUNS,
            });
        }
        self.ensure_stored(run.manifest.iter().chain(&run.known_results))?;
        let id = self.records.last_run + 1;
        let summary = run.summary.get_or_insert_default();
        summary.id = id;
        if run.check != 0 {
            self.attach_run(summary, run.check)?;
        }
        self.records.last_run = id;
        summary.started_ms = now_ms;
        run.answered = vec![0; summary.hosts.div_ceil(8) as usize];
        run.end_if_complete(now_ms);
        self.records.runs.insert(id, run);
        Ok(id)
    }

    /// The first result of a job wins: a batch that holds a second one is refused whole.
    pub(super) fn add_results(&mut self, batch: AddResults, now_ms: i64) -> Reply {
        self.ensure_stored(&batch.results)?;
        let answered = [batch.hosts, jobs::decode(&batch.unchanged)].concat();
        let Some(run) = self
            .records
            .runs
            .get_mut(&batch.run)
            .filter(|run| run.is_live())
        else {
            return Ok(0);
        };
        let jobs = run.summary.as_ref().map_or(0, |summary| summary.hosts);
        let mut seen = HashSet::new();
        if answered
            .iter()
            .any(|&job| job >= jobs || run.has_result(job) || !seen.insert(job))
        {
            return Err(Refusal::SecondResult);
        }
        for &job in &answered {
            run.answered[job as usize / 8] |= 1 << (job % 8);
        }
        let count = answered.len() as u32;
        let summary = run.summary.get_or_insert_default();
        summary.hosts_answered += count;
        if !summary.is_recording {
            summary.steps_drifted += batch.steps_drifted;
        }
        summary.steps_unread += batch.steps_unread;
        run.batches.push(Batch {
            results: batch.results,
            count,
            unchanged: batch.unchanged,
        });
        run.end_if_complete(now_ms);
        Ok(0)
    }

    pub(super) fn end_run(&mut self, end: EndRun, now_ms: i64) -> Reply {
        if let Some(run) = self
            .records
            .runs
            .get_mut(&end.run)
            .filter(|run| run.is_live())
        {
            let summary = run.summary.get_or_insert_default();
            summary.phase = end.phase;
            summary.ended_ms = now_ms;
        }
        Ok(0)
    }

    pub(super) fn expire(&mut self, expire: &Expire, now_ms: i64) -> Reply {
        self.records.runs.retain(|id, _| !expire.runs.contains(id));
        self.records
            .tokens
            .retain(|token| now_ms < token.expires_ms + EXPIRED_TOKEN_MEMORY_MS);
        self.records
            .removed_projects
            .retain(|_, project| project.removed_ms >= expire.removed_before_ms);
        let others = self
            .project_blobs()
            .chain(self.event_blobs())
            .flat_map(|blob| &blob.chunks);
        let in_use = self
            .records
            .runs
            .values()
            .flat_map(Run::hashes)
            .chain(others);
        let in_use: HashSet<Vec<u8>> = in_use.cloned().collect();
        self.chunks.retain(|hash, _| in_use.contains(hash));
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::command::Change;
    use crate::wire::{Chunk, Command};

    fn apply(ledger: &mut Ledger, change: Change) -> Reply {
        ledger.apply(Command {
            change: Some(change),
            ..Command::default()
        })
    }

    /// A run of two jobs whose manifest is the one chunk `chunk`.
    fn start(ledger: &mut Ledger, request: u8, chunk: u8) -> Reply {
        let run = Run {
            summary: Some(RunSummary {
                hosts: 2,
                ..RunSummary::default()
            }),
            request: vec![request],
            manifest: Some(Blob {
                chunks: vec![vec![chunk]],
            }),
            ..Run::default()
        };
        let chunks = vec![Chunk {
            hash: vec![chunk],
            sealed: Default::default(),
        }];
        ledger.apply(Command {
            chunks,
            change: Some(Change::StartRun(run)),
            ..Command::default()
        })
    }

    fn answer(ledger: &mut Ledger, run: u64, jobs: &[u32]) -> Reply {
        apply(
            ledger,
            Change::AddResults(AddResults {
                run,
                hosts: jobs.to_vec(),
                ..AddResults::default()
            }),
        )
    }

    #[test]
    fn a_retried_submission_is_one_run_and_a_job_has_one_result() {
        let mut ledger = Ledger::default();
        assert_eq!(
            [start(&mut ledger, 1, 1), start(&mut ledger, 1, 1)],
            [Ok(1), Ok(1)]
        );
        assert!(answer(&mut ledger, 1, &[0]).is_ok());
        for refused in [&[1, 0][..], &[1, 1], &[2]] {
            assert!(answer(&mut ledger, 1, refused).is_err());
        }
        assert!(ledger.run(1).unwrap().is_live());
        assert!(answer(&mut ledger, 1, &[1]).is_ok());
        assert_eq!(ledger.run(1).unwrap().summary().phase(), RunPhase::Complete);
    }

    #[test]
    fn expiry_spares_live_runs_and_shared_chunks() {
        let mut ledger = Ledger::default();
        for (request, chunk) in [(1, 10), (2, 20), (3, 30), (4, 20)] {
            start(&mut ledger, request, chunk).unwrap();
        }
        for run in 2..=4 {
            answer(&mut ledger, run, &[0, 1]).unwrap();
        }
        let runs = ledger.surplus_runs(1);
        apply(
            &mut ledger,
            Change::Expire(Expire {
                runs,
                removed_before_ms: 0,
            }),
        )
        .unwrap();
        assert_eq!(Vec::from_iter(ledger.records.runs.keys().copied()), [1, 4]);
        assert_eq!(
            HashSet::from_iter(ledger.chunks.into_keys()),
            HashSet::<_>::from([vec![10], vec![20]])
        );
    }
}
