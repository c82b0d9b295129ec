//! A member's key and certificates, and the file that holds them.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use muster_files as files;
use muster_proto::{Certificates, Enrolled, Role, Scope};
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;

use crate::certificate::{Certificate, provider, sha256};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub struct Credentials {
    pub id: u64,
    pub name: String,
    pub role: Role,
    /// An agent's. It is fixed at enrolment, so no controller can widen it later.
    pub scope: Scope,
    pub controllers: Vec<String>,
    pub certificates: Certificates,
    /// PKCS #8.
    pub(crate) key: Vec<u8>,
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
}

/// Keys and certificates are in PEM, which other gRPC clients can use.
#[derive(Deserialize, Serialize)]
struct Stored {
    format_version: u32,
    id: u64,
    name: String,
    role: String,
    zone: String,
    networks: Vec<String>,
    via: Vec<String>,
    controllers: Vec<String>,
    authorities: String,
    certificate: String,
    key: String,
}

impl Credentials {
    pub fn new(enrolled: Enrolled, key: &rcgen::KeyPair, controllers: Vec<String>) -> Self {
        Self {
            id: enrolled.id,
            role: enrolled.role(),
            name: enrolled.name,
            scope: enrolled.scope.unwrap_or_default(),
            controllers,
            certificates: enrolled.certificates.unwrap_or_default(),
            key: key.serialize_der(),
        }
    }

    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = files::read_settings(path).map_err(anyhow::Error::from);
        text.and_then(|text| Self::parse(&text))
            .with_context(|| format!("the credentials file {} cannot be used", path.display()))
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        // serde's own message could quote the key.
        let malformed = |error: serde_json::Error| {
            anyhow::anyhow!(
                "it is not as `muster login` wrote it (line {}). Log in again with a new token",
                error.line()
            )
        };
        let version = serde_json::from_str::<Versioned>(text)
            .map_err(malformed)?
            .format_version;
        ensure!(
            version == FORMAT_VERSION,
            "it has format version {version}, and this muster reads {FORMAT_VERSION}"
        );
        let stored: Stored = serde_json::from_str(text).map_err(malformed)?;
        let contents = |text: &str| {
            pem::parse_many(text)
                .into_iter()
                .flatten()
                .map(pem::Pem::into_contents)
                .collect::<Vec<_>>()
        };
        let credentials = Self {
            id: stored.id,
            name: stored.name,
            role: Role::from_str_name(&format!("ROLE_{}", stored.role.to_uppercase()))
                .unwrap_or_default(),
            scope: Scope {
                zone: stored.zone,
                networks: stored.networks,
                via: stored.via,
            },
            controllers: stored.controllers,
            certificates: Certificates {
                chain: contents(&stored.certificate),
                authorities: contents(&stored.authorities),
            },
            key: contents(&stored.key).concat(),
        };
        let (chain, key) = credentials.identity();
        if credentials.certificate().is_none()
            || CertifiedKey::from_der(chain, key, &provider()).is_err()
        {
            bail!("its key or certificate is damaged. Log in again with a new token");
        }
        Ok(credentials)
    }

    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        let pem = |tag: &str, all: &[Vec<u8>]| {
            pem::encode_many(&Vec::from_iter(
                all.iter().map(|der| pem::Pem::new(tag, der.clone())),
            ))
        };
        let Scope {
            zone,
            networks,
            via,
        } = self.scope.clone();
        let stored = Stored {
            format_version: FORMAT_VERSION,
            id: self.id,
            name: self.name.clone(),
            role: self.role.to_string(),
            zone,
            networks,
            via,
            controllers: self.controllers.clone(),
            authorities: pem("CERTIFICATE", &self.certificates.authorities),
            certificate: pem("CERTIFICATE", &self.certificates.chain),
            key: pem("PRIVATE KEY", std::slice::from_ref(&self.key)),
        };
        files::write_private(
            path,
            (serde_json::to_string_pretty(&stored)? + "\n").as_bytes(),
        )
    }

    /// The chain and the key that it shows to a peer.
    pub fn identity(&self) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        let Certificates { chain, authorities } = self.certificates.clone();
        let chain = chain
            .into_iter()
            .chain(authorities)
            .map(CertificateDer::from);
        (
            chain.collect(),
            PrivateKeyDer::Pkcs8(self.key.clone().into()),
        )
    }

    /// In PKCS #8.
    pub fn private_key(&self) -> &[u8] {
        &self.key
    }

    pub fn certificate(&self) -> Option<Certificate> {
        Certificate::parse(self.certificates.chain.first()?)
    }

    /// Of the authorities that it trusts, the signer of its certificate first.
    pub fn fingerprints(&self) -> Vec<Vec<u8>> {
        self.certificates
            .authorities
            .iter()
            .map(|der| sha256(der))
            .collect()
    }
}
