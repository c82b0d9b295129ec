//! The ends of a period, as people type them.

use jiff::Timestamp;
use jiff::civil::Date;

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
