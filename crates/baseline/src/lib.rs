//! Baselines: what hosts were like when they were recorded, and every change to that since.
//!
//! A [`Baseline`] is a table of hosts. Each has a record for each entry of the watch file, whose elements are in
//! objects that like hosts share. An [`Update`] records hosts, [`compile`] turns a baseline into a run, and
//! [`Baseline::accept`] writes reviewed differences back. On disk it sits in a state.

mod accept;
mod amend;
mod compare;
mod compile;
mod entry;
mod format;
mod inventory;
mod log;
mod model;
mod objects;
mod peers;
mod recorded;
mod update;
mod watch;

pub use accept::Accepted;
pub use amend::{Amendment, found_fields, found_values};
pub use compare::{Comparison, Deviation, Outlier};
pub use compile::{compile, itineraries};
pub use entry::holds;
pub use format::is_baseline;
pub use inventory::{AnsibleConfig, Defaults, Detached, Inventory, InventorySource};
pub use log::{Action, Author, LogChange, LogEntry, parse_reason};
pub use model::{Baseline, LoginFlags};
pub use recorded::{recorded_file, times_recorded};
pub use update::{Summary, Turnover, Update};
pub use watch::Watch;
