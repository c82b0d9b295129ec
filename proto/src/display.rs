//! How contract types are named to people.

use std::fmt;

use crate::{
    ChangeKind, DriftStatus, Endpoint, HostVerdict, LineTone, LogSource, Reason, Role, RunPhase,
    Severity, Step, Tie, Trigger, WaiverStatus,
};

/// `host:port`, with an IPv6 address in brackets.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// An enum's names without their prefix and in lower case, such as `host_key`.
macro_rules! display_in_lower_case {
    ($($name:ty: $prefix:literal),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.as_str_name().trim_start_matches($prefix).to_ascii_lowercase())
            }
        }
    )*};
}

display_in_lower_case!(Reason: "REASON_", Role: "ROLE_", RunPhase: "RUN_PHASE_", Trigger: "TRIGGER_");
display_in_lower_case!(DriftStatus: "DRIFT_STATUS_", HostVerdict: "HOST_VERDICT_", LineTone: "LINE_TONE_");
display_in_lower_case!(WaiverStatus: "WAIVER_STATUS_", ChangeKind: "CHANGE_KIND_", Severity: "SEVERITY_");
display_in_lower_case!(LogSource: "LOG_SOURCE_", Tie: "TIE_");

impl Step {
    /// What to call its host. A malformed step may name none.
    pub fn host_name(&self) -> &str {
        if self.host.is_empty() {
            &self.address
        } else {
            &self.host
        }
    }

    /// An address that stands for this step on many hosts.
    pub fn shared_address(&self) -> String {
        match self.item.as_str() {
            "" => format!("{}[*]", self.resource),
            item => format!("{}[\"*/{item}\"]", self.resource),
        }
    }
}
