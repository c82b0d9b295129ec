//! Sealing with the cluster key, which is kept outside the database and its backups.

use std::path::Path;

use anyhow::Context;
use muster_files as files;
use muster_link::random_bytes;
use prost::Message;
use prost::bytes::Bytes;
use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

use super::Error;
use crate::wire::Chunk;

/// Small enough that replicating one never holds up the log for long.
const CHUNK_BYTES: usize = 1 << 20;
const KEY_PREFIX: &str = "muster-cluster-key-1:";

#[derive(Clone)]
pub(crate) struct Vault {
    key: [u8; 32],
    sealing: LessSafeKey,
    naming: hmac::Key,
    /// Signs passes for the web page.
    pub passes: hmac::Key,
}

impl Vault {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        let derive = |purpose: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), purpose.as_bytes())
        };
        let sealing = UnboundKey::new(&aead::CHACHA20_POLY1305, derive("seal").as_ref())
            .expect("SHA-256 gives 32 bytes");
        Self {
            key,
            sealing: LessSafeKey::new(sealing),
            naming: hmac::Key::new(hmac::HMAC_SHA256, derive("name").as_ref()),
            passes: hmac::Key::new(hmac::HMAC_SHA256, derive("pass").as_ref()),
        }
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.key
    }

    pub(crate) fn load(path: &Path) -> anyhow::Result<Self> {
        let load = || {
            let text = files::read_settings(path)?;
            let key = text
                .trim()
                .strip_prefix(KEY_PREFIX)
                .and_then(|digits| hex::decode(digits).ok()?.try_into().ok());
            key.map(Self::new).context("it does not hold a cluster key")
        };
        load().with_context(|| {
            format!(
                "the cluster key {} cannot be used. Copy it from another controller",
                path.display()
            )
        })
    }

    pub(crate) fn save(&self, path: &Path) -> anyhow::Result<()> {
        files::write_private(
            path,
            format!("{KEY_PREFIX}{}\n", hex::encode(self.key)).as_bytes(),
        )
    }

    pub(crate) fn seal(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let nonce = random_bytes::<NONCE_LEN>();
        let sealed = self.sealing.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::empty(),
            &mut bytes,
        );
        sealed.expect("the input is far below the cipher's limit");
        [&nonce[..], &bytes].concat()
    }

    /// None if it was sealed with another key, or has changed since.
    pub(crate) fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk()?;
        let mut bytes = rest.to_vec();
        let length = self
            .sealing
            .open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::empty(),
                &mut bytes,
            )
            .ok()?
            .len();
        bytes.truncate(length);
        Some(bytes)
    }

    pub(crate) fn chunks(&self, message: &impl Message) -> Vec<Chunk> {
        let chunk = |plaintext: &[u8]| Chunk {
            hash: hmac::sign(&self.naming, plaintext).as_ref().to_vec(),
            sealed: self
                .seal(zstd::bulk::compress(plaintext, 3).expect("compressing in memory works"))
                .into(),
        };
        message
            .encode_to_vec()
            .chunks(CHUNK_BYTES)
            .map(chunk)
            .collect()
    }

    pub(crate) fn join<M: Message + Default>(&self, chunks: &[Bytes]) -> Result<M, Error> {
        let mut plaintext = Vec::new();
        for chunk in chunks {
            let opened = self
                .open(chunk)
                .and_then(|opened| zstd::bulk::decompress(&opened, CHUNK_BYTES).ok());
            plaintext.extend(opened.ok_or(Error::CannotUnseal)?);
        }
        M::decode(plaintext.as_slice()).map_err(|_| Error::CannotUnseal)
    }

    /// For a message that was sealed whole.
    pub(crate) fn open_message<M: Message + Default>(&self, sealed: &[u8]) -> Result<M, Error> {
        self.open(sealed)
            .and_then(|plaintext| M::decode(plaintext.as_slice()).ok())
            .ok_or(Error::CannotUnseal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_opens_or_recognises_a_message() {
        let message = "hunter2".repeat(CHUNK_BYTES / 3);
        let [ours, theirs] = [1, 2].map(|byte| Vault::new([byte; 32]));
        let chunks = ours.chunks(&message);
        let sealed: Vec<Bytes> = chunks.iter().map(|chunk| chunk.sealed.clone()).collect();
        assert_eq!(
            (chunks.len(), ours.join::<String>(&sealed).unwrap()),
            (3, message.clone())
        );
        assert!(theirs.join::<String>(&sealed).is_err());
        assert_eq!(ours.chunks(&message)[0].hash, chunks[0].hash);
        assert_ne!(theirs.chunks(&message)[0].hash, chunks[0].hash);
    }
}
