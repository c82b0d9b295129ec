//! What a history keeps of a cause: enough to show it and to offer its waiver.

use muster_drift::words::shorten;
use muster_drift::{AttributeChange, Cause, LineKind, Value, waiver};
use muster_proto::{CauseRecord, ChangeRecord, DiffLine, LineTone};

use super::MAX_TEXT_CHARS;
use super::retention::DiffBudget;

const MAX_LINES: usize = 200;

/// By id. Lines are dropped as soon as they are past what a history keeps, so that they are never all held.
pub(super) fn records(causes: &[Cause<'_>]) -> impl Iterator<Item = (String, CauseRecord)> {
    let mut budget = DiffBudget::default();
    causes.iter().map(move |cause| {
        let mut record = record(cause);
        budget.charge(&mut record);
        (cause.id.to_string(), record)
    })
}

fn record(cause: &Cause<'_>) -> CauseRecord {
    let example = cause.differences[0];
    let step = example.step;
    let delta = &example.delta;
    let lines = delta.lines();
    let kept = lines.iter().take(MAX_LINES).map(|line| DiffLine {
        tone: tone(line.kind).into(),
        text: shorten(&line.to_string(), MAX_TEXT_CHARS),
    });
    CauseRecord {
        step: if step.address == step.resource {
            step.address.clone()
        } else {
            step.shared_address()
        },
        subject: delta
            .subject
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
        change: delta.change.into(),
        is_gone: delta.is_gone(),
        severity: delta.severity.into(),
        changes: delta.attributes.iter().map(change).collect(),
        lines: kept.collect(),
        lines_omitted: lines.len().saturating_sub(MAX_LINES) as u32,
        example_host: step.host_name().to_owned(),
        accept: waiver::accept(delta).unwrap_or_default(),
    }
}

fn tone(kind: LineKind) -> LineTone {
    match kind {
        LineKind::Statement => LineTone::Plain,
        LineKind::Label | LineKind::Context => LineTone::Context,
        LineKind::Position => LineTone::Position,
        LineKind::Removed | LineKind::Expected => LineTone::Removed,
        LineKind::Added | LineKind::Found => LineTone::Added,
    }
}

/// Contents and hashes may differ between the hosts of one cause, so only the run has them.
fn change(change: &AttributeChange) -> ChangeRecord {
    let is_shared = |value: &Value| match value {
        Value::Text(text) => change.attribute != "content" && !text.contains('\n'),
        Value::Json(json) => !json.is_object(),
        Value::Hash(_) | Value::Sensitive | Value::Withheld => false,
    };
    let values = [&change.before, &change.after];
    let json = values
        .iter()
        .all(|value| is_shared(value))
        .then(|| serde_json::json!(values).to_string());
    ChangeRecord {
        attribute: change.attribute.clone(),
        values: json.filter(|json| json.len() <= 2 * MAX_TEXT_CHARS),
    }
}
