//! What is kept of each of a state's millions of objects. All that several have in common is kept once.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use muster_drift::kinds;
use muster_proto::ArcStr;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::cursor::check_depth;
use super::landmarks::{Digest, Landmarks, Likeness};
use crate::address::Key;
use crate::error::Problem;
use crate::marks::marked_names;
use crate::text::Text;

/// So few are not worth another core.
const FEW: usize = 64;
/// Of one resource. So many different ones are not alike anyway, and remembering them all would take gigabytes.
const REMEMBERED_TRAITS: usize = 200_000;

pub(crate) struct Object {
    pub span: Range<usize>,
    pub address: ArcStr,
    pub key: IndexKey,
    /// The JSON of its `ssh` block; empty if it has none. Equal ones are the same string.
    pub ssh: ArcStr,
    /// Two objects of a resource share it only if they differ in nothing but their keys, their `ssh` blocks, and
    /// attributes that no read needs.
    pub traits: Arc<Traits>,
}

pub(crate) enum IndexKey {
    None,
    Number(u64),
    Text(ArcStr),
    Malformed(Box<Value>),
}

pub(crate) struct Traits {
    pub is_deposed: bool,
    pub dependencies: Arc<[String]>,
    /// Set if it is a write-only file.
    pub write_only_path: Option<Box<str>>,
    pub marks: Marks,
    /// Whether an attribute that would be secret in a step has a value.
    pub has_secret_value: bool,
}

/// What an object's `sensitive_attributes` cover.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    pub cover_ssh: bool,
    /// Any attribute but those that are secret anyway, which a schema marks in every object.
    pub cover_a_value: bool,
    pub cover_anything: bool,
}

#[derive(Default, Deserialize)]
struct Heading<'a, Attributes> {
    #[serde(default)]
    index_key: Value,
    #[serde(borrow)]
    deposed: Option<&'a RawValue>,
    #[serde(borrow)]
    dependencies: Option<&'a RawValue>,
    #[serde(borrow)]
    sensitive_attributes: Option<&'a RawValue>,
    #[serde(borrow)]
    schema_version: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
    attributes: Option<Attributes>,
}

/// An object whose text is still at hand.
struct Parsed<'a> {
    heading: Heading<'a, Landmarks<'a>>,
    likeness: Digest,
}

/// Gathers the objects of one resource after another.
#[derive(Default)]
pub(super) struct Objects {
    of_resource: Vec<Object>,
    traits: HashMap<Digest, Arc<Traits>>,
    /// Keys and `ssh` blocks.
    texts: HashSet<ArcStr>,
    /// As text, and parsed. Nearly always, an object has the same as the one before it.
    last_dependencies: (String, Arc<[String]>),
    last_marks: (String, Marks),
}

impl Objects {
    /// `depth` is that of the array that they are in.
    pub(super) fn add(
        &mut self,
        text: &Text,
        spans: &[Range<usize>],
        depth: usize,
    ) -> Result<(), Problem> {
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else {
            return Ok(());
        };
        let batch = text.slice(first.start..last.end);
        let parse = |span: &Range<usize>| {
            let json = &batch[span.start - first.start..span.end - first.start];
            check_depth(json, depth).map(|()| Parsed::of(json))
        };
        let parsed: Vec<_> = spans.par_iter().with_min_len(FEW).map(parse).collect();
        for (span, parsed) in spans.iter().zip(parsed) {
            let object = self.object(span.clone(), parsed?);
            self.of_resource.push(object);
        }
        Ok(())
    }

    pub(super) fn end_resource(&mut self) -> Vec<Object> {
        self.traits = HashMap::new();
        self.of_resource.shrink_to_fit();
        std::mem::take(&mut self.of_resource)
    }

    fn object(&mut self, span: Range<usize>, Parsed { heading, likeness }: Parsed<'_>) -> Object {
        let traits = match self.traits.get(&likeness) {
            Some(known) => known.clone(),
            None => {
                let traits = Arc::new(self.traits_of(&heading));
                if self.traits.len() < REMEMBERED_TRAITS {
                    self.traits.insert(likeness, traits.clone());
                }
                traits
            }
        };
        let ssh = heading.attributes.and_then(|landmarks| landmarks.ssh);
        let key = match heading.index_key {
            Value::Null => IndexKey::None,
            Value::String(text) => IndexKey::Text(self.shared(&text)),
            other => other
                .as_u64()
                .map_or_else(|| IndexKey::Malformed(other.into()), IndexKey::Number),
        };
        Object {
            span,
            address: ArcStr::new(),
            key,
            ssh: self.shared(json(ssh)),
            traits,
        }
    }

