//! The floor: a bare SSH client that runs the hand-batched script, and compares nothing.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;

use muster_lab::Lab;
use russh::client::{self, Handle};
use russh::keys::{PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{ChannelMsg, Preferred, kex};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::measure::seconds;

pub(crate) const PARALLELISM: usize = 64;

/// The client as a process in the lab. It takes the hosts and their commands from the file `calls`.
pub(crate) struct Floor<'a> {
    lab: &'a Lab,
    port: u16,
    warm: RefCell<Child>,
}

impl<'a> Floor<'a> {
    pub(crate) fn start(lab: &'a Lab, port: u16) -> Self {
        let floor = Self {
            lab,
            port,
            warm: RefCell::new(spawn(lab, port, "warm")),
        };
        floor.warm();
        floor
    }

    pub(crate) fn cold(&self) -> f64 {
        seconds(|| {
            let mut client = spawn(self.lab, self.port, "cold");
            sweep(&mut client);
            assert!(client.wait().unwrap().success());
        })
    }

    pub(crate) fn warm(&self) -> f64 {
        seconds(|| sweep(&mut self.warm.borrow_mut()))
    }
}

fn spawn(lab: &Lab, port: u16, mode: &str) -> Child {
    let mut command = lab.command();
    command
        .arg(std::env::current_exe().unwrap())
        .args(["--floor", &port.to_string(), mode]);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn sweep(client: &mut Child) {
    writeln!(client.stdin.as_mut().unwrap()).unwrap();
    let answer = BufReader::new(client.stdout.as_mut().unwrap())
        .lines()
        .next();
    assert_eq!(answer.unwrap().unwrap(), "done");
}

/// Sweeps the hosts once for each line of input.
pub(crate) fn serve(port: u16, keeps_connections: bool) {
    let (calls, runtime) = (
        std::fs::read_to_string("calls").unwrap(),
        tokio::runtime::Runtime::new().unwrap(),
    );
    let lines = Vec::from_iter(calls.lines().map(str::to_owned));
    let mut hosts = Vec::from_iter(
        lines
            .as_chunks()
            .0
            .iter()
            .cloned()
            .map(|call: [String; 2]| (call, None)),
    );
    let slots = Arc::new(Semaphore::new(PARALLELISM));
    for _ in std::io::stdin().lines() {
        let mut calls = JoinSet::new();
        for ([login, command], connection) in hosts {
            let slots = slots.clone();
            let call = async move {
                let _slot = slots.acquire().await;
                let connection = match connection {
                    Some(connection) => connection,
                    None => log_in(&login, port).await.unwrap(),
                };
                assert_eq!(exit_status(&connection, &command).await, Some(0));
                ([login, command], keeps_connections.then_some(connection))
            };
            calls.spawn_on(call, runtime.handle());
        }
        hosts = runtime.block_on(calls.join_all());
        println!("done");
    }
}

async fn log_in(login: &str, port: u16) -> anyhow::Result<Handle<Pinned>> {
    let (user, address) = login.split_once('@').unwrap();
    let stream = TcpStream::connect((address, port)).await?;
    stream.set_nodelay(true)?;
    let host_key = Pinned(std::fs::read_to_string("host_key")?.parse()?);
    // As muster does with this server. By default russh would take the far costlier sntrup761.
    let config = client::Config {
        preferred: Preferred {
            kex: vec![kex::CURVE25519].into(),
            ..Preferred::DEFAULT
        },
        ..client::Config::default()
    };
    let mut connection = client::connect_stream(config.into(), stream, host_key).await?;
    let key = PrivateKeyWithHashAlg::new(Arc::new(russh::keys::load_secret_key("id", None)?), None);
    anyhow::ensure!(
        connection
            .authenticate_publickey(user, key)
            .await?
            .success()
    );
    Ok(connection)
}

async fn exit_status(connection: &Handle<Pinned>, command: &str) -> Option<u32> {
    let (mut channel, mut status) = (connection.channel_open_session().await.ok()?, None);
    channel.exec(true, command).await.ok()?;
    while let Some(message) = channel.wait().await {
        if let ChannelMsg::ExitStatus { exit_status } = message {
            status = Some(exit_status);
        }
    }
    status
}

struct Pinned(PublicKey);

impl client::Handler for Pinned {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        Ok(
            matches!(shown, PublicKeyOrCertificate::PublicKey { key, .. } if key.key_data() == self.0.key_data()),
        )
    }
}
