//! The gRPC contract, and the few helpers that every side of it needs.

pub mod address;
mod display;
mod history;
mod manifest;
mod proxy;
mod results;
mod scope;

#[allow(clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("muster.v1");
}

pub use generated::*;

/// Goes up when a release can no longer work with the ones before it. The Raft service's name ends in it.
pub const PROTOCOL: u32 = 2;

/// The contract, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest gRPC message that either side accepts: one host's steps, or its result.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// What is shown in place of a value that state marks sensitive.
pub const REDACTED: &str = "(sensitive)";

/// A step's stored attributes. An absent key means an older writer; null means unset.
pub type Attributes = serde_json::Map<String, serde_json::Value>;

impl Step {
    /// Details quote addresses, paths, names and tools' messages, but never a file's content.
    pub fn withhold_secrets(&self, unread: &mut Unread) {
        let is_quotable = |name: &String| {
            !matches!(name.as_str(), "content" | "sha256") && !is_never_quoted(name)
        };
        let could_reveal = match unread.reason() {
            Reason::Cancelled | Reason::Unsupported => false,
            Reason::ReadFailed | Reason::TimedOut => self.sensitive.iter().any(is_quotable),
            _ => self.is_sensitive("ssh"),
        };
        if could_reveal {
            unread.detail =
                "The details are withheld, since state marks the step's settings sensitive.".into();
        }
    }

    /// Findings quote a step's settings and what stands in their place on the host.
    pub fn may_show_findings(&self) -> bool {
        self.sensitive
            .iter()
            .all(|name| name == "ssh" || is_never_quoted(name))
    }

    /// Whether `attribute` is marked sensitive, or would give away one that is.
    pub fn is_sensitive(&self, attribute: &str) -> bool {
        let marked = |name: &str| self.sensitive.iter().any(|marked| marked == name);
        match attribute {
            _ if is_never_quoted(attribute) => true,
            "state" | "changes" | "program_sha256" if self.kind == "conn3x_script" => {
                marked(attribute) || marked("args") || marked("program")
            }
            "content" | "sha256" | "source_sha256" => {
                marked("content") || marked("sha256") || marked("source_sha256")
            }
            "installed_version" | "latest_version" => marked(attribute) || marked("version"),
            _ => marked(attribute),
        }
    }
}

/// Attributes that are secret whatever a state marks, so that no detail or finding has them.
fn is_never_quoted(attribute: &str) -> bool {
    matches!(
        attribute,
        "content_hmac" | "password_hmac" | "env" | "response"
    )
}
