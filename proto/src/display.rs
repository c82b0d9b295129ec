//! How contract types are named to people.

use std::fmt;

use crate::{
    CauseRecord, DriftStatus, Endpoint, HostVerdict, LineTone, Reason, Role, RunPhase, Step,
    Trigger, WaiverStatus,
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
display_in_lower_case!(WaiverStatus: "WAIVER_STATUS_");

impl Reason {
    pub fn title(self) -> &'static str {
        match self {
            // Conn3x's words, which alerts may match on.
            Self::Unreachable => "Host not reachable during refresh",
            Self::HostKey => "Host key not trusted",
            Self::Login => "Login failed",
            Self::Dns => "Host name not found",
            Self::Forwarding => "Jump host does not forward",
            Self::Sudo => "sudo failed",
            Self::Settings => "Settings cannot be used",
            Self::ReadFailed => "Step could not be read",
            Self::TimedOut => "Read timed out",
            Self::Unsupported => "Step not supported",
            Self::NotPermitted => "Read not permitted",
            Self::NoAgent => "No agent for these hosts",
            Self::Ambiguous => "Several zones cover these hosts",
            Self::Cancelled => "Run stopped",
        }
    }

    /// Whose fault it is, which is where to look first.
    pub fn fault(self) -> &'static str {
        match self {
            Self::Unreachable | Self::Dns | Self::Forwarding => "host or network",
            Self::HostKey | Self::Login | Self::Sudo => "access",
            Self::ReadFailed | Self::TimedOut => "host",
            Self::Settings | Self::NotPermitted | Self::NoAgent => "agent",
            Self::Ambiguous => "placement",
            Self::Unsupported | Self::Cancelled => "muster",
        }
    }
}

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

impl CauseRecord {
    /// Such as `/etc/motd changed`.
    pub fn headline(&self) -> String {
        let subject = if self.subject.is_empty() {
            &self.step
        } else {
            &self.subject
        };
        format!(
            "{subject} {}",
            if self.is_gone { "gone" } else { "changed" }
        )
    }
}
