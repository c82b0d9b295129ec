//! What a state is, and where each resource and each of its objects is in its text. One pass finds all of it.

mod cursor;
pub(crate) mod envelope;
pub(crate) mod landmarks;
pub(crate) mod object;
pub(crate) mod outputs;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::address::Address;
use crate::error::Problem;
use crate::text::Text;
use cursor::Cursor;
use envelope::Envelope;
pub(crate) use object::Object;
use object::Objects;

const MAX_RESOURCES: usize = 2_000_000;
/// As many steps as fill the largest state.
const MAX_OBJECTS: usize = 8_000_000;
/// While one core finds so much text of objects, the others describe those before.
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Outline {
    pub envelope: Envelope,
    pub serial_span: Option<Range<usize>>,
    /// Or why this is no state. What the envelope says of that comes first.
    pub resources: Result<Vec<Resource>, String>,
}

pub(crate) struct Resource {
    pub module: String,
    pub is_managed: bool,
    pub kind: String,
    pub name: String,
    pub provider: String,
    /// Without any key, as `dependencies` has it.
    pub address: String,
    pub span: Range<usize>,
    pub objects: Vec<Object>,
    /// Of the whole state.
    pub text: Arc<Text>,
}

#[derive(Deserialize)]
struct StoredResource {
    module: Option<String>,
    mode: Mode,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    provider: Value,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Managed,
    Data,
}

struct Scanner<'a> {
    text: &'a Arc<Text>,
    cursor: Cursor<'a>,
    objects: Objects,
    object_count: usize,
    /// The first thing that is JSON, but not of a state's form.
    flaw: Option<String>,
}

impl Outline {
    pub(crate) fn of(text: &Arc<Text>) -> Result<Self, Problem> {
        let scanner = Scanner {
            text,
            cursor: Cursor::new(text),
            objects: Objects::default(),
            object_count: 0,
            flaw: None,
        };
        // From within the pool, handing work to it costs least.
        rayon::scope(|_| scanner.state())
    }
}

