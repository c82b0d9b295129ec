//! A report as one table. The column `record` says what each row is.

use std::borrow::Cow;
use std::collections::BTreeSet;

use muster_drift::words::{escape, shorten};

use super::Report;
use super::drift::Reach;
use crate::history::json::Time;

const COLUMNS: [&str; 14] = [
    "record", "what", "host", "severity", "status", "from", "to", "value", "by", "reason",
    "subject", "details", "cause", "ticket",
];
/// Spreadsheets take 32,767 characters in a cell.
const MAX_CELL_CHARS: usize = 20_000;
/// Spreadsheets take a cell that starts with one of these for a formula.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

struct Table(csv::Writer<Vec<u8>>);

impl Table {
    /// `cells` are by column, and the others stay empty.
    fn row(&mut self, record: &str, cells: &[(&str, &str)]) {
        let cell = |column: &str| match cells.iter().find(|(name, _)| *name == column) {
            Some((_, text)) => inert(text),
            None if column == "record" => record.into(),
            None => "".into(),
        };
        let cells = COLUMNS.map(cell);
        self.0
            .write_record(cells.iter().map(|cell| cell.as_bytes()))
            .expect("writing to memory works");
    }

    /// Each with its value.
    fn figures(&mut self, record: &str, severity: &str, figures: &[(&str, String)]) {
        for (what, value) in figures {
            self.row(
                record,
                &[("what", what), ("severity", severity), ("value", value)],
            );
        }
    }

    fn with_reach(&mut self, record: &str, reach: &Reach, cells: &[(&str, &str)]) {
        let own = [
            ("what", list(&reach.what)),
            ("host", list(&reach.hosts)),
            ("value", reach.differences.to_string()),
        ];
        let own = own.iter().map(|(column, text)| (*column, text.as_str()));
        self.row(record, &Vec::from_iter(own.chain(cells.iter().copied())));
    }
}

/// A spreadsheet that is set to another separator starts a cell after a semicolon or a tab, even within quotes.
fn inert(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != b';';
    if text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text.len() <= MAX_CELL_CHARS
        && text.bytes().all(is_plain)
    {
        return text.into();
    }

    let mut cell = String::new();
    for piece in escape(&shorten(text, MAX_CELL_CHARS)).split_inclusive([';', '\t']) {
        if piece
            .trim_start_matches(|c: char| c.is_whitespace() || c == '"')
            .starts_with(FORMULA_STARTS)
        {
            cell.push('\'');
        }
        cell.push_str(piece);
    }
    cell.into()
}

fn list(texts: &BTreeSet<String>) -> String {
    Vec::from_iter(texts.iter().map(String::as_str)).join(", ")
}

fn text(optional: &Time) -> &str {
    optional.as_deref().unwrap_or_default()
}

pub(super) fn render(report: &Report) -> Vec<u8> {
    // Without the mark, Excel takes the text for that of a code page.
    let bytes = "\u{feff}".as_bytes().to_vec();
    let mut table = Table(
        csv::WriterBuilder::new()
            .terminator(csv::Terminator::CRLF)
            .from_writer(bytes),
    );
    table.row("", &COLUMNS.map(|column| (column, column)));
    table.row(
        "report",
        &[
            ("what", &report.project),
            ("from", text(&report.from)),
            ("to", text(&report.to)),
        ],
    );
    table.row(
        "on_record",
        &[
            ("from", text(&report.on_record_since)),
            ("to", text(&report.generated)),
        ],
    );
    write_coverage(&mut table, report);
    write_drift(&mut table, report);
    table.0.into_inner().expect("writing to memory works")
}

