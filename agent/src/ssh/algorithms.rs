//! What muster offers in a key exchange.

use std::time::Duration;

use russh::keys::{Algorithm, EcdsaCurve, HashAlg};
use russh::{Preferred, cipher, client, kex, mac};

/// Curves come before Diffie-Hellman groups, which cost half a second of CPU each login.
const KEX: [kex::Name; 11] = [
    kex::MLKEM768X25519_SHA256,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G14_SHA256,
    kex::DH_G16_SHA512,
    kex::DH_GEX_SHA256,
    kex::EXTENSION_SUPPORT_AS_CLIENT,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
];

/// Kinds of host key, in the order in which OpenSSH prefers them.
pub(super) const KEY_TYPES: [Algorithm; 5] = [
    Algorithm::Ed25519,
    Algorithm::Ecdsa {
        curve: EcdsaCurve::NistP256,
    },
    Algorithm::Ecdsa {
        curve: EcdsaCurve::NistP384,
    },
    Algorithm::Ecdsa {
        curve: EcdsaCurve::NistP521,
    },
    Algorithm::Rsa { hash: None },
];

/// Which host keys to ask a server for.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Offer {
    pub key_types: Vec<Algorithm>,
    pub certificates: bool,
}

pub(super) fn config(offer: &Offer, legacy: bool) -> client::Config {
    let signatures = |key_type: &Algorithm| match key_type {
        Algorithm::Rsa { .. } => {
            let hashes = [Some(HashAlg::Sha512), Some(HashAlg::Sha256), None];
            let allowed = hashes.into_iter().filter(|hash| hash.is_some() || legacy);
            allowed.map(|hash| Algorithm::Rsa { hash }).collect()
        }
        other => vec![other.clone()],
    };
    let mut preferred = Preferred {
        kex: KEX.to_vec().into(),
        key: offer.key_types.iter().flat_map(signatures).collect(),
        ..Preferred::DEFAULT
    };
    preferred.cipher.to_mut().push(cipher::AES_128_GCM);
    if offer.certificates {
        preferred.host_key_certificates = preferred.key.clone();
    }
    if legacy {
        preferred
            .kex
            .to_mut()
            .extend([kex::DH_G14_SHA1, kex::DH_GEX_SHA1]);
        preferred.mac.to_mut().push(mac::HMAC_SHA1);
    }
    client::Config {
        preferred,
        keepalive_interval: Some(Duration::from_secs(10)),
        keepalive_max: 3,
        ..client::Config::default()
    }
}
