//! An SSH agent: the keys that it holds, and its signatures.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use russh::AgentAuthError;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Certificate, HashAlg, PublicKey};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// OpenSSH's own limit.
const MAX_MESSAGE_BYTES: u32 = 256 << 10;
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;

/// A key or a certificate in an agent.
#[derive(Clone)]
pub(super) struct HeldKey {
    pub identity: Arc<AgentIdentity>,
    agent: Arc<Agent>,
}

/// One connection, shared by all logins.
struct Agent {
    socket: PathBuf,
    client: Mutex<Option<AgentClient<UnixStream>>>,
}

pub(super) async fn keys(socket: &Path) -> Result<Vec<HeldKey>, String> {
    let (stream, identities) = match tokio::time::timeout(LIST_TIMEOUT, list(socket)).await {
        Ok(listed) => listed.map_err(|error| error.to_string())?,
        Err(_) => return Err("it does not answer".into()),
    };
    let agent = Arc::new(Agent {
        socket: socket.to_owned(),
        client: Mutex::new(Some(AgentClient::connect(stream))),
    });
    let held = |identity| HeldKey {
        identity: Arc::new(identity),
        agent: agent.clone(),
    };
    Ok(identities.into_iter().map(held).collect())
}

/// russh's own listing fails as a whole on one key of a type that it does not know.
async fn list(socket: &Path) -> anyhow::Result<(UnixStream, Vec<AgentIdentity>)> {
    let mut stream = UnixStream::connect(socket).await?;
    stream.write_all(&[0, 0, 0, 1, REQUEST_IDENTITIES]).await?;
    let message = read_string(&mut stream).await?;
    let mut rest = message
        .strip_prefix(&[IDENTITIES_ANSWER])
        .context("it refuses to list its keys")?;
    let mut identities = Vec::new();
    for _ in 0..rest.read_u32().await? {
        let blob = read_string(&mut rest).await?;
        let _comment = read_string(&mut rest).await?;
        if let Ok(certificate) = Certificate::from_bytes(&blob) {
            identities.push(certificate.into());
        } else if let Ok(key) = PublicKey::from_bytes(&blob) {
            identities.push(key.into());
        }
    }
    Ok((stream, identities))
}

async fn read_string(source: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Vec<u8>> {
    let length = source.read_u32().await?;
    ensure!(length <= MAX_MESSAGE_BYTES, "it is no SSH agent");
    let mut bytes = vec![0; length as usize];
    source.read_exact(&mut bytes).await?;
    Ok(bytes)
}

impl russh::Signer for HeldKey {
    type Error = AgentAuthError;

    /// What was offered may be a certificate from a file, which the agent has never seen.
    async fn auth_sign(
        &mut self,
        _offered: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, AgentAuthError> {
        let mut shared = self.agent.client.lock().await;
        // Taken out meanwhile: a request cut off by a time-out would leave its reply for the next.
        let mut client = match shared.take() {
            Some(client) => client,
            None => AgentClient::connect_uds(&self.agent.socket).await?,
        };
        let signed = client.sign_request(&self.identity, hash, data).await?;
        *shared = Some(client);
        Ok(signed)
    }
}
