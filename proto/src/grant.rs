//! The roles of users, and the projects that they cover.

use std::fmt;

use crate::{Grant, Role};

impl Role {
    /// Each may do all that those before it may.
    pub const USERS: [Self; 4] = [Self::Viewer, Self::Runner, Self::Operator, Self::Admin];

    /// Whether a person or a program logs in with it.
    pub fn is_of_user(self) -> bool {
        self == Self::Events || self.rank().is_some()
    }

    /// Its place among the roles of users. None for those of machines.
    pub fn rank(self) -> Option<usize> {
        Self::USERS.iter().position(|role| *role == self)
    }
}

impl Grant {
    /// Such as `viewer; operator of web, db`.
    pub fn list(grants: &[Self]) -> String {
        match grants {
            [] => "no role".into(),
            _ => Vec::from_iter(grants.iter().map(Self::to_string)).join("; "),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.projects.as_slice() {
            [] => write!(f, "{}", self.role()),
            projects => write!(f, "{} of {}", self.role(), projects.join(", ")),
        }
    }
}
