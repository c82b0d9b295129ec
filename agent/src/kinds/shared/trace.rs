//! A running hash of what was found on a host, for telling apart values that are not shown.

use muster_proto::DigestKey;
use ring::{digest, hmac};

#[derive(Clone)]
pub(crate) struct Trace(Box<digest::Context>);

impl Default for Trace {
    fn default() -> Self {
        Self(Box::new(digest::Context::new(&digest::SHA256)))
    }
}

impl Trace {
    pub(crate) fn add(&mut self, label: &str, found: &[u8]) {
        for part in [label.as_bytes(), found] {
            self.0.update(&(part.len() as u64).to_be_bytes());
            self.0.update(part);
        }
    }

    /// Histories store it, so a change to what goes in makes open drift alert once more.
    pub(crate) fn sign(self, key: DigestKey) -> Vec<u8> {
        let key = [key.high.to_be_bytes(), key.low.to_be_bytes()].concat();
        let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
        hmac::sign(&key, self.0.finish().as_ref()).as_ref().to_vec()
    }
}
