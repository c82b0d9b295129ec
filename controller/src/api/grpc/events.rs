//! The feed of events, as lines of JSON.

use std::sync::Arc;

use muster_drift::words::time;
use muster_proto::{EventLines, Grant};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc;
use tonic::Status;

use crate::access::grant;
use crate::access::view::AuditEntry;
use crate::history::events::Data;
use crate::history::json::FORMAT_VERSION;
use crate::store::events::Entry;
use crate::store::{self, Store, spawn_blocking};

const BATCH_BYTES: usize = 256 << 10;

/// A line of `muster events`.
#[derive(JsonSchema, Serialize)]
pub struct EventLine<'a> {
    format_version: u32,
    /// Give it to `--after` to go on after this event. No two events have the same.
    cursor: String,
    time: String,
    /// Such as `drift.new`; `audit` for an entry of the audit log.
    #[serde(rename = "type")]
    kind: &'a str,
    /// Null if it is about the cluster.
    project: Option<&'a str>,
    #[schemars(with = "AnyData<'a>")]
    data: Box<RawValue>,
}

#[derive(JsonSchema, Serialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "the data of a project's event is stored as text")]
enum AnyData<'a> {
    OfHistory(Data<'a>),
    OfAudit(AuditEntry),
}

/// Lines, and the number of the last event that was looked at for them.
struct Batch {
    lines: EventLines,
    last: u64,
}

fn line(entry: &Entry) -> serde_json::Result<String> {
    let (kind, data) = match entry {
        Entry::OfHistory(event) => (
            event.kind.as_str(),
            RawValue::from_string(event.data.clone())?,
        ),
        Entry::OfAudit(entry) => ("audit", to_raw_value(&AuditEntry::of(entry))?),
    };
    let cursor = entry.cursor();
    serde_json::to_string(&EventLine {
        format_version: FORMAT_VERSION,
        cursor: cursor.to_string(),
        time: time(cursor.time_ms),
        kind,
        project: entry.project(),
        data,
    })
}

/// None at the end.
fn next_batch(
    entries: &mut impl Iterator<Item = Result<Entry, store::Error>>,
    grants: &[Grant],
) -> Result<Option<Batch>, store::Error> {
    let mut lines = EventLines::default();
    let mut last = None;
    while lines.text.len() < BATCH_BYTES
        && let Some(entry) = entries.next().transpose()?
    {
        last = Some(entry.cursor().number);
        if grant::may_read_events(grants, entry.project()) {
            lines.text += &line(&entry).map_err(|_| store::Error::CannotUnseal)?;
            lines.text.push('\n');
            lines.cursor = entry.cursor().to_string();
        }
    }
    Ok(last.map(|last| Batch { lines, last }))
}

/// Sends those after the event with the number `after` that these grants cover.
pub(super) async fn relay(
    store: Arc<Store>,
    grants: Vec<Grant>,
    mut after: u64,
    follows: bool,
    out: &mpsc::Sender<Result<EventLines, Status>>,
) -> Result<(), Status> {
    let grants = Arc::new(grants);
    let mut ledger = store.ledger.watch();
    loop {
        let mut entries = store.events_after(after)?;
        loop {
            let grants = grants.clone();
            let batch;
            (batch, entries) =
                spawn_blocking(move || (next_batch(&mut entries, &grants), entries)).await?;
            let Some(Batch { lines, last }) = batch? else {
                break;
            };
            after = last;
            if !lines.text.is_empty() && out.send(Ok(lines)).await.is_err() {
                return Ok(());
            }
        }
        if !follows
            || ledger
                .wait_for(|it| it.records.last_event > after)
                .await
                .is_err()
        {
            return Ok(());
        }
    }
}
