//! Ends open differences as accepted, with the values that the checks found.

use std::collections::{BTreeSet, HashSet};

use muster_drift::waiver::waives;
use muster_drift::words::{self, count, some_of};
use muster_drift::{Candidate, Choice, SubjectFilter};
use muster_proto::{
    AcceptRequest, Acceptance, Accepted, DifferenceRecord, DriftStatus, History, HostRecord,
};

use super::json::filled;
use super::settle::{end, settle};
use super::{hosts, view};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Invalid(String),
    /// What is there now is not what was shown.
    #[error("{0}. Nothing was accepted: look at it again")]
    Stale(String),
}

pub(crate) struct Outcome {
    /// With the accepted differences still in it, as ended.
    pub after: History,
    /// Only those, with their causes and values.
    pub amendment: History,
    pub accepted: Accepted,
    /// For the audit log.
    pub summary: String,
}

/// The positions of a host, and of one of its differences.
type Place = (usize, usize);

pub(crate) fn accept(
    before: &History,
    request: &AcceptRequest,
    acceptance: Acceptance,
    now_ms: i64,
) -> Result<Outcome, Refusal> {
    let (chosen, accepted) = choose(before, request)?;
    let mut after = before.clone();
    let mut amendment = History::default();
    for (position, host) in after.hosts.iter_mut().enumerate() {
        if chosen
            .range((position, 0)..(position + 1, 0))
            .next()
            .is_none()
        {
            continue;
        }
        for (at, mut record) in std::mem::take(&mut host.differences)
            .into_iter()
            .enumerate()
        {
            if chosen.contains(&(position, at)) {
                record.acceptance = Some(acceptance.clone().into());
                end(host, record, DriftStatus::Accepted, now_ms);
            } else {
                host.differences.push(record);
            }
        }
        for record in &host.past {
            if !amendment.values.contains_key(&record.value) {
                amendment
                    .values
                    .insert(record.value.clone(), before.values[&record.value].clone());
            }
            if let Some(cause) = before.causes.get(&record.cause) {
                amendment
                    .causes
                    .entry(record.cause.clone())
                    .or_insert_with(|| cause.clone());
            }
        }
        amendment.hosts.push(HostRecord {
            name: host.name.clone(),
            past: host.past.clone(),
            ..HostRecord::default()
        });
    }
    settle(&mut after, None, now_ms);

    let records = amendment
        .hosts
        .iter()
        .flat_map(|host| &host.past)
        .filter(|it| !it.is_held);
    let headlines = records
        .filter_map(|record| amendment.causes.get(&record.cause))
        .map(words::headline);
    let summary = format!(
        "{} on {} ({}): {}",
        some_of(&Vec::from_iter(BTreeSet::from_iter(headlines)), 3),
        count(amendment.hosts.len(), "host"),
        some_of(
            &Vec::from_iter(amendment.hosts.iter().map(|host| &host.name)),
            3
        ),
        acceptance.reason
    );
    Ok(Outcome {
        after,
        amendment,
        accepted,
        summary,
    })
}

