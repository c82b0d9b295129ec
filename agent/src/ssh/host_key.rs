//! Whether a server is the one that was meant. There is no way to skip this check.

use std::net::Ipv6Addr;
use std::sync::Arc;

use muster_proto::Endpoint;
use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::known_hosts::Marker;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use wildmatch::WildMatch;

use super::algorithms::{KEY_TYPES, Offer};
use super::known_hosts::{KnownHosts, Line};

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

/// One server's view of the known_hosts files.
#[derive(Clone)]
pub(super) struct Listing {
    /// At least one.
    known: Vec<Arc<KnownHosts>>,
    revocations: Option<Arc<KnownHosts>>,
    /// What it is looked up by, until one of them has a key.
    names: Vec<String>,
    /// A certificate must name one of these.
    principals: Vec<String>,
    authority_signatures: Vec<Algorithm>,
    pub approval: Approval,
}

/// What a project says of a key that known_hosts does not bear out.
#[derive(Clone)]
pub(super) enum Approval {
    /// There is no cluster.
    Impossible,
    /// None was given, or the agent's policy takes none.
    Lacking,
    /// With the key's fingerprint.
    Given(String),
}

impl Shown {
    fn fingerprint(&self) -> String {
        self.key.fingerprint(HashAlg::Sha256).to_string()
    }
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
    pub(super) fn check(&self, shown: &Shown) -> Result<(), String> {
        let Shown { key, certificate } = shown;
        let outcome = match self {
            _ if self.pin().is_some_and(|pin| pin != key.key_data()) => {
                Err("is not the one that `host_key` pins".to_owned())
            }
            Self::Pinned(_) => Ok(()),
            Self::Listed(listing) if listing.is_approved(shown) => {
                listing.check_unrevoked(key.key_data(), certificate.as_ref())
            }
            Self::Listed(listing) | Self::PinnedAndListed(_, listing) => {
                listing.check(key.key_data(), certificate.as_ref())
            }
            Self::PinnedUnlessRevoked(_, listing) => {
                listing.check_unrevoked(key.key_data(), certificate.as_ref())
            }
        };
        outcome
            .map_err(|problem| format!("{problem} ({} {})", key.algorithm(), shown.fingerprint()))
    }

    /// The fingerprint of a key that `check` refused, if an approval could make up for that.
    pub(super) fn approvable(&self, shown: &Shown) -> Option<String> {
        let Self::Listed(listing) = self else {
            return None;
        };
        let unrevoked = listing.check_unrevoked(shown.key.key_data(), shown.certificate.as_ref());
        unrevoked.is_ok().then(|| shown.fingerprint())
    }

    /// What to do about a key that `check` refused.
    pub(super) fn advice(&self) -> &'static str {
        match self {
            Self::Pinned(_) | Self::PinnedUnlessRevoked(..) => {
                "Confirm the key with the host's owner, then record it in `host_key`."
            }
            Self::Listed(Listing {
                approval: Approval::Impossible,
                ..
            }) => "Confirm the key with the host's owner, then record it in known_hosts.",
            Self::Listed(_) => {
                "Confirm the key with the host's owner, then record it in known_hosts. In a project, `muster project approve` does instead, for agents with --allow approved-keys."
            }
            Self::PinnedAndListed(..) => {
                "Confirm the key with the host's owner, then record it in both `host_key` and the agent's known_hosts. An agent with --allow pinned-keys needs only `host_key`."
            }
        }
    }
}

impl Listing {
    pub(super) fn new(
        known: Vec<Arc<KnownHosts>>,
        revocations: Option<Arc<KnownHosts>>,
        endpoint: &Endpoint,
        authority_signatures: &[Algorithm],
    ) -> Self {
        let options = endpoint.openssh.as_ref();
        let alias = options.and_then(|it| it.host_key_alias.as_ref());
        let principals = match alias {
            Some(alias) => vec![alias.to_lowercase()],
            None => spellings(&endpoint.host),
        };
        let mut names = Vec::new();
        if alias.is_none() && endpoint.port != 22 {
            let with_port = |host| format!("[{host}]:{}", endpoint.port);
            names.extend(principals.iter().map(with_port));
        }
        names.extend(principals.clone());
        Self {
            known,
            revocations,
            names,
            principals,
            authority_signatures: authority_signatures.to_vec(),
            approval: Approval::Impossible,
        }
    }

