//! OpenTofu's state encryption: a key from a passphrase by PBKDF2, and AES-GCM.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::pbkdf2;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Environment;
use crate::error::USE_COMMAND;

/// As OpenTofu's default.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();
const MAX_ITERATIONS: u32 = 20_000_000;
/// The key providers, and the passphrases, that are tried.
const MAX_CANDIDATES: usize = 4;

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
    pub fn create(environment: &Environment) -> Option<Self> {
        let passphrase = passphrases(environment).into_iter().next()?;
        let derivation = Derivation {
            salt: BASE64_STANDARD.encode(crate::random_bytes::<32>()),
            iterations: ITERATIONS,
            hash_function: "sha512".into(),
            key_length: AES_256_GCM.key_len(),
        };
        let json = serde_json::to_vec(&derivation).expect("only texts and numbers");
        let provider = "key_provider.pbkdf2.muster".to_owned();
        Some(Self {
            meta: Map::from_iter([(provider, BASE64_STANDARD.encode(json).into())]),
            key: derivation.key(&passphrase).expect("supported settings"),
        })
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
            .take(MAX_CANDIDATES)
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
        let passphrases = passphrases(environment);
        if passphrases.is_empty() {
            return Err(format!(
                "with a passphrase. Set {}, or pass --passphrase-file",
                Environment::PASSPHRASE
            ));
        }
        for derivation in &derivations {
            for passphrase in &passphrases {
                let key = derivation.key(passphrase).ok_or_else(|| {
                    format!("with a hash, a key length or a number of iterations that muster does not support. {USE_COMMAND}")
                })?;
                if let Some(plain) = unseal(&key, sealed) {
                    return Ok((Self { meta, key }, plain));
                }
            }
        }
        Err("and the passphrase does not open it. Check the passphrase. For a method with `aad`, use --state-command"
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
    fn key(&self, passphrase: &str) -> Option<LessSafeKey> {
        let hash = match self.hash_function.as_str() {
            "sha256" => pbkdf2::PBKDF2_HMAC_SHA256,
            "sha512" => pbkdf2::PBKDF2_HMAC_SHA512,
            _ => return None,
        };
        let algorithm = [&AES_128_GCM, &AES_256_GCM]
            .into_iter()
            .find(|it| it.key_len() == self.key_length)?;
        let iterations = Some(self.iterations).filter(|it| it.get() <= MAX_ITERATIONS)?;
        let mut key = vec![0; self.key_length];
        pbkdf2::derive(
            hash,
            iterations,
            &BASE64_STANDARD.decode(&self.salt).ok()?,
            passphrase.as_bytes(),
            &mut key,
        );
        Some(LessSafeKey::new(UnboundKey::new(algorithm, &key).ok()?))
    }
}

impl Environment {
    pub fn has_passphrase(&self) -> bool {
        !passphrases(self).is_empty()
    }
}

/// muster's own variable, or else the literal passphrases in OpenTofu's, which is HCL or JSON.
fn passphrases(environment: &Environment) -> Vec<String> {
    if let Some(passphrase) = environment.get(Environment::PASSPHRASE) {
        // White space around it may be part of it, or an editor's. Only the right one opens the state.
        let trimmed = Some(passphrase.trim().to_owned()).filter(|trimmed| *trimmed != passphrase);
        return [passphrase].into_iter().chain(trimmed).collect();
    }
    let literal = Regex::new(r#"\bpassphrase"?\s*[=:]\s*("(?:[^"\\]|\\.)*")"#).expect("valid");
    let settings = environment.get("TF_ENCRYPTION").unwrap_or_default();
    let found = literal
        .captures_iter(&settings)
        .filter_map(|found| serde_json::from_str(&found[1]).ok());
    found.take(MAX_CANDIDATES).collect()
}
