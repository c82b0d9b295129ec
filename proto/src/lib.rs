//! The gRPC contract, and the few helpers that every side of it needs.

pub mod address;
mod batch;
mod display;
mod grant;
mod history;
mod manifest;
mod packed;
mod proxy;
mod results;
mod scope;
mod step;

#[allow(clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("muster.v1");
}

pub use arcstr::ArcStr;
pub use batch::batches;
pub use generated::*;
pub use manifest::apply_patch;
pub use packed::PackedManifest;
pub use step::{Shape, Shapes, Step};

/// Goes up when a release can no longer work with the ones before it. The Raft service's name ends in it.
pub const PROTOCOL: u32 = 2;

/// The contract, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest gRPC message that either side accepts: one host's steps, or its result.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The same for calls that carry no state or results, some of which anyone may make.
pub const MAX_SMALL_MESSAGE_BYTES: usize = 64 << 10;

/// A step's stored attributes. An absent key means an older writer; null means unset.
pub type Attributes = serde_json::Map<String, serde_json::Value>;
