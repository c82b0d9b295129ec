//! Turns what an agent found for a step into deltas, with secrets taken out.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use muster_proto::{Attributes, Change, ChangeKind, Manifest, Step, StepResult, Verdict};
use serde_json::Value as Json;

use crate::collection::{self, UNRECORDED};
use crate::contents::Contents;
use crate::delta::{Delta, Element};
use crate::diff::counted_lines;
use crate::fingerprint::IN_SYNC;
use crate::identity::{CauseId, delta_digest};
use crate::redaction::Redactor;
use crate::scope::is_privileged;
use crate::sensitivity::Sensitivity;
use crate::severity::Case;
use crate::stored::StoredSets;
use crate::subject::{Subject, SubjectFilter, SubjectPattern};
use crate::value::{AttributeChange, Finding, Value};
use crate::{kinds, privacy};

const HASHES: [&str; 2] = ["sha256", "source_sha256"];

pub(crate) struct Comparison<'a> {
    pub manifest: &'a Manifest,
    pub contents: Contents<'a>,
    pub redactor: Redactor,
    pub filter: SubjectFilter,
    pub sets: StoredSets<'a>,
    /// Equal answers for equal steps are compared once.
    known: HashMap<Question<'a>, Vec<Arc<Delta>>>,
    /// Each long text once, with what is shown of it.
    texts: HashMap<Arc<str>, Arc<str>>,
}

/// All that a step's deltas depend on.
#[derive(Eq, Hash, PartialEq)]
struct Question<'a> {
    resource: &'a str,
    item: &'a str,
    attributes: u32,
    patch: &'a str,
    sensitive: &'a [String],
    verdict: i32,
    changes: &'a [Change],
    findings: &'a [muster_proto::Finding],
    is_public: bool,
    public_elements: &'a [String],
    hidden_digest: &'a [u8],
}

/// The parts of a delta that the rest follows from.
struct Draft {
    subject: Option<Subject>,
    change: ChangeKind,
    attributes: Vec<AttributeChange>,
    findings: Vec<Finding>,
    element: Option<Element>,
    lacks_findings: bool,
    was_privileged: bool,
    is_public: bool,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(manifest: &'a Manifest, contents: Contents<'a>) -> Self {
        let patterns = manifest.state.iter().flat_map(|state| &state.subjects);
        Self {
            manifest,
            contents,
            redactor: Redactor::of(manifest),
            filter: SubjectFilter(
                patterns
                    .filter_map(|pattern| pattern.parse().ok())
                    .collect(),
            ),
            sets: StoredSets::of_manifest(manifest),
            known: HashMap::new(),
            texts: HashMap::new(),
        }
    }

    /// For a result that is not `unchanged`. Only a collection can have none, or several.
    pub(crate) fn deltas(&mut self, step: &'a Step, result: &'a StepResult) -> Vec<Arc<Delta>> {
        let question = Question {
            resource: &step.resource,
            item: &step.item,
            attributes: step.attributes,
            patch: &step.patch,
            sensitive: &step.sensitive,
            verdict: result.verdict,
            changes: &result.changes,
            findings: &result.findings,
            is_public: result.is_public,
            public_elements: &result.public_elements,
            hidden_digest: result.hidden_digest(),
        };
        if let Some(deltas) = self.known.get(&question) {
            return deltas.clone();
        }
        let stored = self.stored(step, result);
        let drafts = match self.changed_elements(step, &stored, result) {
            Some((before, patch)) => self.elements(step, &before, &patch, result),
            None => vec![self.whole(step, &stored, result)],
        };
        let patterns = stored
            .get("high")
            .and_then(Json::as_array)
            .into_iter()
            .flatten();
        let high = Vec::from_iter(patterns.filter_map(|it| it.as_str()?.parse().ok()));
        let deltas = Vec::from_iter(
            drafts
                .into_iter()
                .map(|draft| Arc::new(draft.finish(step, result, &high))),
        );
        self.known.insert(question, deltas.clone());
        deltas
    }

    /// A step's attributes. Of a collection's elements, it may lack those that `result` does not name.
    pub(crate) fn stored(&self, step: &Step, result: &StepResult) -> Attributes {
        self.sets.of(step, result)
    }

    /// The subject of a step as it may be shown.
    pub(crate) fn subject(&self, step: &Step, stored: &Attributes) -> Option<Subject> {
        Subject::of(step, stored).filter(|subject| !self.redactor.finds_secret(subject.as_str()))
    }

