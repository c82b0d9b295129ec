//! The baseline that the cluster holds for a project: reading it, storing it, and moving it in and out.

use muster_baseline::{Amendment, Author, Baseline};
use muster_drift::words::{self, count};
use muster_proto::{AuditEntry, Check, History, RecordedFile, RecordedRequest, Trigger};
use muster_state::{Identity, StateError, StateFile};

use super::{Projects, spec};
use crate::store::ledger::project_entry;
use crate::store::sealed::Sealed;
use crate::store::vault::Vault;
use crate::store::{self, Bundle, Store, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{HeldBaseline, Outliers, QueueCheck, SetBaseline};

const MAX_OUTLIERS: usize = 500;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "{0} has a `state`, which the cluster only reads. Use `muster plan` with `accept` or `apply` on that, or add a waiver. The cluster holds the baseline of a project with `inventory` and `watch`"
    )]
    NotHeld(String),
    #[error("{0} has no baseline yet. `muster project check {0}` records one")]
    NotRecorded(String),
    #[error("{0}")]
    Lacking(String),
    #[error(transparent)]
    Unusable(#[from] StateError),
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// A baseline as it was at one moment, with the acceptances that are not in its text yet.
pub(super) struct Held {
    vault: Vault,
    project: String,
    /// Zero if there is none yet.
    pub serial: u64,
    text: Vec<Sealed>,
    amendments: Vec<(i64, Vec<Sealed>)>,
}

pub(crate) fn require_held(store: &Store, project: &str) -> Result<(), Error> {
    spec(store, project)?
        .baseline
        .map(drop)
        .ok_or_else(|| Error::NotHeld(project.to_owned()))
}

pub(super) fn identity(store: &Store, project: &str) -> Result<Identity, store::Error> {
    let held = store
        .ledger
        .get()
        .project(project)?
        .baseline()
        .cloned()
        .unwrap_or_default();
    Ok(Identity {
        lineage: held.lineage,
        serial: held.serial,
    })
}

pub(super) fn author(name: &str, time_ms: i64, reason: Option<String>) -> Author {
    Author {
        name: name.to_owned(),
        time: jiff::Timestamp::from_millisecond(time_ms).unwrap_or_default(),
        reason,
    }
}

impl Held {
    pub(super) fn of(store: &Store, project: &str) -> Result<Self, store::Error> {
        let ledger = store.ledger.get();
        let held = ledger
            .project(project)?
            .baseline()
            .cloned()
            .unwrap_or_default();
        let mut amendments = Vec::new();
        for amendment in &held.amendments {
            amendments.push((
                amendment.time_ms,
                ledger.sealed(amendment.accepted.as_ref())?,
            ));
        }
        Ok(Self {
            vault: store.vault.clone(),
            project: project.to_owned(),
            serial: held.serial,
            text: ledger.sealed(held.text.as_ref())?,
            amendments,
        })
    }

    pub(super) fn is_amended(&self) -> bool {
        !self.amendments.is_empty()
    }

    /// The one that `successor` made, once that is committed.
    pub(super) fn then(&self, store: &Store, next: &HeldBaseline) -> Result<Self, store::Error> {
        Ok(Self {
            vault: self.vault.clone(),
            project: self.project.clone(),
            serial: next.serial,
            text: store.ledger.get().sealed(next.text.as_ref())?,
            amendments: Vec::new(),
        })
    }

    fn stored_text(&self) -> Result<String, store::Error> {
        String::from_utf8(self.vault.join_bytes(&self.text)?)
            .map_err(|_| store::Error::CannotUnseal)
    }

    /// Each has the accepted differences as the past of their hosts. Oldest first.
    pub(super) fn acceptances(&self) -> Result<Vec<History>, store::Error> {
        self.amendments
            .iter()
            .map(|(_, sealed)| self.vault.join(sealed))
            .collect()
    }

    /// With all that has been accepted. It may take long.
    pub(super) fn open(&self) -> Result<Baseline, Error> {
        if self.serial == 0 {
            return Ok(Baseline::empty());
        }
        let name = format!("the baseline of {}", self.project);
        let mut baseline = Baseline::open(&StateFile::from_text(&name, self.stored_text()?))?;
        for (time_ms, sealed) in &self.amendments {
            amend(&mut baseline, &self.vault.join(sealed)?, *time_ms);
        }
        Ok(baseline)
    }

    /// The change that makes `baseline` its successor. It may take long.
    pub(super) fn successor(&self, mut baseline: Baseline, bundle: &mut Bundle) -> SetBaseline {
        baseline.follow(self.serial);
        let mut outliers = baseline.outliers_by_group();
        let total = outliers.len() as u32;
        outliers.truncate(MAX_OUTLIERS);
        let mut text = bundle.writer();
        baseline
            .write_text(&mut text)
            .expect("writing to memory works");
        let Identity { lineage, serial } = baseline.next_identity();
        let next = HeldBaseline {
            text: Some(text.finish()),
            lineage,
            serial,
            amendments: Vec::new(),
            outliers: Some(bundle.add(&Outliers { outliers, total })),
        };
        SetBaseline {
            project: self.project.clone(),
            replaces: self.serial,
            baseline: Some(next),
            amended_ms: self.amendments.last().map_or(0, |(time_ms, _)| *time_ms),
            ..SetBaseline::default()
        }
    }
}

fn amend(baseline: &mut Baseline, accepted: &History, time_ms: i64) {
    let records = accepted
        .hosts
        .iter()
        .flat_map(|host| host.past.iter().map(move |record| (host, record)));
    let Some(acceptance) = records
        .clone()
        .find_map(|(_, record)| record.acceptance.as_ref())
    else {
        return;
    };
    let amendments = records.filter_map(|(host, record)| {
        let cause = accepted.causes.get(&record.cause)?;
        Some(Amendment {
            host: &host.name,
            resource: &record.resource,
            value: accepted.values.get(&record.value)?,
            what: format!("{} {}", cause.subject, words::verb(cause.change(), false)),
        })
    });
    baseline.amend(
        amendments,
        author(&acceptance.by, time_ms, Some(acceptance.reason.clone())),
    );
}

/// For someone who is to see content from it, which the audit log notes.
async fn lend(store: &Store, by: &str, project: &str, note: AuditEntry) -> Result<Held, Error> {
    require_held(store, project)?;
    let held = Held::of(store, project)?;
    if held.serial == 0 {
        return Err(Error::NotRecorded(project.to_owned()));
    }
    store.commit_by(by, Change::Note(note)).await?;
    Ok(held)
}

pub(crate) async fn recorded_file(
    projects: &Projects,
    by: &str,
    request: RecordedRequest,
) -> Result<RecordedFile, Error> {
    let RecordedRequest {
        project,
        host,
        subject,
    } = request;
    let store = &projects.store;
    let detail = store
        .vault
        .seal_message(&words::shorten(&format!("{subject} of {host}"), 1000));
    let held = lend(
        store,
        by,
        &project,
        project_entry("baseline.read", &project, &detail),
    )
    .await?;
    let lacking = move |error| {
        Error::Lacking(format!(
            "the baseline of {project} has no such file: {error:#}"
        ))
    };
    spawn_blocking(move || held.open()?.recorded_file(&host, &subject).map_err(lacking)).await?
}

/// The text of a baseline, as `muster drift` takes it.
pub(crate) async fn export(projects: &Projects, by: &str, project: &str) -> Result<Vec<u8>, Error> {
    let note = project_entry("baseline.export", project, &[]);
    let held = lend(&projects.store, by, project, note).await?;
    spawn_blocking(move || match held.is_amended() {
        true => Ok(held.open()?.to_text().into_bytes()),
        false => Ok(held.stored_text()?.into_bytes()),
    })
    .await?
}

/// Replaces the project's baseline, and queues a check against the new one.
pub(crate) async fn import(
    projects: &Projects,
    by: &str,
    project: &str,
    text: Vec<u8>,
) -> Result<(), Error> {
    let store = &projects.store;
    require_held(store, project)?;
    let held = Held::of(store, project)?;
    let mut bundle = store.bundle();
    let prepare = move || {
        let baseline = Baseline::open(&StateFile::read("the file", text.as_slice())?)?;
        let sealed_summary = held
            .vault
            .seal_message(&count(baseline.host_count(), "host"));
        let change = held.successor(baseline, &mut bundle);
        Ok::<_, Error>((
            SetBaseline {
                is_import: true,
                sealed_summary,
                ..change
            },
            bundle,
        ))
    };
    let (change, bundle) = spawn_blocking(prepare).await??;
    store
        .commit_bundle(by, bundle, Change::SetBaseline(change))
        .await?;
    let check = Check {
        trigger: Trigger::Apply.into(),
        by: by.to_owned(),
        due_ms: store.clock.now_ms(),
        ..Check::default()
    };
    store
        .commit(Change::QueueCheck(QueueCheck {
            project: project.to_owned(),
            check: Some(check),
            rewinds: false,
        }))
        .await?;
    Ok(())
}
