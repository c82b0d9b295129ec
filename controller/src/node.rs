//! Starting a controller, as a server or inside the command's own process, and what it runs as leader.

mod folder;
mod key_file;
pub mod simulation;

use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use hyper_util::rt::TokioIo;
use muster_link::connection::Socket;
use muster_link::{Link, Token};
use muster_proto::{Grant, Role, Scope};
use tonic::transport::{Channel, Endpoint};

use crate::access::lock_out;
use crate::api::grpc;
use crate::api::listener::{Listener, serve_calls};
use crate::api::web::{self, Site};
use crate::projects::{self, Projects, Watchdog};
use crate::runs::dispatcher;

use crate::store::envelope::Recipient;
use crate::store::ledger::{Ledger, Shared};
use crate::store::raft::Raft;
use crate::store::{Retention, Store, raft};
use crate::wire::Member;
use folder::Folder;
use key_file::KeyFile;

pub struct Settings {
    pub data_dir: PathBuf,
    /// None: `cluster.key` in the data folder.
    pub cluster_key: Option<PathBuf>,
    pub name: Option<String>,
    pub start: Start,
    pub certificate_lifetime_seconds: u32,
    /// How many ended runs are kept.
    pub keep_runs: NonZeroUsize,
    /// How long what has ended stays in histories, and an entry in the audit log.
    pub keep_history_seconds: u32,
    /// Whether a project may fetch its state with a command.
    pub allows_state_command: bool,
    /// Where to serve the web page and monitoring.
    pub site: Option<Site>,
    /// Where people open that page, for the links in alerts.
    pub page_url: Option<String>,
}

/// What to do with a data folder. One that is in use is simply opened, unless it is to be recovered.
pub enum Start {
    /// In an empty folder, found a cluster.
    Plain,
    Join(Token),
    /// Found a cluster from this backup.
    Restore(PathBuf),
    /// Go on alone with this folder's data, since the other controllers are lost for good.
    Recover,
}

/// Serves on `socket` until `stop`, and then hands over. `address` is where others reach it.
pub async fn serve(
    mut settings: Settings,
    socket: impl Socket,
    address: &str,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let site = settings.site.take();
    let mut stop = std::pin::pin!(stop);
    let folder = tokio::select! {
        folder = Folder::open(&settings, address) => folder?,
        () = &mut stop => return Ok(()),
    };
    let link = Link::new(
        folder.credentials.clone(),
        &folder.credentials_path,
        &[address.to_owned()],
    );
    let credentials = link
        .credentials()
        .context("a link to a cluster has credentials")?;
    let ledger = Shared::for_recipient(Recipient::new(&folder.vault, &folder.credentials));
    let raft = Raft::start(folder.database.clone(), ledger.clone(), credentials.clone()).await?;
    let store = Store::new(
        ledger,
        folder.vault.clone(),
        Some(raft.clone()),
        Retention {
            runs: settings.keep_runs,
            history_ms: i64::from(settings.keep_history_seconds) * 1000,
        },
    );
    let dispatcher = dispatcher::Current::default();
    let projects = Projects::new(
        store.clone(),
        settings.allows_state_command,
        settings.page_url.as_deref(),
    );
    let lifetime = settings.certificate_lifetime_seconds;

    if let Some(site) = site {
        tokio::spawn(web::serve(
            site,
            store.clone(),
            dispatcher.clone(),
            projects.clone(),
            lifetime,
            link.clone(),
            credentials.clone(),
        ));
    }

    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(muster_proto::DESCRIPTORS);
    let routes = grpc::routes(
        store.clone(),
        dispatcher.clone(),
        projects.clone(),
        lifetime,
        grpc::Callers::Anywhere,
    )
    .add_service(raft::service(raft.clone(), folder.database.clone()))
    .add_service(tonic_health::server::health_reporter().1)
    .add_service(reflection.build_v1()?);
    let listener = Listener {
        store: store.clone(),
        routes: routes.prepare(),
        credentials,
        certificate_lifetime_seconds: lifetime,
        connections: Default::default(),
    };
    tracing::info!(name = folder.credentials.name, listen = %socket.local_address()?, address, "serving");
    tokio::spawn(listener.serve(socket));

    let lead = async || {
        // Before anything more is sealed.
        lock_out::catch_up(&store).await;
        if let Err(error) = projects.migrate().await {
            return error;
        }
        tokio::select! {
            never = lock_out::lead(&store, lifetime) => match never {},
            error = dispatcher::lead(&store, &dispatcher) => error,
            never = projects::lead(&projects) => match never {},
            never = store.keep_filing_audit() => match never {},
            never = store.keep_filing_events() => match never {},
            never = raft::maintain_group(&store.ledger, &raft) => match never {},
        }
    };
    let key_file = KeyFile::of(&settings);
    let watchdog = Watchdog::new(
        &projects,
        &raft,
        &folder.credentials.name,
        &settings.data_dir,
    );
    let outcome = tokio::select! {
        never = key_file.keep_up(&store) => match never {},
        never = watchdog.watch() => match never {},
        error = raft.take_part(lead) => {
            watchdog.tell_of_failed_storage().await;
            Err(anyhow!(
                "the database in {} failed: {error}. All that was acknowledged is kept; if the disk is full, make room and start again",
                settings.data_dir.display()
            ))
        }
        disowned = link.keep_fresh() => Err(anyhow!("{}", disowned.message())),
        () = stop => Ok(()),
    };
    raft::hand_over(&raft).await;
    raft.stop().await;
    outcome
}

/// A controller without a port, certificates or a folder: the same services, over pipes in memory.
/// Its one member is both the user and the agent.
pub async fn in_process() -> Channel {
    const PIPE_BYTES: usize = 256 << 10;
    let mut ledger = Ledger::default();
    let scope = Some(Scope {
        zone: "local".into(),
        ..Scope::default()
    });
    let id = ledger.add_member(Member {
        name: "local".into(),
        role: Role::Agent.into(),
        grants: vec![Grant {
            role: Role::Admin.into(),
            projects: Vec::new(),
        }],
        scope,
        ..Member::default()
    });
    let member = ledger.records.members[&id].clone();
    let store = Store::in_memory();
    store.ledger.replace(ledger);
    let dispatcher = dispatcher::Current::default();
    let projects = Projects::new(store.clone(), false, None);
    let routes = grpc::routes(
        store.clone(),
        dispatcher.clone(),
        projects,
        0,
        grpc::Callers::InProcess,
    )
    .prepare();
    let current = dispatcher.clone();
    tokio::spawn(async move { dispatcher::lead(&store, &current).await });
    dispatcher.started().await;

    let connect = move |_| {
        let (client, server) = tokio::io::duplex(PIPE_BYTES);
        let member = member.clone();
        tokio::spawn(serve_calls(server, routes.clone(), None, move |_| {
            Ok(Some(member.clone()))
        }));
        std::future::ready(io::Result::Ok(TokioIo::new(client)))
    };
    Endpoint::from_static("http://in-process")
        .connect_with_connector_lazy(tower::service_fn(connect))
}
