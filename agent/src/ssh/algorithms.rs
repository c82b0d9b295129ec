//! The algorithms that a login may use: OpenSSH's defaults, changed by `legacy_algorithms` or ssh_config.

use std::time::Duration;

use muster_proto::{Endpoint, OpenSshOptions, Reason, Unread};
use russh::keys::{Algorithm, EcdsaCurve, HashAlg};
use russh::{Preferred, cipher, client, kex, mac};
use wildmatch::WildMatch;

/// The cheapest come first: sntrup costs 18 ms of CPU each login, and a Diffie-Hellman group 500 or more.
const KEX: Choices<kex::Name> = Choices {
    usual: &[
        kex::MLKEM768X25519_SHA256,
        kex::CURVE25519,
        kex::CURVE25519_PRE_RFC_8731,
        kex::ECDH_SHA2_NISTP256,
        kex::ECDH_SHA2_NISTP384,
        kex::ECDH_SHA2_NISTP521,
        kex::SNTRUP761X25519_SHA512,
        kex::SNTRUP761X25519_SHA512_OPENSSH,
        kex::DH_G14_SHA256,
        kex::DH_G16_SHA512,
        kex::DH_GEX_SHA256,
        kex::DH_G18_SHA512,
    ],
    legacy: &[kex::DH_G14_SHA1, kex::DH_GEX_SHA1],
    on_request: &[kex::DH_G1_SHA1],
};

const CIPHERS: Choices<cipher::Name> = Choices {
    usual: &[
        cipher::CHACHA20_POLY1305,
        cipher::AES_256_GCM,
        cipher::AES_256_CTR,
        cipher::AES_192_CTR,
        cipher::AES_128_CTR,
        cipher::AES_128_GCM,
    ],
    legacy: &[],
    on_request: &[
        cipher::AES_256_CBC,
        cipher::AES_192_CBC,
        cipher::AES_128_CBC,
    ],
};

const MACS: Choices<mac::Name> = Choices {
    usual: &[
        mac::HMAC_SHA512_ETM,
        mac::HMAC_SHA256_ETM,
        mac::HMAC_SHA512,
        mac::HMAC_SHA256,
    ],
    legacy: &[mac::HMAC_SHA1_ETM, mac::HMAC_SHA1],
    on_request: &[],
};

const SIGNATURES: Choices<Algorithm> = Choices {
    usual: &[
        Algorithm::Ed25519,
        ecdsa(EcdsaCurve::NistP256),
        ecdsa(EcdsaCurve::NistP384),
        ecdsa(EcdsaCurve::NistP521),
        Algorithm::SkEd25519,
        Algorithm::SkEcdsaSha2NistP256,
        rsa(Some(HashAlg::Sha512)),
        rsa(Some(HashAlg::Sha256)),
    ],
    legacy: &[rsa(None)],
    on_request: &[],
};

/// Kinds of host key, in the order in which OpenSSH prefers them.
pub(super) const KEY_TYPES: [Algorithm; 5] = [
    Algorithm::Ed25519,
    ecdsa(EcdsaCurve::NistP256),
    ecdsa(EcdsaCurve::NistP384),
    ecdsa(EcdsaCurve::NistP521),
    rsa(None),
];

const fn ecdsa(curve: EcdsaCurve) -> Algorithm {
    Algorithm::Ecdsa { curve }
}

const fn rsa(hash: Option<HashAlg>) -> Algorithm {
    Algorithm::Rsa { hash }
}

struct Choices<T: 'static> {
    usual: &'static [T],
    legacy: &'static [T],
    /// Only ssh_config can ask for these.
    on_request: &'static [T],
}

pub(super) struct Algorithms {
    kex: Vec<kex::Name>,
    ciphers: Vec<cipher::Name>,
    macs: Vec<mac::Name>,
    host_keys: Signatures,
    pub user_keys: Signatures,
    /// What an authority may have signed a host's certificate with.
    pub authorities: Vec<Algorithm>,
}

pub(super) struct Signatures {
    plain: Vec<Algorithm>,
    certified: Vec<Algorithm>,
}

/// Which host keys to ask a server for.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Offer {
    pub key_types: Vec<Algorithm>,
    pub certificates: bool,
}

