//! Accepts connections, and ends those that have lost their right to be there.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use muster_link::connection::{PING_INTERVAL, PING_TIMEOUT, Socket, Stream, WINDOW_BYTES, Watched};
use muster_link::{Certificate, Credentials, tls};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tonic::Status;
use tonic::service::Routes;
use tower::ServiceExt;

use crate::access::authority;
use crate::api::grpc::gate;
use crate::store::Store;
use crate::store::ledger::Ledger;
use crate::wire::Member;

/// Connections that have shown no member's certificate. The oldest makes room for the newest, so
/// a flood cannot shut out a member, whose handshake is over in a moment.
const MAX_ANONYMOUS: usize = 256;
/// Time for a handshake, or for an enrolment.
const ANONYMOUS_LIFETIME: Duration = Duration::from_secs(20);
const MAX_CONNECTIONS_PER_MEMBER: usize = 256;
const MAX_STREAMS: u32 = 128;

pub(crate) struct Listener {
    pub store: Arc<Store>,
    pub routes: Routes,
    pub credentials: watch::Receiver<Credentials>,
    pub certificate_lifetime_seconds: u32,
    pub connections: Mutex<HashMap<Vec<u8>, Weak<Semaphore>>>,
}

impl Listener {
    pub(crate) async fn serve(self, socket: impl Socket) -> Infallible {
        let listener = Arc::new(self);
        let mut anonymous: VecDeque<oneshot::Sender<()>> = VecDeque::new();
        let mut last_warning: Option<Instant> = None;
        loop {
            let accepted = socket.next().await;
            anonymous.retain(|connection| !connection.is_closed());
            if anonymous.len() >= MAX_ANONYMOUS || accepted.is_err() {
                anonymous.pop_front();
                if last_warning.is_none_or(|at| at.elapsed().as_secs() >= 10) {
                    last_warning = Some(Instant::now());
                    tracing::warn!(
                        "too many connections without a member's certificate; closing the oldest"
                    );
                }
            }
            let Ok((stream, peer)) = accepted else {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let (place, eviction) = oneshot::channel();
            anonymous.push_back(place);
            let listener = listener.clone();
            tokio::spawn(async move {
                if let Err(reason) = listener.serve_connection(stream, eviction).await {
                    tracing::debug!(%peer, "connection ended: {reason:#}");
                }
            });
        }
    }

    /// What `select` takes from the ledger. A controller that is catching up knows the latest
    /// authorities only from its credentials.
    fn authorities(&self, select: fn(&Ledger) -> Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let own = self.credentials.borrow().certificates.authorities.clone();
        let ledger = self.store.ledger.get();
        let mut authorities = select(&ledger);
        if own
            .first()
            .is_some_and(|signer| !ledger.authorities().contains(signer))
        {
            authorities.extend(own);
        }
        authorities
    }

    /// Members may stop trusting an exposed authority before this controller has renewed, so until
    /// then it certifies itself.
    fn identity(&self) -> anyhow::Result<Credentials> {
        let mut credentials = self.credentials.borrow().clone();
        let ledger = self.store.ledger.get();
        let signer = credentials.certificates.authorities.first();
        let is_exposed = ledger
            .records
            .authorities
            .iter()
            .any(|it| it.exposed_ms != 0 && Some(&it.certificate) == signer);
        let own = ledger.members().find(|member| member.id == credentials.id);
        if let Some(own) = own.filter(|_| is_exposed) {
            credentials.certificates = authority::certify(
                &self.store.vault,
                &ledger,
                own,
                self.certificate_lifetime_seconds,
            )?;
        }
        Ok(credentials)
    }

    async fn serve_connection(
        self: &Arc<Self>,
        stream: Box<dyn Stream>,
        eviction: oneshot::Receiver<()>,
    ) -> anyhow::Result<()> {
        let mut overstayed = Box::pin(tokio::time::timeout(ANONYMOUS_LIFETIME, eviction));
        let mut trust_changes = self.store.ledger.watch_trust();
        let authorities = self.authorities(Ledger::authorities);
        let acceptor = TlsAcceptor::from(Arc::new(tls::server(&self.identity()?, &authorities)?));
        let stream = tokio::select! {
            stream = acceptor.accept(Watched::new(stream)) => stream?,
            _ = &mut overstayed => anyhow::bail!("no handshake in time"),
        };

        let chain: Vec<CertificateDer<'static>> = stream
            .get_ref()
            .1
            .peer_certificates()
            .unwrap_or_default()
            .to_vec();
        let certificate = chain.first().and_then(|own| Certificate::parse(own));
        let member = || {
            self.store
                .ledger
                .get()
                .member_with_key(&certificate.as_ref()?.public_key)
                .cloned()
        };
        let is_cut_off = || member().is_some_and(|member| gate::is_cut_off(&self.store, &member));
        let listener = self.clone();
        let shown_chain: Arc<[_]> = chain.clone().into();
        let shown = certificate.clone();
        let serving = serve_calls(
            stream,
            self.routes.clone(),
            Some(PING_INTERVAL),
            move |path| {
                gate::admit(&listener.store, path, shown.as_ref(), || {
                    tls::is_trusted(
                        &shown_chain,
                        &listener.authorities(Ledger::sound_authorities),
                    )
                })
            },
        );

        // A revoked member may stay as anonymous, long enough to be told so.
        let Some(certificate) = certificate.as_ref().filter(|_| !is_cut_off()) else {
            return tokio::select! {
                served = serving => served,
                _ = overstayed => Ok(()),
            };
        };
        drop(overstayed);
        let _permit = self.permits(&certificate.public_key).try_acquire_owned()?;
        let lost_trust = async {
            while trust_changes.changed().await.is_ok()
                && !is_cut_off()
                && tls::is_trusted(&chain, &self.authorities(Ledger::authorities))
            {}
        };
        tokio::select! {
            served = serving => served,
            () = lost_trust => Ok(()),
        }
    }

    fn permits(&self, public_key: &[u8]) -> Arc<Semaphore> {
        let mut connections = self
            .connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let known = connections.entry(public_key.to_vec()).or_default();
        let permits = known
            .upgrade()
            .unwrap_or_else(|| Arc::new(Semaphore::new(MAX_CONNECTIONS_PER_MEMBER)));
        *known = Arc::downgrade(&permits);
        permits
    }
}

/// Serves gRPC on one connection. `admit` gets each call's path, and says who is calling.
pub(crate) async fn serve_calls(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    routes: Routes,
    ping_interval: Option<Duration>,
    admit: impl Fn(&str) -> Result<Option<Member>, Status> + Clone + Send + 'static,
) -> anyhow::Result<()> {
    let service = tower::service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        let routes = routes.clone();
        let admitted = admit(request.uri().path());
        async move {
            match admitted {
                Ok(member) => {
                    if let Some(member) = member {
                        request.extensions_mut().insert(member);
                    }
                    routes.oneshot(request).await
                }
                Err(refusal) => Ok(refusal.into_http()),
            }
        }
    });
    let mut builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .keep_alive_interval(ping_interval)
        .keep_alive_timeout(PING_TIMEOUT);
    builder
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES);
    Ok(builder
        .max_concurrent_streams(MAX_STREAMS)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .await?)
}
