//! Answers questions about a project's hosts from what is recorded of them, and reads none.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use muster_baseline::found_fields;
use muster_drift::HostPattern;
use muster_drift::catalogue::{Answer, Catalogue, Found, Question, Room, Update};
use muster_drift::words::time;
use muster_proto::{DifferenceRecord, History, HostLimit, HostRecord, PackedManifest};
use muster_state::{Selection, SshConfigs};

use super::Projects;
use super::baseline::{self, Held};
use crate::history::{Opened, changes, hosts, view};
use crate::store::{self, Store, spawn_blocking};
use crate::wire::Blob;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Baseline(#[from] baseline::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

#[derive(Clone, Default)]
pub(crate) struct Query {
    pub subjects: Vec<String>,
    pub value: String,
    /// In a subject or in a value.
    pub word: String,
    pub limit: Option<HostLimit>,
    pub since_ms: Option<i64>,
}

/// A catalogue, and the baseline's text or the manifest that it was made from.
type Slot = Arc<Mutex<Option<(Option<Blob>, Arc<Catalogue>)>>>;

/// Only for the projects that someone has searched.
#[derive(Default)]
pub(super) struct Catalogues(Mutex<HashMap<String, Slot>>);

impl Catalogues {
    /// It may take long.
    fn get(
        &self,
        store: &Store,
        project: &str,
        holds_baseline: bool,
    ) -> Result<Arc<Catalogue>, Error> {
        let slot = {
            let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if !slots.contains_key(project) {
                slots.retain(|name, _| store.ledger.get().project(name).is_ok());
            }
            slots.entry(project.to_owned()).or_default().clone()
        };
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let (source, sealed) = {
            let ledger = store.ledger.get();
            let holdings = ledger
                .project(project)
                .map_err(store::Error::from)?
                .holdings
                .as_ref();
            let source = holdings.and_then(|it| match holds_baseline {
                true => it.baseline.as_ref()?.text.clone(),
                false => it.manifest.clone(),
            });
            if let Some((_, catalogue)) = slot.as_ref().filter(|(known, _)| *known == source) {
                return Ok(catalogue.clone());
            }
            let sealed = ledger.sealed(source.as_ref()).map_err(store::Error::from)?;
            (source, sealed)
        };
        *slot = None;
        let manifest: PackedManifest = if holds_baseline {
            let baseline = Held::of(store, project)?.open()?;
            let compiled = baseline.compile_packed(&Selection::All, &[], SshConfigs::Only(None));
            compiled.map_err(|problem| Error::Invalid(format!("the baseline {problem}")))?
        } else {
            store.vault.join(&sealed)?
        };
        let catalogue = Arc::new(Catalogue::of(&manifest.rest, manifest.jobs()));
        *slot = Some((source, catalogue.clone()));
        Ok(catalogue)
    }
}

/// Makes the catalogue of a project that has been searched again, so that no search has to wait for that.
pub(super) async fn refresh(projects: &Arc<Projects>, project: &str) {
    let is_wanted = projects
        .catalogues
        .0
        .lock()
        .is_ok_and(|it| it.contains_key(project));
    if is_wanted {
        let (projects, project) = (projects.clone(), project.to_owned());
        let make = move || {
            let holds_baseline = baseline::require_held(&projects.store, &project).is_ok();
            projects
                .catalogues
                .get(&projects.store, &project, holds_baseline)
                .map(drop)
        };
        // Whoever searches is told.
        _ = spawn_blocking(make).await;
    }
}

/// An answer for each of these projects in which the query's limit has a host. Their histories are the trusted ones,
/// of which an answer shows only what anyone may see. It may take long.
pub(crate) fn find(
    projects: &Projects,
    all: &[(String, Opened)],
    query: &Query,
    mut room: Room,
) -> Result<Vec<Answer>, Error> {
    let mut question =
        Question::new(&query.subjects, &query.value, &query.word).map_err(Error::Invalid)?;
    let limit = query
        .limit
        .as_ref()
        .map(HostPattern::of_limit)
        .transpose()
        .map_err(Error::Invalid)?;
    let mut answers = Vec::new();
    for (project, opened) in all {
        question.limit = match all {
            [_] => hosts::choose(&opened.history, query.limit.as_ref()).map_err(Error::Invalid)?,
            // A term may be meant for another project.
            _ => limit
                .as_ref()
                .map(|it| it.within(opened.history.groups.as_ref())),
        };
        let answer = answer(projects, project, opened, &question, query.since_ms, room)?;
        room.spend(&answer);
        answers.extend((limit.is_none() || answer.host_count > 0).then_some(answer));
    }
    match limit.filter(|_| answers.is_empty()) {
        Some(limit) => Err(Error::Invalid(format!(
            "--limit {limit} matches no host of any project"
        ))),
        None => Ok(answers),
    }
}

fn answer(
    projects: &Projects,
    project: &str,
    opened: &Opened,
    question: &Question,
    since_ms: Option<i64>,
    room: Room,
) -> Result<Answer, Error> {
    let (store, history) = (&projects.store, &*opened.history);
    let holds_baseline = super::spec(store, project)?.baseline.is_some();
    let catalogue = projects.catalogues.get(store, project, holds_baseline)?;
    let chosen = view::present(history).filter(|host| question.has_host(&host.name));
    // A host that only a check of some hosts has seen is in no manifest yet.
    let is_known = |host: &HostRecord| holds_baseline || catalogue.has_host(&host.name);
    let (read, unread): (Vec<_>, Vec<_>) =
        chosen.partition(|host| host.gaps.is_empty() && is_known(host));
    let mut unread = Vec::from_iter(unread.iter().map(|host| host.name.as_str()));
    if holds_baseline && read.len() + unread.len() < catalogue.hosts().count() {
        // These were recorded, or have come, by a check that did not read them.
        unread.extend(
            catalogue
                .hosts()
                .filter(|name| question.has_host(name) && history.host(name).is_none()),
        );
    }

    let mut answer = match since_ms {
        Some(since_ms) => {
            let (changes, truncated) =
                changes::since(history, &opened.journal, question, since_ms, room.matches)?;
            Answer {
                changes,
                truncated,
                ..catalogue.coverage(question, &unread, room)
            }
        }
        None => {
            let acceptances = if holds_baseline {
                Held::of(store, project)?.acceptances()?
            } else {
                Vec::new()
            };
            let accepted = acceptances
                .iter()
                .flat_map(|it| updates(it, question, |host| &host.past));
            let updates = accepted.chain(updates(history, question, |host| &host.differences));
            catalogue.search(question, updates.collect(), &unread, room)
        }
    };
    let times = || {
        read.iter()
            .map(|host| host.last_read_ms)
            .filter(|time_ms| *time_ms > 0)
    };
    answer.oldest_read = times().min().map(time);
    answer.newest_read = times().max().map(time);
    answer.project = Some(project.to_owned());
    Ok(answer)
}

/// What these records of a history's hosts say that they have now.
fn updates<'a>(
    history: &'a History,
    question: &Question,
    records: fn(&HostRecord) -> &Vec<DifferenceRecord>,
) -> Vec<Update<'a>> {
    let mut alike: BTreeMap<(&str, &str, bool), Vec<&str>> = BTreeMap::new();
    for host in history
        .hosts
        .iter()
        .filter(|it| !records(it).is_empty() && question.has_host(&it.name))
    {
        for record in records(host) {
            let key = (
                record.cause.as_str(),
                record.value.as_str(),
                record.ended_ms == 0,
            );
            alike.entry(key).or_default().push(&host.name);
        }
    }
    let update = |((cause, value, is_drift), hosts): ((&str, &str, bool), _)| {
        let cause = history
            .causes
            .get(cause)
            .filter(|it| !it.subject.is_empty() && question.has_subject(&it.subject))?;
        let found = match history
            .values
            .get(value)
            .and_then(|json| found_fields(json))
        {
            Some(fields) => Found::Whole(fields),
            None if cause.is_gone => Found::Whole(serde_json::Value::Null),
            None => {
                let after = |(name, values): (&String, Option<(_, _)>)| {
                    (name.clone(), values.map(|(_, after)| after))
                };
                Found::Changes(changes::values(cause).map(after).collect())
            }
        };
        Some(Update {
            subject: &cause.subject,
            hosts,
            found,
            is_drift,
        })
    };
    alike.into_iter().filter_map(update).collect()
}
