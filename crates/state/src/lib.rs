//! From a state file to a manifest: the selected host steps, with their routes resolved.

mod address;
pub mod baseline;
mod compile;
mod edit;
mod encryption;
mod file;

mod instance;
mod outline;
mod recorded;
mod route;
mod rule;
mod selection;
mod source;
mod ssh_config;

pub use compile::{Compiled, SshConfigs, compile};
pub use edit::Edit;
pub use encryption::Cipher;
pub use file::{Identity, StateError, StateFile};

pub use instance::{Instance, Name, Stored};
pub use recorded::is_out_of_sync;
pub use rule::Rule;
pub use selection::{Selection, Target};
pub use source::{Environment, Locked, Locking, Source, http_agent};

fn random_uuid() -> String {
    uuid::Builder::from_random_bytes(muster_link::random_bytes())
        .into_uuid()
        .to_string()
}