impl Algorithms {
    pub(super) fn of(endpoint: &Endpoint) -> Result<Self, Unread> {
        let unset = OpenSshOptions::default();
        let options = endpoint.openssh.as_deref().unwrap_or(&unset);
        let legacy = endpoint.legacy_algorithms;
        let signatures = |list: &Option<String>| Signatures {
            plain: SIGNATURES.select(list, legacy, Algorithm::to_string),
            certified: SIGNATURES.select(list, legacy, certificate_name),
        };
        // ssh still takes hmac-sha1 unasked, which Conn3x does not.
        let legacy_macs = legacy || endpoint.openssh.is_some();
        let algorithms = Self {
            kex: KEX.select(&options.kex_algorithms, legacy, name),
            ciphers: CIPHERS.select(&options.ciphers, legacy, name),
            macs: MACS.select(&options.macs, legacy_macs, name),
            host_keys: signatures(&options.host_key_algorithms),
            user_keys: signatures(&options.pubkey_accepted_algorithms),
            authorities: signatures(&options.ca_signature_algorithms).plain,
        };
        let keyword = if algorithms.kex.is_empty() {
            "KexAlgorithms"
        } else if algorithms.ciphers.is_empty() {
            "Ciphers"
        } else {
            return Ok(algorithms);
        };
        Err(Unread::new(
            Reason::Settings,
            format!("The {keyword} of {endpoint} leaves no algorithm that muster has."),
            "Add one to it in ssh_config. `muster explain HOST` names the line.",
        ))
    }

    pub(super) fn config(&self, offer: &Offer) -> client::Config {
        let host_keys = |is_certified| -> Vec<Algorithm> {
            let key_types = offer.key_types.iter();
            key_types
                .flat_map(|key_type| self.host_keys.of(key_type, is_certified))
                .collect()
        };
        let extensions = [
            kex::EXTENSION_SUPPORT_AS_CLIENT,
            kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
        ];
        let mut preferred = Preferred {
            kex: self.kex.iter().copied().chain(extensions).collect(),
            key: host_keys(false).into(),
            cipher: self.ciphers.clone().into(),
            mac: self.macs.clone().into(),
            ..Preferred::DEFAULT
        };
        if offer.certificates {
            preferred.host_key_certificates = host_keys(true).into();
        }
        client::Config {
            preferred,
            keepalive_interval: Some(Duration::from_secs(10)),
            keepalive_max: 3,
            ..client::Config::default()
        }
    }
}

impl Signatures {
    /// Those that a key of this type can make, the best first.
    pub(super) fn of(&self, key_type: &Algorithm, is_certified: bool) -> Vec<Algorithm> {
        let allowed = if is_certified {
            &self.certified
        } else {
            &self.plain
        };
        let fits = |signature: &&Algorithm| match (signature, key_type) {
            (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }) => true,
            _ => *signature == key_type,
        };
        allowed.iter().filter(fits).cloned().collect()
    }
}

impl<T: Clone + PartialEq> Choices<T> {
    /// `list` is as in ssh_config: it replaces the defaults, or with `+`, `-` or `^` changes them.
    fn select(&self, list: &Option<String>, legacy: bool, name: fn(&T) -> String) -> Vec<T> {
        let mut defaults = self.usual.to_vec();
        if legacy {
            defaults.extend_from_slice(self.legacy);
        }
        let Some(list) = list else {
            return defaults;
        };
        let known = [self.usual, self.legacy, self.on_request].concat();
        let mut named = Vec::new();
        for pattern in list.trim_start_matches(['+', '-', '^']).split(',') {
            let pattern = WildMatch::new(pattern);
            let matching = known.iter().filter(|it| pattern.matches(&name(it)));
            named.extend(matching.cloned());
        }
        let with_repeats = match list.chars().next() {
            Some('+') => [defaults, named].concat(),
            Some('^') => [named, defaults].concat(),
            Some('-') => {
                defaults.retain(|it| !named.contains(it));
                defaults
            }
            _ => named,
        };
        let mut selected = Vec::new();
        for algorithm in with_repeats {
            if !selected.contains(&algorithm) {
                selected.push(algorithm);
            }
        }
        selected
    }
}

fn name<T: AsRef<str>>(algorithm: &T) -> String {
    algorithm.as_ref().to_owned()
}

fn certificate_name(signature: &Algorithm) -> String {
    let stem = signature.as_str().trim_end_matches("@openssh.com");
    format!("{stem}-cert-v01@openssh.com")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_replaces_or_changes_the_defaults() {
        for (list, expected) in [
            ("aes128-c*,3des-cbc,aes128-ctr", "aes128-ctr aes128-cbc"),
            ("-aes*-ctr,chacha*", "aes256-gcm aes128-gcm"),
            (
                "+aes256-c*",
                "chacha20-poly1305 aes256-gcm aes256-ctr aes192-ctr aes128-ctr aes128-gcm aes256-cbc",
            ),
            (
                "^aes128-ctr",
                "aes128-ctr chacha20-poly1305 aes256-gcm aes256-ctr aes192-ctr aes128-gcm",
            ),
        ] {
            let selected = CIPHERS.select(&Some(list.into()), false, name);
            let names = Vec::from_iter(selected.iter().map(name)).join(" ");
            assert_eq!(names.replace("@openssh.com", ""), expected, "{list}");
        }
    }
}
