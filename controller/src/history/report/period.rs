//! The ends of a period, as people type them.

use jiff::civil::Date;
use jiff::{Span, SpanRelativeTo, Timestamp};

const DAY_MS: i64 = 24 * 3600 * 1000;
/// Those that cannot be misread. `03/04/2026` is another day on each side of the Atlantic.
const SPELLINGS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d. %B %Y",
];

/// The start of a day in UTC, or a moment in RFC 3339.
pub fn parse_start(text: &str) -> Result<i64, String> {
    parse(text, 0)
}

/// The same, but the end of the day.
pub fn parse_end(text: &str) -> Result<i64, String> {
    parse(text, DAY_MS)
}

/// As `parse_start`; or a time before now such as `36h`, or the start of `today`, `yesterday` or the last `tuesday`.
pub fn parse_since(text: &str, now_ms: i64) -> Result<i64, String> {
    // 1 January 1970 was a Thursday.
    const WEEKDAYS: [&str; 7] = [
        "thursday",
        "friday",
        "saturday",
        "sunday",
        "monday",
        "tuesday",
        "wednesday",
    ];
    let word = text.trim().to_lowercase();
    let today = now_ms.div_euclid(DAY_MS);
    let weekday = WEEKDAYS
        .iter()
        .position(|name| *name == word || name[..3] == word);
    let days_ago = match word.as_str() {
        "today" => Some(0),
        "yesterday" => Some(1),
        // On a Tuesday, "since Tuesday" means a week.
        _ => weekday.map(|day| (today - day as i64 - 1).rem_euclid(7) + 1),
    };
    if let Some(days_ago) = days_ago {
        return Ok((today - days_ago) * DAY_MS);
    }
    let span = word
        .parse::<Span>()
        .and_then(|it| it.to_duration(SpanRelativeTo::days_are_24_hours()));
    match span {
        Ok(ago) => Ok(now_ms.saturating_sub(ago.abs().as_millis() as i64)),
        Err(_) => {
            parse_start(text).map_err(|advice| format!("{advice}; or as 36h, yesterday or tuesday"))
        }
    }
}

fn parse(text: &str, into_day_ms: i64) -> Result<i64, String> {
    let text = text.trim();
    if let Ok(moment) = text.parse::<Timestamp>() {
        return Ok(moment.as_millisecond());
    }
    let words = text.replace(',', "");
    let mut dates = SPELLINGS
        .iter()
        .filter_map(|spelling| Date::strptime(spelling, &words).ok());
    let midnight = dates
        .find(|date| date.year() >= 1970)
        .and_then(|date| format!("{date}T00:00:00Z").parse::<Timestamp>().ok());
    let advice = "it is no date, or one that could be read in two ways. Write it as 2026-12-31, or as 2026-12-31T18:00:00+01:00";
    Ok(midnight.ok_or(advice)?.as_millisecond() + into_day_ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_the_past_can_be_named_as_people_say_it() {
        let tuesday_noon = parse_start("2026-12-29T12:00:00Z").unwrap();
        for (text, expected) in [
            ("Monday", "2026-12-28"),
            ("tue", "2026-12-22"),
            ("wednesday", "2026-12-23"),
            (" Today ", "2026-12-29"),
            ("yesterday", "2026-12-28"),
            ("36h", "2026-12-28"),
            ("2 days ago", "2026-12-27T12:00:00Z"),
            ("1 Dec 2026", "2026-12-01"),
        ] {
            assert_eq!(
                parse_since(text, tuesday_noon),
                parse_start(expected),
                "{text}"
            );
        }
        assert!(parse_since("03/04/2026", tuesday_noon).is_err());
    }

    #[test]
    fn a_day_is_whole_however_it_is_spelt() {
        let start = parse_start("2026-04-03T02:00:00+02:00").unwrap();
        for text in [
            "2026-04-03",
            " 2026-4-3\r",
            "2026/04/03",
            "20260403",
            "3 apr 2026",
            "3 April 2026",
            "APRIL 3, 2026",
        ] {
            assert_eq!(
                (parse_start(text), parse_end(text)),
                (Ok(start), Ok(start + DAY_MS)),
                "{text}"
            );
        }
        for text in [
            "03/04/2026",
            "03.04.2026",
            "26-04-03",
            "2026-02-30",
            "2026-04-03T12:00",
            "",
            "soon",
        ] {
            assert!(parse_start(text).is_err(), "{text}");
        }
    }
}
