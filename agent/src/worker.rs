//! The agent's side of its stream to the controller: credit goes up, hosts come down, results go up.

use std::collections::HashMap;
use std::sync::Arc;

use muster_proto::agents_client::AgentsClient;
use muster_proto::{
    AgentMessage, Answer, Assignment, Attributes, Cause, Hello, HostResult, MAX_MESSAGE_BYTES, StepResult, Unread,
    agent_message, controller_message,
};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;

use crate::Settings;
use crate::host::Run;
use crate::slot::Slot;
use crate::ssh::Pool;

/// Results that may wait for the stream. Beyond it, finished hosts keep their slots.
const OUTBOX: usize = 64;

/// Reads hosts for the controller at the other end of `channel`, until it ends the stream.
pub async fn work(channel: Channel, settings: Settings) -> Result<(), tonic::Status> {
    let (outbox, outgoing) = mpsc::channel(OUTBOX);
    let mut worker = Worker {
        slots: Arc::new(Semaphore::new(settings.parallelism.get().into())),
        settings: Arc::new(settings),
        pool: Arc::new(Pool::new()),
        outbox: Outbox(outbox),
        runs: HashMap::new(),
    };
    worker.outbox.send(agent_message::Message::Hello(Hello { name: worker.settings.name.clone() })).await;
    worker.outbox.send(agent_message::Message::Credit(worker.settings.parallelism.get().into())).await;

    let mut client = AgentsClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let mut incoming = client.work(ReceiverStream::new(outgoing)).await?.into_inner();
    while let Some(message) = incoming.message().await? {
        match message.message {
            Some(controller_message::Message::Assignment(assignment)) => worker.start(assignment),
            Some(controller_message::Message::End(run)) => worker.end(run.id).await,
            None => {}
        }
    }
    Ok(())
}

struct Worker {
    settings: Arc<Settings>,
    slots: Arc<Semaphore>,
    pool: Arc<Pool>,
    outbox: Outbox,
    runs: HashMap<u64, RunInProgress>,
}

struct RunInProgress {
    run: Arc<Run>,
    attribute_sets: HashMap<u32, Arc<Attributes>>,
    hosts: JoinSet<()>,
}

#[derive(Clone)]
struct Outbox(mpsc::Sender<AgentMessage>);

impl Outbox {
    async fn send(&self, message: agent_message::Message) {
        // When the stream is gone, `work` learns it from the other direction.
        _ = self.0.send(AgentMessage { message: Some(message) }).await;
    }
}

impl Worker {
    fn start(&mut self, assignment: Assignment) {
        let Assignment { run: id, options, index, host, attribute_sets } = assignment;
        let progress = self.runs.entry(id).or_insert_with(|| RunInProgress {
            run: Arc::new(Run::new(options.unwrap_or_default(), self.pool.clone(), self.settings.clone())),
            attribute_sets: HashMap::new(),
            hosts: JoinSet::new(),
        });
        let parse = |(index, json): (u32, String)| Some((index, Arc::new(serde_json::from_str(&json).ok()?)));
        progress.attribute_sets.extend(attribute_sets.into_iter().filter_map(parse));
        while progress.hosts.try_join_next().is_some() {}

        let host = host.unwrap_or_default();
        let attributes = host.steps.iter().map(|step| progress.attribute_sets.get(&step.attributes).cloned());
        let attributes: Option<Vec<_>> = attributes.collect();
        let (run, outbox, mut slot) = (progress.run.clone(), self.outbox.clone(), Slot::of(&self.slots));
        progress.hosts.spawn(async move {
            // This host has left the queue, so there is room in it for another.
            slot.hold().await;
            outbox.send(agent_message::Message::Credit(1)).await;

            let count = host.steps.len();
            let mut reading = JoinSet::new();
            reading.spawn(async move { Some(run.read(&host, &attributes?, slot).await) });
            // Even a panic must end in an answer, or the run would wait for ever.
            let steps = reading.join_next().await.and_then(|joined| joined.ok()?);
            let result = HostResult {
                host: index,
                steps: steps.unwrap_or_else(|| vec![internal_error(); count]),
                ..HostResult::default()
            };
            outbox.send(agent_message::Message::Answer(Answer { run: id, result: Some(result) })).await;
        });
    }

    async fn end(&mut self, run: u64) {
        if let Some(mut progress) = self.runs.remove(&run) {
            progress.hosts.shutdown().await;
        }
        self.pool.close_idle();
    }
}

fn internal_error() -> StepResult {
    Unread::new(Cause::ReadFailed, "The agent failed on this host.", "This is a bug in muster; please report it.")
        .into()
}
