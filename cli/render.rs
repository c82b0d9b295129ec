//! What the commands print.

pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod terminal;
