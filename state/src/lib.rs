//! From a state file to a manifest: the selected host steps, with their routes resolved.

mod address;
pub mod baseline;
mod compile;
mod edit;
mod encryption;
mod file;
mod host_pattern;
mod instance;
mod recorded;
mod route;
mod rule;
mod selection;
mod source;
mod ssh_config;

pub use compile::{Compiled, SshConfigs, compile, compile_with};
pub use edit::Edit;
pub use encryption::Cipher;
pub use file::{Identity, StateError, StateFile};
pub use host_pattern::HostPattern;
pub use instance::{Instance, Name, Stored};
pub use rule::Rule;
pub use selection::{Selection, Target};
pub use source::{Environment, Locked, Locking, Source, http_agent};

/// Whether the observations among a step's attributes disagree with its settings.
pub fn is_out_of_sync(kind: &str, attributes: &muster_proto::Attributes) -> bool {
    recorded::out_of_sync(kind, attributes).is_some()
}
