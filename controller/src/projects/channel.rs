//! The sorts of channel, and what each needs.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use muster_proto::{AlertChannel, Email};
use muster_state::http::{Address, secret_headers};

use super::post::email;
use crate::access::name::check_name;
use crate::history::alerts::Filter;

const MIN_SECRET_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Medium<'a> {
    Webhook,
    Slack,
    Alertmanager,
    Email(&'a Email),
}

impl<'a> Medium<'a> {
    pub(super) fn of(channel: &'a AlertChannel) -> Self {
        match &channel.email {
            Some(email) => Self::Email(email),
            None if channel.is_slack => Self::Slack,
            None if channel.is_alertmanager => Self::Alertmanager,
            None => Self::Webhook,
        }
    }

    /// The key of the project file that has its address.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Slack => "slack",
            Self::Alertmanager => "alertmanager",
            Self::Email(_) => "smtp",
        }
    }
}

/// An error quotes no secret.
pub(super) fn check(channel: &AlertChannel) -> Result<(), String> {
    check_name("channel's name", &channel.name)?;
    Filter::parse(channel.filter.as_ref())?;
    secret_headers(&channel.headers)?;
    let medium = Medium::of(channel);
    if !matches!(medium, Medium::Email(_)) && channel.url.parse::<Address>().is_err() {
        return Err("the channel's address must be an http:// or https:// URL".into());
    }
    match medium {
        Medium::Webhook => check_secret(channel),
        Medium::Slack if !channel.secret.is_empty() => {
            Err("Slack checks no signature. Remove `secret`".into())
        }
        _ if !channel.secret.is_empty() => Err("only a webhook is signed. Remove `secret`".into()),
        Medium::Email(_) if !channel.headers.is_empty() => Err("e-mail takes no `headers`".into()),
        Medium::Email(settings) => email::check(&channel.url, settings),
        Medium::Slack | Medium::Alertmanager => Ok(()),
    }
}

fn check_secret(channel: &AlertChannel) -> Result<(), String> {
    match signing_key(&channel.secret) {
        // A header tells the receiver who is calling.
        _ if channel.secret.is_empty() && !channel.headers.is_empty() => Ok(()),
        None => Err("a `secret` that starts with whsec_ must go on in base64".into()),
        Some(key) if key.len() < MIN_SECRET_BYTES => Err(format!(
            "a webhook needs a `secret` of at least {MIN_SECRET_BYTES} bytes. `echo whsec_$(openssl rand -base64 32)` makes one"
        )),
        Some(_) => Ok(()),
    }
}

/// A secret in the form of Standard Webhooks is decoded, and any other is used as it is.
pub(super) fn signing_key(secret: &str) -> Option<Vec<u8>> {
    match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD_NO_PAD
            .decode(encoded.trim_end_matches('='))
            .ok(),
        None => Some(secret.into()),
    }
}
