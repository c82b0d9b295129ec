//! A small SSH server on loopback. It lets in one key, runs commands here, and forwards to loopback.

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PublicKey};
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelMsg, ChannelOpenFailure};
use tokio::net::{TcpListener, TcpStream};

pub(crate) fn new_key() -> PrivateKey {
    let seed = ring::rand::generate(&ring::rand::SystemRandom::new())
        .expect("the system gives random numbers");
    Ed25519Keypair::from_seed(&seed.expose()).into()
}

/// Serves until the runtime ends. Returns the port and the host key.
pub(crate) async fn start(
    address: Ipv4Addr,
    authorized: PublicKey,
) -> anyhow::Result<(u16, PublicKey)> {
    let host_key = new_key();
    let listener = TcpListener::bind((address, 0)).await?;
    let server = (listener.local_addr()?.port(), host_key.public_key().clone());
    let config = Arc::new(Config {
        keys: vec![host_key],
        ..Config::default()
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let client = Client {
                authorized: authorized.clone(),
            };
            tokio::spawn(russh::server::run_stream(config.clone(), stream, client));
        }
    });
    Ok(server)
}

struct Client {
    authorized: PublicKey,
}

impl Handler for Client {
    type Error = anyhow::Error;

    async fn auth_publickey(
        &mut self,
        _: &str,
        key: VerifiedPublicKey<'_>,
    ) -> anyhow::Result<Auth> {
        Ok(if key.public_key.key_data() == self.authorized.key_data() {
            Auth::Accept
        } else {
            Auth::reject()
        })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> anyhow::Result<()> {
        reply.accept().await;
        tokio::spawn(run_command(channel));
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        _: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> anyhow::Result<()> {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, u16::try_from(port)?)).await {
            Ok(mut target) => {
                reply.accept().await;
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut target).await
                });
            }
            Err(_) => reply.reject(ChannelOpenFailure::ConnectFailed).await,
        }
        Ok(())
    }
}

async fn run_command(mut channel: Channel<Msg>) -> Option<()> {
    let ChannelMsg::Exec { command, .. } = channel.wait().await? else {
        return None;
    };
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell
        .arg("-c")
        .arg(String::from_utf8(command).ok()?)
        .kill_on_drop(true);
    let mut child = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .ok()?;
    let (mut stdin, mut stdout) = (child.stdin.take()?, child.stdout.take()?);
    let (mut from_client, mut to_client) = tokio::io::split(channel.into_stream());
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut stdin) => None,
        _ = tokio::io::copy(&mut stdout, &mut to_client) => None,
    }
}
