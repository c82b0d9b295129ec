//! A run's results as they are stored: in batches, with a bit for each host that had nothing to tell, and only a
//! mention for each that told what it did at an earlier check.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use muster_drift::contents;
use muster_proto::{JobResult, Verdict};

use super::ledger::Ledger;
use super::sealed::Sealed;
use super::vault::Vault;
use super::{Error, Refusal, Store, jobs, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{AddResults, Batch, Results};

/// What a recent check of a project found on the hosts that had something to tell.
#[derive(Default)]
pub(crate) struct KnownResults {
    by_job: HashMap<u32, JobResult>,
    contents: BTreeMap<String, String>,
}

/// A batch whose chunks are held.
pub(crate) struct SealedBatch {
    results: Vec<Sealed>,
    unchanged: Vec<u8>,
    is_first: bool,
    pub count: usize,
}

impl KnownResults {
    fn repeats(&self, result: &JobResult) -> bool {
        let known = self.by_job.get(&result.job);
        known.is_some_and(|known| known.steps == result.steps)
    }

    /// How many of `results` it would not shorten.
    pub(crate) fn surprises(&self, results: &[JobResult]) -> usize {
        let told = results.iter().filter(|result| !result.is_unchanged);
        told.filter(|result| !self.repeats(result)).count()
    }

    /// What to store as the known results after a check. Equal findings give equal bytes.
    pub(crate) fn stored_form(results: &[JobResult]) -> Results {
        let told = results.iter().filter(|result| !result.is_unchanged);
        let mut known = Vec::from_iter(told.map(|result| JobResult {
            job: result.job,
            steps: result.steps.clone(),
            ..JobResult::default()
        }));
        known.sort_by_key(|result| result.job);
        if let Some(first) = known.first_mut() {
            first.contents = contents::in_use(results);
        }
        Results {
            results: known,
            repeats: Vec::new(),
        }
    }
}

impl SealedBatch {
    pub(crate) fn of(ledger: &Ledger, batches: &[Batch], position: usize) -> Result<Self, Refusal> {
        let batch = &batches[position];
        Ok(Self {
            results: ledger.sealed(batch.results.as_ref())?,
            unchanged: batch.unchanged.clone(),
            is_first: position == 0,
            count: batch.count as usize,
        })
    }

    /// It may wait for the disk.
    pub(crate) fn open(
        &self,
        vault: &Vault,
        known: &KnownResults,
    ) -> Result<Vec<JobResult>, Error> {
        let Results {
            mut results,
            repeats,
        } = vault.join(&self.results)?;
        for repeat in repeats {
            let steps = known
                .by_job
                .get(&repeat.job)
                .ok_or(Error::CannotUnseal)?
                .steps
                .clone();
            results.push(JobResult { steps, ..repeat });
        }
        let unchanged = jobs::decode(&self.unchanged).into_iter();
        results.extend(unchanged.map(|job| JobResult {
            job,
            is_unchanged: true,
            ..JobResult::default()
        }));
        if let Some(first) = results.first_mut().filter(|_| self.is_first) {
            first.contents.extend(known.contents.clone());
        }
        Ok(results)
    }
}

impl Store {
    pub(crate) async fn known_results(&self, run: u64) -> Result<Arc<KnownResults>, Error> {
        let sealed = {
            let ledger = self.ledger.get();
            ledger.sealed(ledger.run(run)?.known_results.as_ref())?
        };
        let mut known = KnownResults::default();
        for mut result in self.open::<Results>(sealed).await?.results {
            known.contents.append(&mut result.contents);
            known.by_job.insert(result.job, result);
        }
        Ok(Arc::new(known))
    }

    pub(crate) async fn results(&self, run: u64) -> Result<Vec<JobResult>, Error> {
        let known = self.known_results(run).await?;
        let batches: Vec<SealedBatch> = {
            let ledger = self.ledger.get();
            let batches = &ledger.run(run)?.batches;
            let sealed =
                (0..batches.len()).map(|position| SealedBatch::of(&ledger, batches, position));
            sealed.collect::<Result<_, _>>()?
        };
        let vault = self.vault.clone();
        spawn_blocking(move || {
            let mut results = Vec::with_capacity(batches.iter().map(|batch| batch.count).sum());
            for batch in batches {
                results.extend(batch.open(&vault, &known)?);
            }
            Ok(results)
        })
        .await?
    }

    /// Commits one batch.
    pub(crate) async fn add_results(
        &self,
        run: u64,
        results: Vec<JobResult>,
        known: &KnownResults,
    ) -> Result<(), Error> {
        let omits_readers = self
            .ledger
            .get()
            .run(run)
            .is_ok_and(|run| run.omits_readers);
        let mut batch = AddResults {
            run,
            ..AddResults::default()
        };
        let mut stored = Results::default();
        let mut unchanged = Vec::new();
        for mut result in results {
            for step in &result.steps {
                batch.steps_drifted +=
                    u32::from(matches!(step.verdict(), Verdict::Changed | Verdict::Gone));
                batch.steps_unread += u32::from(step.verdict() == Verdict::Unread);
            }
            result
                .contents
                .retain(|reference, _| !known.contents.contains_key(reference));
            if omits_readers && result.is_unchanged && result.contents.is_empty() {
                unchanged.push(result.job);
                continue;
            }
            batch.hosts.push(result.job);
            if known.repeats(&result) {
                result.steps.clear();
                stored.repeats.push(result);
            } else {
                stored.results.push(result);
            }
        }
        batch.unchanged = jobs::encode(&unchanged);
        let add = |blob| {
            Change::AddResults(AddResults {
                results: Some(blob),
                ..batch
            })
        };
        self.commit_with(stored, add).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use muster_proto::{Change, RunSummary, StepResult};
    use prost::Message;

    use super::*;
    use crate::wire::Run;

    const JOBS: u32 = 400;

    /// Most are unchanged. Others have one of a few long texts, which come along with the first that has it.
    fn results(random: &mut fastrand::Rng, drifting: u32) -> Vec<JobResult> {
        let mut sent = Vec::new();
        let mut jobs = Vec::from_iter(0..JOBS);
        random.shuffle(&mut jobs);
        let result = |job: u32| {
            let mut result = JobResult {
                job,
                agent: format!("agent{}", random.u8(..3)),
                is_unchanged: job >= drifting,
                ..JobResult::default()
            };
            if job < drifting {
                let text = format!("text {}", job / 10);
                let reference = contents::reference(&text);
                let after = Some(serde_json::json!(reference).to_string());
                result.steps.push(StepResult {
                    changes: vec![Change {
                        after,
                        ..Change::default()
                    }],
                    ..Verdict::Changed.into()
                });
                if !sent.contains(&text) {
                    sent.push(text.clone());
                    result.contents.insert(reference, text);
                }
            }
            result
        };
        jobs.into_iter().map(result).collect()
    }

    #[tokio::test]
    async fn results_come_back_whole_and_those_that_are_known_are_not_stored_again() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let store = Store::in_memory();
            let earlier = KnownResults::stored_form(&results(&mut random, 50));
            assert_eq!(
                earlier.encode_to_vec(),
                KnownResults::stored_form(&results(&mut random, 50)).encode_to_vec()
            );
            let start = |known| {
                let summary = Some(RunSummary {
                    hosts: JOBS,
                    ..RunSummary::default()
                });
                super::Change::StartRun(Run {
                    summary,
                    known_results: Some(known),
                    omits_readers: true,
                    ..Run::default()
                })
            };
            let run = store.commit_with(earlier, start).await.unwrap();
            let known = store.known_results(run).await.unwrap();

            let drifting = random.u32(30..70);
            let mut sent = results(&mut random, drifting);
            for batch in sent.chunks(random.usize(1..200)) {
                store
                    .add_results(run, batch.to_vec(), &known)
                    .await
                    .unwrap();
            }
            let mut read = store.results(run).await.unwrap();

            assert_eq!(
                contents::in_use(&read),
                contents::in_use(&sent),
                "seed {seed}"
            );
            for results in [&mut sent, &mut read] {
                results.sort_by_key(|result| result.job);
                for result in results {
                    result.contents.clear();
                    result.agent.retain(|_| !result.is_unchanged);
                }
            }
            assert_eq!(read, sent, "seed {seed}");
            let ledger = store.ledger.get();
            let run = ledger.run(run).unwrap();
            let stored = |batch: &Batch| {
                store
                    .vault
                    .join::<Results>(&ledger.sealed(batch.results.as_ref()).unwrap())
                    .unwrap()
            };
            let in_full = run
                .batches
                .iter()
                .flat_map(|batch| stored(batch).results)
                .count();
            assert_eq!(
                (in_full as u32, run.is_live()),
                (drifting.saturating_sub(50), false),
                "seed {seed}"
            );
        }
    }
}
