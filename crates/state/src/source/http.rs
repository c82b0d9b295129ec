//! OpenTofu's `http` backend, set up by the same `TF_HTTP_*` variables.

use std::io::ErrorKind;
use std::time::Duration;

use crate::error::Problem;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_files as files;
use ureq::http::{Request, Response, StatusCode};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};
use url::Url;

use super::Environment;
use super::lock::{Attempt, LockInfo};
use crate::file::MAX_BYTES;

pub(super) const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const RETRIES: usize = 2;

/// A client that trusts the system's authorities, follows no redirect, and takes any status for an answer.
pub fn http_agent(timeout: Duration) -> Agent {
    agent(timeout, RootCerts::PlatformVerifier, None)
}

fn agent(timeout: Duration, roots: RootCerts, identity: Option<ClientCert>) -> Agent {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but aws-lc would need cmake to build"
    )]
    let provider = rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(roots)
        .client_cert(identity);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
        .timeout_global(Some(timeout))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(ANSWER_TIMEOUT))
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        // A redirected POST turns into a GET, whose success would say nothing.
        .max_redirects(0);
    config.build().into()
}

pub(super) fn retrying(
    send: impl Fn() -> Result<Response<Body>, ureq::Error>,
) -> Result<Response<Body>, Problem> {
    let may_pass = |status: StatusCode| matches!(status.as_u16(), 429 | 500 | 502..=504);
    let mut outcome = send();
    for _ in 0..RETRIES {
        if outcome.as_ref().map_or_else(
            |error| matches!(error, ureq::Error::Io(_)),
            |it| may_pass(it.status()),
        ) {
            std::thread::sleep(Duration::from_secs(1));
            outcome = send();
        }
    }
    let unreachable =
        |why: String| format!("cannot be reached: {why}. Check the address and the network");
    outcome.map_err(|error| Problem::Foreign {
        plain: unreachable(http_failure(&error)),
        quoting: unreachable(error.to_string()),
    })
}

/// Why a request failed. The error's own text may quote the address, or one that it was redirected to.
pub fn http_failure(error: &ureq::Error) -> String {
    const TLS: &str =
        "TLS failed, as with a certificate that is not trusted or is for another name";
    match error {
        ureq::Error::Io(error) if error.kind() == ErrorKind::InvalidData => TLS.into(),
        // What is left comes from the kernel or the resolver, which name no address.
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Tls(_) | ureq::Error::Rustls(_) => TLS.into(),
        ureq::Error::Timeout(_) => "it did not answer in time".into(),
        ureq::Error::HostNotFound => "its name is unknown".into(),
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            "its address or a header is not valid".into()
        }
        ureq::Error::RedirectFailed | ureq::Error::TooManyRedirects => {
            "its redirects lead nowhere".into()
        }
        _ => "the connection or the HTTP exchange failed".into(),
    }
}

pub(super) fn body(response: Response<Body>) -> Result<Vec<u8>, Problem> {
    Ok(files::read_at_most(
        response.into_body().into_reader(),
        MAX_BYTES,
    )?)
}

pub(super) fn without_secrets(address: &str) -> String {
    Url::parse(address).map_or_else(
        |_| "the HTTP backend".into(),
        |url| url.origin().ascii_serialization() + url.path(),
    )
}

pub(super) struct Backend {
    address: String,
    environment: Environment,
    agent: Agent,
}