    /// A collection's stored elements, and a patch of them. None for any other step.
    pub(crate) fn changed_elements(
        &self,
        step: &Step,
        stored: &Attributes,
        result: &StepResult,
    ) -> Option<(Attributes, Attributes)> {
        let attribute = kinds::of(&step.kind)
            .elements
            .filter(|name| !Sensitivity::of(step).hides(name))?;
        let change = result
            .changes
            .iter()
            .find(|change| change.attribute == attribute)?;
        let Json::Object(after) = self.contents.value(change.after.as_deref()?)? else {
            return None;
        };
        let before = stored
            .get(attribute)
            .and_then(Json::as_object)
            .cloned()
            .unwrap_or_default();
        let patch = if change.is_patch {
            after
        } else {
            collection::patch(&before, &after)
        };
        Some((before, patch))
    }

    fn whole(&mut self, step: &Step, stored: &Attributes, result: &StepResult) -> Draft {
        let subject = self.subject(step, stored);
        if result.verdict() == Verdict::Gone {
            return Draft::new(subject, ChangeKind::Removed, Vec::new());
        }
        let sensitivity = Sensitivity::of(step);
        let mut attributes = Vec::new();
        for Change {
            attribute, after, ..
        } in &result.changes
        {
            attributes.push(if sensitivity.hides(attribute) {
                sensitive(attribute)
            } else {
                let after = after.as_deref().and_then(|json| self.contents.value(json));
                self.change(
                    attribute,
                    stored.get(attribute).unwrap_or(&Json::Null),
                    after.as_ref(),
                )
            });
        }
        attributes.sort_by(|a, b| a.attribute.cmp(&b.attribute));

        let kind = kinds::of(&step.kind);
        let find = |name: &str| attributes.iter().find(|change| change.attribute == name);
        let left_sync =
            find(IN_SYNC).is_some_and(|change| change.after == Value::Json(false.into()));
        let change = match kind.presence.and_then(find) {
            Some(presence) if presence.before.is_none() => ChangeKind::Added,
            Some(presence) if presence.after.is_none() => ChangeKind::Removed,
            None if left_sync && !kind.has_findings && kinds::wants_absence(stored) => {
                ChangeKind::Added
            }
            _ => ChangeKind::Changed,
        };

        let mut findings = Vec::new();
        for finding in result
            .findings
            .iter()
            .filter(|_| sensitivity.shows_findings())
        {
            findings.extend(self.finding(finding));
        }
        let lacks_findings = findings.len() < result.findings.len()
            || result.findings.iter().any(|finding| finding.is_partial)
            || (findings.is_empty()
                && left_sync
                && (kind.has_findings || !sensitivity.shows_findings()));
        Draft {
            lacks_findings: lacks_findings || (attributes.is_empty() && findings.is_empty()),
            findings,
            was_privileged: is_privileged(stored),
            is_public: privacy::is_public(stored, result),
            ..Draft::new(subject, change, attributes)
        }
    }

    fn finding(&mut self, finding: &muster_proto::Finding) -> Option<Finding> {
        let expected = self.contents.text(&finding.expected)?;
        let found = self.contents.text(&finding.found)?;
        Some(Finding {
            name: self.redactor.mask(&finding.subject).into_owned(),
            expected: self.text(expected),
            found: self.text(found),
        })
    }

    fn elements(
        &mut self,
        step: &Step,
        before: &Attributes,
        patch: &Attributes,
        result: &StepResult,
    ) -> Vec<Draft> {
        let public = privacy::public_elements(before, result);
        let collection = self
            .sets
            .has_digest(step)
            .then(|| collection::digest(collection::patched(before, patch)));
        let mut drafts = Vec::new();
        for (name, new) in patch {
            let subject = Subject::element(step, name);
            if !self.filter.includes(subject.as_str()) {
                continue;
            }
            let old = before.get(name).unwrap_or(&Json::Null);
            let (change, attributes) = match (old, new) {
                (_, Json::Null) => (ChangeKind::Removed, Vec::new()),
                (Json::Null, _) => (ChangeKind::Added, self.fields(old, new)),
                _ => (ChangeKind::Changed, self.fields(old, new)),
            };
            let mut stored = old.as_object().cloned().unwrap_or_default();
            stored.remove("content");
            stored.remove(UNRECORDED);
            let was_privileged = is_privileged(&stored);
            let element = Element {
                name: name.clone(),
                stored,
                collection: collection.clone(),
            };
            drafts.push(Draft {
                element: Some(element),
                was_privileged,
                is_public: public.contains(name.as_str()),
                ..Draft::new(Some(subject), change, attributes)
            });
        }
        drafts
    }

