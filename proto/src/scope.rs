//! What a scope covers. The controller places hosts by it, and the agent holds itself to it.

use std::net::IpAddr;

use ipnet::IpNet;
use wildmatch::WildMatch;

use crate::address::split_port;
use crate::{Endpoint, Scope};

impl Scope {
    /// Refuses entries that could never match, such as a mistyped range.
    pub fn validate(&self) -> Result<(), String> {
        let is_name = |text: &str| {
            !text.is_empty()
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-*?".contains(c))
        };
        let looks_numeric = |text: &str| {
            text.contains('.')
                && text
                    .chars()
                    .all(|c| c.is_ascii_digit() || ".*?".contains(c))
        };
        if let Some(bad) = self
            .networks
            .iter()
            .find(|it| network(it).is_none() && (!is_name(it) || looks_numeric(it)))
        {
            return Err(format!(
                "`{bad}` is neither a range such as 10.0.0.0/16 nor a name pattern such as *.eu.internal"
            ));
        }
        match self
            .via
            .iter()
            .find(|it| !is_name(&it.replace([':', '[', ']'], "")))
        {
            Some(bad) => Err(format!(
                "`{bad}` is not a jump host of the form HOST or HOST:PORT"
            )),
            None => Ok(()),
        }
    }

    pub fn is_unlimited(&self) -> bool {
        self.networks.is_empty() && self.via.is_empty()
    }

    /// The entry of `via` that names this jump host.
    pub fn fronts(&self, jump_host: &Endpoint) -> Option<&str> {
        self.via
            .iter()
            .map(String::as_str)
            .find(|entry| jump_host.is_named_by(entry))
    }

    /// Whether a jump host, given as `HOST` or `HOST:PORT`, is one that this scope covers.
    pub fn includes_jump_host(&self, entry: &str) -> bool {
        let (host, _) = split_port(entry);
        self.via
            .iter()
            .any(|via| matches_name(split_port(via).0, host))
            || self.dials(host).is_some()
    }

    /// The most specific entry that covers `host`, and how specific it is. No name is resolved.
    pub fn dials(&self, host: &str) -> Option<(usize, &str)> {
        let address = host
            .parse::<IpAddr>()
            .ok()
            .map(|address| address.to_canonical());
        let specificity = |entry: &str| match (address, network(entry)) {
            (Some(address), Some(range)) => range
                .contains(&address)
                .then_some(range.prefix_len().into()),
            (None, None) => matches_name(entry, host)
                .then(|| entry.chars().filter(|c| !"*?".contains(*c)).count()),
            _ => None,
        };
        let matches = self
            .networks
            .iter()
            .filter_map(|entry| Some((specificity(entry)? + 1, entry.as_str())));
        matches
            .max()
            .or(self.is_unlimited().then_some((0, "any address")))
    }
}

impl Endpoint {
    /// Whether `entry`, a `HOST` or `HOST:PORT` that may have wildcards, names this server.
    pub fn is_named_by(&self, entry: &str) -> bool {
        matches_name(entry, &self.host) || matches_name(entry, &self.to_string())
    }
}

fn network(entry: &str) -> Option<IpNet> {
    entry
        .parse()
        .ok()
        .or_else(|| entry.parse::<IpAddr>().ok().map(IpNet::from))
}

fn matches_name(pattern: &str, name: &str) -> bool {
    WildMatch::new(&pattern.to_ascii_lowercase())
        .matches(name.to_ascii_lowercase().trim_end_matches('.'))
}
