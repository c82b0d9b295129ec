//! Runs that the user submits and follows, as `muster drift` does.

use muster_link::{Link, client, is_transient};
use muster_proto::run_event::Event;
use muster_proto::{JobResult, Manifest, RunPhase, Submission, Verdict, WatchRequest};
use muster_state::{Environment, Selection, Source, SshConfigs};
use tonic::Status;

use super::{Phase, User, options, pause};
use crate::scenario::tell;

impl User {
    pub(super) async fn keep_running(&self, link: &Link) {
        while self.phase.get() == Phase::Storm {
            self.run_once(link).await;
            pause(8000).await;
        }
    }

    /// None if the run was not acknowledged. One that was must end, with one true result for each host.
    pub(super) async fn run_once(&self, link: &Link) -> Option<Vec<JobResult>> {
        let manifest = self.manifest();
        let submission = Submission {
            options: Some(options()),
            manifest: Some(manifest.clone()),
            request: fastrand::u64(..).to_le_bytes().into(),
            is_last: true,
        };
        let submit = async |leader| {
            client::runs(leader)
                .submit(tokio_stream::once(submission.clone()))
                .await
        };
        let run = link.call(submit).await.ok()?.id;

        self.awaited.replace(format!("run {run} ends"));
        let mut results = Vec::new();
        while let Err(error) = follow(link, run, &mut results).await {
            assert!(
                is_transient(&error),
                "run {run} was acknowledged, and now: {error}"
            );
            link.forget_leader().await;
            pause(500).await;
        }
        let mut jobs = Vec::from_iter(results.iter().map(|result| result.job));
        tell(format!("run {run} has ended, with the results of {jobs:?}"));
        jobs.sort_unstable();
        assert_eq!(
            jobs,
            Vec::from_iter(0..manifest.jobs.len() as u32),
            "each host has one result"
        );
        for result in &results {
            let host = manifest.jobs[result.job as usize].steps[0].host_name();
            let verdict = result.steps[0].verdict();
            assert!(
                verdict == Verdict::Unread || self.fleet.was_read(run, host, verdict),
                "run {run} calls {host} {verdict:?}, and no agent found it so"
            );
        }
        Some(results)
    }

    fn manifest(&self) -> Manifest {
        let file = Source::File(self.state.clone())
            .fetch(&Environment::default())
            .unwrap();
        let compiled =
            muster_baseline::compile(&file, &Selection::All, &[], SshConfigs::Only(None), None);
        compiled.unwrap().manifest
    }
}

async fn follow(link: &Link, run: u64, results: &mut Vec<JobResult>) -> Result<(), Status> {
    let request = WatchRequest {
        run,
        skip: results.len() as u32,
        request: Vec::new(),
    };
    let mut events = client::runs(link.leader().await?)
        .watch(request)
        .await?
        .into_inner();
    while let Some(event) = events.message().await? {
        match event.event {
            Some(Event::Results(some)) => results.extend(some.results),
            Some(Event::Summary(summary)) if summary.phase() != RunPhase::Running => return Ok(()),
            _ => {}
        }
    }
    Err(Status::unavailable("the stream ended"))
}
