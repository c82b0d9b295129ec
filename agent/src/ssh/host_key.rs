//! Whether a server is the one that was meant. There is no way to skip this check.

use std::sync::Arc;

use muster_proto::Endpoint;
use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::known_hosts::Marker;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use wildmatch::WildMatch;

use super::algorithms::{KEY_TYPES, Offer};
use super::known_hosts::KnownHosts;

/// What a server proved its identity with.
#[derive(Clone)]
pub(super) struct Shown {
    key: PublicKey,
    certificate: Option<Certificate>,
}

impl From<&PublicKeyOrCertificate> for Shown {
    fn from(shown: &PublicKeyOrCertificate) -> Self {
        Self {
            key: shown.public_key(),
            certificate: shown.certificate().cloned(),
        }
    }
}

#[derive(Clone)]
pub(super) enum Trust {
    /// The state is the user's own, so its pin has the last word.
    Pinned(KeyData),
    Listed(Listing),
    /// Someone else's pin, which the agent's known_hosts must bear out.
    PinnedAndListed(KeyData, Listing),
    /// The same where the agent trusts pins, so that its known_hosts only revokes.
    PinnedUnlessRevoked(KeyData, Listing),
}

/// One server's view of a known_hosts file.
#[derive(Clone)]
pub(super) struct Listing {
    known: Arc<KnownHosts>,
    file: String,
    host: String,
    /// `[host]:port`, or the host alone on port 22.
    name: String,
    allows_sha1: bool,
}

impl Trust {
    pub(super) fn pin(&self) -> Option<&KeyData> {
        match self {
            Self::Pinned(pin)
            | Self::PinnedAndListed(pin, _)
            | Self::PinnedUnlessRevoked(pin, _) => Some(pin),
            Self::Listed(_) => None,
        }
    }

    /// Asks first for the kinds of key that are on record: a server shows only one of its keys.
    pub(super) fn offer(&self, thorough: bool) -> Offer {
        match self {
            Self::Listed(listing) => listing.offer(thorough),
            Self::Pinned(pin) => Offer {
                key_types: vec![pin.algorithm()],
                certificates: false,
            },
            Self::PinnedAndListed(pin, listing) | Self::PinnedUnlessRevoked(pin, listing) => {
                Offer {
                    key_types: vec![pin.algorithm()],
                    ..listing.offer(thorough)
                }
            }
        }
    }

    /// An error completes "The host key of HOST ...".
    pub(super) fn check(&self, Shown { key, certificate }: &Shown) -> Result<(), String> {
        let outcome = match self {
            _ if self.pin().is_some_and(|pin| pin != key.key_data()) => {
                Err("is not the one that `host_key` pins".to_owned())
            }
            Self::Pinned(_) => Ok(()),
            Self::Listed(listing) | Self::PinnedAndListed(_, listing) => {
                listing.check(key.key_data(), certificate.as_ref())
            }
            Self::PinnedUnlessRevoked(_, listing) => {
                listing.check_unrevoked(key.key_data(), certificate.as_ref())
            }
        };
        outcome.map_err(|problem| {
            format!(
                "{problem} ({} {})",
                key.algorithm(),
                key.fingerprint(HashAlg::Sha256)
            )
        })
    }

    /// What to do about a key that `check` refused.
    pub(super) fn advice(&self) -> &'static str {
        match self {
            Self::Pinned(_) | Self::PinnedUnlessRevoked(..) => {
                "Confirm the key with the host's owner, then record it in `host_key`."
            }
            Self::Listed(_) => {
                "Confirm the key with the host's owner, then record it in known_hosts."
            }
            Self::PinnedAndListed(..) => {
                "Confirm the key with the host's owner, then record it in both `host_key` and the agent's known_hosts. An agent with --allow pinned-keys needs only `host_key`."
            }
        }
    }
}

impl Listing {
    pub(super) fn new(known: Arc<KnownHosts>, file: String, endpoint: &Endpoint) -> Self {
        let host = endpoint.host.to_lowercase();
        let name = if endpoint.port == 22 {
            host.clone()
        } else {
            format!("[{host}]:{}", endpoint.port)
        };
        Self {
            known,
            file,
            host,
            name,
            allows_sha1: endpoint.legacy_algorithms,
        }
    }

    fn offer(&self, thorough: bool) -> Offer {
        let mut lines = self.known.of_host(&self.name, thorough);
        if lines.iter().all(|line| line.marker.is_some()) {
            lines.extend(self.known.of_host(&self.host, thorough));
        }
        let is_on_record = |key_type: &Algorithm| {
            lines
                .iter()
                .any(|line| line.marker.is_none() && line.key.algorithm() == *key_type)
        };
        let mut key_types = KEY_TYPES.to_vec();
        key_types.sort_by_key(|key_type| !is_on_record(key_type));
        Offer {
            key_types,
            certificates: lines
                .iter()
                .any(|line| line.marker == Some(Marker::CertAuthority)),
        }
    }

