//! What the checks of a project have found, and what is worth telling of it.

mod abridged;
pub(crate) mod accept;
mod advance;
pub mod alerts;
pub(crate) mod approvals;
mod cache;
mod causes;
pub(crate) mod changes;
mod earlier;
pub mod events;
mod evidence;
pub(crate) mod hosts;
pub(crate) mod journal;
pub mod json;
mod parts;
mod recheck;
pub mod report;
mod retention;
pub(crate) mod revision;
mod settle;
#[cfg(test)]
mod tests;
pub mod view;
pub mod windows;

pub(crate) use abridged::Abridged;
pub(crate) use advance::{Reading, Recorded, advance};
pub(crate) use cache::{Histories, Opened};
pub(crate) use recheck::{narrow, narrow_to};

/// Of one line or message that is kept.
const MAX_TEXT_CHARS: usize = 500;