fn choose(
    history: &History,
    request: &AcceptRequest,
) -> Result<(BTreeSet<Place>, Accepted), Refusal> {
    let message = request.choice.clone().unwrap_or_default();
    let choice = parse(&message, history).map_err(Refusal::Invalid)?;
    if message.window > history.windows.last().map_or(0, |window| window.id) {
        return Err(Refusal::Invalid(format!(
            "there is no window {}. `muster project expect {}` lists them",
            message.window, request.project
        )));
    }
    let shown_ms = shown_ms(history, request.as_of)?;
    let mut places = Vec::new();
    let mut candidates = Vec::new();
    for (position, host) in history.hosts.iter().enumerate() {
        for (at, record) in host.differences.iter().enumerate() {
            places.push(((position, at), record));
            candidates.push(candidate(history, host, record));
        }
    }
    let mut warnings =
        choice
            .check(&candidates)
            .map_err(|problem| match shown_ms < history.updated_ms {
                true => Refusal::Stale(format!(
                    "it has changed since check {}, and now {problem}",
                    request.as_of
                )),
                false => Refusal::Invalid(format!(
                    "{problem}. `muster project history {} --verbose` lists them",
                    request.project
                )),
            })?;

    let named = HashSet::<&str>::from_iter(message.hosts.iter().map(String::as_str));
    let mut chosen = BTreeSet::new();
    // Several entries may hold one subject.
    let [mut taken, mut waived, mut left] = [(); 3].map(|()| HashSet::new());
    for ((place, record), candidate) in places.into_iter().zip(&candidates) {
        let Candidate { host, subject, .. } = *candidate;
        let window = record.ticket.as_ref().map_or(0, |ticket| ticket.window);
        let is_meant =
            (named.is_empty() || named.contains(host)) && [0, window].contains(&message.window);
        if !choice.has(candidate) || !is_meant {
            left.insert((host, subject));
        } else if waives(record.waiver.as_ref()) && choice.cause.is_empty() {
            // A waiver is for a while, and the baseline for good.
            waived.insert((host, subject));
        } else if record.first_seen_ms > shown_ms {
            return Err(Refusal::Stale(format!(
                "{subject} on {host} has changed since check {}",
                request.as_of
            )));
        } else if !history.values.contains_key(&record.value) {
            return Err(Refusal::Invalid(format!(
                "what was found of {subject} on {host} is not known. Check the project, and accept it then"
            )));
        } else {
            taken.insert((host, subject));
            chosen.insert(place);
        }
    }
    let hosts = HashSet::<&str>::from_iter(taken.iter().map(|(host, _)| *host));
    if let Some(host) = named.difference(&hosts).min() {
        return Err(Refusal::Stale(format!(
            "{} no longer has that difference",
            words::shorten(host, 255)
        )));
    }
    if !waived.is_empty() {
        warnings.push(format!(
            "Waived, and so left as they are: {}. --cause accepts those too.",
            count(waived.len(), "difference")
        ));
    }
    let accepted = Accepted {
        differences: taken.len() as u32,
        hosts: hosts.len() as u32,
        left: (left.len() + waived.len()) as u32,
        warnings,
    };
    Ok((chosen, accepted))
}

/// What was first seen later than this has not been shown.
fn shown_ms(history: &History, as_of: u64) -> Result<i64, Refusal> {
    if as_of == 0 {
        return Ok(i64::MAX);
    }
    let shown = history
        .checks
        .iter()
        .find(|it| it.check.as_ref().is_some_and(|check| check.number == as_of));
    let unknown = || {
        Refusal::Stale(format!(
            "check {as_of} is none of the project's latest {}",
            count(history.checks.len(), "check")
        ))
    };
    shown.map(|check| check.ended_ms).ok_or_else(unknown)
}

fn candidate<'a>(
    history: &'a History,
    host: &'a HostRecord,
    record: &'a DifferenceRecord,
) -> Candidate<'a> {
    Candidate {
        host: &host.name,
        subject: view::subject(history, record),
        cause: record.cause.clone(),
        is_of_upgrade: record.is_of_upgrade,
        packages: record.packages.iter().map(String::as_str).collect(),
        package_cause: filled(&record.package_cause).map(str::to_owned),
        goes_with_package: record.is_held,
    }
}

fn parse(message: &muster_proto::Choice, history: &History) -> Result<Choice, String> {
    let patterns = |texts| SubjectFilter::parse(texts).map(|filter| filter.0);
    Ok(Choice {
        upgrades: message.upgrades,
        package: patterns(&message.packages)?,
        cause: message.causes.clone(),
        subject: patterns(&message.subjects)?,
        except: patterns(&message.except)?,
        limit: hosts::choose(history, message.limit.as_ref())?,
    })
}
