//! What an identity provider says of a person, once its token has been verified.

use anyhow::{Context, ensure};
use muster_drift::words::{escape, shorten};
use openidconnect::core::{
    CoreGenderClaim, CoreIdTokenVerifier, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
};
use openidconnect::{AdditionalClaims, IdToken, Nonce, SubjectIdentifier};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How far the provider's clock may be from this one.
const LEEWAY_SECONDS: i64 = 300;
const MAX_NAME_CHARS: usize = 100;
/// No enrolled member's name has a colon, so a person cannot pass for one.
const NAME_PREFIX: &str = "sso:";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct OtherClaims {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

type Token = IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;

pub(super) struct Claims {
    pub subject: SubjectIdentifier,
    all: Value,
}

impl Claims {
    /// The verifier sees to the signature, the issuer, the audience, the nonce and the expiry. `now` is in seconds.
    pub(super) fn verify(
        token: &str,
        verifier: CoreIdTokenVerifier<'_>,
        nonce: &Nonce,
        now: i64,
    ) -> anyhow::Result<Self> {
        let token: Token = token.parse().context("it is no ID token")?;
        let claims = token.into_claims(&verifier, nonce)?;
        let all = serde_json::to_value(&claims)?;
        let age = now - claims.issue_time().timestamp();
        ensure!(
            age.abs() <= LEEWAY_SECONDS,
            "it was not issued just now. Check both clocks"
        );
        ensure!(
            all["nbf"]
                .as_f64()
                .is_none_or(|start| start <= (now + LEEWAY_SECONDS) as f64),
            "it is not valid yet. Check both clocks"
        );
        Ok(Self {
            subject: claims.subject().clone(),
            all,
        })
    }

    /// Those of the token count first.
    pub(super) fn add(&mut self, more: Value) {
        if let (Value::Object(all), Value::Object(more)) = (&mut self.all, more) {
            for (name, value) in more {
                all.entry(name).or_insert(value);
            }
        }
    }

    /// None if there is no such claim. A text is one group, whatever it holds.
    pub(super) fn groups(&self, claim: &str) -> Option<Vec<&str>> {
        match self.all.get(claim).or_else(|| self.all.pointer(claim))? {
            Value::Array(groups) => Some(groups.iter().filter_map(Value::as_str).collect()),
            other => Some(Vec::from_iter(other.as_str())),
        }
    }

    pub(super) fn name(&self) -> String {
        let text = |claim: &str| {
            self.all[claim]
                .as_str()
                .map(str::trim)
                .filter(|text| !text.is_empty())
        };
        let email = text("email").filter(|_| self.all["email_verified"] != false);
        let name = email
            .or(text("preferred_username"))
            .unwrap_or(self.subject.as_str());
        format!("{NAME_PREFIX}{}", shorten(&escape(name), MAX_NAME_CHARS))
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    use openidconnect::{ClientId, ClientSecret, IssuerUrl, JsonWebKeySet};
    use ring::hmac;
    use serde_json::json;

    use super::*;

    const ISSUER: &str = "https://localhost/id";
    const SECRET: &str = "the client's secret";

    fn verify(changes: Value, key: &str) -> anyhow::Result<Claims> {
        let now = jiff::Timestamp::now().as_second();
        let mut claims =
            json!({"iss": ISSUER, "aud": "muster", "sub": "7", "nonce": "n", "iat": 0, "exp": 600});
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        for time in ["iat", "exp", "nbf"] {
            if let Some(offset) = claims[time].as_i64() {
                claims[time] = (now + offset).into();
            }
        }
        let signed = [json!({"alg": "HS256"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()),
            signed.as_bytes(),
        );
        let issuer = IssuerUrl::new(ISSUER.into()).unwrap();
        let verifier = CoreIdTokenVerifier::new_confidential_client(
            ClientId::new("muster".into()),
            ClientSecret::new(SECRET.into()),
            issuer,
            JsonWebKeySet::default(),
        )
        .set_allowed_algs([CoreJwsSigningAlgorithm::HmacSha256]);
        Claims::verify(
            &format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)),
            verifier,
            &Nonce::new("n".into()),
            now,
        )
    }

    #[test]
    fn only_a_fresh_token_of_this_provider_for_this_sign_in_counts() {
        assert!(verify(json!({"nbf": 5, "iat": -5}), SECRET).is_ok());
        assert!(verify(json!({}), "another key").is_err());
        for wrong in [
            json!({"iss": "https://localhost/other"}),
            json!({"aud": "other"}),
            json!({"aud": ["muster", "other"]}),
            json!({"nonce": "other"}),
            json!({"nonce": null}),
            json!({"exp": -1}),
            json!({"iat": 400}),
            json!({"iat": -400}),
            json!({"nbf": 400}),
        ] {
            assert!(verify(wrong.clone(), SECRET).is_err(), "{wrong}");
        }
    }

    #[test]
    fn names_and_groups_are_taken_as_they_are() {
        let name = |claims| verify(claims, SECRET).unwrap().name();
        assert_eq!(
            name(json!({"email": "ana@localhost", "preferred_username": "ana"})),
            "sso:ana@localhost"
        );
        assert_eq!(
            name(
                json!({"email": "boss@localhost", "email_verified": false, "preferred_username": "a\nb"})
            ),
            "sso:a\\nb"
        );
        assert_eq!(name(json!({})), "sso:7");

        let claims = verify(
            json!({"groups": "x,admins", "realm": {"roles": ["a", 1, "b"]}}),
            SECRET,
        )
        .unwrap();
        assert_eq!(
            ["groups", "/realm/roles", "other"].map(|claim| claims.groups(claim)),
            [Some(vec!["x,admins"]), Some(vec!["a", "b"]), None]
        );
    }
}
