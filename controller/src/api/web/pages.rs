//! The pages. maud escapes every value, and `shown` spells out what a browser would hide or obey.

pub(super) mod causes;
pub(super) mod checks;
pub(super) mod cluster;
pub(super) mod find;
mod forms;
pub(super) mod hosts;
pub(super) mod layout;
pub(super) mod live;
mod map;
pub(super) mod outliers;
pub(super) mod overview;
mod parts;
pub(super) mod report;
mod trend;
mod urgent;
