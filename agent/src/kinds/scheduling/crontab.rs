//! `conn3x_crontab`: a user's whole crontab.

mod line;

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use crate::kinds::shared::generated::single_spaced;
use crate::kinds::shared::{Findings, Kind, NONE, Observed, Refreshed, Stored, Tested, edit};
use crate::probe::{Facts, Read, Stop, command};
use line::Line;

pub(super) const KIND: Kind = Kind {
    name: "conn3x_crontab",
    attributes: &["env", "in_sync", "job", "unlisted", "user"],
    reads: "All that `crontab` lists for the user",
    tested: Tested::Real("Debian's cron"),
    read,
    ..Kind::DEFAULT
};

const MARK: &str = "# conn3x: ";
const MAX_BYTES: usize = 1 << 20;

/// Some versions keep `-u` for root, even with one's own name.
const LIST: &str = r#"
    if [ "$uid" != 0 ] && [ "$(id -un)" = "$1" ]; then quietly crontab -l; else quietly crontab -u "$1" -l; fi"#;

#[derive(Deserialize)]
struct Job<'a> {
    name: &'a str,
    schedule: &'a str,
    command: &'a str,
}

impl Job<'_> {
    fn line(&self) -> String {
        format!(
            "{} {}",
            single_spaced(self.schedule),
            self.command.replace('%', r"\%")
        )
    }
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let variables = BTreeMap::from_iter(
        stored
            .map("env")?
            .into_iter()
            .map(|(name, value)| (name, value.trim())),
    );
    let jobs: Vec<Job<'_>> = stored.parsed("job", "a list of jobs")?.unwrap_or_default();
    let text = list(facts, stored.account("user")?)?;
    let lines = Vec::from_iter(edit::lines(&text).map(|text| (text, Line::parse(text))));

    let mut findings = Findings::default();
    let mut unlisted = Vec::new();
    let job_lines: HashSet<String> = jobs
        .iter()
        .map(|job| job.line().trim().to_owned())
        .collect();
    let mut present = HashSet::new();
    for (text, line) in &lines {
        match line {
            Line::Comment => {}
            Line::Variable { name, value } if variables.get(name) == Some(value) => {
                _ = present.insert((*name).to_owned())
            }
            Line::Job { schedule, command }
                if job_lines.contains(&format!("{schedule} {command}")) =>
            {
                present.insert(format!("{schedule} {command}"));
            }
            _ => {
                findings.add("line", NONE, &line.describe(text));
                unlisted.push(line.as_unlisted(text));
            }
        }
    }
    for name in variables.keys().filter(|name| !present.contains(**name)) {
        findings.add(&format!("variable {name}"), "its value in the state", NONE);
    }
    for job in jobs
        .iter()
        .filter(|job| !present.contains(job.line().trim()))
    {
        findings.add(&format!("job {}", job.name), &job.line(), NONE);
    }
    if findings.is_empty() && text != layout(&lines, &variables, &jobs) {
        let found = "the same lines in another order, spacing or number, or comments among them";
        findings.add_partial(
            "layout",
            "comments, then variables, then each job below its name",
            found,
        );
        findings.trace.add("crontab", text.as_bytes());
    }
    let mut observed = Observed::default();
    observed.set("unlisted", unlisted);
    findings.conclude_with(stored, observed)
}

/// The crontab as Conn3x would write it.
fn layout(
    lines: &[(&str, Line<'_>)],
    variables: &BTreeMap<&str, &str>,
    jobs: &[Job<'_>],
) -> String {
    let is_kept = |(text, line): &&(&str, Line<'_>)| {
        matches!(line, Line::Comment) && !text.trim().starts_with(MARK)
    };
    let comments = lines
        .iter()
        .filter(is_kept)
        .map(|(text, _)| format!("{text}\n"));
    let variables = variables
        .iter()
        .map(|(name, value)| format!("{name}={value}\n"));
    let jobs = jobs
        .iter()
        .map(|job| format!("{MARK}{}\n{}\n", job.name, job.line()));
    comments.chain(variables).chain(jobs).collect()
}

fn list(facts: &Facts, user: &str) -> Read<String> {
    let (status, output) = command::answer(
        facts,
        &command::long_probe(command::shell(&[LIST], &[user])),
    )?;
    let text = String::from_utf8_lossy(output);
    match status {
        0 if output.len() > MAX_BYTES => Err(Stop::failed(format!(
            "the crontab of {user} is larger than 1 MiB"
        ))),
        0 => Ok(text.into_owned()),
        1 if text.contains("no crontab for") => Ok(String::new()),
        _ => Err(command::failure("crontab", status, output)),
    }
}
