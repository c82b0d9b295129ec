//! Writes refreshed values into a state by splicing its text, so that every other byte stays as it is.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::file::{Problem, Resource, StateError, StateFile};
use crate::instance;

/// What a refresh does to one instance.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Remove,
    /// New values for attributes that the instance has.
    Set(muster_proto::Attributes),
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    serial: Option<&'a RawValue>,
    #[serde(borrow)]
    resources: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    attributes: HashMap<String, &'a RawValue>,
}

impl StateFile {
    /// The next version of this state: with these edits, by address, and a serial that is one higher.
    pub fn edited(&self, edits: &BTreeMap<String, Edit>) -> Result<Self, StateError> {
        let (outline, serial) = (self.parse()?, self.identity()?.serial);
        let text = splice(self.text(), &outline, serial, edits).map_err(|problem| self.error(problem))?;
        Ok(self.with_text(text))
    }
}

fn splice(text: &str, outline: &Outline<'_>, serial: u64, edits: &BTreeMap<String, Edit>) -> Result<String, Problem> {
    let mut splices = Splices { text, list: Vec::new() };
    let next_serial = outline.serial.zip(serial.checked_add(1));
    let (old, new) = next_serial.ok_or_else(|| Problem::NotState("it has no serial that can be raised".into()))?;
    splices.replace(old, new.to_string());

    let (mut emptied, mut done) = (Vec::new(), 0);
    for raw in &outline.resources {
        let resource: Resource<'_> = parse(raw)?;
        let mut removed = Vec::new();
        for instance in instance::of_resource(&resource)? {
            let edit = instance.as_ref().and_then(|instance| edits.get(&instance.name.address));
            done += usize::from(edit.is_some());
            removed.push(edit == Some(&Edit::Remove));
            if let (Some(instance), Some(Edit::Set(values))) = (instance, edit) {
                let Object { attributes } = parse(instance.raw)?;
                for (name, value) in values {
                    let missing =
                        || Problem::Other(format!("has no `{name}` in {}. Plan again", instance.name.address));
                    splices.replace(attributes.get(name).ok_or_else(missing)?, value.to_string());
                }
            }
        }
        let is_emptied = !removed.is_empty() && !removed.contains(&false);
        if !is_emptied {
            splices.remove(&resource.instances, &removed);
        }
        emptied.push(is_emptied);
    }
    if done != edits.len() {
        return Err(Problem::Other("does not hold each step of the plan exactly once. Plan again".into()));
    }
    splices.remove(&outline.resources, &emptied);
    Ok(splices.finish())
}

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, Problem> {
    serde_json::from_str(raw.get()).map_err(|error| Problem::NotState(error.to_string()))
}

/// Replacements for parts of `text` that do not overlap.
struct Splices<'a> {
    text: &'a str,
    list: Vec<(Range<usize>, String)>,
}

impl Splices<'_> {
    fn span(&self, raw: &RawValue) -> Range<usize> {
        let start = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + raw.get().len()
    }

    fn replace(&mut self, raw: &RawValue, json: String) {
        self.list.push((self.span(raw), json));
    }

    /// Takes the flagged items out of an array, each with one comma beside it.
    fn remove(&mut self, items: &[&RawValue], flags: &[bool]) {
        let first_kept = flags.iter().position(|removed| !removed).unwrap_or(items.len());
        for index in (0..items.len()).filter(|&index| flags[index]) {
            let own = self.span(items[index]);
            let span = match items.get(index + 1) {
                _ if index > first_kept => self.span(items[index - 1]).end..own.end,
                Some(next) => own.start..self.span(next).start,
                None => own,
            };
            self.list.push((span, String::new()));
        }
    }

    fn finish(mut self) -> String {
        self.list.sort_unstable_by_key(|(span, _)| span.start);
        let (mut spliced, mut position) = (String::with_capacity(self.text.len()), 0);
        for (span, replacement) in self.list {
            spliced.extend([&self.text[position..span.start], &replacement]);
            position = span.end;
        }
        spliced + &self.text[position..]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn edited(text: &str, edits: &BTreeMap<String, Edit>) -> Result<String, StateError> {
        Ok(StateFile::read("state", text.as_bytes())?.edited(edits)?.text().to_owned())
    }

    fn set(value: impl Into<Value>) -> Edit {
        Edit::Set([("mode".to_owned(), value.into())].into_iter().collect())
    }

    #[test]
    fn only_the_edited_values_and_the_serial_change() {
        let text = r#"{ "later": 1.10, "serial" : 9, "version": 4, "resources": [ {"mode": "managed", "type": "a", "name": "b",
            "instances": [ {"deposed": "1", "attributes": {"mode": "0644"}},
                           {"attributes": {"z": 12345678901234567890123.000, "\u006dode" :"0644", "a": "\u003c"}} ]} ] }"#;
        let expected = text.replace(": 9", ": 10").replace(r#":"0644""#, r#":"0600""#);
        assert_eq!(edited(text, &[("a.b".into(), set("0600"))].into()).unwrap(), expected);
        assert!(edited(text, &[("a.c".into(), Edit::Remove)].into()).is_err());
        assert!(edited(&text.replace(": 9", &format!(": {}", u64::MAX)), &BTreeMap::new()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn splicing_equals_editing_the_parsed_state(
            fates in prop::collection::vec(prop::collection::vec(0..3, 0..5), 0..5), value: String, is_indented: bool,
        ) {
            let (mut before, mut after, mut edits) = (Vec::new(), Vec::new(), BTreeMap::new());
            for (number, fates) in fates.iter().enumerate() {
                let (mut old, mut new) = (Vec::new(), Vec::new());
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
