//! What the chain of credentials may use: variables always, and files, programs and servers if the machine's may be.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Env, Error, FileRead, HttpSend, Result,
};
use ring::{digest, hmac};

use crate::Environment;
use crate::http::{Address, Client, Request, Retries};

const MAX_ANSWER_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Outside EC2 nothing answers at the instance's metadata service.
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);
const METADATA_NETWORKS: &str = "169.254.0.0/16,fd00:ec2::/32";

#[derive(Clone)]
struct Machine {
    environment: Environment,
    client: Client,
}

pub(super) fn context(environment: &Environment, client: &Client) -> Context {
    let mut client = client.clone();
    client.timeout = TIMEOUT;
    client.max_bytes = Some(MAX_ANSWER_BYTES);
    let exceptions = client.proxies.exceptions.get_or_insert_default();
    *exceptions += &format!(",{METADATA_NETWORKS}");
    let machine = Machine {
        environment: environment.clone(),
        client,
    };
    let context = Context::new().with_crypto(Ring).with_env(machine.clone());
    if !environment.may_use_machine {
        return context;
    }
    context
        .with_file_read(machine.clone())
        .with_http_send(machine.clone())
        .with_command_execute(machine)
}

impl Machine {
    /// For the role of a profile, the chain asks AWS's own STS even if another is set.
    fn destination(&self, uri: &http::Uri) -> String {
        let host = uri.host().unwrap_or_default();
        let is_public_sts = host.starts_with("sts.") && host.contains(".amazonaws.com");
        let endpoint = self
            .environment
            .first(&["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]);
        match (endpoint, uri.path_and_query()) {
            (Some(endpoint), Some(path)) if is_public_sts => {
                format!("{}{path}", endpoint.trim_end_matches('/'))
            }
            _ => uri.to_string(),
        }
    }
}

/// It shows no variable.
impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Machine")
    }
}

impl Env for Machine {
    fn var(&self, name: &str) -> Option<String> {
        self.environment.get(name)
    }

    fn vars(&self) -> HashMap<String, String> {
        let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = own.chain(self.environment.overrides.keys().cloned());
        names
            .filter_map(|name| Some((name.clone(), self.var(&name)?)))
            .collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let text = muster_files::read_settings(path.as_ref());
        let unreadable =
            |error| Error::unexpected(format!("{path} cannot be read")).with_source(error);
        Ok(text.map_err(unreadable)?.into_bytes())
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let (head, body) = request.into_parts();
        let address = self.destination(&head.uri);
        let address: Address = address.parse().map_err(Error::unexpected)?;
        let mut request = Request::new(head.method, &address).body(body);
        request.headers.extend(head.headers);
        let mut client = self.client.clone();
        if head.uri.path().starts_with("/latest/") {
            client.timeout = METADATA_TIMEOUT;
            client.retries = Retries::default();
        }
        match client.send(&request) {
            Ok(response) => Ok(response.map(Bytes::from)),
            Err(failure) => Err(Error::unexpected(format!("{address}: {failure}"))),
        }
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> Result<CommandOutput> {
        let mut command = Command::new(program);
        // It may ask for a second factor.
        command
            .args(arguments)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit());
        let output = command.output();
        let output = output.map_err(|error| Error::unexpected(format!("{program}: {error}")))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: Vec::new(),
        })
    }
}

#[derive(Debug)]
struct Ring;

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
        sized(hmac::sign(&key, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N]> {
    Ok(bytes.as_ref().try_into().expect("the algorithm's length"))
}
