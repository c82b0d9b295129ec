//! From a state file to a manifest: the selected host steps, with their routes resolved.

mod address;
mod compile;
mod configuration;
mod edit;
mod encryption;
mod environment;
mod error;
mod file;
pub mod http;
mod instance;
mod marks;
mod outline;
mod recorded;
mod route;
mod rule;
mod selection;
mod source;
mod text;
mod workspace;

use ring::rand::{SecureRandom, SystemRandom};

pub use address::instance_address;
pub use compile::{Compiled, compile, itineraries, require_steps};
pub use configuration::{configuration_files, parse_hcl};
pub use edit::Edit;
pub use encryption::Cipher;
pub use environment::Environment;
pub use error::StateError;
pub use file::{Identity, StateFile};
pub use instance::{Instance, Name, Stored};
pub use recorded::is_out_of_sync;
pub use route::{BaselineBlock, Hop, Itinerary, Route, Routes, Setting, SshConfigs, openssh};
pub use rule::Rule;
pub use selection::{Candidate, Chosen, Names, Selection, Target};
pub use source::{Locked, Locking, Source, command_output};
pub use workspace::Workspace;

/// The id of a lock, or the lineage of a new state.
pub fn random_uuid() -> String {
    uuid::Builder::from_random_bytes(random_bytes())
        .into_uuid()
        .to_string()
}

fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .expect("the system gives random numbers");
    bytes
}
