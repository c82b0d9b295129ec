//! Which attributes of a step are sensitive.

use muster_proto::Step;

use crate::kinds::{self, Kind, SECRET};

/// What a step's marks hide.
#[derive(Clone, Copy)]
pub struct Sensitivity<'a> {
    kind: &'static Kind,
    marks: &'a [String],
}

impl<'a> Sensitivity<'a> {
    pub fn of(step: &'a Step) -> Self {
        Self::new(&step.kind, &step.sensitive)
    }

    /// `marks` are the attributes that state marks sensitive, wholly or in part.
    pub fn new(kind: &str, marks: &'a [String]) -> Self {
        Self {
            kind: kinds::of(kind),
            marks,
        }
    }

    /// Whether `attribute` is sensitive, or would give away one that is.
    pub fn hides(self, attribute: &str) -> bool {
        let is_revealing = |(marked, hidden): &(&[&str], &[&str])| {
            hidden.contains(&attribute) && marked.iter().any(|name| self.is_marked(name))
        };
        match attribute {
            // It is made of the host and the step's subject.
            "id" => self.is_marked("id") || self.has_quotable_mark(),
            _ => {
                is_always_secret(attribute)
                    || self.is_marked(attribute)
                    || self.kind.reveals.iter().any(is_revealing)
            }
        }
    }

    /// Findings quote a step's settings, and what stands in their place on the host.
    pub fn shows_findings(self) -> bool {
        self.marks
            .iter()
            .all(|name| name == "ssh" || is_always_secret(name))
    }

    fn is_marked(self, attribute: &str) -> bool {
        self.marks.iter().any(|marked| marked == attribute)
    }

    /// Errors quote addresses, paths, names and tools' messages, but never a file's content.
    pub(crate) fn has_quotable_mark(self) -> bool {
        self.marks
            .iter()
            .any(|name| !matches!(name.as_str(), "content" | "sha256") && !is_always_secret(name))
    }
}

fn is_always_secret(attribute: &str) -> bool {
    SECRET.contains(&attribute) || attribute.ends_with("_wo")
}
