//! The files whose content some step keeps secret. No other step on that host may show it.

use std::collections::{HashMap, HashSet};

use muster_drift::kinds;
use muster_proto::Attributes;
use rayon::prelude::*;

use super::blocks::{SshBlock, SshBlocks};
use super::hosts::Host;
use crate::Instance;

/// By normalised path, the names and the addresses of the hosts where it is secret.
#[derive(Default)]
pub(super) struct SecretFiles(HashMap<String, HashSet<String>>);

impl SecretFiles {
    pub(super) fn of<'a>(
        instances: &[Instance<'a>],
        hosts: &[Option<Host<'a>>],
        blocks: &mut SshBlocks,
    ) -> Self {
        let keepers: Vec<_> = instances
            .par_iter()
            .zip(hosts)
            .filter_map(|(instance, host)| {
                Some((instance, host.as_ref()?, kept_secret_by(instance)))
            })
            .filter(|(_, _, paths)| !paths.is_empty())
            .collect();
        let mut files = Self::default();
        for (instance, host, paths) in keepers {
            let block = blocks.of(instance);
            for path in paths {
                files
                    .0
                    .entry(path)
                    .or_default()
                    .extend(aliases(host, &block).map(str::to_owned));
            }
        }
        files
    }

    /// Those of a step's files that are secret on any host.
    pub(super) fn among(&self, kind: &str, stored: &Attributes) -> Vec<String> {
        let mut paths = files(kind, stored);
        paths.retain(|path| self.0.contains_key(path));
        paths
    }

    pub(super) fn is_secret(&self, path: &str, host: &Host<'_>, block: &SshBlock) -> bool {
        let hosts = self.0.get(path);
        hosts.is_some_and(|hosts| aliases(host, block).any(|alias| hosts.contains(alias)))
    }
}

fn aliases<'a>(host: &'a Host<'_>, block: &'a SshBlock) -> impl Iterator<Item = &'a str> {
    let address = block.destination.as_ref().map(|it| it.address.as_str());
    [host.name_and_item().0].into_iter().chain(address)
}

fn kept_secret_by(instance: &Instance<'_>) -> Vec<String> {
    let kind = &instance.resource.kind;
    let mut paths = Vec::from_iter(
        instance
            .object
            .traits
            .write_only_path
            .as_deref()
            .map(normalise),
    );
    if instance.object.traits.marks.cover_a_value {
        let stored = instance.stored();
        if stored
            .sensitive
            .iter()
            .any(|name| kinds::is_in_files(kind, name))
        {
            paths.extend(files(kind, &stored.attributes));
        }
    }
    paths
}

fn files(kind: &str, stored: &Attributes) -> Vec<String> {
    kinds::files(kind, stored)
        .iter()
        .map(|path| normalise(path))
        .collect()
}

/// By its text alone: the state does not say where a host's links lead.
fn normalise(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