impl Scanner<'_> {
    fn state(mut self) -> Result<Outline, Problem> {
        if self.cursor.peek().is_none() {
            return Err(Problem::Empty);
        }
        if !self.cursor.enter(b'{') {
            return Err(Problem::not_an_object());
        }
        let mut fields = Map::new();
        let mut serial_span = None;
        let mut resources = None;
        while let Some(key) = self.cursor.next_key()? {
            self.cursor.peek();
            let start = self.cursor.offset;
            if key == "resources" {
                let found = self.resources()?;
                self.set_once(&mut resources, found, &key);
            } else if let Some(value) = envelope::field(&key, &mut self.cursor)? {
                if key == "serial" {
                    serial_span = Some(start..self.cursor.offset);
                }
                if fields.insert(key.clone(), value).is_some() {
                    return Err(Problem::NotState(format!("it has `{key}` twice")));
                }
            }
        }
        self.cursor.expect_end()?;
        let resources = resources.ok_or_else(|| "it has no `resources`".to_owned());
        Ok(Outline {
            envelope: Envelope::of(fields)?,
            serial_span,
            resources: self.flaw.map_or(resources, Err),
        })
    }

    fn note(&mut self, flaw: impl FnOnce() -> String) {
        self.flaw.get_or_insert_with(flaw);
    }

    fn set_once<T>(&mut self, field: &mut Option<T>, value: T, key: &str) {
        if field.replace(value).is_some() {
            self.note(|| format!("it has `{key}` twice"));
        }
    }

    /// Passes over a value that does not start with this bracket.
    fn enter(&mut self, bracket: u8, flaw: &str) -> Result<bool, Problem> {
        let is_entered = self.cursor.enter(bracket);
        if !is_entered {
            self.note(|| flaw.to_owned());
            self.cursor.skip_value()?;
        }
        Ok(is_entered)
    }

    fn resources(&mut self) -> Result<Vec<Resource>, Problem> {
        let mut resources = Vec::new();
        if self.enter(b'[', "its `resources` are not a list")? {
            while self.cursor.next_item()? {
                if resources.len() == MAX_RESOURCES {
                    return Err(too_many(MAX_RESOURCES, "resources"));
                }
                resources.extend(self.resource()?);
            }
        }
        Ok(resources)
    }

    fn resource(&mut self) -> Result<Option<Resource>, Problem> {
        self.cursor.peek();
        let start = self.cursor.offset;
        if !self.enter(b'{', "one of its resources is not an object")? {
            return Ok(None);
        }
        let mut fields = Map::new();
        let mut objects = None;
        while let Some(key) = self.cursor.next_key()? {
            match key.as_str() {
                "instances" => {
                    let found = self.objects()?;
                    self.set_once(&mut objects, found, &key);
                }
                "mode" | "module" | "name" | "provider" | "type" => {
                    if fields.insert(key.clone(), self.cursor.parse()?).is_some() {
                        self.note(|| format!("a resource has `{key}` twice"));
                    }
                }
                _ => self.cursor.skip_value()?,
            }
        }
        let text = self.text;
        match Resource::new(fields, objects, start..self.cursor.offset, text) {
            Ok(resource) => return Ok(Some(resource)),
            Err(flaw) => {
                self.note(|| format!("in the resource at line {}, {flaw}", text.position(start).0))
            }
        }
        Ok(None)
    }

    /// Each is only checked to be JSON, so that a malformed one fails alone.
    fn objects(&mut self) -> Result<Vec<Object>, Problem> {
        if !self.enter(b'[', "the `instances` of a resource are not a list")? {
            return Ok(Vec::new());
        }
        let Self {
            text,
            cursor,
            objects,
            object_count,
            ..
        } = self;
        let depth = cursor.depth;
        let mut next_batch = || {
            let mut spans = Vec::new();
            let end = cursor.offset + BATCH_BYTES;
            while cursor.depth == depth && cursor.offset < end && cursor.next_item()? {
                spans.push(cursor.span()?);
            }
            *object_count += spans.len();
            if *object_count > MAX_OBJECTS {
                return Err(too_many(MAX_OBJECTS, "instances"));
            }
            Ok(spans)
        };
        let mut spans = next_batch()?;
        while !spans.is_empty() {
            let (next, added) = rayon::join(&mut next_batch, || objects.add(text, &spans, depth));
            added?;
            spans = next?;
        }
        Ok(objects.end_resource())
    }
}

fn too_many(limit: usize, things: &str) -> Problem {
    Problem::Other(format!(
        "is past the limit of {limit} {things}. Split the fleet into several states"
    ))
}

impl Resource {
    fn new(
        fields: Map<String, Value>,
        objects: Option<Vec<Object>>,
        span: Range<usize>,
        text: &Arc<Text>,
    ) -> Result<Self, String> {
        let stored = StoredResource::deserialize(fields).map_err(|error| error.to_string())?;
        let mut objects = objects.ok_or("missing field `instances`")?;
        let mut address = match stored.module.as_deref() {
            None | Some("") => Address::default(),
            Some(module) => Address::parse(module)
                .map_err(|problem| format!("in the module address `{module}`, {problem}"))?,
        };
        let module = address.to_string();
        if stored.mode == Mode::Data {
            address.push("data");
        }
        address.push(&stored.kind);
        address.push(&stored.name);
        object::give_addresses(&mut objects, &address.to_string());

        let provider = stored
            .provider
            .as_str()
            .and_then(|it| it.rsplit_once("provider[\"")?.1.split('"').next());
        Ok(Self {
            provider: provider.unwrap_or_default().to_owned(),
            address: address.without_keys(),
            is_managed: stored.mode == Mode::Managed,
            kind: stored.kind,
            name: stored.name,
            text: text.clone(),
            module,
            span,
            objects,
        })
    }
}
