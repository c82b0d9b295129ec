//! Which host each step is on. The whole state decides, so that a host's name does not depend on the selection.

mod inventory;
mod routed;

use std::sync::Arc;

use muster_proto::Shape;

use super::blocks::SshBlocks;
use crate::Instance;

#[derive(Clone)]
pub(super) enum Host<'a> {
    /// From the key of a circuit's step.
    Inventory { name: &'a str, item: &'a str },
    /// A hand-written resource has only its `ssh` block.
    Routed(Arc<routed::Identity>),
}

/// One for each instance. Only steps have a host.
pub(super) fn identify<'a>(
    instances: &[Instance<'a>],
    lineage: &str,
    blocks: &mut SshBlocks,
) -> Vec<Option<Host<'a>>> {
    let mut hosts = inventory::hosts(instances, blocks);
    routed::add_hosts(instances, &mut hosts, lineage, blocks);
    hosts
}

impl Host<'_> {
    pub(super) fn name_and_item(&self) -> (&str, &str) {
        match self {
            Self::Inventory { name, item } => (name, item),
            Self::Routed(identity) => (&identity.name, ""),
        }
    }

    /// That of a step on this host, of which nothing else is known yet.
    pub(super) fn shape(&self) -> Shape {
        match self {
            Self::Inventory { item, .. } => Shape {
                item: (*item).to_owned(),
                in_inventory: true,
                ..Shape::default()
            },
            Self::Routed(identity) => Shape {
                host_id: identity.id.clone(),
                ..Shape::default()
            },
        }
    }
}
