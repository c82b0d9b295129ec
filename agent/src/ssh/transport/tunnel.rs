//! A forwarded channel on a jump host's connection, which other hosts share.

use std::sync::Arc;
use std::time::Duration;

use muster_proto::{Endpoint, Reason, Unread};
use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::oneshot;

use crate::excerpt::excerpt;
use crate::ssh::connection::{OpenError, Refusal};
use crate::ssh::link::Stream;
use crate::ssh::{Connection, Failure, channel};

/// One unread channel stops its whole connection. So a tunnel is always read, into a buffer, and
/// is closed if that stays full.
const BUFFER_BYTES: usize = 4 << 20;
const MAX_STALL: Duration = Duration::from_secs(1);

pub(in crate::ssh) async fn open(
    jump: Arc<Connection>,
    jump_host: &Endpoint,
    target: &Endpoint,
) -> Result<Box<dyn Stream>, Failure> {
    match forward(jump, target.host.clone(), target.port).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(OpenError::Lost) => Err(Failure::JumpHostFailed(
            "the jump host's connection was lost".into(),
        )),
        Err(OpenError::Refused(reason, text)) => Err(classify(&reason, &text, jump_host, target)),
    }
}

/// A TCP connection that the server of `connection` makes.
pub(crate) async fn forward(
    connection: Arc<Connection>,
    host: String,
    port: u32,
) -> Result<DuplexStream, OpenError> {
    let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
    let (opened, outcome) = oneshot::channel();
    // A task of its own, so that a channel that opens after we gave up is still closed.
    tokio::spawn(async move {
        match connection.open_tunnel(host, port).await {
            Ok(channel) => {
                _ = opened.send(Ok(()));
                relay(channel, theirs).await;
            }
            Err(error) => _ = opened.send(Err(error)),
        }
    });
    outcome.await.unwrap_or(Err(OpenError::Lost)).map(|()| ours)
}

fn classify(reason: &Refusal, text: &str, jump_host: &Endpoint, target: &Endpoint) -> Failure {
    const UNKNOWN_NAME: [&str; 4] = [
        "not known",
        "does not resolve",
        "no address associated",
        "no such host",
    ];
    let text = excerpt(text.as_bytes()).to_lowercase();
    match reason {
        Refusal::ConnectFailed if UNKNOWN_NAME.iter().any(|phrase| text.contains(phrase)) => {
            super::unknown_name(format!(
                "The name {} does not exist for jump host {jump_host}.",
                target.host
            ))
        }
        Refusal::ResourceShortage => {
            Failure::JumpHostFailed("the jump host is short of resources".into())
        }
        Refusal::ConnectFailed => Failure::NoAnswer(if text.is_empty() {
            "the jump host could not connect".into()
        } else {
            text
        }),
        Refusal::Other => Failure::Refused(Unread::new(
            Reason::Forwarding,
            format!("Jump host {jump_host} refused to forward a connection."),
            "Check AllowTcpForwarding and PermitOpen on the jump host, and the key's options there.",
        )),
    }
}

async fn relay(channel: Channel<Msg>, local: DuplexStream) {
    let (mut from_remote, to_remote) = channel.split();
    let (from_local, mut to_local) = tokio::io::split(local);
    let download = async {
        while let Some(message) = from_remote.wait().await {
            let is_open = match message {
                ChannelMsg::Data { data } => {
                    matches!(
                        tokio::time::timeout(MAX_STALL, to_local.write_all(&data)).await,
                        Ok(Ok(()))
                    )
                }
                ChannelMsg::Eof | ChannelMsg::Close => false,
                _ => true,
            };
            if !is_open {
                break;
            }
        }
    };
    tokio::select! {
        () = download => {}
        _ = to_remote.data(from_local) => {}
    }
    drop(to_local);
    channel::close((from_remote, to_remote)).await;
}
