//! A controller and one agent inside this process, talking gRPC over pipes in memory.

use std::io;

use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint, Server};

const PIPE_BYTES: usize = 256 << 10;

/// The way to the controller, and the agent's task, which ends only if something broke.
pub(crate) fn start(settings: muster_agent::Settings) -> (Channel, JoinHandle<Result<(), tonic::Status>>) {
    let (dial, accepted) = mpsc::unbounded_channel::<io::Result<_>>();
    let server = Server::builder().add_routes(muster_controller::routes());
    tokio::spawn(server.serve_with_incoming(UnboundedReceiverStream::new(accepted)));

    let connector = tower::service_fn(move |_| {
        let (client, server) = tokio::io::duplex(PIPE_BYTES);
        let outcome = dial.send(Ok(server)).map_err(|_| io::Error::from(io::ErrorKind::ConnectionRefused));
        std::future::ready(outcome.map(|()| TokioIo::new(client)))
    });
    let connect = || Endpoint::from_static("http://in-process").connect_with_connector_lazy(connector.clone());
    (connect(), tokio::spawn(muster_agent::work(connect(), settings)))
}