impl Backend {
    pub(super) fn new(address: &str, environment: &Environment) -> Result<Self, Problem> {
        let bad_pem =
            |name: &str| Problem::Other(format!("cannot be reached: {name} is not valid PEM"));
        let certificates = |name: &str| {
            let parse = |pem: String| {
                let certificates = parse_pem(pem.as_bytes()).filter_map(|item| match item {
                    Ok(PemItem::Certificate(certificate)) => Some(certificate),
                    _ => None,
                });
                Some(certificates.collect::<Vec<Certificate<'_>>>())
                    .filter(|it| !it.is_empty())
                    .ok_or_else(|| bad_pem(name))
            };
            environment.get(name).map(parse).transpose()
        };
        let roots = certificates("TF_HTTP_CLIENT_CA_CERTIFICATE_PEM")?;
        let identity = certificates("TF_HTTP_CLIENT_CERTIFICATE_PEM")?.map(|chain| {
            let name = "TF_HTTP_CLIENT_PRIVATE_KEY_PEM";
            let key = PrivateKey::from_pem(environment.get(name).unwrap_or_default().as_bytes());
            key.map(|key| ClientCert::new_with_certs(&chain, key))
                .map_err(|_| bad_pem(name))
        });
        let roots = roots.map_or(RootCerts::PlatformVerifier, |roots| {
            RootCerts::new_with_certs(&roots)
        });
        let agent = agent(TIMEOUT, roots, identity.transpose()?);
        Ok(Self {
            address: address.to_owned(),
            environment: environment.clone(),
            agent,
        })
    }

    pub(super) fn get(&self) -> Result<Vec<u8>, Problem> {
        let response = self.send("GET", &self.address, None)?;
        match response.status() {
            StatusCode::OK => body(response),
            StatusCode::NO_CONTENT | StatusCode::NOT_FOUND => Err(Problem::Other(
                "holds no state. Check the address, which is the backend's `address`".into(),
            )),
            status => Err(refusal("fetched", status, "Check the address")),
        }
    }

    pub(super) fn put(&self, state: &[u8], lock: Option<&LockInfo>) -> Result<(), Problem> {
        let mut url =
            Url::parse(&self.address).map_err(|error| Problem::Other(error.to_string()))?;
        lock.iter()
            .for_each(|lock| _ = url.query_pairs_mut().append_pair("ID", &lock.id));
        let method = self
            .environment
            .get("TF_HTTP_UPDATE_METHOD")
            .unwrap_or_else(|| "POST".into());
        match self.send(&method, url.as_str(), Some(state))?.status() {
            StatusCode::OK | StatusCode::CREATED | StatusCode::NO_CONTENT => Ok(()),
            status => Err(refusal("written", status, "Check TF_HTTP_UPDATE_METHOD")),
        }
    }

    pub(super) fn try_lock(&self, lock: &LockInfo) -> Result<Attempt<()>, Problem> {
        let response = self.send_lock("LOCK", lock)?;
        match response.status() {
            StatusCode::OK => Ok(Attempt::Taken(())),
            StatusCode::CONFLICT | StatusCode::LOCKED => {
                Ok(match LockInfo::parse(&body(response)?) {
                    // An earlier try got through, and its answer was lost.
                    holder if holder.id == lock.id => Attempt::Taken(()),
                    holder => Attempt::HeldBy(holder),
                })
            }
            status => Err(refusal(
                "locked",
                status,
                "Set TF_HTTP_LOCK_ADDRESS, TF_HTTP_LOCK_METHOD and TF_HTTP_UNLOCK_METHOD as in the backend block, or pass --lock=false if it has no lock",
            )),
        }
    }

    pub(super) fn unlock(&self, lock: &LockInfo) -> Result<(), Problem> {
        match self.send_lock("UNLOCK", lock)?.status() {
            StatusCode::OK => Ok(()),
            status => Err(refusal(
                "unlocked",
                status,
                "Check TF_HTTP_UNLOCK_ADDRESS and TF_HTTP_UNLOCK_METHOD",
            )),
        }
    }

    /// Where OpenTofu would go without a lock, this asks the state's own address: the backend block
    /// may name a lock that muster cannot see.
    fn send_lock(&self, verb: &str, lock: &LockInfo) -> Result<Response<Body>, Problem> {
        let address = self
            .environment
            .first(&[&format!("TF_HTTP_{verb}_ADDRESS"), "TF_HTTP_LOCK_ADDRESS"]);
        // A POST or a DELETE that was meant for the lock must never go to the state.
        let method = address
            .as_ref()
            .and_then(|_| self.environment.get(&format!("TF_HTTP_{verb}_METHOD")));
        self.send(
            method.as_deref().unwrap_or(verb),
            address.as_ref().unwrap_or(&self.address),
            Some(&lock.to_json()),
        )
    }

    fn send(
        &self,
        method: &str,
        address: &str,
        content: Option<&[u8]>,
    ) -> Result<Response<Body>, Problem> {
        let digest = content.map(|content| BASE64_STANDARD.encode(*md5::compute(content)));
        retrying(|| {
            let mut request = Request::builder()
                .method(method.to_ascii_uppercase().as_str())
                .uri(address);
            if let Some(user) = self.environment.get("TF_HTTP_USERNAME") {
                let login = format!(
                    "{user}:{}",
                    self.environment.get("TF_HTTP_PASSWORD").unwrap_or_default()
                );
                request = request.header(
                    "Authorization",
                    format!("Basic {}", BASE64_STANDARD.encode(login)),
                );
            }
            match content.zip(digest.as_ref()) {
                Some((content, digest)) => {
                    let request = request
                        .header("Content-Type", "application/json")
                        .header("Content-MD5", digest);
                    self.agent.run(request.body(content)?)
                }
                None => self.agent.run(
                    self.agent
                        .configure_request(request.body(())?)
                        .max_redirects(5)
                        .build(),
                ),
            }
        })
    }
}

fn refusal(done: &str, status: StatusCode, advice: &str) -> Problem {
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "Check TF_HTTP_USERNAME and TF_HTTP_PASSWORD"
        }
        _ if status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED => {
            "Look into the server's log"
        }
        _ => advice,
    };
    Problem::Other(format!(
        "cannot be {done}: the server answered {status}. {advice}"
    ))
}
