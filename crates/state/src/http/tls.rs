//! Whom the client trusts, and how it proves itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use crate::Environment;

/// Go reads it besides `SSL_CERT_FILE`.
const SYSTEM_FOLDER: &str = "/etc/ssl/certs";

#[derive(Clone)]
pub(crate) struct Tls {
    trust: Trust,
    identity: Option<Arc<CertifiedKey>>,
}

#[derive(Clone, Debug)]
enum Trust {
    System,
    /// As `SSL_CERT_FILE` and `SSL_CERT_DIR` name them.
    Paths {
        file: Option<PathBuf>,
        folders: String,
    },
    Only(Vec<CertificateDer<'static>>),
    Anyone,
}

impl Tls {
    pub(super) fn of(environment: &Environment) -> Self {
        let file = environment.get("SSL_CERT_FILE").map(PathBuf::from);
        let trust = match (file, environment.get("SSL_CERT_DIR")) {
            (None, None) => Trust::System,
            (file, folders) => Trust::Paths {
                file,
                folders: folders.unwrap_or_else(|| SYSTEM_FOLDER.into()),
            },
        };
        Self {
            trust,
            identity: None,
        }
    }

    pub(crate) fn trust_only(&mut self, pem: &str) -> Result<(), &'static str> {
        self.trust = Trust::Only(certificates(pem)?);
        Ok(())
    }

    pub(crate) fn trust_anyone(&mut self) {
        self.trust = Trust::Anyone;
    }

    pub(crate) fn identify(&mut self, chain_pem: &str, key_pem: &str) -> Result<(), &'static str> {
        let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())
            .map_err(|_| "has no unencrypted private key in PEM")?;
        let key = provider()
            .key_provider
            .load_private_key(key)
            .map_err(|_| "has a kind of key that muster does not support")?;
        // The server checks that they match. Doing so here would refuse X.509 version 1.
        self.identity = Some(CertifiedKey::new(certificates(chain_pem)?, key).into());
        Ok(())
    }

    pub(super) fn config(&self) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.trust.clone()));
        Ok(match self.identity.clone() {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        })
    }
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but aws-lc would need cmake to build"
)]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let found = Vec::from_iter(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    if found.is_empty() {
        return Err("holds no certificate in PEM");
    }
    Ok(found)
}

fn load(file: Option<&Path>, folders: &str) -> Vec<CertificateDer<'static>> {
    let mut found = rustls_native_certs::load_certs_from_paths(file, None).certs;
    for folder in std::env::split_paths(folders) {
        found.extend(rustls_native_certs::load_certs_from_paths(None, Some(&folder)).certs);
    }
    found
}

/// Whether all that is wrong is who signed the certificate, or that it could sign others.
/// Its dates are checked before either.
fn is_about_its_place_in_a_chain(error: &Error) -> bool {
    match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => true,
        Error::InvalidCertificate(CertificateError::Other(other)) => {
            other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
        }
        _ => false,
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let trusted = match self {
            Self::Anyone => return Ok(ServerCertVerified::assertion()),
            Self::System => rustls_native_certs::load_native_certs().certs,
            Self::Paths { file, folders } => load(file.as_deref(), folders),
            Self::Only(certificates) => certificates.clone(),
        };
        // As Go does, take a certificate that is itself trusted, such as a self-signed one.
        let is_trusted_itself = trusted.contains(certificate);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);

        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = provider().signature_verification_algorithms.all;
        if let Err(error) = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots,
            intermediates,
            now,
            algorithms,
        ) && !(is_trusted_itself && is_about_its_place_in_a_chain(&error))
        {
            return Err(error);
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = provider().signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, &algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = provider().signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
