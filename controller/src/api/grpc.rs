//! The gRPC services. Every call passes `gate` before it gets to one of them.

mod agents;
mod cluster;
mod enrolment;
pub(crate) mod events;
pub(crate) mod gate;
mod projects;
mod runs;
mod status;

use std::sync::Arc;

use muster_proto::agents_server::AgentsServer;
use muster_proto::cluster_server::ClusterServer;
use muster_proto::enrolment_server::EnrolmentServer;
use muster_proto::projects_server::ProjectsServer;
use muster_proto::runs_server::RunsServer;
use muster_proto::{MAX_MESSAGE_BYTES, MAX_SMALL_MESSAGE_BYTES};
use tokio::sync::Semaphore;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::service::Routes;
use tonic::{Request, Status};

use crate::access::name;
use crate::projects::{MAX_PROJECTS_BYTES, Projects};
use crate::runs::dispatcher;
use crate::store::Store;
use crate::wire::Member;

/// Manifests that are received at the same time. More wait.
const MAX_UPLOADS: usize = 8;

#[derive(Clone)]
struct Services {
    store: Arc<Store>,
    dispatcher: dispatcher::Current,
    projects: Arc<Projects>,
    certificate_lifetime_seconds: u32,
    uploads: Arc<Semaphore>,
    /// Apart, since a submission keeps its turn while it waits for a place among the runs.
    placements: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
pub(crate) enum Callers {
    /// Answers to them are compressed.
    Anywhere,
    InProcess,
}

pub(crate) fn routes(
    store: Arc<Store>,
    dispatcher: dispatcher::Current,
    projects: Arc<Projects>,
    certificate_lifetime_seconds: u32,
    callers: Callers,
) -> Routes {
    let services = Services {
        store,
        dispatcher,
        projects,
        certificate_lifetime_seconds,
        uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
        placements: Arc::new(Semaphore::new(MAX_UPLOADS)),
    };
    // The generated servers have these methods, but no trait for them.
    macro_rules! compressing {
        ($server:ident, $limit:expr) => {{
            let server = $server::new(services.clone())
                .accept_compressed(Zstd)
                .max_decoding_message_size($limit);
            match callers {
                Callers::Anywhere => server.send_compressed(Zstd),
                Callers::InProcess => server,
            }
        }};
    }
    let enrolment = EnrolmentServer::new(services.clone());
    Routes::new(enrolment.max_decoding_message_size(MAX_SMALL_MESSAGE_BYTES))
        .add_service(compressing!(RunsServer, MAX_MESSAGE_BYTES))
        .add_service(compressing!(AgentsServer, MAX_MESSAGE_BYTES))
        .add_service(compressing!(
            ProjectsServer,
            MAX_PROJECTS_BYTES + MAX_SMALL_MESSAGE_BYTES
        ))
        .add_service(compressing!(ClusterServer, MAX_SMALL_MESSAGE_BYTES))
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
