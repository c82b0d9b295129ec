//! The flags that several commands share, and the settings that they resolve to.

mod access;
pub(crate) mod input;
mod inventory;
mod output;
mod reading;
pub(crate) mod service;
mod time;

pub(crate) use access::{Access, Holder};
pub(crate) use inventory::{Expected, InventoryFlags};
pub(crate) use output::Output;
pub(crate) use reading::{DEFAULT_PARALLELISM, Reading, Remote};
pub(crate) use time::{parse_seconds, parse_seconds_or_zero};
