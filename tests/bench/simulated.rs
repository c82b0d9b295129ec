//! Stand-ins for more hosts and agents than one machine can run.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::Path;

use muster_drift::collection;
use muster_link::{Application, Batches, Link};
use muster_proto::agents_client::AgentsClient;
use muster_proto::{
    AgentMessage, AgentMessages, Answer, Assignment, Attributes, Change, Hello, Role, Step,
    StepResult, Verdict, agent_message, controller_message,
};
use serde_json::Value;
use tokio_stream::StreamExt;
use tonic::codec::CompressionEncoding::Zstd;

use crate::baselines::OWN_FILES;
use crate::server;

/// One SSH server for every loopback address. It writes its port to the file `port`.
#[tokio::main]
pub(crate) async fn hosts() {
    let authorized = std::fs::read_to_string("id.pub").unwrap().parse().unwrap();
    let (port, key) = server::start(Ipv4Addr::UNSPECIFIED, authorized)
        .await
        .unwrap();
    std::fs::write(
        "known_hosts",
        format!("[*]:{port} {}\n", key.to_openssh().unwrap()),
    )
    .unwrap();
    muster_files::write_private(Path::new("port"), port.to_string().as_bytes()).unwrap();
    std::future::pending().await
}

/// An agent for each token, with its own enrolment and connection. It answers at once, and dials no host.
#[tokio::main]
pub(crate) async fn agents(tokens: &[&str]) {
    for (number, token) in tokens.iter().enumerate() {
        tokio::spawn(work(enrol(number, token).await, one_in_a_hundred_drifts));
    }
    std::future::pending().await
}

/// One that answers for every host with what the baseline `template` has of its only one, and six files of its own.
#[tokio::main]
pub(crate) async fn recording_agent(token: &str) {
    let state: Value = std::fs::read_to_string("template")
        .unwrap()
        .parse()
        .unwrap();
    let root = &state["resources"][0]["instances"][0]["attributes"];
    let object = |digests: &Value| {
        root["objects"][digests[0].as_str().unwrap()]
            .as_object()
            .unwrap()
    };
    let mut template = HashMap::new();
    for (number, record) in object(&root["hosts"][0]["records"]) {
        let entry = &root["entries"][number.parse::<usize>().unwrap()];
        let text = |field: &str| entry[field].as_str().unwrap().to_owned();
        template.insert(
            (text("list"), text("name")),
            object(&record["elements"]).clone(),
        );
    }
    let mut sets = HashMap::new();
    let mut patches = HashMap::new();
    let answer = move |assignment: Assignment| {
        let run = assignment.attempt.unwrap().run;
        let new_sets = assignment
            .shared_sets
            .into_iter()
            .chain(assignment.own_sets);
        sets.extend(new_sets.map(|(index, json)| ((run, index), json)));
        let result = |step: Step| {
            let (_, list) = step.resource.split_once("__").unwrap();
            let found = &template[&(list.to_owned(), step.item.clone())];
            let shared = patches.entry((run, step.attributes)).or_insert_with(|| {
                let stored: Value = sets[&(run, step.attributes)].parse().unwrap();
                collection::patch(stored["entries"].as_object().unwrap(), found)
            });
            let mut patch = shared.clone();
            for name in OWN_FILES.iter().filter(|name| found.contains_key(**name)) {
                let mut element = found[*name].clone();
                let own = muster_link::sha256(format!("{}{name}", step.host).as_bytes());
                element["sha256"] =
                    String::from_iter(own.iter().map(|byte| format!("{byte:02x}"))).into();
                patch.insert(name.to_string(), element);
            }
            differing_by(patch)
        };
        assignment
            .host
            .unwrap()
            .steps
            .into_iter()
            .map(result)
            .collect()
    };
    work(enrol(0, token).await, answer).await.unwrap();
}

pub(crate) async fn enrol(number: usize, token: &str) -> Link {
    let name = format!("simulated{number}");
    let application = Application {
        roles: &[Role::Agent],
        name: Some(&name),
        default_name: "",
        address: "",
        more_addresses: &[],
    };
    let enrolled = muster_link::enrol(&token.parse().unwrap(), application).await;
    Link::new(enrolled.unwrap().0, Path::new(&name), &[])
}

/// The first step of every fifth host, which has twenty.
fn one_in_a_hundred_drifts(Assignment { attempt, host, .. }: Assignment) -> Vec<StepResult> {
    let mut steps: Vec<StepResult> =
        vec![Verdict::Unchanged.into(); host.unwrap_or_default().steps.len()];
    if attempt.is_some_and(|attempt| attempt.host % 5 == 0) {
        let change = Change {
            is_patch: false,
            attribute: "mode".into(),
            after: Some(r#""0600""#.into()),
        };
        steps[0] = StepResult {
            changes: vec![change],
            ..Verdict::Changed.into()
        };
    }
    steps
}

pub(crate) async fn work(
    link: Link,
    mut answer: impl FnMut(Assignment) -> Vec<StepResult>,
) -> anyhow::Result<()> {
    let (outbox, messages) = tokio::sync::mpsc::unbounded_channel();
    let send = |message| {
        outbox.send(AgentMessage {
            message: Some(message),
        })
    };
    send(agent_message::Message::Hello(Hello {
        parallelism: 64,
        ..Hello::default()
    }))?;
    let mut client = AgentsClient::new(link.leader().await?)
        .send_compressed(Zstd)
        .accept_compressed(Zstd);
    let batches = Batches::new(messages, prost::Message::encoded_len);
    let mut inbox = client
        .work(batches.map(|messages| AgentMessages { messages }))
        .await?
        .into_inner();
    while let Some(batch) = inbox.message().await? {
        for message in batch.messages {
            if let Some(controller_message::Message::Assignment(assignment)) = message.message {
                send(agent_message::Message::Answer(Answer {
                    contents: Vec::new(),
                    attempt: assignment.attempt,
                    steps: answer(assignment),
                }))?;
            }
        }
    }
    Ok(())
}

/// The answer for a collection whose elements are the stored ones after `patch`.
pub(crate) fn differing_by(patch: Attributes) -> StepResult {
    if patch.is_empty() {
        return Verdict::Unchanged.into();
    }
    let change = Change {
        is_patch: true,
        attribute: "entries".into(),
        after: Some(Value::from(patch).to_string()),
    };
    StepResult {
        changes: vec![change],
        ..Verdict::Changed.into()
    }
}
