//! Stand-ins for more hosts and agents than one machine can run.

use std::net::Ipv4Addr;
use std::path::Path;

use muster_link::{Application, Link};
use muster_proto::agents_client::AgentsClient;
use muster_proto::{
    AgentMessage, Answer, Assignment, Change, Hello, Role, StepResult, Verdict, agent_message,
    controller_message,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codec::CompressionEncoding::Zstd;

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
        let name = format!("simulated{number}");
        let application = Application {
            roles: &[Role::Agent],
            name: Some(&name),
            default_name: "",
            address: "",
            more_addresses: &[],
        };
        let credentials = muster_link::enrol(&token.parse().unwrap(), application)
            .await
            .unwrap()
            .0;
        tokio::spawn(work(Link::new(credentials, Path::new(&name), &[])));
    }
    std::future::pending().await
}

async fn work(link: Link) -> anyhow::Result<()> {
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
    let mut inbox = client
        .work(UnboundedReceiverStream::new(messages))
        .await?
        .into_inner();
    while let Some(message) = inbox.message().await? {
        if let Some(controller_message::Message::Assignment(Assignment { attempt, host, .. })) =
            message.message
        {
            let mut steps: Vec<StepResult> =
                vec![Verdict::Unchanged.into(); host.unwrap_or_default().steps.len()];
            // The first step of every fifth host: 1% of all.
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
            send(agent_message::Message::Answer(Answer {
                contents: Vec::new(),
                attempt,
                steps,
            }))?;
        }
    }
    Ok(())
}
