//! What each kind of step declares about itself.

use super::observed::Refreshed;
use super::stored::Stored;
use crate::policy::Permission;
use crate::probe::http::Request;
use crate::probe::{Facts, Read};

/// Only the test that writes the manual uses `reads` and `tested`.
#[cfg_attr(not(test), expect(dead_code))]
pub(crate) struct Kind {
    pub name: &'static str,
    /// Every attribute that muster knows the meaning of is in one of these two.
    pub attributes: &'static [&'static str],
    pub shared_attributes: &'static [&'static str],
    pub reads: &'static str,
    pub tested: Tested,
    pub read: fn(Stored<'_>, &Facts) -> Read<Refreshed>,
    /// Whether any user of a host can learn what `read` reports, apart from the sources that it notes.
    pub is_public: bool,
    /// What the agent must allow before the step is read.
    pub needs: fn(Stored<'_>) -> Vec<Permission>,
    /// The HTTP request that `read` wants the response to.
    pub request: fn(Stored<'_>) -> Read<Option<Request>>,
    /// The attribute that names a file of the agent's own machine, whose hash `read` wants.
    pub fetched_copy: Option<&'static str>,
}

/// What the tests run a kind against. A stand-in is text that was typed in the form of a tool's.
#[cfg_attr(not(test), expect(dead_code))]
pub(crate) enum Tested {
    Real(&'static str),
    Partly {
        real: &'static str,
        stand_in: &'static str,
    },
    StandIn(&'static str),
}

impl Kind {
    /// A kind that reads nothing, and what other kinds start from.
    pub(crate) const DEFAULT: Self = Self {
        name: "",
        attributes: &[],
        shared_attributes: &[],
        reads: "Nothing; the login must work",
        tested: Tested::Real("OpenSSH"),
        read: |_, _| Ok(Refreshed::from([])),
        is_public: false,
        needs: |_| Vec::new(),
        request: |_| Ok(None),
        fetched_copy: None,
    };
}
