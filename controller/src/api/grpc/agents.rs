//! An agent's stream, relayed to the dispatcher.

use std::time::Duration;

use muster_link::Batches;
use muster_proto::agents_server::Agents;
use muster_proto::{AgentMessages, ControllerMessages, agent_message};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Services, caller};
use crate::runs::dispatcher::{Hangup, Input};

const HELLO_TIMEOUT: Duration = Duration::from_secs(30);

#[tonic::async_trait]
impl Agents for Services {
    type WorkStream = BoxStream<ControllerMessages>;

    async fn work(
        &self,
        request: Request<Streaming<AgentMessages>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let member = caller(&request)?;
        let dispatcher = self.dispatcher.leading()?;
        let mut incoming = request.into_inner();
        let first = tokio::time::timeout(HELLO_TIMEOUT, incoming.message())
            .await
            .unwrap_or(Ok(None))?;
        let mut first = first.unwrap_or_default().messages.into_iter();
        let Some(agent_message::Message::Hello(hello)) = first.next().and_then(|it| it.message)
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
                let mut next = Some(AgentMessages {
                    messages: first.collect(),
                });
                while let Some(batch) = next {
                    let heard = Input::Heard(agent, outbox.clone(), batch.messages);
                    dispatcher
                        .send(heard)
                        .await
                        .map_err(|_| Hangup::NotLeading)?;
                    next = incoming.message().await.map_err(broken)?;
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
        let batches = Batches::new(outgoing, |sent| {
            sent.as_ref().map_or(0, Message::encoded_len)
        });
        let outgoing = batches.map(|batch| {
            let messages = batch.into_iter().collect::<Result<_, Hangup>>()?;
            Ok(ControllerMessages { messages })
        });
        Ok(Response::new(Box::pin(outgoing)))
    }
}
