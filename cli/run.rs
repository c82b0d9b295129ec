//! Submits a manifest to a controller and follows the run to its end.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use muster_proto::runs_client::RunsClient;
use muster_proto::{HostResult, MAX_MESSAGE_BYTES, Manifest, RunOptions, Submission, Verdict, run_event};
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::Channel;

/// The results that arrived. On Ctrl-C or SIGTERM, the run is cancelled and these are only some.
pub(crate) async fn submit_and_follow(
    controller: Channel,
    manifest: &Manifest,
    options: RunOptions,
) -> anyhow::Result<Vec<HostResult>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut client = RunsClient::new(controller).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let submission = |part| Submission { options: Some(options), manifest: Some(part) };
    let parts: Vec<Submission> = manifest.parts().map(submission).collect();
    let run = client.submit(tokio_stream::iter(parts)).await?.into_inner();
    let mut events = client.watch(run).await?.into_inner();

    let mut progress = Progress::new(manifest.hosts.len());
    let mut results = Vec::new();
    loop {
        tokio::select! {
            event = events.message() => match event?.map(|event| event.event) {
                Some(Some(run_event::Event::Result(result))) => {
                    progress.add(&result);
                    results.push(result);
                }
                Some(None) => {}
                None => return Ok(results),
            },
            _ = interrupt.recv() => drop(client.cancel(run).await?),
            _ = terminate.recv() => drop(client.cancel(run).await?),
        }
    }
}

/// A bar on standard error, if that is a terminal.
struct Progress {
    bar: ProgressBar,
    drifted: usize,
    unread: usize,
}

impl Progress {
    fn new(hosts: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} hosts  {elapsed}  {msg}").expect("valid");
        let bar = ProgressBar::new(hosts as u64).with_style(style).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(std::time::Duration::from_millis(200));
        }
        Self { bar, drifted: 0, unread: 0 }
    }

    fn add(&mut self, result: &HostResult) {
        let has = |verdicts: &[Verdict]| result.steps.iter().any(|step| verdicts.contains(&step.verdict()));
        self.drifted += usize::from(has(&[Verdict::Changed, Verdict::Gone]));
        self.unread += usize::from(has(&[Verdict::Unread]));
        self.bar.set_message(format!("{} with drift, {} with unread steps", self.drifted, self.unread));
        self.bar.inc(1);
    }
}
