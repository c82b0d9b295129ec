//! The controller: it hands a run's jobs to agents, records their results, and checks projects.

pub mod access;
mod api;
pub mod history;
mod node;
mod projects;
mod runs;
mod store;

#[allow(clippy::large_enum_variant, unreachable_pub)]
mod wire {
    tonic::include_proto!("muster.ledger.v1");
}

pub use access::provider::{GroupRole, Provider, ProviderSettings};
pub use api::grpc::events::EventLine;
pub use api::web::{ApiResponse, Protection, Site};
pub use node::{Settings, Start, in_process, serve, simulation};
pub use projects::{InvalidSetting, check_project, check_size};
