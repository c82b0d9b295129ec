//! The page's port: plain HTTP only on loopback or behind a proxy, and TLS otherwise.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use muster_files as files;
use muster_link::{Certificate, Credentials, tls};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::App;
use crate::access::provider::Provider;

/// The oldest makes room for the newest, so idle connections cannot shut anyone out.
const MAX_CONNECTIONS: usize = 512;
/// For a handshake, and for the head of each request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Where and how a controller serves its page.
pub struct Site {
    pub(super) socket: TcpListener,
    pub(super) transport: Transport,
    pub(super) provider: Option<Provider>,
    /// Whoever sends it gets the metrics of all projects.
    pub(super) metrics_token: Option<String>,
}

pub enum Protection {
    /// None on loopback; elsewhere, TLS with the controller's own certificate.
    Default,
    BehindProxy,
    /// PEM files.
    Certificate {
        chain: PathBuf,
        key: PathBuf,
    },
}

pub(super) enum Transport {
    Loopback,
    BehindProxy,
    OwnCertificate,
    Files([PathBuf; 2], Mutex<Loaded>),
}

pub(super) struct Loaded {
    modified: [Option<SystemTime>; 2],
    config: Arc<ServerConfig>,
    expires: Option<i64>,
}

impl Site {
    pub fn new(
        socket: TcpListener,
        protection: Protection,
        provider: Option<Provider>,
        metrics_token: Option<String>,
    ) -> anyhow::Result<Self> {
        let transport = match protection {
            Protection::Default if socket.local_addr()?.ip().to_canonical().is_loopback() => {
                Transport::Loopback
            }
            Protection::Default => Transport::OwnCertificate,
            Protection::BehindProxy => Transport::BehindProxy,
            Protection::Certificate { chain, key } => {
                let paths = [chain, key];
                let loaded = load(&paths)?;
                Transport::Files(paths, Mutex::new(loaded))
            }
        };
        Ok(Self {
            socket,
            transport,
            provider,
            metrics_token,
        })
    }
}

impl Transport {
    /// Whether browsers reach the page over TLS.
    pub(super) fn is_secure(&self) -> bool {
        !matches!(self, Self::Loopback)
    }

    /// The end of --http-cert, in Unix time.
    pub(super) fn certificate_expiry(&self) -> Option<i64> {
        let Self::Files(_, loaded) = self else {
            return None;
        };
        loaded
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .expires
    }

    fn tls(&self, credentials: &Credentials) -> anyhow::Result<Option<Arc<ServerConfig>>> {
        let (paths, mut loaded) = match self {
            Self::Loopback | Self::BehindProxy => return Ok(None),
            Self::OwnCertificate => return config(credentials.identity()).map(Some),
            Self::Files(paths, loaded) => {
                (paths, loaded.lock().unwrap_or_else(PoisonError::into_inner))
            }
        };
        let modified = modified(paths);
        if std::mem::replace(&mut loaded.modified, modified) != modified {
            match load(paths) {
                Ok(renewed) => *loaded = renewed,
                Err(error) => tracing::warn!("{error:#}; the page keeps its earlier certificate"),
            }
        }
        Ok(Some(loaded.config.clone()))
    }
}

fn modified(paths: &[PathBuf; 2]) -> [Option<SystemTime>; 2] {
    paths
        .each_ref()
        .map(|path| path.metadata().and_then(|it| it.modified()).ok())
}

fn load(paths: &[PathBuf; 2]) -> anyhow::Result<Loaded> {
    let modified = modified(paths);
    let [chain_path, key_path] = paths;
    let read = |path: &Path| {
        files::read_settings(path).with_context(|| format!("{} cannot be read", path.display()))
    };
    let lacks = |path: &Path, what: &str| anyhow!("{} holds no {what} in PEM", path.display());
    let chain =
        Vec::from_iter(CertificateDer::pem_slice_iter(read(chain_path)?.as_bytes()).flatten());
    let expires = Certificate::parse(
        chain
            .first()
            .ok_or_else(|| lacks(chain_path, "certificate"))?,
    )
    .map(|it| it.not_after);
    let key = PrivateKeyDer::from_pem_slice(read(key_path)?.as_bytes());
    let config = config((
        chain,
        key.map_err(|_| lacks(key_path, "unencrypted private key"))?,
    ));
    let mismatch = || {
        format!(
            "{} cannot be used with the key {}",
            chain_path.display(),
            key_path.display()
        )
    };
    Ok(Loaded {
        modified,
        config: config.with_context(mismatch)?,
        expires,
    })
}

fn config(
    (chain, key): (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>),
) -> anyhow::Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(
        builder.with_no_client_auth().with_single_cert(chain, key)?,
    ))
}

pub(super) async fn accept(socket: TcpListener, app: Arc<App>, routes: Router) -> Infallible {
    let scheme = if matches!(app.transport, Transport::Loopback | Transport::BehindProxy) {
        "http"
    } else {
        "https"
    };
    tracing::info!(
        listen = socket
            .local_addr()
            .ok()
            .map(|it| format!("{scheme}://{it}")),
        "serving the web page"
    );
    let mut connections: VecDeque<AbortHandle> = VecDeque::new();
    loop {
        let accepted = socket.accept().await;
        connections.retain(|connection| !connection.is_finished());
        if (connections.len() >= MAX_CONNECTIONS || accepted.is_err())
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        match accepted {
            Ok((stream, _)) => connections.push_back(
                tokio::spawn(serve_connection(stream, app.clone(), routes.clone())).abort_handle(),
            ),
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

async fn serve_connection(stream: TcpStream, app: Arc<App>, routes: Router) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let config = app.transport.tls(&app.credentials.borrow())?;
    match config {
        None => serve(stream, routes).await,
        Some(config) => {
            serve(
                tokio::time::timeout(HEAD_TIMEOUT, TlsAcceptor::from(config).accept(stream))
                    .await??,
                routes,
            )
            .await
        }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> anyhow::Result<()> {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES);
    Ok(builder
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .await?)
}
