//! Mutual TLS 1.3 under the cluster's own authority. There is no other way to connect.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio_rustls::rustls::client::WebPkiServerVerifier;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error,
    RootCertStore, ServerConfig, SignatureScheme,
};
use tonic::transport::{Channel, Endpoint};

pub use crate::certificate::provider;
use crate::connection::{self, PING_INTERVAL, PING_TIMEOUT, WINDOW_BYTES};
use crate::{Certificate, Credentials, sha256};

/// The name in every controller's certificate, so that its address can be anything.
pub const CONTROLLER_NAME: &str = "controller.muster.internal";

fn roots<'a>(authorities: impl IntoIterator<Item = &'a [u8]>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.into_iter().map(CertificateDer::from));
    Arc::new(roots)
}

/// Trusts controllers under an authority with one of these fingerprints.
pub fn client(
    fingerprints: &[Vec<u8>],
    credentials: Option<&Credentials>,
) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?;
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned(fingerprints.to_vec())));
    let mut config = match credentials.map(Credentials::identity) {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

/// Lets in members under one of `authorities`, and callers without a certificate, who come to enrol.
pub fn server(credentials: &Credentials, authorities: &[Vec<u8>]) -> Result<ServerConfig, Error> {
    let builder = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?;
    let (chain, key) = credentials.identity();
    let mut config = builder
        .with_client_cert_verifier(Arc::new(Members::under(authorities)?))
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// Whether `server` would still let in a caller who showed `chain`.
pub fn is_trusted(chain: &[CertificateDer<'_>], authorities: &[Vec<u8>]) -> bool {
    chain
        .split_first()
        .zip(Members::under(authorities).ok())
        .is_some_and(|((own, rest), members)| {
            members
                .verify_client_cert(own, rest, UnixTime::now())
                .is_ok()
        })
}

/// A channel that connects when it is first used, and again after a failure.
pub fn channel(address: &str, config: Arc<ClientConfig>) -> Channel {
    let address = address.to_owned();
    let connect = move |_| {
        let address = address.clone();
        let connector = tokio_rustls::TlsConnector::from(config.clone());
        async move {
            let stream = connection::connect(&address).await?;
            let name = ServerName::try_from(CONTROLLER_NAME).map_err(std::io::Error::other)?;
            connector.connect(name, stream).await.map(TokioIo::new)
        }
    };
    // The scheme only tells tonic not to add TLS of its own.
    Endpoint::from_static("http://controller.muster.internal")
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .keep_alive_while_idle(true)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .connect_with_connector_lazy(tower::service_fn(connect))
}

/// The checks of a handshake's signature, which are the same on both sides.
macro_rules! verify_signatures_as_usual {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::verify_tls13_signature(
                message,
                certificate,
                signature,
                &provider().signature_verification_algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            provider()
                .signature_verification_algorithms
                .supported_schemes()
        }
    };
}

/// The moment of a certificate's life that is nearest to `now`. A handshake goes by that, so that no
/// wrong clock keeps members apart. Whose certificate must not have expired is checked at each call.
fn while_valid(certificate: &CertificateDer<'_>, now: UnixTime) -> Result<UnixTime, Error> {
    let certificate = Certificate::parse(certificate).ok_or(CertificateError::BadEncoding)?;
    let [start, end] = [certificate.not_before, certificate.not_after]
        .map(|time| u64::try_from(time).unwrap_or(0));
    let seconds = now.as_secs().max(start).min(end);
    Ok(UnixTime::since_unix_epoch(Duration::from_secs(seconds)))
}

/// A token has room for a fingerprint only, so controllers send the authority along.
#[derive(Debug)]
struct Pinned(Vec<Vec<u8>>);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let pinned = rest
            .iter()
            .map(AsRef::as_ref)
            .filter(|der| self.0.contains(&sha256(der)));
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots(pinned), provider()).build();
        verifier
            .map_err(|_| CertificateError::UnknownIssuer)?
            .verify_server_cert(own, rest, name, ocsp, while_valid(own, now)?)
    }

    verify_signatures_as_usual!();
}

#[derive(Debug)]
struct Members(Arc<dyn ClientCertVerifier>);

impl Members {
    fn under(authorities: &[Vec<u8>]) -> Result<Self, Error> {
        let builder = WebPkiClientVerifier::builder_with_provider(
            roots(authorities.iter().map(Vec::as_slice)),
            provider(),
        );
        builder
            .build()
            .map(Self)
            .map_err(|error| Error::General(error.to_string()))
    }
}

impl ClientCertVerifier for Members {
    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.0.verify_client_cert(own, rest, while_valid(own, now)?)
    }

    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    verify_signatures_as_usual!();
}
