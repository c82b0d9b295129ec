//! Ids and names for the hosts of hand-written resources, which are known only by their routes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use muster_proto::address::unbracket;
use ring::digest::{SHA256, digest};
use serde_json::json;

use super::Host;
use crate::Instance;
use crate::compile::blocks::SshBlocks;

const ID_BYTES: usize = 16;
const SUFFIX_DIGITS: usize = 6;

pub(in crate::compile) struct Identity {
    pub id: String,
    /// No other host of the state has it.
    pub name: String,
}

struct Unnamed<'a> {
    id: String,
    first_step: &'a str,
    /// None if it has none, or state marks it sensitive.
    address: Option<Address>,
    positions: Vec<usize>,
}

struct Address {
    alias: String,
    port: String,
}

/// Gives a host to each step that has none in `hosts`.
pub(super) fn add_hosts<'a>(
    instances: &[Instance<'a>],
    hosts: &mut [Option<Host<'a>>],
    lineage: &str,
    blocks: &mut SshBlocks,
) {
    let unnamed = gather(instances, hosts, lineage, blocks);
    if unnamed.is_empty() {
        return;
    }
    let inventory_names = hosts.iter().flatten().map(|host| host.name_and_item().0);
    let names = names(&unnamed, &inventory_names.collect());
    for (host, name) in unnamed.into_iter().zip(names) {
        let identity = Arc::new(Identity { id: host.id, name });
        for position in host.positions {
            hosts[position] = Some(Host::Routed(identity.clone()));
        }
    }
}

fn gather<'a>(
    instances: &[Instance<'a>],
    hosts: &[Option<Host<'a>>],
    lineage: &str,
    blocks: &mut SshBlocks,
) -> Vec<Unnamed<'a>> {
    let mut unnamed = Vec::new();
    let mut by_destination = HashMap::new();
    for (position, instance) in instances.iter().enumerate() {
        if !instance.is_step() || hosts[position].is_some() {
            continue;
        }
        let block = blocks.of(instance);
        let Some(destination) = &block.destination else {
            // Nothing says that two such steps are on one host.
            unnamed.push(Unnamed {
                id: id(&json!([lineage, instance.address()])),
                first_step: instance.address(),
                address: None,
                positions: vec![position],
            });
            continue;
        };
        let index = *by_destination
            .entry(destination.clone())
            .or_insert_with(|| {
                unnamed.push(Unnamed {
                    id: id(&json!([
                        lineage,
                        destination.address,
                        destination.port,
                        destination.detours
                    ])),
                    first_step: instance.address(),
                    address: Some(Address {
                        alias: block.alias.clone(),
                        port: destination.port.clone(),
                    }),
                    positions: Vec::new(),
                });
                unnamed.len() - 1
            });
        unnamed[index].positions.push(position);
        if instance.object.traits.marks.cover_ssh {
            unnamed[index].address = None;
        }
    }
    unnamed
}

fn id(fields: &serde_json::Value) -> String {
    hex::encode(&digest(&SHA256, fields.to_string().as_bytes()).as_ref()[..ID_BYTES])
}

/// Each host gets the plainest of its names that no other host could have.
fn names(unnamed: &[Unnamed<'_>], inventory_names: &HashSet<&str>) -> Vec<String> {
    let choices = Vec::from_iter(unnamed.iter().map(Unnamed::possible_names));
    let mut claims: HashMap<&str, usize> = HashMap::new();
    for name in choices.iter().flatten() {
        *claims.entry(name).or_default() += 1;
    }
    let is_free =
        |name: &&String| claims[name.as_str()] == 1 && !inventory_names.contains(name.as_str());
    let choose = |(names, host): (&Vec<String>, &Unnamed<'_>)| {
        names.iter().find(is_free).unwrap_or(&host.id).clone()
    };
    choices.iter().zip(unnamed).map(choose).collect()
}

impl Unnamed<'_> {
    fn possible_names(&self) -> Vec<String> {
        let suffix = &self.id[..SUFFIX_DIGITS];
        let Some(Address { alias, port }) = &self.address else {
            return vec![
                self.first_step.to_owned(),
                format!("{}-{suffix}", self.first_step),
            ];
        };
        let bare = unbracket(alias);
        let with_port = if bare.contains(':') {
            format!("[{bare}]:{port}")
        } else {
            format!("{bare}:{port}")
        };
        vec![alias.clone(), with_port, format!("{bare}-{suffix}")]
    }
}