    fn shared(&mut self, text: &str) -> ArcStr {
        self.texts
            .get_or_insert_with(text, |text| text.into())
            .clone()
    }

    fn traits_of(&mut self, heading: &Heading<'_, Landmarks<'_>>) -> Traits {
        let dependencies = json(heading.dependencies);
        if dependencies != self.last_dependencies.0 {
            let parsed: Vec<String> = serde_json::from_str(dependencies).unwrap_or_default();
            self.last_dependencies = (dependencies.to_owned(), parsed.into());
        }
        let marks = heading.sensitive_attributes.map_or("[]", RawValue::get);
        if marks != self.last_marks.0 {
            self.last_marks = (marks.to_owned(), Marks::of(marks));
        }
        let landmarks = heading.attributes.as_ref();
        let write_only_path = landmarks
            .filter(|it| it.is_write_only)
            .and_then(|it| it.path);
        let deposed = json(heading.deposed);
        Traits {
            is_deposed: deposed.starts_with('"') && deposed != r#""""#,
            dependencies: self.last_dependencies.1.clone(),
            write_only_path: write_only_path.and_then(|path| serde_json::from_str(path.get()).ok()),
            marks: self.last_marks.1,
            has_secret_value: landmarks.is_some_and(|it| it.has_secret_value),
        }
    }
}

fn json(raw: Option<&RawValue>) -> &str {
    raw.map_or("", RawValue::get)
}

/// `prefix` is the address of their resource.
pub(super) fn give_addresses(objects: &mut [Object], prefix: &str) {
    objects
        .par_iter_mut()
        .with_min_len(FEW)
        .for_each_init(String::new, |address, object| {
            prefix.clone_into(address);
            if let Some(key) = Key::from_json(&object.key.to_json()) {
                _ = write!(address, "{key}");
            }
            object.address = address.as_str().into();
        });
}

impl<'a> Parsed<'a> {
    fn of(object: &'a str) -> Self {
        let Ok(mut heading) = serde_json::from_str::<Heading<'a, Landmarks<'a>>>(object) else {
            return Self::malformed(object);
        };
        let mut likeness = Likeness::default();
        if let Some(landmarks) = &mut heading.attributes {
            likeness = std::mem::take(&mut landmarks.likeness);
            likeness.add(if landmarks.has_secret_value {
                "secret"
            } else {
                "plain"
            });
        }
        for part in [
            heading.deposed,
            heading.dependencies,
            heading.sensitive_attributes,
            heading.schema_version,
            heading.status,
        ] {
            likeness.add(json(part));
        }
        Self {
            heading,
            likeness: likeness.finish(),
        }
    }

    /// An object with malformed attributes keeps its key.
    fn malformed(object: &'a str) -> Self {
        let rest: Heading<'a, IgnoredAny> = serde_json::from_str(object).unwrap_or_default();
        let mut likeness = Likeness::default();
        likeness.add(object);
        Self {
            heading: Heading {
                index_key: rest.index_key,
                deposed: rest.deposed,
                dependencies: rest.dependencies,
                sensitive_attributes: rest.sensitive_attributes,
                ..Heading::default()
            },
            likeness: likeness.finish(),
        }
    }
}

impl IndexKey {
    pub(crate) fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::None => Value::Null,
            Self::Number(number) => (*number).into(),
            Self::Text(text) => text.as_str().into(),
            Self::Malformed(value) => Value::clone(value),
        }
    }
}

impl Marks {
    fn of(json: &str) -> Self {
        // Marks that cannot be understood, and an empty path, cover every attribute.
        let paths = json.parse().ok();
        let names = paths.and_then(|paths| marked_names(&paths, ["ssh"].into_iter()));
        let names = names.unwrap_or_else(|| vec!["ssh".into()]);
        Self {
            cover_ssh: names.iter().any(|name| name == "ssh"),
            cover_a_value: names.iter().any(|name| !kinds::holds_secret_text(name)),
            cover_anything: !names.is_empty(),
        }
    }
}
