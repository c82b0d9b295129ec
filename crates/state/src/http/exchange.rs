//! One request and its answer, on a connection of their own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Method, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use rustls::ClientConfig;
use tokio::time::timeout;
use tower::{BoxError, ServiceExt};

use super::proxy::Proxy;
use super::{Address, Client, Failure, Request, Response, basic_login};
use crate::text::Packer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// An upload adds to the time for the answer at this rate.
const SLOWEST_BYTES_PER_SECOND: u64 = 10_000;
const MAX_REFUSAL_BYTES: u64 = 1 << 20;
const MUSTER: &str = concat!("muster/", env!("CARGO_PKG_VERSION"));

trait Stream: hyper::rt::Read + hyper::rt::Write + Send + Unpin {}

impl<T: hyper::rt::Read + hyper::rt::Write + Send + Unpin> Stream for T {}

pub(super) fn run(
    client: &Client,
    request: &Request,
    deadline: Instant,
    packer: Option<&mut Packer>,
) -> Result<Response, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Failure::Connection(error.to_string()))?;
    let outcome = runtime.block_on(async {
        tokio::time::timeout_at(deadline.into(), exchange(client, request, packer)).await
    });
    // A name's look-up cannot be interrupted.
    runtime.shutdown_background();
    outcome.map_err(|_| Failure::TimedOut)?
}

async fn exchange(
    client: &Client,
    request: &Request,
    packer: Option<&mut Packer>,
) -> Result<Response, Failure> {
    let proxy = client.proxies.choose(&request.address)?;
    let kind = match proxy {
        Some(_) => Failure::Proxy,
        None => Failure::Connection,
    };
    let tls = client.tls.config();
    let tls = tls.map_err(|error| Failure::caused_by(&error, kind))?;
    let stream = timeout(
        CONNECT_TIMEOUT,
        connect(&request.address, proxy.as_ref(), tls.into()),
    )
    .await
    .map_err(|_| Failure::TimedOut)?
    .map_err(|error| Failure::caused_by(&*error, kind))?;
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .handshake(stream)
        .await
        .map_err(|error| Failure::caused_by(&error, kind))?;
    tokio::spawn(connection);

    let forwarder = proxy.filter(|proxy| !proxy.is_socks && !request.address.is_https());
    let upload = Duration::from_secs(request.body.len() as u64 / SLOWEST_BYTES_PER_SECOND);
    let sending = sender.send_request(on_the_wire(request, forwarder.as_ref())?);
    let (head, body) = timeout(ANSWER_TIMEOUT + upload, sending)
        .await
        .map_err(|_| Failure::TimedOut)?
        .map_err(|error| Failure::caused_by(&error, kind))?
        .into_parts();
    let content = match client.max_bytes {
        Some(limit) if head.status.is_success() => read(body, limit, packer).await?,
        Some(_) => read(body, MAX_REFUSAL_BYTES, None)
            .await
            .unwrap_or_default(),
        None => Vec::new(),
    };
    Ok(Response::from_parts(head, content))
}

async fn connect(
    address: &Address,
    proxy: Option<&Proxy>,
    tls: Arc<ClientConfig>,
) -> Result<Box<dyn Stream>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Shared among a name's addresses, so that a dead one leaves time for the next.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT / 2));
    let direct = HttpsConnector::from((tcp.clone(), tls.clone()));
    let target = address.uri().clone();
    Ok(match proxy {
        None => Box::new(direct.oneshot(target).await?),
        Some(proxy) if proxy.is_socks => {
            let mut socks = SocksV5::new(proxy.uri.clone(), tcp);
            if let Some((user, password)) = proxy.login.clone() {
                socks = socks.with_auth(String::from_utf8(user)?, String::from_utf8(password)?);
            }
            Box::new(HttpsConnector::from((socks, tls)).oneshot(target).await?)
        }
        Some(proxy) if address.is_https() => {
            let mut tunnel = Tunnel::new(proxy.uri.clone(), direct);
            if let Some((user, password)) = &proxy.login {
                tunnel = tunnel.with_auth(basic_login(user, password));
            }
            Box::new(HttpsConnector::from((tunnel, tls)).oneshot(target).await?)
        }
        Some(proxy) => Box::new(direct.oneshot(proxy.uri.clone()).await?),
    })
}

/// A `forwarder` is a proxy that takes the request itself, and so needs the whole address.
fn on_the_wire(
    request: &Request,
    forwarder: Option<&Proxy>,
) -> Result<http::Request<Full<bytes::Bytes>>, Failure> {
    let mut sent = http::Request::new(Full::new(request.body.clone()));
    let uri = request.address.uri();
    *sent.method_mut() = request.method.clone();
    *sent.uri_mut() = match (forwarder, uri.path_and_query()) {
        (None, Some(target)) => Uri::from(target.clone()),
        _ => uri.clone(),
    };
    let headers = sent.headers_mut();
    headers.clone_from(&request.headers);
    let host = HeaderValue::from_str(request.address.authority());
    headers.insert(HOST, host.map_err(|_| Failure::Header("host"))?);
    headers
        .entry(USER_AGENT)
        .or_insert(HeaderValue::from_static(MUSTER));
    if request.method != Method::GET {
        headers.insert(CONTENT_LENGTH, request.body.len().into());
    }
    if let Some((user, password)) = forwarder.and_then(|proxy| proxy.login.as_ref()) {
        headers.insert(PROXY_AUTHORIZATION, basic_login(user, password));
    }
    Ok(sent)
}

async fn read(
    mut body: Incoming,
    limit: u64,
    mut packer: Option<&mut Packer>,
) -> Result<Vec<u8>, Failure> {
    if hyper::body::Body::size_hint(&body).lower() > limit {
        return Err(Failure::TooLarge(limit));
    }
    if let Some(packer) = &mut packer {
        // An earlier try may have left a part.
        **packer = Packer::default();
    }
    let mut content = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame
            .map_err(|_| Failure::Cut)?
            .into_data()
            .unwrap_or_default();
        if let Some(packer) = &mut packer {
            if packer.push(&data) {
                continue;
            }
            break;
        }
        if (content.len() + data.len()) as u64 > limit || content.try_reserve(data.len()).is_err() {
            return Err(Failure::TooLarge(limit));
        }
        content.extend_from_slice(&data);
    }
    Ok(content)
}
