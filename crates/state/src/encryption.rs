//! OpenTofu's state encryption: a key from a passphrase by PBKDF2, and AES-GCM.

mod passphrases;

use std::collections::VecDeque;
use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::pbkdf2;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Environment;
use crate::error::USE_COMMAND;

/// As OpenTofu's default.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();
const MAX_ITERATIONS: u32 = 20_000_000;
const MAX_KEY_BYTES: usize = 128;
const MAX_PROVIDERS: usize = 4;
/// How many keys are derived in search of the right one.
const MAX_TRIES: usize = 24;

const NAME_IT: &str = "Set MUSTER_STATE_PASSPHRASE, or pass --passphrase-file";

/// The key of an encrypted state.
#[derive(Clone)]
pub struct Cipher {
    meta: Map<String, Value>,
    key: LessSafeKey,
}

#[derive(Deserialize, Serialize)]
struct Derivation {
    salt: String,
    iterations: NonZeroU32,
    hash_function: String,
    key_length: usize,
}

impl Cipher {
    /// A new key from the passphrase, if there is one.
    pub fn create(environment: &Environment) -> anyhow::Result<Option<Self>> {
        let passphrases = passphrases::find(environment).map_err(|error| {
            anyhow::anyhow!("the plan cannot be encrypted, since {error:#}. {NAME_IT}")
        })?;
        let Some(passphrase) = passphrases.first() else {
            return Ok(None);
        };
        let derivation = Derivation {
            salt: BASE64_STANDARD.encode(crate::random_bytes::<32>()),
            iterations: ITERATIONS,
            hash_function: "sha512".into(),
            key_length: AES_256_GCM.key_len(),
        };
        let json = serde_json::to_vec(&derivation).expect("only texts and numbers");
        let provider = "key_provider.pbkdf2.muster".to_owned();
        let key = derivation.derive(passphrase.as_bytes());
        Ok(Some(Self {
            meta: Map::from_iter([(provider, BASE64_STANDARD.encode(json).into())]),
            key: key
                .and_then(|key| aes_key(&key))
                .expect("supported settings"),
        }))
    }

    /// Finds the key that `meta` describes and opens `sealed` with it. Errors follow "it is encrypted".
    pub fn open(
        meta: Map<String, Value>,
        sealed: &[u8],
        environment: &Environment,
    ) -> Result<(Self, Vec<u8>), String> {
        let derivation = |value: &Value| {
            serde_json::from_slice(&BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()
        };
        let derivations: Vec<Derivation> = meta
            .values()
            .filter_map(derivation)
            .take(MAX_PROVIDERS)
            .collect();
        if derivations.is_empty() {
            let provider = meta
                .keys()
                .next()
                .map_or("an unknown key provider", String::as_str);
            return Err(format!(
                "with {provider:.80}, and muster knows only PBKDF2 passphrases. {USE_COMMAND}"
            ));
        }
        let passphrases = passphrases::find(environment)
            .map_err(|error| format!("with a passphrase, and {error:#}. {NAME_IT}"))?;
        if passphrases.is_empty() {
            return Err(format!("with a passphrase. {NAME_IT}"));
        }
        // With `chain`, one provider's key is the passphrase of the next. The state does not say which is first.
        let unchained = |passphrase: String| (passphrase.into_bytes(), Vec::new());
        let mut secrets = VecDeque::from_iter(passphrases.into_iter().map(unchained));
        let mut tries = 0;
        while let Some((secret, chain)) = secrets.pop_front().filter(|_| tries < MAX_TRIES) {
            for position in (0..derivations.len()).filter(|it| !chain.contains(it)) {
                tries += 1;
                let bytes = derivations[position].derive(&secret).ok_or_else(|| {
                    format!("with a hash or a number of iterations that muster does not support. {USE_COMMAND}")
                })?;
                if let Some(key) = aes_key(&bytes)
                    && let Some(plain) = unseal(&key, sealed)
                {
                    return Ok((Self { meta, key }, plain));
                }
                secrets.push_back((bytes, [&chain[..], &[position]].concat()));
            }
        }
        Err("and the passphrase does not open it. Check the passphrase. For a method with `aad` or a key of 24 bytes, use --state-command"
            .into())
    }

    /// What `open` needs besides the passphrase. It is no secret.
    pub fn meta(&self) -> &Map<String, Value> {
        &self.meta
    }

    /// A fresh nonce, the ciphertext and the tag.
    pub fn seal(&self, mut plain: Vec<u8>) -> Vec<u8> {
        let nonce = crate::random_bytes();
        let sealed = self.key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::empty(),
            &mut plain,
        );
        sealed.expect("within the 64 GiB that GCM allows");
        plain.splice(..0, nonce);
        plain
    }
}

fn unseal(key: &LessSafeKey, sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, rest) = sealed.split_first_chunk::<NONCE_LEN>()?;
    let mut plain = rest.to_vec();
    let length = key
        .open_in_place(
            Nonce::assume_unique_for_key(*nonce),
            Aad::empty(),
            &mut plain,
        )
        .ok()?
        .len();
    plain.truncate(length);
    Some(plain)
}

impl Derivation {
    fn derive(&self, secret: &[u8]) -> Option<Vec<u8>> {
        let hash = match self.hash_function.as_str() {
            "sha256" => pbkdf2::PBKDF2_HMAC_SHA256,
            "sha512" => pbkdf2::PBKDF2_HMAC_SHA512,
            _ => return None,
        };
        if self.iterations.get() > MAX_ITERATIONS || self.key_length > MAX_KEY_BYTES {
            return None;
        }
        let salt = BASE64_STANDARD.decode(&self.salt).ok()?;
        let mut key = vec![0; self.key_length];
        pbkdf2::derive(hash, self.iterations, &salt, secret, &mut key);
        Some(key)
    }
}

fn aes_key(bytes: &[u8]) -> Option<LessSafeKey> {
    let algorithms = [&AES_128_GCM, &AES_256_GCM];
    let algorithm = algorithms
        .into_iter()
        .find(|it| it.key_len() == bytes.len())?;
    Some(LessSafeKey::new(UnboundKey::new(algorithm, bytes).ok()?))
}

impl Environment {
    /// One that cannot be worked out counts too.
    pub fn has_passphrase(&self) -> bool {
        !passphrases::find(self).is_ok_and(|found| found.is_empty())
    }
}
