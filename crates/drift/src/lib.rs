//! Drift as data. Reports, plans, history, alerts and the page derive from these types, and only print them.
//!
//! [`Outcomes::assemble`] joins a manifest with its results. Each step's [`Outcome`] has a [`Difference`] for
//! each [`Subject`] that drifted, and equal differences on any number of hosts are one [`Cause`].
//! Nothing here does I/O or reads a clock.

mod cause;
mod collection;
mod comparison;
mod conclusion;
pub mod contents;
mod delta;
mod diff;
#[cfg(test)]
mod example;
mod fingerprint;
mod host_pattern;
mod identity;
pub mod kinds;
mod lines;
mod outcome;
mod redaction;
mod severity;
mod subject;
#[cfg(test)]
mod tests;
pub mod waiver;
pub mod words;

pub use cause::{Cause, Variant, variants};
pub use collection::{patch, stored_element};
pub use conclusion::{Conclusion, Excuses, HostAllowance, Tolerance};
pub use delta::{AttributeChange, Delta, Element, Finding, Value};
pub use diff::diff_lines;
pub use fingerprint::Fingerprint;
pub use host_pattern::HostPattern;
pub use identity::{CauseId, Digest, change_digest};
pub use lines::{Line, LineKind};
pub use outcome::{Counts, Difference, Gap, HostId, Outcome, Outcomes, Refreshed};
pub use redaction::{REDACTED, Redactor, Sensitivity, secret_digest};
pub use subject::{Subject, SubjectFilter, SubjectPattern};
