//! From a state file to a manifest: the selected host steps, with their routes resolved.

mod address;
mod compile;
mod file;
mod host_pattern;
mod recorded;
mod route;
mod selection;
mod ssh_config;

pub use compile::{Compiled, compile};
pub use file::{StateError, StateFile};
pub use host_pattern::HostPattern;
pub use selection::{Selection, Target};
