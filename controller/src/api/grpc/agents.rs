//! An agent's stream, relayed to the dispatcher.

use std::time::Duration;

use muster_proto::agents_server::Agents;
use muster_proto::{AgentMessage, ControllerMessage, agent_message};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Services, caller};
use crate::runs::dispatcher::{Hangup, Input};

const HELLO_TIMEOUT: Duration = Duration::from_secs(30);

#[tonic::async_trait]
impl Agents for Services {
    type WorkStream = BoxStream<ControllerMessage>;

    async fn work(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let member = caller(&request)?;
        let dispatcher = self.dispatcher.leading()?;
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
        let agent = member.id;
        let (outbox, outgoing) = mpsc::unbounded_channel();
        dispatcher
            .send(Input::Joined(Box::new(member), hello, outbox.clone()))
            .await?;

        tokio::spawn(async move {
            let relay = async {
                let broken = |status: Status| Hangup::Broken(status.into());
                while let Some(message) = incoming.message().await.map_err(broken)? {
                    let heard = Input::Heard(agent, outbox.clone(), message);
                    dispatcher
                        .send(heard)
                        .await
                        .map_err(|_| Hangup::NotLeading)?;
                }
                Ok(())
            };
            let ending = tokio::select! {
                ending = relay => ending.err(),
                _ = dispatcher.deposed() => Some(Hangup::NotLeading),
                () = outbox.closed() => None,
            };
            if let Some(hangup) = ending {
                _ = outbox.send(Err(hangup));
            }
            _ = dispatcher.send(Input::Left(agent, outbox)).await;
        });
        let outgoing =
            UnboundedReceiverStream::new(outgoing).map(|sent| sent.map_err(Status::from));
        Ok(Response::new(Box::pin(outgoing)))
    }
}
