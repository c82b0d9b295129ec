//! Drift as data. Reports, plans, history, alerts and the page derive from these types, and only print them.
//!
//! [`Outcomes::assemble`] joins a manifest with its results. Each step's [`Outcome`] has a [`Difference`] for
//! each [`Subject`] that drifted, and equal differences on any number of hosts are one [`Cause`].
//! Nothing here does I/O or reads a clock.

mod brought;
pub mod catalogue;
mod cause;
mod choice;
pub mod collection;
mod comparison;
mod conclusion;
pub mod contents;
mod delta;
mod diff;
mod difference;
pub mod evidence;
#[cfg(test)]
mod example;
mod fingerprint;
mod host_pattern;
mod identity;
pub mod kinds;
mod lines;
pub mod name;
mod outcome;
mod privacy;
mod redaction;
pub mod scope;
mod sensitivity;
mod severity;
mod stored;
mod structure;
mod subject;
#[cfg(test)]
mod tests;
mod value;
mod variant;
pub mod waiver;
pub mod words;

pub use brought::{Brought, Held};
pub use cause::Cause;
pub use choice::{Candidate, Choice};
pub use conclusion::{Conclusion, Excuses, HostAllowance, Tolerance};
pub use delta::{Delta, Element};
pub use diff::diff_lines;
pub use difference::Difference;
pub use fingerprint::Fingerprint;
pub use host_pattern::{Groups, HostPattern};
pub use identity::{CauseId, Digest, change_digest};
pub use lines::{Line, LineKind};
pub use outcome::{Counts, Gap, HostId, Outcome, Outcomes, PossiblePeers, Refreshed};
pub use privacy::{Audience, PublicResults, public_manifest};
pub use redaction::{REDACTED, Redactor, secret_digest};
pub use sensitivity::Sensitivity;
pub use subject::{Subject, SubjectFilter, SubjectPattern, fixed_start, unit_name};
pub use value::{AttributeChange, Finding, Value};
pub use variant::{Variant, variants};