fn write_coverage(table: &mut Table, Report { coverage, .. }: &Report) {
    let ratio = coverage.steps_read_ratio.map(|ratio| ratio.to_string());
    table.figures(
        "coverage",
        "",
        &[
            ("checks", coverage.checks.to_string()),
            ("checks_failed", coverage.checks_failed.to_string()),
            (
                "longest_pause_seconds",
                coverage.longest_pause_seconds.to_string(),
            ),
            ("hosts", coverage.hosts.to_string()),
            ("hosts_always_read", coverage.hosts_always_read.to_string()),
            (
                "hosts_never_read",
                coverage.hosts_never_read.len().to_string(),
            ),
            ("steps_read_ratio", ratio.unwrap_or_default()),
        ],
    );
    for host in &coverage.hosts_never_read {
        table.row("never_read", &[("host", host)]);
    }
    for it in &coverage.failures {
        table.row(
            "failure",
            &[
                ("from", text(&it.from)),
                ("to", text(&it.to)),
                ("value", &it.checks.to_string()),
                ("reason", &it.reason),
            ],
        );
    }
    for it in &coverage.unread {
        table.row(
            "unread",
            &[
                ("host", &it.host),
                ("from", text(&it.from)),
                ("to", text(&it.to)),
                ("value", &it.steps.to_string()),
                ("cause", &it.cause),
            ],
        );
    }
    for it in &coverage.host_changes {
        table.row(
            "host",
            &[
                ("host", &it.host),
                ("status", it.change),
                ("from", text(&it.time)),
            ],
        );
    }
}

fn write_drift(table: &mut Table, Report { drift, .. }: &Report) {
    for it in &drift.severities {
        let counts = [
            ("carried_over", it.carried_over),
            ("new", it.new),
            ("resolved", it.resolved),
            ("accepted", it.accepted),
            ("ended_otherwise", it.ended_otherwise),
            ("waived", it.waived),
            ("open", it.open),
        ];
        table.figures(
            "severity",
            &it.severity,
            &counts.map(|(what, count)| (what, count.to_string())),
        );
        if let Some(time) = &it.time_to_resolve {
            let seconds = [
                ("median_seconds", time.median_seconds),
                ("p90_seconds", time.p90_seconds),
                ("longest_seconds", time.longest_seconds),
            ];
            table.figures(
                "time_to_resolve",
                &it.severity,
                &seconds.map(|(what, seconds)| (what, seconds.to_string())),
            );
        }
    }
    for it in &drift.acceptances {
        table.with_reach(
            "acceptance",
            &it.reach,
            &[
                ("from", text(&it.time)),
                ("by", text(&it.by)),
                ("reason", text(&it.reason)),
            ],
        );
    }
    for it in &drift.waivers {
        let status = format!("expires {}", text(&it.expires));
        table.with_reach(
            "waiver",
            &it.reach,
            &[
                ("status", &status),
                ("from", text(&it.from)),
                ("to", text(&it.to)),
                ("by", &it.owner),
                ("reason", &it.reason),
            ],
        );
    }
    for it in &drift.differences {
        table.row(
            "difference",
            &[
                ("what", &it.what),
                ("host", &it.host),
                ("severity", &it.severity),
                ("status", &it.status),
                ("from", text(&it.first_seen)),
                ("to", text(&it.ended)),
                ("value", &it.open_seconds.to_string()),
                ("by", text(&it.accepted_by)),
                ("reason", text(&it.reason)),
                ("subject", &it.subject),
                ("details", &it.details),
                ("cause", &it.cause),
                ("ticket", text(&it.ticket)),
            ],
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_under_any_separator() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let alphabet = [
                '=', '+', '-', '@', '＝', ' ', '\u{a0}', '\t', '\r', '\n', ';', ',', '"', 'a',
            ];
            let text =
                String::from_iter((0..random.usize(..8)).filter_map(|_| random.choice(alphabet)));
            let mut table = Table(csv::Writer::from_writer(Vec::new()));
            table.row("x", &[("what", &text), ("reason", &text)]);
            let bytes = table.0.into_inner().unwrap();

            for separator in [b',', b';', b'\t'] {
                let mut reader = csv::ReaderBuilder::new()
                    .has_headers(false)
                    .flexible(true)
                    .delimiter(separator)
                    .from_reader(&bytes[..]);
                for row in reader.records() {
                    let row = row.unwrap();
                    assert!(
                        !row.iter()
                            .any(|cell| cell.trim_start().starts_with(FORMULA_STARTS)),
                        "{text:?}: {row:?}"
                    );
                }
            }
        }
        assert_eq!(inert("CHG-1042; a=b"), "CHG-1042; a=b");
    }
}
