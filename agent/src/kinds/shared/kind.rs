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
    pub needs: fn(Stored<'_>) -> Option<Permission>,
    /// The HTTP request that `read` wants the response to.
    pub request: fn(Stored<'_>) -> Read<Option<Request>>,
}

/// What the tests run a kind against.
#[cfg_attr(not(test), expect(dead_code))]
pub(crate) enum Tested {
    Real(&'static str),
    Partly {
        real: &'static str,
        recorded: &'static str,
    },
    Recorded(&'static str),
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
        needs: |_| None,
        request: |_| Ok(None),
    };
}
