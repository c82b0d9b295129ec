//! Writes refreshed values into a state by splicing its text, so that every other byte stays as it is.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::error::{Problem, StateError};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::file::StateFile;
use crate::outline::Resource;
use crate::text::Text;

/// What a refresh does to one instance.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Remove,
    /// New values for attributes that the instance has.
    Set(muster_proto::Attributes),
}

#[derive(Deserialize)]
struct Object<Attributes> {
    attributes: Attributes,
}

impl StateFile {
    /// The next version of this state: with these edits, by address, and a serial that is one higher.
    pub fn edited(&self, edits: &BTreeMap<String, Edit>) -> Result<Self, StateError> {
        let resources = self.resources()?;
        let mut splices = Splices {
            text: &self.text,
            list: Vec::new(),
        };
        let serials = self
            .outline()?
            .serial_span
            .clone()
            .zip(self.identity()?.serial.checked_add(1));
        let (old, new) = serials.ok_or_else(|| {
            self.error(Problem::NotState(
                "it has no serial that can be raised".into(),
            ))
        })?;
        splices.list.push((old, new.to_string()));

        let mut emptied = Vec::new();
        let mut done = 0;
        for resource in resources {
            let (is_emptied, count) = splices
                .edit(resource, edits)
                .map_err(|problem| self.error(problem))?;
            emptied.push((resource.span.clone(), is_emptied));
            done += count;
        }
        if done != edits.len() {
            return Err(self.error(Problem::Other(
                "does not hold each step of the plan exactly once. Plan again".into(),
            )));
        }
        splices.remove(&emptied);
        Ok(self.with_text(splices.finish()))
    }
}

/// Replacements for parts of `text` that do not overlap.
struct Splices<'a> {
    text: &'a Text,
    list: Vec<(Range<usize>, String)>,
}

impl Splices<'_> {
    /// Whether that leaves the resource without objects, and how many of the edits were for it.
    fn edit(
        &mut self,
        resource: &Resource,
        edits: &BTreeMap<String, Edit>,
    ) -> Result<(bool, usize), Problem> {
        let mut removals = Vec::new();
        let mut count = 0;
        for object in &resource.objects {
            let edit = edits
                .get(object.address.as_str())
                .filter(|_| !object.traits.is_deposed);
            count += usize::from(edit.is_some());
            removals.push((object.span.clone(), edit == Some(&Edit::Remove)));
            if let Some(Edit::Set(values)) = edit {
                let text = self.text.slice(object.span.clone());
                let stored = serde_json::from_str::<Object<HashMap<String, &RawValue>>>(&text);
                for (name, value) in values {
                    let old = stored
                        .as_ref()
                        .ok()
                        .and_then(|stored| stored.attributes.get(name));
                    let old = old.ok_or_else(|| {
                        Problem::Other(format!("has no `{name}` in {}. Plan again", object.address))
                    })?;
                    let start =
                        object.span.start + (old.get().as_ptr().addr() - text.as_ptr().addr());
                    self.list
                        .push((start..start + old.get().len(), value.to_string()));
                }
            }
        }
        let is_emptied = !removals.is_empty() && removals.iter().all(|(_, is_removed)| *is_removed);
        if !is_emptied {
            self.remove(&removals);
        }
        Ok((is_emptied, count))
    }

    /// Takes the flagged items out of an array, each with one comma beside it.
    fn remove(&mut self, items: &[(Range<usize>, bool)]) {
        let first_kept = items
            .iter()
            .position(|(_, is_removed)| !is_removed)
            .unwrap_or(items.len());
        for (index, (own, _)) in items
            .iter()
            .enumerate()
            .filter(|(_, (_, is_removed))| *is_removed)
        {
            let span = match items.get(index + 1) {
                _ if index > first_kept => items[index - 1].0.end..own.end,
                Some((next, _)) => own.start..next.start,
                None => own.clone(),
            };
            self.list.push((span, String::new()));
        }
    }

    fn finish(mut self) -> String {
        self.list.sort_unstable_by_key(|(span, _)| span.start);
        let end = self.text.len();
        let added: usize = self
            .list
            .iter()
            .map(|(_, replacement)| replacement.len())
            .sum();
        let mut spliced = String::with_capacity(end + added);
        let mut position = 0;
        for (span, replacement) in self.list.into_iter().chain([(end..end, String::new())]) {
            // In pieces, so that no second copy of the text is held.
            while position < span.start {
                let piece = self
                    .text
                    .slice(position..span.start.min(position + (1 << 20)));
                position += piece.len();
                spliced += &piece;
            }
            spliced += &replacement;
            position = span.end;
        }
        spliced
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use serde_json::Value;

    use super::*;

    fn edited(text: &str, edits: &BTreeMap<String, Edit>) -> Result<String, StateError> {
        Ok(StateFile::read("state", text.as_bytes())?
            .edited(edits)?
            .text()
            .into_owned())
    }

    fn set(value: impl Into<Value>) -> Edit {
        Edit::Set([("mode".to_owned(), value.into())].into_iter().collect())
    }

    #[test]
    fn only_the_edited_values_and_the_serial_change() {
        let text = r#"{ "later": 1.10, "serial" : 9, "version": 4, "resources": [ {"mode": "managed", "type": "a", "name": "b",
            "instances": [ {"deposed": "1", "attributes": {"mode": "0644"}},
                           {"attributes": {"z": 12345678901234567890123.000, "\u006dode" :"0644", "a": "\u003c"}} ]} ] }"#;
        let expected = text
            .replace(": 9", ": 10")
            .replace(r#":"0644""#, r#":"0600""#);
        assert_eq!(
            edited(text, &[("a.b".into(), set("0600"))].into()).unwrap(),
            expected
        );
        assert!(edited(text, &[("a.c".into(), Edit::Remove)].into()).is_err());
        assert!(
            edited(
                &text.replace(": 9", &format!(": {}", u64::MAX)),
                &BTreeMap::new()
            )
            .is_err()
        );
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn splicing_equals_editing_the_parsed_state(
                fates in prop::collection::vec(prop::collection::vec(0..3, 0..5), 0..5), value: String, is_indented: bool,
            ) {
                let mut before = Vec::new();
    let mut after = Vec::new();
    let mut edits = BTreeMap::new();
                for (number, fates) in fates.iter().enumerate() {
                    let mut old = Vec::new();
    let mut new = Vec::new();
                    for (key, &fate) in fates.iter().enumerate() {
                        let instance = |mode: &str| json!({"index_key": key, "attributes": {"mode": mode}});
                        old.push(instance("],"));
                        new.extend([Some(instance("],")), Some(instance(&value)), None][fate as usize].clone());
                        let edit = [None, Some(set(value.clone())), Some(Edit::Remove)][fate as usize].clone();
                        edits.extend(edit.map(|edit| (format!("a.r{number}[{key}]"), edit)));
                    }
                    let resource = |instances| json!({"mode": "managed", "type": "a", "name": format!("r{number}"), "instances": instances});
                    after.extend((old.is_empty() || !new.is_empty()).then(|| resource(new)));
                    before.push(resource(old));
                }
                let state = |serial, resources| json!({"version": 4, "serial": serial, "resources": resources});
                let text = if is_indented { format!("{:#}", state(1, before)) } else { state(1, before).to_string() };
                prop_assert_eq!(edited(&text, &edits).unwrap().parse::<Value>().unwrap(), state(2, after));
            }
        }
}
