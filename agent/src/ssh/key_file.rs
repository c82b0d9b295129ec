//! A file that `IdentityFile` or `private_key_file` names, and the files beside it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_files as files;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, PrivateKey, PublicKey};

#[derive(Clone)]
pub(super) struct KeyFile {
    /// Or why muster cannot sign with it.
    pub private: Result<Arc<PrivateKey>, String>,
    /// Picks the key in an SSH agent.
    pub public: Option<KeyData>,
    /// From `FILE-cert.pub`.
    pub certificate: Option<Arc<Certificate>>,
    pub exists: bool,
}

impl KeyFile {
    pub(super) fn read(path: &Path) -> Self {
        let text = read_trimmed(path);
        let private = text.clone().and_then(|text| private_key(&text));
        let public = match &private {
            Ok(key) => Some(key.public_key().key_data().clone()),
            Err(_) => text
                .ok()
                .and_then(|text| public_key(&text))
                .or_else(|| public_key(&read_trimmed(&beside(path, ".pub")).ok()?)),
        };
        let certificate = read_certificate(&beside(path, "-cert.pub"));
        Self {
            private,
            public,
            certificate: certificate.or_else(|_| read_certificate(path)).ok(),
            exists: path.exists(),
        }
    }
}

pub(super) fn read_certificate(path: &Path) -> Result<Arc<Certificate>, String> {
    match Certificate::from_openssh(&read_trimmed(path)?) {
        Ok(certificate) => Ok(Arc::new(certificate)),
        Err(_) => Err("it is not an OpenSSH certificate".into()),
    }
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut path = path.to_owned();
    path.as_mut_os_string().push(ending);
    path
}

fn read_trimmed(path: &Path) -> Result<String, String> {
    let text = files::read_settings(path).map_err(|error| error.to_string())?;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(Vec::from_iter(lines).join("\n"))
}

fn private_key(text: &str) -> Result<Arc<PrivateKey>, String> {
    let problem = match russh::keys::decode_secret_key(text, None) {
        Ok(key) => match key.algorithm() {
            Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. } => {
                return Ok(Arc::new(key));
            }
            Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256 => {
                "only its security key can sign; add it to an SSH agent"
            }
            other => return Err(format!("muster cannot sign with a key of type {other}")),
        },
        Err(russh::keys::Error::KeyIsEncrypted) => "it has a passphrase; add it to an SSH agent",
        Err(_) if public_key(text).is_some() => "it is a public key that no SSH agent holds",
        Err(_) => "it is not a private key in OpenSSH or PEM format, without a passphrase",
    };
    Err(problem.into())
}

/// A locked key in OpenSSH's format shows its public half too.
fn public_key(text: &str) -> Option<KeyData> {
    if let Ok(locked) = PrivateKey::from_openssh(text) {
        return Some(locked.public_key().key_data().clone());
    }
    if let Ok(certificate) = Certificate::from_openssh(text) {
        return Some(certificate.public_key().clone());
    }
    Some(PublicKey::from_openssh(text).ok()?.key_data().clone())
}
