//! A change to one resource instance, and its form in OpenTofu's JSON.

use std::collections::BTreeSet;

use muster_drift::REDACTED;
use muster_drift::Sensitivity;
use muster_proto::Attributes;
use muster_state::{Instance, Name};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Stands, at any depth, for a value that only an apply will tell.
pub(crate) const UNKNOWN: &str = "\0(known after apply)";
/// Stands for an attribute that differs on the host, but was withheld or too large.
pub(crate) const NOT_FETCHED: &str = "\0(not fetched)";

/// Plan files hold this as JSON.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Change {
    pub name: Name,
    /// OpenTofu's words, such as `["delete", "create"]`.
    pub(crate) actions: Vec<String>,
    pub before: Option<Attributes>,
    pub after: Option<Attributes>,
    /// A mark on either side, and anywhere inside an attribute, covers all of it on both.
    pub sensitive: BTreeSet<String>,
    pub(crate) replace_paths: Vec<Value>,
    pub action_reason: Option<String>,
    pub previous_address: Option<String>,
    pub deposed: Option<String>,
    pub importing: Option<Value>,
    /// Why Conn3x may plan otherwise.
    pub uncertain: Option<String>,
    /// Whether a false `only_if` keeps it from changing its host.
    #[serde(skip)]
    pub is_held_back: bool,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Action {
    NoOp,
    Create,
    Read,
    Update,
    Replace,
    Delete,
    /// Dropped from state, and left in place.
    Forget,
}

/// An entry of `resource_changes`.
#[derive(Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    name: Name,
    change: Details,
    action_reason: Option<String>,
    previous_address: Option<String>,
    deposed: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    actions: Vec<String>,
    before: Option<Attributes>,
    after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    after_sensitive: Value,
    replace_paths: Option<Vec<Value>>,
    importing: Option<Value>,
}

impl From<Entry> for Change {
    fn from(
        Entry {
            mut name,
            mut change,
            action_reason,
            previous_address,
            deposed,
        }: Entry,
    ) -> Self {
        name.address = Name::respell(&name.address);
        if !change.after.is_null() {
            mark_unknown(&mut change.after, &change.after_unknown);
        }
        let mut converted = Self {
            name,
            actions: change.actions,
            before: change.before,
            after: serde_json::from_value(change.after).ok(),
            sensitive: BTreeSet::new(),
            replace_paths: change.replace_paths.unwrap_or_default(),
            action_reason,
            previous_address: previous_address.as_deref().map(Name::respell),
            deposed,
            importing: change.importing,
            uncertain: None,
            is_held_back: false,
        };
        let is_marked = |marks: &Value, name: &str| {
            *marks == true || any_leaf(&marks[name], &|leaf| *leaf == true)
        };
        let sides = [&change.before_sensitive, &change.after_sensitive];
        let marked = converted
            .attribute_names()
            .into_iter()
            .filter(|name| sides.iter().any(|it| is_marked(it, name)));
        converted.mark_sensitive(marked.map(str::to_owned).collect());
        converted
    }
}

impl Change {
    /// An instance that stays as it is stored.
    pub(crate) fn none(instance: &Instance<'_>) -> Self {
        let name = instance.name();
        let stored = instance.stored();
        let values = as_values(&name.kind, stored.attributes);
        let mut change = Self {
            name,
            before: Some(values.clone()),
            after: Some(values),
            ..Self::default()
        };
        change.set_action(Action::NoOp);
        change.mark_sensitive(stored.sensitive);
        change
    }

    pub(crate) fn known_action(&self) -> Option<Action> {
        Some(
            match Vec::from_iter(self.actions.iter().map(String::as_str))[..] {
                ["no-op"] => Action::NoOp,
                ["create"] => Action::Create,
                ["read"] => Action::Read,
                ["update"] => Action::Update,
                ["delete" | "forget", "create"] | ["create", "delete" | "forget"] => {
                    Action::Replace
                }
                ["delete"] => Action::Delete,
                ["forget"] => Action::Forget,
                _ => return None,
            },
        )
    }

    pub(crate) fn action(&self) -> Action {
        self.known_action().unwrap_or(Action::Update)
    }

    pub(crate) fn does_something(&self) -> bool {
        self.action() != Action::NoOp || self.previous_address.is_some() || self.importing.is_some()
    }

    pub(crate) fn set_action(&mut self, action: Action) {
        if self.known_action() != Some(action) {
            let words = if action == Action::Replace {
                &["delete", "create"][..]
            } else {
                &[action.word()]
            };
            self.actions = words.iter().map(|word| word.to_string()).collect();
            self.action_reason = None;
            self.replace_paths.clear();
        }
    }

    pub(crate) fn forces_replacement(&self, attribute: &str) -> bool {
        self.replace_paths.iter().any(|path| path[0] == attribute)
    }

    pub(crate) fn attribute_names(&self) -> BTreeSet<&str> {
        self.before
            .iter()
            .chain(&self.after)
            .flat_map(Attributes::keys)
            .map(String::as_str)
            .collect()
    }

    /// The attribute before and after; null where there is none.
    pub(crate) fn sides(&self, attribute: &str) -> (&Value, &Value) {
        let [before, after] =
            [&self.before, &self.after].map(|side| side.as_ref().and_then(|it| it.get(attribute)));
        (
            before.unwrap_or(&Value::Null),
            after.unwrap_or(&Value::Null),
        )
    }

    pub(crate) fn differs(&self, attribute: &str) -> bool {
        let (before, after) = self.sides(attribute);
        !alike(before, after)
    }

