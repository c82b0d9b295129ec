//! What a history keeps of a cause: enough to show it and to offer its waiver.

use muster_drift::words::shorten;
use muster_drift::{AttributeChange, Audience, Cause, Held, Line, LineKind, Value, waiver};
use muster_proto::{CauseRecord, ChangeRecord, DiffLine, History, LineTone};

use super::MAX_TEXT_CHARS;
use super::evidence::drop_leads;
use super::retention::DiffBudget;

const MAX_LINES: usize = 200;
const MAX_BROUGHT: usize = 3;

/// By id. Lines are dropped as soon as they are past what a history keeps, so that they are never all held.
pub(super) fn records<'a>(
    causes: &[Cause<'a>],
    held: &Held<'a>,
) -> impl Iterator<Item = (String, CauseRecord)> {
    let mut budget = DiffBudget::default();
    causes.iter().map(move |cause| {
        let mut record = record(cause, held);
        budget.charge(&mut record);
        (cause.id.to_string(), record)
    })
}

fn record<'a>(cause: &Cause<'a>, held: &Held<'a>) -> CauseRecord {
    let example = cause.differences[0];
    let step = example.step;
    let delta = &example.delta;
    let mut lines = delta.lines(Audience::Trusted);
    let brought = held.by(&cause.differences).lines(MAX_BROUGHT).into_iter();
    lines.extend(brought.map(|text| Line {
        kind: LineKind::Statement,
        text,
    }));
    let upgrade = example
        .upgrade()
        .filter(|_| cause.differences.iter().all(|it| it.is_of_upgrade()));
    let private = cause
        .differences
        .iter()
        .find(|difference| !difference.delta.is_public);
    let public_lines = private.map(|difference| difference.delta.lines(Audience::Anyone));
    CauseRecord {
        step: if step.address == step.resource {
            step.address.to_string()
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
        severity: example.severity().into(),
        urgency: cause
            .differences
            .iter()
            .map(|it| it.urgency())
            .max()
            .unwrap_or(0),
        upgrade: shorten(&upgrade.unwrap_or_default(), MAX_TEXT_CHARS),
        changes: delta.attributes.iter().map(change).collect(),
        lines: kept(&lines),
        is_public: private.is_none(),
        public_lines: kept(&public_lines.unwrap_or_default()),
        lines_omitted: lines.len().saturating_sub(MAX_LINES) as u32,
        example_host: step.host_name().to_owned(),
        accept: waiver::accept(delta).unwrap_or_default(),
    }
}

fn kept(lines: &[Line]) -> Vec<DiffLine> {
    let line = |line: &Line| DiffLine {
        tone: tone(line.kind).into(),
        text: shorten(&line.to_string(), MAX_TEXT_CHARS),
    };
    lines.iter().take(MAX_LINES).map(line).collect()
}

pub(super) fn public_lines(cause: &CauseRecord) -> &[DiffLine] {
    if cause.is_public {
        &cause.lines
    } else {
        &cause.public_lines
    }
}

/// A history without what only some users of its hosts may read.
pub(super) fn for_anyone(mut history: History) -> History {
    history.values.clear();
    for cause in history.causes.values_mut().filter(|cause| !cause.is_public) {
        cause.lines = std::mem::take(&mut cause.public_lines);
        cause.lines_omitted = 0;
        cause.accept.clear();
    }
    for host in &mut history.hosts {
        host.dormant = Vec::new();
        host.differences
            .iter_mut()
            .chain(&mut host.past)
            .for_each(drop_leads);
    }
    history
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
        Value::Text(text) => !text.contains('\n'),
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
        values: json.filter(|json| !change.is_quote && json.len() <= 2 * MAX_TEXT_CHARS),
    }
}
