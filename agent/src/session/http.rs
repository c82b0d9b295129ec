//! HTTP requests through forwarded channels, so that they reach what the host reaches.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, HOST, LOCATION, USER_AGENT};
use hyper_util::rt::TokioIo;
use muster_link::tls::provider;
use muster_proto::{Reason, Unread};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, SignatureScheme};
use url::{Position, Url};

use crate::excerpt::excerpt;
use crate::probe::http::{Request, Response};
use crate::ssh::{self, Connection, OpenError, Refusal, Stream};

/// The first three are Conn3x's.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_REQUESTS: usize = 10;
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_AT_ONCE: usize = 8;

enum Failure {
    /// A finding about the service.
    Request(String),
    /// Nothing was learnt about the service.
    Unread(Unread),
}

fn failed(problem: impl Display) -> Failure {
    Failure::Request(excerpt(problem.to_string().as_bytes()))
}

pub(super) async fn get_all(
    connection: &Arc<Connection>,
    requests: HashSet<Request>,
) -> HashMap<Request, Result<Response, Unread>> {
    let mut running = JoinSet::new();
    let mut responses = HashMap::new();
    for request in requests {
        if running.len() == MAX_AT_ONCE {
            responses.extend(running.join_next().await.and_then(Result::ok));
        }
        let connection = connection.clone();
        running.spawn(async move { (request.clone(), get(&connection, &request).await) });
    }
    responses.extend(running.join_all().await);
    responses
}

async fn get(connection: &Arc<Connection>, request: &Request) -> Result<Response, Unread> {
    let outcome = tokio::time::timeout(TIME_LIMIT, follow_redirects(connection, request)).await;
    match outcome.unwrap_or_else(|_| Err(failed("no answer within 10 s"))) {
        Ok(response) => Ok(response),
        Err(Failure::Unread(unread)) => Err(unread),
        // The service is to blame only if the host is still there.
        Err(Failure::Request(reason)) if connection.answers().await => {
            Ok(Response::Failure(reason))
        }
        Err(Failure::Request(_)) => Err(Unread::new(
            Reason::Unreachable,
            "The connection was lost during an HTTP request.",
            "Check the host and the network, then run muster again.",
        )),
    }
}

async fn follow_redirects(
    connection: &Arc<Connection>,
    request: &Request,
) -> Result<Response, Failure> {
    let mut url = request.url.clone();
    for _ in 0..MAX_REQUESTS {
        let stream = connect(connection, &url, request.verifies_tls).await?;
        let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
            .await
            .map_err(failed)?;
        let mut driving = JoinSet::new();
        driving.spawn(driver);
        let get = hyper::Request::get(&url[Position::BeforePath..Position::AfterQuery])
            .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
            .header(USER_AGENT, "muster")
            .header(CONNECTION, "close")
            .body(Empty::<Bytes>::new());
        let response = sender
            .send_request(get.map_err(failed)?)
            .await
            .map_err(failed)?;
        match (response.status().as_u16(), response.headers().get(LOCATION)) {
            (301..=303 | 307 | 308, Some(location)) => {
                url = url
                    .join(&String::from_utf8_lossy(location.as_bytes()))
                    .map_err(failed)?;
            }
            (status, _) => {
                let mut body = Vec::new();
                if request.wants_body {
                    body = start_of(response.into_body()).await;
                }
                return Ok(Response::Answer { status, body });
            }
        }
    }
    Err(failed("too many redirects"))
}

async fn start_of(mut body: Incoming) -> Vec<u8> {
    let mut start = Vec::new();
    while start.len() < MAX_BODY_BYTES
        && let Some(Ok(frame)) = body.frame().await
    {
        start.extend(frame.into_data().unwrap_or_default());
    }
    start.truncate(MAX_BODY_BYTES);
    start
}

async fn connect(
    connection: &Arc<Connection>,
    url: &Url,
    verifies_tls: bool,
) -> Result<Box<dyn Stream>, Failure> {
    let ("http" | "https", Some(host), Some(port)) =
        (url.scheme(), url.host_str(), url.port_or_known_default())
    else {
        return Err(failed("a redirect to something other than HTTP"));
    };
    let host = host.trim_matches(['[', ']']).to_owned();
    let stream = ssh::forward(connection.clone(), host.clone(), port.into())
        .await
        .map_err(|error| match error {
            OpenError::Lost => failed("the connection was lost"),
            OpenError::Refused(Refusal::ConnectFailed, words) => {
                failed(format!("connecting failed: {words}"))
            }
            OpenError::Refused(..) => Failure::Unread(Unread::new(
                Reason::Forwarding,
                "The host's SSH server refused to forward a connection, which a `url` check needs.",
                "Check AllowTcpForwarding and PermitOpen on the host, and the key's options there.",
            )),
        })?;
    if url.scheme() == "http" {
        return Ok(Box::new(stream));
    }
    let connector = TlsConnector::from(Arc::new(tls_config(verifies_tls).map_err(|error| {
        let detail = format!("This machine cannot verify TLS certificates: {error}.");
        Failure::Unread(Unread::new(
            Reason::Settings,
            detail,
            "Install CA certificates, or set SSL_CERT_FILE.",
        ))
    })?));
    let name = ServerName::try_from(host).map_err(failed)?;
    let stream = connector.connect(name, stream).await.map_err(failed)?;
    Ok(Box::new(stream))
}

fn tls_config(verifies: bool) -> Result<ClientConfig, rustls::Error> {
    static SYSTEM: LazyLock<Result<Arc<rustls_platform_verifier::Verifier>, rustls::Error>> =
        LazyLock::new(|| rustls_platform_verifier::Verifier::new(provider()).map(Arc::new));
    let verifier: Arc<dyn ServerCertVerifier> = if verifies {
        SYSTEM.clone()?
    } else {
        Arc::new(AnyCertificate)
    };
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}

/// For `skip_tls_verify`.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
