//! Disks, volumes, file systems, mounts and swap.

mod device;
mod filesystem;
mod lvm;
mod lvm_logical_volume;
mod lvm_volume_group;
mod mount;
mod partition;
mod swap;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    filesystem::KIND,
    lvm_logical_volume::KIND,
    lvm_volume_group::KIND,
    mount::KIND,
    partition::KIND,
    swap::KIND,
];
