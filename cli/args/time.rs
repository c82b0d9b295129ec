//! Lengths of time, as people type them.

/// A bare number is seconds, and a day is 24 hours.
pub(crate) fn parse_seconds_or_zero(text: &str) -> Result<u32, &'static str> {
    let span = || {
        text.parse::<jiff::Span>()?
            .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
    };
    let seconds = text
        .parse()
        .or_else(|_| span().map(|duration| duration.as_secs_f64().ceil() as i64));
    seconds
        .ok()
        .and_then(|seconds| u32::try_from(seconds).ok())
        .ok_or("give a time such as 30, 45s, 2m, 1h or 7d")
}

pub(crate) fn parse_seconds(text: &str) -> Result<u32, &'static str> {
    let seconds = parse_seconds_or_zero(text)
        .ok()
        .filter(|&seconds| seconds > 0);
    seconds.ok_or("give a time of at least a second, such as 30, 45s, 2m, 1h or 7d")
}
