//! Join tokens: where the cluster is, how to recognise it, and a secret that lets one member in.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use muster_proto::JoinToken;
use prost::Message;

use crate::{random_bytes, sha256};

const PREFIX: &str = "muster1.";
const CHECKSUM_BYTES: usize = 4;

#[derive(Clone)]
pub struct Token(pub(crate) JoinToken);

impl Token {
    pub fn new(controllers: Vec<String>, authorities: Vec<Vec<u8>>) -> Self {
        Self(JoinToken {
            controllers,
            authorities,
            secret: random_bytes::<32>().to_vec(),
        })
    }

    pub fn secret(&self) -> &[u8] {
        &self.0.secret
    }

    pub fn secret_hash(&self) -> Vec<u8> {
        sha256(&self.0.secret)
    }
}

/// What `status` and `revoke` call a token.
pub fn token_id(secret_hash: &[u8]) -> String {
    let digits: String = secret_hash
        .iter()
        .take(4)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("token:{digits}")
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.0.encode_to_vec();
        bytes.extend_from_slice(&sha256(&bytes)[..CHECKSUM_BYTES]);
        write!(f, "{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Token {
    type Err = anyhow::Error;

    /// Errors do not repeat the text, which may be most of a secret.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        // Mail and chat programs wrap long lines.
        let text: String = text.split_whitespace().collect();
        let Some(encoded) = text.strip_prefix(PREFIX) else {
            anyhow::bail!(
                "that is not a join token, which starts with `{PREFIX}`. Make one with `muster token`"
            );
        };
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
        let checked = bytes
            .split_last_chunk::<CHECKSUM_BYTES>()
            .filter(|(body, sum)| sha256(body).starts_with(*sum));
        let token = checked.and_then(|(body, _)| JoinToken::decode(body).ok());
        token.map(Self).ok_or_else(|| {
            anyhow::anyhow!("the join token is cut off or damaged. Copy it again, whole")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_wrapping_but_no_cut() {
        let token = Token::new(vec!["[::1]:7400".into()], vec![vec![7; 32]]);
        let text = token.to_string();
        let wrapped = format!(" {}\r\n{}\n", &text[..40], &text[40..]);
        assert_eq!(wrapped.parse::<Token>().unwrap().0, token.0);
        assert!((0..text.len()).all(|length| text[..length].parse::<Token>().is_err()));
    }
}
