//! Wording that reports, alerts and the web page share.

use jiff::Timestamp;

/// Spells out what could move the cursor, forge a line or reorder text.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let is_invisible = matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
        if is_invisible || (c.is_control() && c != '\t') {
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

/// At most `most` characters, and "..." if there were more.
pub fn shorten(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(
        || text.to_owned(),
        |(end, _)| format!("{}...", &text[..end]),
    )
}

/// Names end up in logs, certificates, reports, URLs and metrics.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    if (1..=64).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
    {
        return Ok(());
    }
    Err(format!(
        "a {what} is 1 to 64 letters, digits, dots, dashes, underscores and @"
    ))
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
