//! How a new cluster key travels in the log, where a revoked controller may read it.

use muster_link::{Credentials, random_bytes, sha256};
use p384::ecdh::SharedSecret;
use p384::pkcs8::{DecodePrivateKey, DecodePublicKey};
use p384::{PublicKey, SecretKey};

use super::vault::Vault;
use crate::wire::{Envelope, Records};

/// None unless `public_key` is a SubjectPublicKeyInfo on P-384.
pub(crate) fn recipient_key(public_key: &[u8]) -> Option<PublicKey> {
    PublicKey::from_public_key_der(public_key).ok()
}

/// `key`, for whoever has both the cluster key of `vault` and the private half of `public_key`.
pub(crate) fn wrap(vault: &Vault, key: [u8; 32], public_key: &[u8]) -> Option<Envelope> {
    let ephemeral = SecretKey::from_slice(&random_bytes::<48>()).ok()?;
    let ephemeral_key = ephemeral.public_key().to_sec1_bytes().to_vec();
    let shared = ephemeral.diffie_hellman(&recipient_key(public_key)?);
    Some(Envelope {
        sealed: cover(&shared, &ephemeral_key).seal(vault.seal(key.to_vec())),
        ephemeral_key,
    })
}

fn unwrap(vault: &Vault, envelope: &Envelope, private_key: &[u8]) -> Option<[u8; 32]> {
    let ephemeral = PublicKey::from_sec1_bytes(&envelope.ephemeral_key).ok()?;
    let shared = SecretKey::from_pkcs8_der(private_key)
        .ok()?
        .diffie_hellman(&ephemeral);
    let inner = cover(&shared, &envelope.ephemeral_key).open(&envelope.sealed)?;
    vault.open(&inner)?.try_into().ok()
}

fn cover(shared: &SharedSecret, ephemeral_key: &[u8]) -> Vault {
    let digest = sha256(&[&shared.raw_secret_bytes()[..], ephemeral_key].concat());
    Vault::new(digest.try_into().expect("SHA-256 gives 32 bytes"))
}

/// A controller, as one to whom new keys are sent.
pub(crate) struct Recipient {
    vault: Vault,
    id: u64,
    private_key: Vec<u8>,
}

impl Recipient {
    pub(crate) fn new(vault: &Vault, credentials: &Credentials) -> Self {
        Self {
            vault: vault.clone(),
            id: credentials.id,
            private_key: credentials.private_key().to_vec(),
        }
    }

    /// Gives the vault the keys that `records` hold for it. The cluster key is then the one that
    /// seals the signing authority, so a key whose entry was never committed seals nothing.
    pub(crate) fn follow(&self, records: &Records) {
        for new_key in &records.new_keys {
            let envelope = new_key.envelopes.get(&self.id);
            let key = envelope.and_then(|it| unwrap(&self.vault, it, &self.private_key));
            self.vault.learn(key.as_slice());
        }
        if let Some(signer) = records.authorities.first() {
            self.vault.seal_like(&signer.sealed_key);
        }
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{KeyPair, PublicKeyData};

    use super::*;

    #[test]
    fn an_envelope_needs_both_the_private_key_and_the_earlier_cluster_key() {
        let [remaining, revoked] = [(); 2].map(|()| KeyPair::generate().unwrap());
        let vault = Vault::new([1; 32]);
        let envelope = wrap(&vault, [2; 32], &remaining.subject_public_key_info()).unwrap();
        let opened = |vault: &Vault, key: &KeyPair| unwrap(vault, &envelope, &key.serialize_der());
        assert_eq!(opened(&vault, &remaining), Some([2; 32]));
        assert_eq!(opened(&vault, &revoked), None);
        assert_eq!(opened(&Vault::new([3; 32]), &remaining), None);
    }
}
