//! Quoting a host or a program in a message.

/// The end of a tool's output on one line, short enough for a report.
pub(crate) fn excerpt(output: &[u8]) -> String {
    const MAX_BYTES: usize = 300;
    let output = output.trim_ascii();
    let tail = String::from_utf8_lossy(&output[output.len().saturating_sub(MAX_BYTES)..]);
    let words: Vec<&str> = tail.split_whitespace().collect();
    let cut = if output.len() > MAX_BYTES { "..." } else { "" };
    format!("{cut}{}", words.join(" ").trim_end_matches('.'))
}
