//! Sealing with the cluster key, which is kept outside the database and its backups.

use std::sync::{Arc, RwLock};

use fastcdc::v2020::FastCDC;
use muster_link::random_bytes;
use prost::Message;
use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use zstd::zstd_safe::get_frame_content_size;

use super::Error;
use super::sealed::Sealed;
use crate::wire::Chunk;

/// Small enough that replicating one never holds up the log for long.
const CHUNK_BYTES: usize = 1 << 20;
const KEY_PREFIX: &str = "muster-cluster-key-1:";

pub(crate) const WRONG_KEY: &str = "the cluster key is not the one that this data was sealed with. It changes when a controller is revoked: use the latest copy";

/// The cluster key, which seals, and after it the earlier ones, which only open. Clones share them.
#[derive(Clone)]
pub(crate) struct Vault(Arc<RwLock<Vec<Arc<Key>>>>);

struct Key {
    bytes: [u8; 32],
    sealing: LessSafeKey,
    naming: hmac::Key,
    passes: hmac::Key,
}

pub(super) fn cuts(plaintext: &[u8]) -> FastCDC<'_> {
    FastCDC::new(plaintext, CHUNK_BYTES / 8, CHUNK_BYTES / 4, CHUNK_BYTES)
}

impl Key {
    fn new(bytes: [u8; 32]) -> Arc<Self> {
        let derive = |purpose: &str| {
            hmac::sign(
                &hmac::Key::new(hmac::HMAC_SHA256, &bytes),
                purpose.as_bytes(),
            )
        };
        let sealing = UnboundKey::new(&aead::CHACHA20_POLY1305, derive("seal").as_ref())
            .expect("SHA-256 gives 32 bytes");
        Arc::new(Self {
            bytes,
            sealing: LessSafeKey::new(sealing),
            naming: hmac::Key::new(hmac::HMAC_SHA256, derive("name").as_ref()),
            passes: hmac::Key::new(hmac::HMAC_SHA256, derive("pass").as_ref()),
        })
    }

    fn seal(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let nonce = random_bytes::<NONCE_LEN>();
        let sealed = self.sealing.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::empty(),
            &mut bytes,
        );
        sealed.expect("the input is far below the cipher's limit");
        [&nonce[..], &bytes].concat()
    }

    fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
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
}

