//! The few facts that muster needs from an X.509 certificate, and the cryptography behind it.

use std::sync::Arc;

use jiff::Timestamp;
use ring::digest;
use tokio_rustls::rustls::crypto::{self, CryptoProvider};

#[derive(Clone, Debug)]
pub struct Certificate {
    /// A SubjectPublicKeyInfo in DER. It is what identifies a member.
    pub public_key: Vec<u8>,
    /// Only controllers get certificates that may serve.
    pub may_serve: bool,
    /// Unix time.
    pub not_after: i64,
    pub(crate) not_before: i64,
}

/// How far back a certificate's start is set, for clocks that run behind.
const CLOCK_SKEW_SECONDS: i64 = 3600;

impl Certificate {
    pub fn parse(der: &[u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        Some(Self {
            public_key: parsed.public_key().raw.to_vec(),
            may_serve: parsed
                .extended_key_usage()
                .ok()?
                .is_some_and(|usage| usage.value.server_auth),
            not_after: parsed.validity().not_after.timestamp(),
            not_before: parsed.validity().not_before.timestamp(),
        })
    }

    /// The start and end, in Unix time, of a certificate made now.
    pub fn validity(lifetime_seconds: i64) -> [i64; 2] {
        let now = Timestamp::now().as_second();
        [now - CLOCK_SKEW_SECONDS, now + lifetime_seconds]
    }

    pub fn has_expired(&self) -> bool {
        Timestamp::now().as_second() > self.not_after
    }

    pub(crate) fn is_from_the_future(&self) -> bool {
        Timestamp::now().as_second() < self.not_before
    }

    /// From half its life on.
    pub fn is_due_for_renewal(&self) -> bool {
        Timestamp::now().as_second()
            >= (self.not_before + CLOCK_SKEW_SECONDS).midpoint(self.not_after)
    }
}

pub fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, bytes).as_ref().to_vec()
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but aws-lc would need cmake to build"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}
