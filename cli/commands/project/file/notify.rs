//! The channels of a project file.

use muster_files::toml::Texts;
use muster_proto::{AlertChannel, AlertFilter, Email};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Reader, Table};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    name: Option<String>,
    webhook: Option<Spanned<Value>>,
    slack: Option<Spanned<Value>>,
    alertmanager: Option<Spanned<Value>>,
    smtp: Option<Spanned<Value>>,
    secret: Option<Spanned<Value>>,
    #[serde(default)]
    headers: Table,
    email: Option<Spanned<Texts>>,
    from: Option<Spanned<String>>,
    hosts: Option<Spanned<Texts>>,
    groups: Option<Spanned<Texts>>,
    subjects: Option<Spanned<Texts>>,
    severities: Option<Spanned<Texts>>,
    types: Option<Spanned<Texts>>,
}

impl Reader<'_> {
    pub(super) fn channel(
        &mut self,
        (position, notify): (usize, Spanned<Notify>),
    ) -> anyhow::Result<AlertChannel> {
        let (at, notify) = (notify.span(), notify.into_inner());
        let email_keys = [
            notify.email.is_some(),
            notify.from.is_some(),
            notify.smtp.is_some(),
        ];
        if email_keys.contains(&true) && email_keys.contains(&false) {
            return Err(self
                .document
                .error(at, "a channel for e-mail needs `email`, `from` and `smtp`"));
        }
        let (key, url) = match (
            notify.webhook,
            notify.slack,
            notify.alertmanager,
            notify.smtp,
        ) {
            (Some(url), None, None, None) => ("webhook", url),
            (None, Some(url), None, None) => ("slack", url),
            (None, None, Some(url), None) => ("alertmanager", url),
            (None, None, None, Some(url)) => ("smtp", url),
            _ => {
                return Err(self.document.error(
                    at,
                    "a channel has either `webhook` or `slack`, `alertmanager` or `email`",
                ));
            }
        };
        self.places.insert(format!("notify {position}"), at);
        let email = Email {
            from: self.text("from", notify.from),
            to: self.list("email", notify.email)?,
        };
        let filter = AlertFilter {
            hosts: self.narrowing("hosts", notify.hosts)?,
            groups: self.narrowing("groups", notify.groups)?,
            subjects: self.narrowing("subjects", notify.subjects)?,
            severities: self.narrowing("severities", notify.severities)?,
            types: self.narrowing("types", notify.types)?,
        };
        let secret = notify.secret.map(|secret| self.secret("secret", secret));
        Ok(AlertChannel {
            name: notify
                .name
                .unwrap_or_else(|| if key == "smtp" { "email" } else { key }.to_owned()),
            url: self.secret(key, url)?.trim().to_owned(),
            is_slack: key == "slack",
            is_alertmanager: key == "alertmanager",
            email: (key == "smtp").then_some(email),
            secret: secret.transpose()?.unwrap_or_default(),
            headers: self.secrets("headers", notify.headers)?,
            filter: (filter != AlertFilter::default()).then_some(filter),
        })
    }
}
