//! Commits results in batches: whatever has piled up while the last commit was under way.

use std::collections::BTreeMap;

use muster_proto::{JobResult, RunPhase, Verdict};
use tokio::sync::mpsc;

use super::{Handle, Input};
use crate::runs::scheduler::RunId;
use crate::store::{Error, Store};
use crate::wire::command::Change;
use crate::wire::{AddResults, EndRun, Results};

const MAX_BATCH: usize = 1000;

pub(super) enum Task {
    Result(RunId, JobResult),
    End(RunId, RunPhase),
    Expire,
}

pub(super) async fn run(
    store: &Store,
    mut tasks: mpsc::UnboundedReceiver<Task>,
    dispatcher: Handle,
) -> Result<(), Error> {
    let mut pending = Vec::new();
    while tasks.recv_many(&mut pending, MAX_BATCH).await > 0 {
        let mut results: BTreeMap<RunId, Vec<JobResult>> = BTreeMap::new();
        let mut endings = Vec::new();
        let mut should_expire = false;
        for task in pending.drain(..) {
            match task {
                Task::Result(run, result) => results.entry(run).or_default().push(result),
                Task::End(run, phase) => endings.push(EndRun {
                    run,
                    phase: phase.into(),
                }),
                Task::Expire => should_expire = true,
            }
        }
        for (run, results) in results {
            let jobs = commit(store, run, results).await?;
            dispatcher.send(Input::Committed(run, jobs)).await?;
        }
        for ending in endings {
            store.commit(Change::EndRun(ending)).await?;
        }
        if should_expire {
            store.expire().await?;
        }
    }
    Ok(())
}

async fn commit(store: &Store, run: RunId, results: Vec<JobResult>) -> Result<Vec<u32>, Error> {
    let steps = |verdicts: &[Verdict]| {
        results
            .iter()
            .flat_map(|result| &result.steps)
            .filter(|step| verdicts.contains(&step.verdict()))
            .count() as u32
    };
    let (steps_drifted, steps_unread) = (
        steps(&[Verdict::Changed, Verdict::Gone]),
        steps(&[Verdict::Unread]),
    );
    let jobs: Vec<u32> = results.iter().map(|result| result.job).collect();
    let batch = AddResults {
        run,
        hosts: jobs.clone(),
        results: None,
        steps_drifted,
        steps_unread,
    };
    store
        .commit_with(Results { results }, |blob| {
            Change::AddResults(AddResults {
                results: Some(blob),
                ..batch
            })
        })
        .await?;
    Ok(jobs)
}
