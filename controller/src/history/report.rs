//! A project's record for a period, for an auditor. It quotes no content and no log, so anyone may see it.

mod coverage;
mod csv;
mod drift;
mod html;
mod period;

use std::collections::HashMap;

use itertools::Itertools;
use muster_proto::{CauseRecord, CheckSummary, History, HostRecord, Period, ReportFormat};
use schemars::JsonSchema;
use serde::Serialize;

use super::journal::Journal;
use super::json::{FORMAT_VERSION, Time, time};
use crate::store;
use coverage::Coverage;
use drift::Drift;
pub use period::{parse_end, parse_since, parse_start};

const MAX_DIFFERENCES: usize = 1_000_000;

/// The output of `muster project report --format json`. It tells how things stood at the end of the period.
#[derive(JsonSchema, Serialize)]
pub struct Report {
    format_version: u32,
    project: String,
    from: Time,
    /// The first moment that is not in it. It is no later than `generated`.
    to: Time,
    generated: Time,
    /// The oldest check on record. Nothing is known of the time before it.
    on_record_since: Time,
    coverage: Coverage,
    #[serde(flatten)]
    drift: Drift,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the period ends before it starts. Swap its dates")]
    Backwards,
    #[error("the period has not begun. Name an earlier start")]
    InTheFuture,
    #[error("the period has more than {MAX_DIFFERENCES} differences. Ask for shorter periods")]
    TooLarge,
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// What a project has on record that reaches into a period.
struct Findings<'a> {
    period: Period,
    current: &'a History,
    /// Those that ended in it, oldest first.
    checks: Vec<CheckSummary>,
    /// What has ended since its start.
    events: Vec<HostRecord>,
    ended_causes: HashMap<String, CauseRecord>,
}

/// Whether something that lasted from `start_ms` to `end_ms`, or still lasts if that is zero, was there in `period`.
fn overlaps(period: Period, start_ms: i64, end_ms: i64) -> bool {
    start_ms < period.end_ms && (end_ms == 0 || end_ms >= period.start_ms)
}

/// The end of something, if that came before the end of `period`; else zero.
fn end_within(period: Period, end_ms: i64) -> i64 {
    if end_ms < period.end_ms { end_ms } else { 0 }
}

/// What a report on `period` needs of a journal's entries.
fn within(period: Period, entries: Vec<History>) -> History {
    let mut needed = History::default();
    for entry in entries {
        let is_within = |check: &CheckSummary| overlaps(period, check.ended_ms, check.ended_ms);
        needed
            .checks
            .extend(entry.checks.into_iter().filter(is_within));
        for mut host in entry.hosts {
            host.past
                .retain(|it| overlaps(period, it.first_seen_ms, it.ended_ms));
            if !(host.past.is_empty() && host.past_gaps.is_empty() && host.stays.is_empty()) {
                host.past.shrink_to_fit();
                needed.hosts.push(host);
            }
        }
        for (id, cause) in entry.causes {
            let brief = CauseRecord {
                lines: Vec::new(),
                public_lines: Vec::new(),
                accept: String::new(),
                ..cause
            };
            needed.causes.insert(id, brief);
        }
    }
    needed
}

impl<'a> Findings<'a> {
    fn gather(current: &'a History, journal: &Journal, period: Period) -> Result<Self, Error> {
        let mut findings = Self {
            period,
            current,
            checks: Vec::new(),
            events: Vec::new(),
            ended_causes: HashMap::new(),
        };
        let mut differences = 0;
        let reaching = journal
            .pages()
            .positions(|page| page.last_ms >= period.start_ms);
        for page in journal.digest_pages(reaching, |entries| within(period, entries)) {
            let page = page?;
            differences += page.hosts.iter().map(|host| host.past.len()).sum::<usize>();
            findings.checks.extend(page.checks);
            findings.events.extend(page.hosts);
            findings.ended_causes.extend(page.causes);
            if differences > MAX_DIFFERENCES {
                return Err(Error::TooLarge);
            }
        }
        Ok(findings)
    }

    /// A host may be there many times, with other events.
    fn hosts(&self) -> impl Iterator<Item = &HostRecord> {
        self.events.iter().chain(&self.current.hosts)
    }
}

impl Report {
    /// It may wait for the disk.
    pub(crate) fn new(
        project: &str,
        current: &History,
        journal: &Journal,
        mut period: Period,
        now_ms: i64,
    ) -> Result<Self, Error> {
        if period.end_ms <= period.start_ms {
            return Err(Error::Backwards);
        }
        let now_ms = now_ms.max(current.updated_ms + 1);
        if period.start_ms >= now_ms {
            return Err(Error::InTheFuture);
        }
        period.end_ms = period.end_ms.min(now_ms);
        let findings = Findings::gather(current, journal, period)?;
        let first_checks = journal
            .pages()
            .position(|page| page.count > 0)
            .map(|position| journal.checks(position));
        let first_check_ms = first_checks
            .transpose()?
            .and_then(|checks| Some(checks.first()?.ended_ms));
        let (coverage, drift) = rayon::join(
            || Coverage::of(&findings, first_check_ms),
            || Drift::of(&findings),
        );
        Ok(Self {
            format_version: FORMAT_VERSION,
            project: project.to_owned(),
            from: Some(muster_drift::words::time(period.start_ms)),
            to: time(period.end_ms),
            generated: time(now_ms),
            on_record_since: first_check_ms.and_then(time),
            coverage,
            drift,
        })
    }

    pub(crate) fn to_bytes(&self, format: ReportFormat) -> Vec<u8> {
        match format {
            ReportFormat::Html => html::render(self).into_string().into_bytes(),
            ReportFormat::Csv => csv::render(self),
            ReportFormat::Json => {
                let mut json = serde_json::to_vec(self).expect("it has only texts and numbers");
                json.push(b'\n');
                json
            }
        }
    }
}