    /// Marks these attributes, and for a step all that would give them away.
    pub(crate) fn mark_sensitive(&mut self, marked: Vec<String>) {
        let sensitivity = Sensitivity::new(&self.name.kind, &marked);
        let is_secret = |name: &&str| match *name {
            _ if marked.iter().any(|marked| marked == name) => true,
            _ if !self.name.is_step() => false,
            // Very old states hold whole steps there.
            "triggers" => holds_a_step(self.sides(name).0),
            _ => sensitivity.hides(name),
        };
        let names = Vec::from_iter(
            self.attribute_names()
                .into_iter()
                .filter(is_secret)
                .map(str::to_owned),
        );
        self.sensitive.extend(names);
    }

    /// One side's known values, and their sensitivity marks.
    pub(crate) fn values_json(
        &self,
        side: Option<&Attributes>,
        shows_sensitive: bool,
    ) -> (Value, Value) {
        let Some(side) = side else {
            return (Value::Null, false.into());
        };
        let value = |(name, value): (&String, &Value)| {
            let shown = match value {
                _ if value == UNKNOWN => return None,
                _ if value == NOT_FETCHED => NOT_FETCHED[1..].into(),
                _ if !shows_sensitive && !value.is_null() && self.sensitive.contains(name) => {
                    REDACTED.into()
                }
                _ => known_part(value),
            };
            Some((name.clone(), shown))
        };
        let marks = self
            .sensitive
            .iter()
            .map(|name| (name.clone(), true.into()));
        (
            Value::Object(side.iter().filter_map(value).collect()),
            Value::Object(marks.collect()),
        )
    }

    /// An entry of `resource_drift` or `resource_changes`.
    pub(crate) fn to_json(&self, shows_sensitive: bool) -> Value {
        let [(before, before_sensitive), (after, after_sensitive)] = [&self.before, &self.after]
            .map(|side| self.values_json(side.as_ref(), shows_sensitive));
        let unknown = self
            .after
            .iter()
            .flatten()
            .filter(|(_, value)| has_unknown(value));
        // The keys within a secret are secret too.
        let marks = |name: &String, value| {
            if self.sensitive.contains(name) && !shows_sensitive {
                true.into()
            } else {
                unknown_marks(value)
            }
        };
        let after_unknown: Attributes = unknown
            .map(|(name, value)| (name.clone(), marks(name, value)))
            .collect();
        let mut entry = json!(self.name);
        entry["change"] = json!({
            "actions": self.actions, "before": before, "after": after, "after_unknown": after_unknown,
            "before_sensitive": before_sensitive, "after_sensitive": after_sensitive,
        });
        if !self.replace_paths.is_empty() {
            entry["change"]["replace_paths"] = json!(self.replace_paths);
        }
        if let Some(importing) = &self.importing {
            entry["change"]["importing"] = importing.clone();
        }
        if self.uncertain.is_some() {
            entry["uncertain"] = true.into();
        }
        let texts = [
            ("uncertain_reason", &self.uncertain),
            ("action_reason", &self.action_reason),
            ("previous_address", &self.previous_address),
            ("deposed", &self.deposed),
        ];
        for (field, text) in texts.into_iter().filter(|(_, text)| text.is_some()) {
            entry[field] = json!(text);
        }
        entry
    }
}

impl Action {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::NoOp => "no-op",
            Self::Create => "create",
            Self::Read => "read",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Forget => "forget",
        }
    }
}

/// Stored attributes as plans show them: state keeps an attribute of any type in a wrapper.
pub(crate) fn as_values(kind: &str, mut attributes: Attributes) -> Attributes {
    if let Some(triggers) = attributes
        .get_mut("triggers")
        .filter(|it| kind != "conn3x_reboot" && it.get("type").is_some())
    {
        *triggers = triggers["value"].take();
    }
    attributes
}

/// Equal, taking an absent key for null, as a later schema does.
pub(crate) fn alike(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(x), Value::Object(y)) => {
            x.iter().all(|(key, value)| alike(value, &b[key]))
                && y.iter()
                    .all(|(key, value)| value.is_null() || x.contains_key(key))
        }
        (Value::Array(x), Value::Array(y)) => {
            x.len() == y.len() && x.iter().zip(y).all(|(x, y)| alike(x, y))
        }
        _ => a == b,
    }
}

pub(crate) fn has_unknown(value: &Value) -> bool {
    any_leaf(value, &|leaf| leaf == UNKNOWN)
}

fn any_leaf(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_leaf(item, test)),
        Value::Object(fields) => fields.values().any(|field| any_leaf(field, test)),
        leaf => test(leaf),
    }
}

fn holds_a_step(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_a_step),
        Value::Object(fields) => fields.contains_key("ssh") || fields.values().any(holds_a_step),
        _ => false,
    }
}

fn mark_unknown(value: &mut Value, marks: &Value) {
    match (value, marks) {
        (value, Value::Bool(true)) => *value = UNKNOWN.into(),
        (Value::Array(items), Value::Array(marks)) => items
            .iter_mut()
            .zip(marks)
            .for_each(|(item, marks)| mark_unknown(item, marks)),
        (Value::Object(fields), Value::Object(marks)) => {
            for (key, marks) in marks.iter().filter(|(_, marks)| **marks != false) {
                mark_unknown(fields.entry(key).or_insert(Value::Null), marks);
            }
        }
        _ => {}
    }
}

/// OpenTofu leaves an unknown out of an object, and puts null for one in a list.
fn known_part(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(known_part).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, it)| *it != UNKNOWN)
            .map(|(key, it)| (key, known_part(it)))
            .collect(),
        _ if value == UNKNOWN => Value::Null,
        _ => value.clone(),
    }
}

fn unknown_marks(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(unknown_marks).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, it)| has_unknown(it))
            .map(|(key, it)| (key, unknown_marks(it)))
            .collect(),
        _ => (value == UNKNOWN).into(),
    }
}
