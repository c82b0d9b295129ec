//! The gRPC services. Every call passes `gate` before it gets to one of them.

mod agents;
mod cluster;
mod enrolment;
pub(crate) mod gate;
mod projects;
mod runs;
mod status;

use std::sync::Arc;

use muster_proto::MAX_MESSAGE_BYTES;
use muster_proto::agents_server::AgentsServer;
use muster_proto::cluster_server::ClusterServer;
use muster_proto::enrolment_server::EnrolmentServer;
use muster_proto::projects_server::ProjectsServer;
use muster_proto::runs_server::RunsServer;
use tokio::sync::Semaphore;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::service::Routes;
use tonic::{Request, Status};

use crate::access::name;
use crate::projects::Projects;
use crate::runs::dispatcher;
use crate::store::Store;
use crate::wire::Member;

/// For calls that carry no state or results, some of which anyone may make.
const MAX_SMALL_MESSAGE_BYTES: usize = 64 << 10;
/// All projects of one file, with their waivers.
const MAX_PROJECTS_BYTES: usize = 16 << 20;
/// Manifests that are received at the same time. More wait.
const MAX_UPLOADS: usize = 8;

#[derive(Clone)]
struct Services {
    store: Arc<Store>,
    dispatcher: dispatcher::Current,
    projects: Arc<Projects>,
    certificate_lifetime_seconds: u32,
    uploads: Arc<Semaphore>,
}

pub(crate) fn routes(
    store: Arc<Store>,
    dispatcher: dispatcher::Current,
    projects: Arc<Projects>,
    certificate_lifetime_seconds: u32,
) -> Routes {
    let services = Services {
        store,
        dispatcher,
        projects,
        certificate_lifetime_seconds,
        uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
    };
    let runs = RunsServer::new(services.clone())
        .accept_compressed(Zstd)
        .send_compressed(Zstd);
    let agents = AgentsServer::new(services.clone())
        .accept_compressed(Zstd)
        .send_compressed(Zstd);
    let projects = ProjectsServer::new(services.clone()).send_compressed(Zstd);
    Routes::new(runs.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(agents.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(projects.max_decoding_message_size(MAX_PROJECTS_BYTES))
        .add_service(
            EnrolmentServer::new(services.clone())
                .max_decoding_message_size(MAX_SMALL_MESSAGE_BYTES),
        )
        .add_service(
            ClusterServer::new(services).max_decoding_message_size(MAX_SMALL_MESSAGE_BYTES),
        )
}

/// The member that the gate let through.
fn caller<T>(request: &Request<T>) -> Result<Member, Status> {
    request
        .extensions()
        .get()
        .cloned()
        .ok_or_else(|| Status::unauthenticated("this call needs a member's certificate"))
}

fn check_name(what: &str, name: &str) -> Result<(), Status> {
    name::check_name(what, name).map_err(Status::invalid_argument)
}

fn internal(error: anyhow::Error) -> Status {
    Status::internal(format!("{error:#}"))
}
