//! The contract's `Step`. A fleet has millions, so what the steps of one resource have in common is kept once.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;
use hashbrown::HashSet;
use prost::bytes::{Buf, BufMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::{Job, Sudo};

const ADDRESS: u32 = 1;
const HOST: u32 = 4;
const ATTRIBUTES: u32 = 7;

static NO_SHAPE: LazyLock<Arc<Shape>> = LazyLock::new(Arc::default);

/// `manifest.proto` describes its fields, and those of its shape, which it also has.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub address: ArcStr,
    pub host: ArcStr,
    pub attributes: u32,
    pub shape: Arc<Shape>,
}

/// The fields of a step that are mostly the same on all hosts.
#[derive(Clone, Eq, Message)]
pub struct Shape {
    #[prost(string, tag = "2")]
    pub resource: String,
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(bool, tag = "5")]
    pub in_inventory: bool,
    #[prost(string, tag = "6")]
    pub item: String,
    #[prost(string, repeated, tag = "8")]
    pub sensitive: Vec<String>,
    #[prost(message, optional, tag = "9")]
    pub sudo: Option<Sudo>,
    #[prost(string, tag = "10")]
    pub out_of_sync: String,
    #[prost(string, tag = "11")]
    pub host_id: String,
    #[prost(string, tag = "12")]
    pub patch: String,
}

impl Shape {
    /// An empty text is left out, since `memcmp` is very slow with its dangling pointer where there is AVX-512.
    fn key(&self) -> impl Eq + Hash {
        let Self {
            resource,
            kind,
            in_inventory,
            item,
            sensitive,
            sudo,
            out_of_sync,
            host_id,
            patch,
        } = self;
        let texts = [resource, kind, item, out_of_sync, host_id, patch];
        let texts = texts.map(|text| (!text.is_empty()).then_some(text));
        (texts, in_inventory, sensitive, sudo)
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// Makes steps share their equal parts.
#[derive(Default)]
pub struct Shapes(HashSet<Arc<Shape>>);

impl Shapes {
    pub fn share(&mut self, step: &mut Step) {
        // A patch is one host's own, and may be long.
        if step.patch.is_empty() {
            step.shape = self.0.get_or_insert_with(&step.shape, Arc::clone).clone();
        }
    }

    pub fn share_in(&mut self, job: &mut Job) {
        let mut host = ArcStr::new();
        for step in &mut job.steps {
            self.share(step);
            if step.host == host {
                step.host = host;
            }
            host = step.host.clone();
        }
        job.steps.shrink_to_fit();
    }
}

impl Step {
    pub fn new(address: impl Into<ArcStr>, host: impl Into<ArcStr>, shape: Shape) -> Self {
        Self {
            address: address.into(),
            host: host.into(),
            attributes: 0,
            shape: Arc::new(shape),
        }
    }

    /// One of which only the kind is known.
    pub fn of_kind(kind: impl Into<String>) -> Self {
        Self::new(
            "",
            "",
            Shape {
                kind: kind.into(),
                ..Shape::default()
            },
        )
    }
}

impl Default for Step {
    fn default() -> Self {
        Self {
            address: ArcStr::new(),
            host: ArcStr::new(),
            attributes: 0,
            shape: NO_SHAPE.clone(),
        }
    }
}

impl Deref for Step {
    type Target = Shape;

    fn deref(&self) -> &Shape {
        &self.shape
    }
}

/// A change gives the step a shape of its own.
impl DerefMut for Step {
    fn deref_mut(&mut self) -> &mut Shape {
        Arc::make_mut(&mut self.shape)
    }
}

impl Message for Step {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        for (tag, text) in [(ADDRESS, &self.address), (HOST, &self.host)] {
            encoding::encode_key(tag, WireType::LengthDelimited, buffer);
            encoding::encode_varint(text.len() as u64, buffer);
            buffer.put_slice(text.as_bytes());
        }
        encoding::uint32::encode(ATTRIBUTES, &self.attributes, buffer);
        self.shape.encode_raw(buffer);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let field = match tag {
            ADDRESS => &mut self.address,
            HOST => &mut self.host,
            ATTRIBUTES => {
                return encoding::uint32::merge(wire_type, &mut self.attributes, buffer, context);
            }
            _ => return Shape::merge_field(self, tag, wire_type, buffer, context),
        };
        let mut text = String::new();
        encoding::string::merge(wire_type, &mut text, buffer, context)?;
        *field = text.into();
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        let of_text = |tag, text: &str| {
            encoding::key_len(tag) + prost::length_delimiter_len(text.len()) + text.len()
        };
        of_text(ADDRESS, &self.address)
            + of_text(HOST, &self.host)
            + encoding::uint32::encoded_len(ATTRIBUTES, &self.attributes)
            + self.shape.encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(host: &str) -> Step {
        let shape = Shape {
            resource: "a.b".into(),
            sensitive: vec!["c".into()],
            ..Shape::default()
        };
        Step {
            attributes: 300,
            ..Step::new("x".repeat(200), host, shape)
        }
    }

    #[test]
    fn it_comes_back_from_the_wire() {
        for step in [step("wëb1"), Step::default()] {
            let bytes = step.encode_to_vec();
            assert_eq!(bytes.len(), step.encoded_len());
            assert_eq!(Step::decode(&bytes[..]).unwrap(), step);
        }
    }

    #[test]
    fn a_change_to_a_shared_shape_is_one_steps_alone() {
        let mut job = Job {
            steps: vec![step("web1"), step("web1"), step("web2")],
            ..Job::default()
        };
        let before = job.clone();
        Shapes::default().share_in(&mut job);
        assert_eq!(job, before);
        assert!(Arc::ptr_eq(&job.steps[0].shape, &job.steps[2].shape));
        job.steps[0].sensitive.clear();
        assert_eq!(job.steps[1..], before.steps[1..]);
    }
}
