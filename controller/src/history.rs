//! What the checks of a project have found, and what is worth telling of it.

mod advance;
pub mod alerts;
mod cache;
mod causes;
mod evidence;
pub mod json;
mod recheck;
mod retention;
#[cfg(test)]
mod tests;
pub mod view;

pub(crate) use advance::{Reading, advance};
pub(crate) use cache::Histories;
pub(crate) use recheck::narrow;

/// Of one line or message that is kept.
const MAX_TEXT_CHARS: usize = 500;
