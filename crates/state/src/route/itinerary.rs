//! How a host is reached, and what decided each setting.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use muster_proto::{Endpoint, Login, Sudo};

/// The origin of a setting that nothing sets.
pub(super) const DEFAULT: &str = "the default";

pub struct Itinerary {
    /// In dialling order, so the target is the last.
    pub hops: Vec<Hop>,
    /// It leads to the first hop.
    pub proxy_command: Vec<String>,
    /// How long the host has to answer.
    pub window: Duration,
    pub sudo: Option<Sudo>,
}

#[derive(Default)]
pub struct Hop {
    pub endpoint: Endpoint,
    pub settings: Vec<Setting>,
    /// Options that ssh would heed, and that make no difference to where or as whom it logs in.
    pub unused: Vec<Setting>,
}

pub struct Setting {
    /// As ssh_config spells it, if it has such an option.
    pub name: &'static str,
    pub value: String,
    pub origin: String,
}

/// A file's line, or a place that is only described.
#[derive(Clone)]
pub(super) struct Origin {
    pub place: Rc<str>,
    pub line: Option<usize>,
}

impl Itinerary {
    pub fn login(&self) -> Login {
        let mut jump_hosts = Vec::from_iter(self.hops.iter().map(|hop| hop.endpoint.clone()));
        Login {
            target: jump_hosts.pop(),
            jump_hosts,
            proxy_command: self.proxy_command.clone(),
        }
    }
}

impl Hop {
    /// Notes a setting, and gives its value back.
    pub(super) fn note<T: ToString>(
        &mut self,
        name: &'static str,
        value: T,
        origin: impl ToString,
    ) -> T {
        let setting = Setting::new(name, value.to_string(), origin);
        self.settings.push(setting);
        value
    }
}

impl Setting {
    /// The names of those that `--identity` replaces.
    pub const KEYS: &[&str] = &[
        "IdentityFile",
        "IdentitiesOnly",
        "CertificateFile",
        "IdentityAgent",
    ];
    /// The same for `--known-hosts`.
    pub const KNOWN_HOSTS: &[&str] = &["UserKnownHostsFile", "GlobalKnownHostsFile"];

    pub(super) fn new(name: &'static str, value: impl ToString, origin: impl ToString) -> Self {
        Self {
            name,
            value: value.to_string(),
            origin: origin.to_string(),
        }
    }
}

impl From<&str> for Origin {
    fn from(place: &str) -> Self {
        Self {
            place: place.into(),
            line: None,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{} line {line}", self.place),
            None => f.write_str(&self.place),
        }
    }
}
