//! Accepting without a plan. A cluster keeps what each check found, and writes that into the baseline when told to.

use muster_drift::collection::UNRECORDED;
use muster_drift::kinds::{self, ENTRIES};
use muster_drift::{Outcome, Outcomes};
use muster_proto::{Attributes, ChangeKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

use crate::entry::{Key, List};
use crate::log::{Action, Author, Changes, LogEntry};
use crate::model::Baseline;

/// One subject as a host had it. It is stored in histories: only ever add fields.
#[derive(Deserialize, Serialize)]
struct Found {
    /// The name of the entry that watches it.
    item: String,
    /// None if that entry has no other subject.
    name: Option<String>,
    /// Null if the host lacked it.
    fields: Value,
}

/// One difference that was accepted.
pub struct Amendment<'a> {
    pub host: &'a str,
    /// That of its step.
    pub resource: &'a str,
    /// From [`found_values`].
    pub value: &'a str,
    /// For the log, such as `package:nginx changed`.
    pub what: String,
}

/// What accepting each difference of a baseline's step would record. Hosts that have the same get the same text.
/// It is not redacted. Without `keeps_content`, a file is known by its hash alone.
pub fn found_values(
    outcomes: &Outcomes<'_>,
    outcome: &Outcome<'_>,
    keeps_content: bool,
) -> Vec<Option<String>> {
    let mut refreshed = outcomes.refreshed(outcome);
    let elements = refreshed.remove(ENTRIES).flatten();
    let kind = kinds::of(&outcome.step.kind);
    let values = outcome.differences.iter().map(|difference| {
        let (name, mut fields) = match &elements {
            Some(elements) => {
                let (_, name) = difference.subject().split_once(':')?;
                (Some(name.to_owned()), elements.get(name)?.clone())
            }
            None if kind.elements.is_some() => return None,
            None if difference.delta.change == ChangeKind::Removed => (None, Value::Null),
            None => {
                let mut fields = outcomes.stored(outcome);
                // Content that was not fetched goes, since it would make every later diff wrong.
                fields.extend(
                    refreshed
                        .clone()
                        .into_iter()
                        .map(|(field, value)| (field, value.unwrap_or_default())),
                );
                fields.retain(|field, value| {
                    !value.is_null()
                        && (field == UNRECORDED || kind.fields.contains(&field.as_str()))
                });
                (None, fields.into())
            }
        };
        if let Some(fields) = fields
            .as_object_mut()
            .filter(|it| !keeps_content && it.contains_key("sha256"))
        {
            fields.remove("content");
        }
        serde_json::to_string(&Found {
            item: outcome.step.item.clone(),
            name,
            fields,
        })
        .ok()
    });
    values.collect()
}

/// The fields in a text from [`found_values`]. Null if the host lacked the subject.
pub fn found_fields(value: &str) -> Option<Value> {
    serde_json::from_str::<Found>(value)
        .ok()
        .map(|found| found.fields)
}

impl Baseline {
    /// One for something that is no longer watched changes nothing.
    pub fn amend<'a>(
        &mut self,
        amendments: impl IntoIterator<Item = Amendment<'a>>,
        author: Author,
    ) {
        let positions = self.positions();
        let mut changes = Changes::default();
        let mut patches: BTreeMap<(usize, usize), (Key, Attributes)> = BTreeMap::new();
        for Amendment {
            host,
            resource,
            value,
            what,
        } in amendments
        {
            let (Some(&position), Some(list), Ok(found)) = (
                positions.get(host),
                List::of_resource(resource),
                serde_json::from_str::<Found>(value),
            ) else {
                continue;
            };
            let key = (list, found.item);
            let Some(at) = self.hosts[position].position_of(&key) else {
                continue;
            };
            let name = found
                .name
                .unwrap_or_else(|| self.hosts[position].records[at].entry.element_name());
            let (_, patch) = patches
                .entry((position, at))
                .or_insert((key, Attributes::new()));
            patch.insert(name, found.fields);
            changes.add(host, what);
        }
        for ((position, at), (key, patch)) in patches {
            let record = &mut self.hosts[position].records[at];
            record.elements = self.store.patched(key, &record.elements, patch);
        }
        self.log.push(LogEntry::new(
            self.next_serial(),
            Action::Accepted,
            author,
            changes,
        ));
    }
}