    fn is_approved(&self, shown: &Shown) -> bool {
        matches!(&self.approval, Approval::Given(approved) if *approved == shown.fingerprint())
    }

    fn offer(&self, thorough: bool) -> Offer {
        let mut lines: Vec<&Line> = Vec::new();
        for name in &self.names {
            if lines.iter().all(|line| line.marker.is_some()) {
                lines.extend(self.known.iter().flat_map(|it| it.of_host(name, thorough)));
            }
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
        for known in self.known.iter().chain(&self.revocations) {
            for key in [key].into_iter().chain(authority) {
                let revoking = |name: &String| known.find(name, key, Some(Marker::Revoked));
                if let Some(line) = self.names.iter().find_map(revoking) {
                    return Err(format!("is revoked by {} line {}", known.file, line.number));
                }
            }
        }
        Ok(())
    }

    fn lists(&self, name: &str, key: &KeyData, marker: Option<Marker>) -> bool {
        let mut files = self.known.iter();
        files.any(|known| known.find(name, key, marker).is_some())
    }

    fn check(&self, key: &KeyData, certificate: Option<&Certificate>) -> Result<(), String> {
        self.check_unrevoked(key, certificate)?;

        let mut problem = None;
        // Like OpenSSH, try without the port, but only if the port has no key of its own.
        for name in &self.names {
            if let Some(certificate) = certificate
                && self.lists(
                    name,
                    certificate.signature_key(),
                    Some(Marker::CertAuthority),
                )
            {
                match self.check_certificate(certificate) {
                    Ok(()) => return Ok(()),
                    Err(flaw) => problem = Some(format!("has a certificate that {flaw}")),
                }
            }
            if self.lists(name, key, None) {
                return Ok(());
            }
            for known in &self.known {
                let lines = known.of_host(name, true);
                if let Some(line) = lines.iter().find(|line| line.marker.is_none()) {
                    return Err(format!("differs from {} line {}", known.file, line.number));
                }
            }
        }
        let files = Vec::from_iter(self.known.iter().map(|known| known.file.as_str()));
        Err(problem.unwrap_or_else(|| format!("is not in {}", files.join(" or "))))
    }

    fn check_certificate(&self, certificate: &Certificate) -> Result<(), &'static str> {
        let patterns = certificate.valid_principals();
        let is_this_host = |pattern: &String| {
            let pattern = WildMatch::new(pattern);
            self.principals.iter().any(|host| pattern.matches(host))
        };
        let authority = certificate.signature_key().fingerprint(HashAlg::Sha256);
        let signature = certificate.signature().algorithm();
        if certificate.cert_type() != CertType::Host {
            Err("is a user's, not a host's")
        } else if patterns.is_empty() {
            Err("names no host")
        } else if !patterns.iter().any(is_this_host) {
            Err("names another host")
        } else if !certificate.critical_options().is_empty() {
            Err("has critical options")
        } else if !self.authority_signatures.contains(&signature) {
            Err(match signature {
                Algorithm::Rsa { hash: None } => "is signed with SHA-1",
                _ => "is signed in a way that CASignatureAlgorithms leaves out",
            })
        } else {
            certificate
                .validate([&authority])
                .map_err(|_| "has expired, is not yet valid, or is badly signed")
        }
    }
}

/// ssh records an IPv6 address in its short form, and Conn3x as it is typed.
fn spellings(host: &str) -> Vec<String> {
    let (address, interface) = host.split_at(host.find('%').unwrap_or(host.len()));
    let short = address.parse::<Ipv6Addr>().ok();
    let short = short.map(|address| format!("{address}{}", interface.to_lowercase()));
    let mut spellings = Vec::from_iter(short.into_iter().chain([host.to_lowercase()]));
    spellings.dedup();
    spellings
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
        let known = Arc::new(KnownHosts::parse("FILE".as_ref(), &text));
        let trust = Trust::Listed(Listing::new(vec![known], None, &endpoint, &[]));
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