    fn check_unrevoked(
        &self,
        key: &KeyData,
        certificate: Option<&Certificate>,
    ) -> Result<(), String> {
        let authority = certificate.map(Certificate::signature_key);
        for name in [&self.name, &self.host] {
            for key in [key].into_iter().chain(authority) {
                if let Some(line) = self.known.find(name, key, Some(Marker::Revoked)) {
                    return Err(format!("is revoked by {} line {}", self.file, line.number));
                }
            }
        }
        Ok(())
    }

    fn check(&self, key: &KeyData, certificate: Option<&Certificate>) -> Result<(), String> {
        let Self {
            known,
            file,
            host,
            name,
            ..
        } = self;
        self.check_unrevoked(key, certificate)?;

        let mut problem = None;
        // Like OpenSSH, try without the port, but only if the port has no key of its own.
        for name in [name, host] {
            if let Some(certificate) = certificate
                && known
                    .find(
                        name,
                        certificate.signature_key(),
                        Some(Marker::CertAuthority),
                    )
                    .is_some()
            {
                match self.check_certificate(certificate) {
                    Ok(()) => return Ok(()),
                    Err(flaw) => problem = Some(format!("has a certificate that {flaw}")),
                }
            }
            if known.find(name, key, None).is_some() {
                return Ok(());
            }
            if let Some(line) = known
                .of_host(name, true)
                .into_iter()
                .find(|line| line.marker.is_none())
            {
                return Err(format!("differs from {file} line {}", line.number));
            }
        }
        Err(problem.unwrap_or_else(|| format!("is not in {file}")))
    }

    fn check_certificate(&self, certificate: &Certificate) -> Result<(), &'static str> {
        let principals = certificate.valid_principals();
        let authority = certificate.signature_key().fingerprint(HashAlg::Sha256);
        if certificate.cert_type() != CertType::Host {
            Err("is a user's, not a host's")
        } else if !principals.is_empty()
            && !principals
                .iter()
                .any(|it| WildMatch::new(it).matches(&self.host))
        {
            Err("names another host")
        } else if !certificate.critical_options().is_empty() {
            Err("has critical options")
        } else if certificate.signature().algorithm() == (Algorithm::Rsa { hash: None })
            && !self.allows_sha1
        {
            Err("is signed with SHA-1")
        } else {
            certificate
                .validate([&authority])
                .map_err(|_| "has expired, is not yet valid, or is badly signed")
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use ring::hmac;
    use russh::keys::PrivateKey;
    use russh::keys::ssh_key::private::Ed25519Keypair;

    use super::*;

    fn key(seed: u8) -> russh::keys::PublicKey {
        PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32]))
            .public_key()
            .clone()
    }

    /// The outcome for a server on port 2222 that shows key 1. `K1` and `K2` stand for keys.
    #[track_caller]
    fn check(file: &str, expected: Result<(), &str>) {
        let text = file
            .replace("K1", &key(1).to_openssh().unwrap())
            .replace("K2", &key(2).to_openssh().unwrap());
        let endpoint = Endpoint {
            host: "Web1.eu".into(),
            port: 2222,
            ..Endpoint::default()
        };
        let known = Arc::new(KnownHosts::parse(&text));
        let trust = Trust::Listed(Listing::new(known, "FILE".into(), &endpoint));
        let outcome = trust.check(&Shown {
            key: key(1),
            certificate: None,
        });
        assert_eq!(
            outcome
                .as_ref()
                .map(drop)
                .map_err(|it| it.split(" (").next().unwrap()),
            expected
        );
    }

    #[test]
    fn names_patterns_and_ports() {
        check("[web1.eu]:2222 K1", Ok(()));
        check("junk\n\n  other,[WEB?.*]:2222\tK1 a comment\r\n", Ok(()));
        check("* K1", Ok(()));
        check("web1.eu K1", Ok(()));
        check("#[web1.eu]:2222 K1\n[web1.eu]:22 K1", Err("is not in FILE"));
        check("[*.eu]:2222,![web1.*]:2222 K1", Err("is not in FILE"));
        check(
            "web1.eu K1\n[web1.eu]:2222 K2",
            Err("differs from FILE line 2"),
        );
    }

    #[test]
    fn any_listed_key_passes_unless_revoked() {
        check("* K2\n* K1", Ok(()));
        check("* K1\n@revoked * K1", Err("is revoked by FILE line 2"));
        check("@cert-authority * K1", Err("is not in FILE"));
    }

    #[test]
    fn a_hashed_name_is_found_among_many() {
        let hashed = |name: &str, salt: u8| {
            let hash = hmac::sign(
                &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &[salt; 20]),
                name.as_bytes(),
            );
            format!(
                "|1|{}|{}",
                BASE64_STANDARD.encode([salt; 20]),
                BASE64_STANDARD.encode(hash)
            )
        };
        let others: String = (0..=255)
            .map(|salt| hashed("other", salt) + " K2\n")
            .collect();
        check(
            &format!("{others}{} K1", hashed("[web1.eu]:2222", 1)),
            Ok(()),
        );
        check(
            &format!("{others}{} K2", hashed("[web1.eu]:2222", 1)),
            Err("differs from FILE line 257"),
        );
    }
}
