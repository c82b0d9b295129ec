//! The gRPC services: a thin shell that turns messages into the scheduler's events.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_proto::agents_server::{Agents, AgentsServer};
use muster_proto::runs_server::{Runs, RunsServer};
use muster_proto::{
    AgentMessage, Answer, Assignment, Cancelled, ControllerMessage, HostResult, MAX_MESSAGE_BYTES, Manifest, RunEvent,
    RunId, RunOptions, Submission, agent_message, controller_message, run_event,
};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::scheduler::{AgentId, Command, Event, Scheduler};

/// The services of a new controller that keeps its runs in memory.
pub fn routes() -> Routes {
    let controller = Controller::default();
    Routes::new(RunsServer::new(controller.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(AgentsServer::new(controller).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

#[derive(Clone, Default)]
struct Controller(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    scheduler: Scheduler,
    runs: HashMap<u64, Run>,
    agents: HashMap<AgentId, Agent>,
    last_id: u64,
}

struct Run {
    options: Option<RunOptions>,
    manifest: Manifest,
    record: watch::Sender<Record>,
}

#[derive(Default)]
struct Record {
    results: Vec<HostResult>,
    is_finished: bool,
}

struct Agent {
    name: String,
    /// Bounded by the credit that the agent gives.
    outbox: mpsc::UnboundedSender<Result<ControllerMessage, Status>>,
    sets_sent: HashMap<u64, HashSet<u32>>,
}

impl Agent {
    fn send(&self, message: controller_message::Message) {
        _ = self.outbox.send(Ok(ControllerMessage { message: Some(message) }));
    }
}

impl State {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn handle(&mut self, event: Event, mut answer: Option<Answer>) {
        for command in self.scheduler.on(event) {
            match command {
                Command::Assign { agent, run, host } => self.assign(agent, run, host),
                Command::Accept => {
                    if let Some(Answer { run, result: Some(result) }) = answer.take() {
                        self.runs[&run].record.send_modify(|record| record.results.push(result));
                    }
                }
                Command::Finish { run } => {
                    self.runs[&run].record.send_modify(|record| record.is_finished = true);
                    for agent in self.agents.values_mut() {
                        if agent.sets_sent.remove(&run).is_some() {
                            agent.send(controller_message::Message::End(RunId { id: run }));
                        }
                    }
                }
            }
        }
    }

    fn assign(&mut self, agent: AgentId, id: u64, index: u32) {
        let (Some(agent), run) = (self.agents.get_mut(&agent), &self.runs[&id]) else {
            return;
        };
        let host = &run.manifest.hosts[index as usize];
        let sent = agent.sets_sent.entry(id).or_default();
        let unsent = host.steps.iter().map(|step| step.attributes).filter(|&set| sent.insert(set));
        let with_json = |set: u32| Some((set, run.manifest.attribute_sets.get(set as usize)?.clone()));
        let assignment = Assignment {
            run: id,
            options: run.options,
            index,
            host: Some(host.clone()),
            attribute_sets: unsent.filter_map(with_json).collect(),
        };
        agent.send(controller_message::Message::Assignment(assignment));
    }

    fn hear(&mut self, agent: AgentId, message: Option<agent_message::Message>) {
        match message {
            Some(agent_message::Message::Credit(hosts)) => self.handle(Event::Credit { agent, hosts }, None),
            Some(agent_message::Message::Answer(mut answer)) => {
                if let Some(result) = &mut answer.result {
                    result.agent.clone_from(&self.agents[&agent].name);
                    self.handle(Event::Answered { agent, run: answer.run, host: result.host }, Some(answer));
                }
            }
            Some(agent_message::Message::Hello(_)) | None => {}
        }
    }
}

impl Controller {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[tonic::async_trait]
impl Runs for Controller {
    async fn submit(&self, request: Request<Streaming<Submission>>) -> Result<Response<RunId>, Status> {
        let mut parts = request.into_inner();
        let (mut options, mut manifest) = (None, Manifest::default());
        while let Some(part) = parts.message().await? {
            options = options.or(part.options);
            manifest.append(part.manifest.unwrap_or_default());
        }
        let mut state = self.state();
        let (id, hosts) = (state.next_id(), manifest.hosts.len() as u32);
        state.runs.insert(id, Run { options, manifest, record: watch::Sender::default() });
        state.handle(Event::Submitted { run: id, hosts }, None);
        Ok(Response::new(RunId { id }))
    }

    type WatchStream = ReceiverStream<Result<RunEvent, Status>>;

    async fn watch(&self, request: Request<RunId>) -> Result<Response<Self::WatchStream>, Status> {
        let id = request.into_inner().id;
        let record = self.state().runs.get(&id).map(|run| run.record.subscribe());
        let mut record = record.ok_or_else(|| Status::not_found(format!("there is no run {id}")))?;
        let (events, stream) = mpsc::channel(16);
        tokio::spawn(async move {
            for position in 0.. {
                let has_news = |record: &Record| record.is_finished || record.results.len() > position;
                let result = record.wait_for(has_news).await.ok()?.results.get(position)?.clone();
                events.send(Ok(RunEvent { event: Some(run_event::Event::Result(result)) })).await.ok()?;
            }
            Some(())
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn cancel(&self, request: Request<RunId>) -> Result<Response<Cancelled>, Status> {
        self.state().handle(Event::Cancelled { run: request.into_inner().id }, None);
        Ok(Response::new(Cancelled {}))
    }
}

#[tonic::async_trait]
impl Agents for Controller {
    type WorkStream = UnboundedReceiverStream<Result<ControllerMessage, Status>>;

    async fn work(&self, request: Request<Streaming<AgentMessage>>) -> Result<Response<Self::WorkStream>, Status> {
        let mut incoming = request.into_inner();
        let Some(agent_message::Message::Hello(hello)) = incoming.message().await?.and_then(|it| it.message) else {
            return Err(Status::invalid_argument("an agent's first message must be Hello"));
        };
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let agent = self.state().next_id();
        self.state().agents.insert(agent, Agent { name: hello.name, outbox, sets_sent: HashMap::new() });

        let controller = self.clone();
        tokio::spawn(async move {
            while let Ok(Some(message)) = incoming.message().await {
                controller.state().hear(agent, message.message);
            }
            let mut state = controller.state();
            state.agents.remove(&agent);
            state.handle(Event::AgentLost { agent }, None);
        });
        Ok(Response::new(UnboundedReceiverStream::new(outgoing)))
    }
}