    fn fields(&mut self, old: &Json, new: &Json) -> Vec<AttributeChange> {
        let names = [old, new]
            .into_iter()
            .filter_map(Json::as_object)
            .flat_map(Attributes::keys);
        let mut changes = Vec::new();
        for name in BTreeSet::from_iter(names)
            .into_iter()
            .filter(|name| old[name] != new[name] && *name != UNRECORDED)
        {
            // Content is kept only where it is text, so a side that lacks it need not be empty.
            let lacks_content =
                |side: &Json| name == "content" && side[name].is_null() && !side.is_null();
            if !lacks_content(old) && !lacks_content(new) {
                changes.push(self.change(name, &old[name], Some(&new[name])));
            }
        }
        changes
    }

    fn change(&mut self, attribute: &str, before: &Json, after: Option<&Json>) -> AttributeChange {
        let change = AttributeChange {
            attribute: attribute.to_owned(),
            is_quote: false,
            before: self.value(attribute, before),
            after: after.map_or(Value::Withheld, |after| self.value(attribute, after)),
        };
        // Then one secret has taken the place of another.
        if change.before == change.after {
            sensitive(attribute)
        } else {
            change
        }
    }

    fn value(&mut self, attribute: &str, json: &Json) -> Value {
        match json {
            Json::String(hash)
                if HASHES.contains(&attribute) && !self.redactor.finds_secret(hash) =>
            {
                Value::Hash(hash.clone())
            }
            Json::String(text) => Value::Text(self.text(text)),
            other => Value::Json(self.redactor.mask_value(other.clone())),
        }
    }

    fn text(&mut self, text: &str) -> Arc<str> {
        if let Some(shown) = self.texts.get(text) {
            return shown.clone();
        }
        let original: Arc<str> = text.into();
        let masked = self.redactor.mask(text);
        let shown = if masked == text {
            original.clone()
        } else {
            masked.into()
        };
        self.texts.insert(original, shown.clone());
        shown
    }
}

fn sensitive(attribute: &str) -> AttributeChange {
    AttributeChange {
        attribute: attribute.to_owned(),
        is_quote: false,
        before: Value::Sensitive,
        after: Value::Sensitive,
    }
}

fn drop_details(kind: &kinds::Kind, attributes: &mut Vec<AttributeChange>) {
    for (detail, main) in kind.details {
        let says_it = |change: &AttributeChange| {
            change.attribute == *main && change.after.as_text() != Some(kinds::NAMELESS)
        };
        if attributes.iter().any(says_it) {
            attributes.retain(|change| change.attribute != *detail);
        }
    }
}

fn variant(attributes: &[AttributeChange]) -> Option<String> {
    let content = attributes.iter().find_map(AttributeChange::texts);
    if content.is_some_and(|(before, after)| !counted_lines(before, after).is_empty()) {
        return None;
    }
    let hashes = attributes.iter().filter_map(|change| match &change.after {
        Value::Hash(hash) => Some(hash.as_str()),
        _ => None,
    });
    Some(Vec::from_iter(hashes).join(" ")).filter(|hashes| !hashes.is_empty())
}

impl Draft {
    fn new(subject: Option<Subject>, change: ChangeKind, attributes: Vec<AttributeChange>) -> Self {
        Self {
            subject,
            change,
            attributes,
            findings: Vec::new(),
            element: None,
            lacks_findings: false,
            was_privileged: false,
            is_public: false,
        }
    }

    fn finish(self, step: &Step, result: &StepResult, high: &[SubjectPattern]) -> Delta {
        let Self {
            subject,
            change,
            mut attributes,
            findings,
            element,
            lacks_findings,
            was_privileged,
            is_public,
        } = self;
        drop_details(kinds::of(&step.kind), &mut attributes);
        for change in &mut attributes {
            change.is_quote = kinds::of(&step.kind).quotes(&change.attribute)
                && !matches!(change.after, Value::Sensitive | Value::Withheld);
        }
        let quotes_nothing =
            findings.is_empty() && !attributes.iter().any(|change| change.is_quote);
        let digest = delta_digest(change, &attributes, &findings);
        let name = subject
            .as_ref()
            .map_or_else(|| step.shared_address(), Subject::to_string);
        let case = Case {
            subject: subject.as_ref(),
            change,
            attributes: &attributes,
            was_privileged,
            is_marked: high.iter().any(|pattern| pattern.matches(&name)),
        };
        Delta {
            cause: CauseId::new(&name, &digest),
            rating: case.rating(),
            variant: variant(&attributes),
            subject,
            change,
            attributes,
            findings,
            element,
            digest,
            lacks_findings,
            is_partly_compared: change != ChangeKind::Removed && !result.warnings.is_empty(),
            hidden_digest: result.hidden_digest().to_vec(),
            is_public: is_public || quotes_nothing,
            fingerprint: OnceLock::new(),
        }
    }
}
