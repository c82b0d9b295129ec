//! The names of members, zones, projects and channels.

/// Names end up in logs, certificates, reports, URLs and metrics.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    if (1..=64).contains(&name.len()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "a {what} is 1 to 64 letters, digits, dots, dashes, underscores and @"
    ))
}
