//! What a request and a self-signed certificate have in common.

use std::net::IpAddr;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::pkcs8::DecodePublicKey;
use x509_parser::asn1_rs::BitString;
use x509_parser::error::X509Error;
use x509_parser::extensions::GeneralName;
use x509_parser::oid_registry::OID_SIG_ECDSA_WITH_SHA256;
use x509_parser::verify::verify_signature;
use x509_parser::x509::{AlgorithmIdentifier, SubjectPublicKeyInfo, X509Name};

use super::openssl::{self, Content, File};
use crate::kinds::shared::{Findings, NONE, Stored, sha256};
use crate::probe::{Facts, Read, Stop};

pub(super) struct Signed<'a> {
    pub subject: &'a X509Name<'a>,
    pub key: &'a SubjectPublicKeyInfo<'a>,
    pub alternative_names: &'a [GeneralName<'a>],
    /// The bytes that are signed.
    pub message: &'a [u8],
    pub algorithm: &'a AlgorithmIdentifier<'a>,
    pub signature: &'a BitString<'a>,
}

pub(super) fn ask_key(stored: Stored<'_>, facts: &Facts) -> Read<Option<File>> {
    openssl::ask(
        facts,
        stored.required_path("key_path")?,
        Content::PrivateKey,
    )
}

impl Signed<'_> {
    /// `key` is the file at the step's `key_path`.
    pub(super) fn compare(
        &self,
        stored: Stored<'_>,
        key: Option<File>,
        findings: &mut Findings,
    ) -> Read<()> {
        if !self.is_signed_by_own_key()? {
            findings.add_partial("signature", "by its own key", "by another, or damaged");
        }
        let key_path = stored.required_path("key_path")?;
        match key.and_then(|file| file.public) {
            None => findings.add(key_path, "a private key without a passphrase", NONE),
            Some(public) if public.der == self.key.raw => {}
            Some(_) => findings.add(
                "key",
                &format!("that of {key_path}"),
                &format!("another, with the SHA-256 {}", sha256(self.key.raw)),
            ),
        }
        let common_name = self
            .subject
            .iter_common_name()
            .last()
            .and_then(|name| name.as_str().ok());
        findings.compare(
            "common name",
            stored.text("common_name")?.unwrap_or_default(),
            common_name.unwrap_or_default(),
        );

        let mut dns_names = Vec::new();
        let mut addresses = Vec::new();
        for name in self.alternative_names {
            match name {
                GeneralName::DNSName(name) => dns_names.push(name),
                GeneralName::IPAddress(octets) => {
                    addresses.extend(address(octets).map(|it| it.to_canonical().to_string()))
                }
                _ => {}
            }
        }
        findings.compare_sets("DNS names", stored.list("dns_names")?, dns_names);
        let canonical = |text: &str| {
            text.parse::<IpAddr>()
                .map_or(text.to_owned(), |it| it.to_canonical().to_string())
        };
        findings.compare_sets(
            "IP addresses",
            stored.list("ip_addresses")?.into_iter().map(canonical),
            addresses,
        );
        Ok(())
    }

    fn is_signed_by_own_key(&self) -> Read<bool> {
        // ring has no P-521.
        if self.algorithm.algorithm == OID_SIG_ECDSA_WITH_SHA256
            && let Ok(key) = VerifyingKey::from_public_key_der(self.key.raw)
        {
            let hash = muster_link::sha256(self.message);
            return Ok(Signature::from_der(&self.signature.data)
                .is_ok_and(|it| key.verify_prehash(&hash, &it).is_ok()));
        }
        match verify_signature(self.key, self.algorithm, self.signature, self.message) {
            Err(X509Error::SignatureUnsupportedAlgorithm) => Err(Stop::failed(format!(
                "muster cannot check a signature of the algorithm {} with this key",
                self.algorithm.algorithm
            ))),
            outcome => Ok(outcome.is_ok()),
        }
    }
}

fn address(octets: &[u8]) -> Option<IpAddr> {
    let short = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    short
        .or(<[u8; 16]>::try_from(octets).map(IpAddr::from))
        .ok()
}
