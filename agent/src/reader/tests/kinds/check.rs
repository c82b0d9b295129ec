//! Holds what a reader gives against a table.

use muster_lab::tables::{Case, SECRETS, Table, fill_in};
use wildmatch::WildMatch;

use super::super::*;

/// A real machine, or the recording of one.
pub(super) trait Host {
    fn begin(&mut self, case: &Case);
    /// What a command prints.
    fn value(&mut self, command: &str) -> String;
    /// The step's result, and how many rounds it took.
    fn read(
        &mut self,
        case: &Case,
        step: &[Readable<'_>; 1],
        facts: Facts<'_>,
    ) -> (StepResult, usize);
}

/// A line for each case that goes wrong.
pub(super) fn check(table: &Table, host: &mut impl Host) -> Vec<String> {
    let mut problems = Vec::new();
    for (number, (case, (result, rounds))) in
        (1..).zip(table.cases.iter().zip(read_all(table, host)))
    {
        let place = format!("{}, case {number}", table.kind);
        let outcome = describe(&result);
        if !WildMatch::new(&case.gives).matches(&outcome) {
            problems.push(format!(
                "{place}:\n  wanted {:?}\n  got    {outcome:?}",
                case.gives
            ));
        }
        if SECRETS
            .iter()
            .any(|secret| format!("{result:?}").contains(secret))
        {
            problems.push(format!("{place} gives a secret away: {result:?}"));
        }
        if number == 1 && rounds != table.rounds.unwrap_or(1) {
            problems.push(format!("{place} took {rounds} rounds"));
        }
    }
    problems
}

/// For each case, the result and how many rounds it took.
pub(super) fn read_all(table: &Table, host: &mut impl Host) -> Vec<(StepResult, usize)> {
    let step = Step::of_kind(format!("conn3x_{}", table.kind));
    let key = hmac_key();
    let stored = fill_in(&table.step, |command| host.value(command));
    let mut results = Vec::new();
    for case in &table.cases {
        host.begin(case);
        let mut attributes = stored.clone();
        attributes.extend(fill_in(&case.with, |command| host.value(command)));
        let readable = Readable::new(&step, &attributes, true).unwrap();
        let mut facts = Facts::new(case.login.as_deref().unwrap_or("root"), &key);
        if let Some(name) = readable.fetched_copy() {
            let hash = table
                .fetched
                .get(name)
                .map(|it| hex::encode(muster_link::sha256(it.as_bytes())));
            facts.fetched.insert(name.to_owned(), Ok(hash));
        }
        results.push(host.read(case, &[readable], facts));
    }
    results
}

/// The verdict, then the changed attributes and the findings. `in_sync` goes without saying beside a finding.
pub(super) fn describe(result: &StepResult) -> String {
    if let Some(unread) = &result.unread {
        let reason = if unread.is_denied {
            "denied".into()
        } else {
            unread.reason().to_string()
        };
        return format!("{reason}: {}", unread.detail);
    }
    let changes = result
        .changes
        .iter()
        .filter(|change| change.attribute != "in_sync" || result.findings.is_empty());
    let changes = changes.map(|change| {
        format!(
            "{}={}",
            change.attribute,
            change.after.as_deref().unwrap_or("(withheld)")
        )
    });
    let findings = result
        .findings
        .iter()
        .map(|it| format!("{}: {} -> {}", it.subject, it.expected, it.found));
    match result.verdict() {
        Verdict::Changed => format!(
            "changed: {}",
            Vec::from_iter(changes.chain(findings)).join("; ")
        ),
        verdict => format!("{verdict:?}").to_lowercase(),
    }
}
