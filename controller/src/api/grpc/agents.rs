//! An agent's stream, relayed to the dispatcher.

use std::time::Duration;

use muster_proto::agents_server::Agents;
use muster_proto::{AgentMessage, ControllerMessage, agent_message};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Services, caller};
use crate::runs::dispatcher::Input;

const HELLO_TIMEOUT: Duration = Duration::from_secs(30);

#[tonic::async_trait]
impl Agents for Services {
    type WorkStream = UnboundedReceiverStream<Result<ControllerMessage, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let (member, dispatcher) = (caller(&request)?, self.controller.leading()?);
        let mut incoming = request.into_inner();
        let first = tokio::time::timeout(HELLO_TIMEOUT, incoming.message())
            .await
            .unwrap_or(Ok(None))?;
        let Some(agent_message::Message::Hello(hello)) = first.and_then(|first| first.message)
        else {
            return Err(Status::invalid_argument(
                "an agent's first message must be Hello",
            ));
        };
        let (agent, (outbox, outgoing)) = (member.id, mpsc::unbounded_channel());
        dispatcher
            .send(Input::Joined(Box::new(member), hello, outbox.clone()))
            .await?;

        tokio::spawn(async move {
            let relay = async {
                while let Some(message) = incoming.message().await? {
                    dispatcher
                        .send(Input::Heard(agent, outbox.clone(), message))
                        .await?;
                }
                Ok(())
            };
            let ending = tokio::select! {
                ending = relay => ending.err(),
                deposed = dispatcher.deposed() => Some(deposed),
                () = outbox.closed() => None,
            };
            if let Some(status) = ending {
                _ = outbox.send(Err(status));
            }
            _ = dispatcher.send(Input::Left(agent, outbox)).await;
        });
        Ok(Response::new(UnboundedReceiverStream::new(outgoing)))
    }
}
