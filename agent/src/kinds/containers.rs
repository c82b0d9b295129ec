//! Containers, and what they are made of.

mod compose_project;
mod container;
mod container_image;
mod container_network;
mod container_volume;
mod engine;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    compose_project::KIND,
    container::KIND,
    container_image::KIND,
    container_network::KIND,
    container_volume::KIND,
];
