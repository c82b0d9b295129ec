//! An alert as a plain e-mail.

use lettre::message::header::ContentType;
use lettre::message::{Mailbox, MessageBuilder};
use lettre::transport::smtp::{self, SmtpTransportBuilder};
use lettre::{Message, SmtpTransport, Transport};
use muster_drift::words::{escape, shorten, some_of_total};
use muster_proto::Email;

use super::{Failure, TIMEOUT};
use crate::history::alerts::Alert;

const MAX_RECIPIENTS: usize = 50;
/// The message is too large.
const TOO_LARGE: &str = "552";

/// An error quotes no secret.
pub(in crate::projects) fn check(url: &str, settings: &Email) -> Result<(), String> {
    server(url)?;
    envelope(settings).map(drop)
}

/// Without a word on TLS, it is required.
fn server(url: &str) -> Result<SmtpTransportBuilder, String> {
    let url = match url.split_once('?') {
        None if url.starts_with("smtp://") => format!("{url}?tls=required"),
        Some((plain, "tls=none")) if !plain.contains('@') => plain.to_owned(),
        Some((_, "tls=required")) | None => url.to_owned(),
        Some(_) => {
            return Err(
                "`smtp` may end in ?tls=none if it has no password, and in nothing else".into(),
            );
        }
    };
    SmtpTransport::from_url(&url).map_err(|_| {
        "`smtp` must look like smtp://USER:PASSWORD@HOST:587, or start with smtps://".into()
    })
}

fn envelope(settings: &Email) -> Result<MessageBuilder, String> {
    let mailbox = |key: &str, text: &String| {
        text.parse::<Mailbox>()
            .map_err(|_| format!("`{key}`: {:?} is no e-mail address", shorten(text, 100)))
    };
    if !(1..=MAX_RECIPIENTS).contains(&settings.to.len()) {
        return Err(format!("`email` takes 1 to {MAX_RECIPIENTS} addresses"));
    }
    let message = Message::builder().from(mailbox("from", &settings.from)?);
    settings
        .to
        .iter()
        .try_fold(message, |message, to| Ok(message.to(mailbox("email", to)?)))
}

pub(super) fn send(url: &str, settings: &Email, alert: &Alert) -> Result<(), Failure> {
    let mut message = envelope(settings)
        .map_err(Failure::new)?
        .subject(escape(&format!("[{}] {}", alert.project, alert.summary)))
        .message_id(Some(format!("<{}@muster.invalid>", alert.id)))
        .header(ContentType::TEXT_PLAIN);
    // So that a mail program keeps the alerts of one incident together.
    if let Some(cause) = &alert.cause {
        message = message.references(format!("<{cause}.{}@muster.invalid>", alert.project));
    }
    let message = message.body(text(alert)).map_err(|_| Failure::damaged())?;
    let transport = server(url)
        .map_err(Failure::new)?
        .timeout(Some(TIMEOUT))
        .build();
    transport.send(&message).map(drop).map_err(failure)
}

fn text(alert: &Alert) -> String {
    let names = some_of_total(&alert.hosts, alert.host_count, alert.hosts.len());
    let hosts = Vec::from_iter((!alert.hosts.is_empty()).then(|| format!("Hosts: {names}")));
    let facts = [
        ("Severity", &alert.severity),
        ("Cause", &alert.cause),
        ("Explained by", &alert.explained_by),
        ("Page", &alert.url),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name}: {}", value.as_ref()?)));
    let paragraphs = [
        vec![alert.summary.clone()],
        hosts,
        alert
            .change
            .iter()
            .map(|line| format!("    {line}"))
            .collect(),
        alert.notes.iter().chain(&alert.detail).cloned().collect(),
        facts
            .chain([format!("Time: {}", alert.timestamp)])
            .collect(),
    ];
    let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
    let escaped =
        paragraphs.map(|lines| String::from_iter(lines.iter().map(|line| escape(line) + "\n")));
    Vec::from_iter(escaped).join("\n")
}

/// The server's own words are left out, since they may repeat the login.
fn failure(error: smtp::Error) -> Failure {
    let Some(code) = error.status().map(|code| code.to_string()) else {
        return Failure::new(match error.is_response() {
            true => "it does not answer as a mail server".into(),
            false => format!("it cannot be reached: {error}"),
        });
    };
    Failure {
        is_refusal: code == TOO_LARGE,
        is_final: code == TOO_LARGE,
        ..Failure::new(format!("the mail server answered {code}"))
    }
}
