//! A baseline's steps as the resource instances that a plan speaks of. Its state holds none.

use muster_drift::kinds::{self, ENTRIES};
use muster_drift::{Outcome, Outcomes, collection};
use muster_proto::{Attributes, Step, Verdict};
use muster_state::Name;
use serde_json::Value;

use super::change::{Action, Change};

pub(crate) fn name(step: &Step) -> Name {
    let (kind, name) = step.resource.split_once('.').unwrap_or_default();
    let (provider, _) = kind.split_once('_').unwrap_or_default();
    Name {
        address: step.address.to_string(),
        mode: "managed".into(),
        kind: kind.to_owned(),
        name: name.to_owned(),
        index: format!("{}/{}", step.host, step.item).into(),
        provider_name: format!("terraform.io/builtin/{provider}"),
        ..Name::default()
    }
}

/// What was read of a step, set against its record. A collection shows only the elements that changed.
pub(super) fn change(outcomes: &Outcomes<'_>, outcome: &Outcome<'_>) -> Change {
    let kind = kinds::of(&outcome.step.kind);
    let mut before = outcomes.stored(outcome);
    if kind.elements.is_none() && before.remove("pattern").is_some() {
        let named_by = if kind.class == "file" { "path" } else { "name" };
        before.insert(named_by.into(), outcome.step.item.as_str().into());
    }
    let refreshed = outcomes.refreshed(outcome).into_iter();
    let refreshed =
        Attributes::from_iter(refreshed.map(|(name, value)| (name, value.unwrap_or_default())));
    let patch = refreshed
        .get(ENTRIES)
        .and_then(Value::as_object)
        .cloned()
        .unwrap_or_default();
    let mut after = before.clone();
    after.extend(refreshed);
    if let Some(Value::Object(elements)) = before.get_mut(ENTRIES) {
        elements.retain(|name, _| patch.contains_key(name));
        after.insert(ENTRIES.into(), collection::patched(elements, &patch).into());
    }
    let is_gone = outcome.verdict == Verdict::Gone;
    let mut change = Change {
        name: name(outcome.step),
        before: Some(before),
        after: (!is_gone).then_some(after),
        ..Change::default()
    };
    change.set_action(match outcome.has_drift() {
        true if is_gone => Action::Delete,
        true => Action::Update,
        false => Action::NoOp,
    });
    change
}
