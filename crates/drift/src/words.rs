//! Wording that reports, alerts and the web page share.

use jiff::Timestamp;
use muster_proto::{CauseRecord, ChangeKind, Reason};

use crate::variant::Variant;

const MAX_RARE_HOSTS: usize = 5;

/// Whether a character could move the cursor, forge a line or reorder text.
pub(crate) fn is_unsafe(c: char) -> bool {
    let is_invisible = matches!(c,
        '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
    is_invisible || (c.is_control() && c != '\t')
}

/// Spells out such characters.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// "1 host", "2 hosts".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// RFC 3339 in UTC, to the second.
pub fn time(unix_ms: i64) -> String {
    format!(
        "{:.0}",
        Timestamp::from_millisecond(unix_ms).unwrap_or_default()
    )
}

/// In UTC, such as `2026-03-01`.
pub fn date(unix_ms: i64) -> String {
    let time = Timestamp::from_millisecond(unix_ms).unwrap_or_default();
    time.strftime("%Y-%m-%d").to_string()
}

/// Such as "5 min" or "3 days".
pub fn duration(ms: i64) -> String {
    match ms.abs() / 1000 {
        0 if ms == 0 => "under 1 s".into(),
        0 => format!("{:.1} s", ms.abs() as f64 / 1000.0),
        seconds @ ..90 => format!("{seconds} s"),
        seconds @ ..5400 => format!("{} min", (seconds + 30) / 60),
        seconds @ ..129_600 => format!("{} h", (seconds + 1800) / 3600),
        seconds => count((seconds as usize + 43_200) / 86_400, "day"),
    }
}

/// At most `most` characters, and "..." if there were more.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// "web1, web2, web3 and 297 more".
pub fn some_of(names: &[impl AsRef<str>], most: usize) -> String {
    some_of_total(names, names.len(), most)
}

/// The same, where `names` are only the first of `total`.
pub fn some_of_total(names: &[impl AsRef<str>], total: usize, most: usize) -> String {
    let shown = Vec::from_iter(names.iter().take(most).map(AsRef::as_ref)).join(", ");
    match total.saturating_sub(names.len().min(most)) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// `added`, `changed`, `removed`, or Conn3x's `gone` where nothing is left to describe.
pub fn verb(change: ChangeKind, is_gone: bool) -> String {
    if is_gone {
        "gone".into()
    } else {
        change.to_string()
    }
}

/// Such as `/etc/motd changed`, or `openssl 3.0.15 to 3.0.17`.
pub fn headline(cause: &CauseRecord) -> String {
    if !cause.upgrade.is_empty() {
        return cause.upgrade.clone();
    }
    let subject = match cause.subject.as_str() {
        "" => &cause.step,
        subject => subject.strip_prefix("file:").unwrap_or(subject),
    };
    format!("{subject} {}", verb(cause.change(), cause.is_gone))
}

/// Says that the hosts of one cause do not all have the same content, and which stand out.
pub fn rare_values(variants: &[Variant<'_>]) -> Option<String> {
    let commonest = variants.last().filter(|_| variants.len() > 1)?.hosts.len();
    let rare = variants
        .iter()
        .filter(|variant| variant.hosts.len() < commonest);
    let rare = Vec::from_iter(rare.flat_map(|variant| &variant.hosts));
    let contents = format!("{} distinct contents", variants.len());
    Some(match rare.is_empty() {
        true => format!("{contents}, each on {}", count(commonest, "host")),
        false => format!(
            "{contents}; the rare ones are on {}",
            some_of(&rare, MAX_RARE_HOSTS)
        ),
    })
}

pub fn title(reason: Reason) -> &'static str {
    match reason {
        // Conn3x's words, which alerts may match on.
        Reason::Unreachable => "Host not reachable during refresh",
        Reason::HostKey => "Host key not trusted",
        Reason::Login => "Login failed",
        Reason::Dns => "Host name not found",
        Reason::Forwarding => "Jump host does not forward",
        Reason::Sudo => "sudo failed",
        Reason::Settings => "Settings cannot be used",
        Reason::ReadFailed => "Step could not be read",
        Reason::TimedOut => "Read timed out",
        Reason::Unsupported => "Step not supported",
        Reason::NotPermitted => "Read not permitted",
        Reason::NoAgent => "No agent for these hosts",
        Reason::Ambiguous => "Several zones cover these hosts",
        Reason::Cancelled => "Run stopped",
        Reason::NotRecorded => "Missing from the baseline",
    }
}

/// What an agent did on `hosts` that another agent read, and what to do about it.
pub fn agent_fault(agent: &str, reason: Reason, hosts: usize) -> (String, String) {
    let hosts = count(hosts, "host");
    match reason {
        Reason::Unreachable => (
            format!("Agent {agent} could not reach {hosts}"),
            format!("Check the routes and the firewall of {agent}."),
        ),
        _ => (
            format!("Agent {agent} could not read {hosts} ({})", title(reason)),
            format!(
                "The log of {agent} says why. Give it the keys, files and policy that the others have."
            ),
        ),
    }
}

/// Whose fault it is, which is where to look first.
pub fn fault(reason: Reason) -> &'static str {
    match reason {
        Reason::Unreachable | Reason::Dns | Reason::Forwarding => "host or network",
        Reason::HostKey | Reason::Login | Reason::Sudo => "access",
        Reason::ReadFailed | Reason::TimedOut => "host",
        Reason::Settings | Reason::NotPermitted | Reason::NoAgent => "agent",
        Reason::Ambiguous => "placement",
        Reason::NotRecorded => "baseline",
        Reason::Unsupported | Reason::Cancelled => "muster",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_leaves_nothing_that_a_terminal_obeys() {
        assert_eq!(
            escape("a\x1b[2J\r\n\u{9b}\u{202e}\té"),
            "a\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}\té"
        );
    }
}
