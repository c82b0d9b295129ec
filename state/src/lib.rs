//! From a state file to a manifest: the selected host steps, with their routes resolved.

mod address;
pub mod baseline;
mod compile;
mod file;
mod host_pattern;
mod recorded;
mod route;
mod rule;
mod selection;
mod ssh_config;

pub use compile::{Compiled, compile};
pub use file::{StateError, StateFile};
pub use host_pattern::HostPattern;
pub use rule::Rule;
pub use selection::{Selection, Target};
