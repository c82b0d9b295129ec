//! How contract types are named to people.

use std::fmt;

use crate::{Cause, Endpoint, Role, RunPhase};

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

display_in_lower_case!(Cause: "CAUSE_", Role: "ROLE_", RunPhase: "RUN_PHASE_");
