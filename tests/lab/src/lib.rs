//! Real SSH hosts on one machine.
//!
//! A [`Lab`] is a set of fresh network, mount and pid namespaces. Nothing in it can reach another
//! machine, and all of it ends when the lab is dropped or the test is killed. It needs root.

mod cluster;
mod lab;
mod machine;
mod network;
mod process;
mod run;
pub mod schema;
pub mod state;
mod system;
pub mod tables;

pub use cluster::{Cluster, Service};
pub use lab::{Dead, Lab};
pub use machine::{Machine, MachineBuilder};
pub use network::Network;
pub use process::{Process, eventually, output_of};
pub use run::Run;
pub use state::{Host, State};