impl Vault {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self(Arc::new(RwLock::new(vec![Key::new(key)])))
    }

    /// None if there is no key.
    pub(crate) fn of(keys: &[[u8; 32]]) -> Option<Self> {
        let vault = Self::new(*keys.first()?);
        vault.learn(keys);
        Some(vault)
    }

    /// Reads what `to_text` wrote.
    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let key = |line: &str| {
            hex::decode(line.strip_prefix(KEY_PREFIX)?)
                .ok()?
                .try_into()
                .ok()
        };
        let keys: Option<Vec<_>> = text.split_whitespace().map(key).collect();
        Self::of(&keys?)
    }

    /// A line for each key.
    pub(crate) fn to_text(&self) -> String {
        let line = |key| format!("{KEY_PREFIX}{}\n", hex::encode(key));
        self.keys().into_iter().map(line).collect()
    }

    pub(crate) fn keys(&self) -> Vec<[u8; 32]> {
        self.ring().iter().map(|key| key.bytes).collect()
    }

    /// From now on these open too.
    pub(crate) fn learn(&self, keys: &[[u8; 32]]) {
        let mut ring = self.0.write().expect("no holder panics");
        for &key in keys {
            if ring.iter().all(|known| known.bytes != key) {
                ring.push(Key::new(key));
            }
        }
    }

    /// Makes the key that opens `sealed`, if there is one, the key that seals.
    pub(crate) fn seal_like(&self, sealed: &[u8]) {
        let mut ring = self.0.write().expect("no holder panics");
        if let Some(position) = ring.iter().position(|key| key.open(sealed).is_some()) {
            let key = ring.remove(position);
            ring.insert(0, key);
        }
    }

    fn ring(&self) -> Vec<Arc<Key>> {
        self.0.read().expect("no holder panics").clone()
    }

    fn current(&self) -> Arc<Key> {
        self.0.read().expect("no holder panics")[0].clone()
    }

    /// Signs passes for the web page.
    pub(crate) fn pass_key(&self) -> hmac::Key {
        self.current().passes.clone()
    }

    pub(crate) fn seal(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.current().seal(bytes)
    }

    /// None if it was sealed with an unknown key, or has changed since.
    pub(crate) fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        self.ring().iter().find_map(|key| key.open(sealed))
    }

    /// Cuts where the content says, so that a change in one place leaves the other chunks as they were. A chunk
    /// that `is_stored` has only its hash.
    pub(crate) fn chunks(
        &self,
        plaintext: &[u8],
        mut is_stored: impl FnMut(&[u8]) -> bool,
    ) -> Vec<Chunk> {
        let key = self.current();
        let chunk = |cut: fastcdc::v2020::Chunk| {
            let piece = &plaintext[cut.offset..][..cut.length];
            let hash = hmac::sign(&key.naming, piece).as_ref().to_vec();
            let mut sealed = Vec::new();
            if !is_stored(&hash) {
                sealed =
                    key.seal(zstd::bulk::compress(piece, 3).expect("compressing in memory works"));
            }
            Chunk {
                hash,
                sealed: sealed.into(),
            }
        };
        cuts(plaintext).map(chunk).collect()
    }

    /// It may wait for the disk.
    pub(crate) fn join_bytes(&self, chunks: &[Sealed]) -> Result<Vec<u8>, Error> {
        let mut frames = Vec::new();
        for chunk in chunks {
            let frame = self.open(&chunk.read()?).ok_or(Error::CannotUnseal)?;
            let size = get_frame_content_size(&frame).ok().flatten();
            frames.push((frame, size.ok_or(Error::CannotUnseal)? as usize));
        }
        // Growing it would hold most of it twice.
        let mut plaintext = Vec::with_capacity(frames.iter().map(|(_, size)| size).sum());
        for (frame, size) in frames {
            plaintext
                .extend(zstd::bulk::decompress(&frame, size).map_err(|_| Error::CannotUnseal)?);
        }
        Ok(plaintext)
    }

    /// It may wait for the disk.
    pub(crate) fn join<M: Message + Default>(&self, chunks: &[Sealed]) -> Result<M, Error> {
        M::decode(self.join_bytes(chunks)?.as_slice()).map_err(|_| Error::CannotUnseal)
    }

    pub(crate) fn seal_message(&self, message: &impl Message) -> Vec<u8> {
        self.seal(message.encode_to_vec())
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
        let cut = |vault: &Vault| vault.chunks(&message.encode_to_vec(), |_| false);
        let chunks = cut(&ours);
        let sealed = Vec::from_iter(chunks.iter().map(|it| Sealed::InMemory(it.sealed.clone())));

        assert!(chunks.len() >= 3);
        assert_eq!(ours.join::<String>(&sealed).unwrap(), message);
        assert!(theirs.join::<String>(&sealed).is_err());
        assert_eq!(cut(&ours)[0].hash, chunks[0].hash);
        assert_ne!(cut(&theirs)[0].hash, chunks[0].hash);
    }

    #[test]
    fn an_insertion_changes_only_the_chunks_around_it() {
        let vault = Vault::new([1; 32]);
        let mut text =
            String::from_iter((0..400_000).map(|number| format!("host-{number} "))).into_bytes();
        let before = vault.chunks(&text, |_| false);
        text.insert(100, b'!');

        let after = vault.chunks(&text, |hash| before.iter().any(|it| it.hash == hash));

        assert!(after.len() > 8);
        assert_eq!(after.iter().filter(|it| !it.sealed.is_empty()).count(), 1);
    }
}
