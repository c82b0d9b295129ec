//! Looking after the cluster: status, tokens, revocation, rotation and backups.

use std::io;

use muster_drift::words;
use muster_link::token_id;
use muster_proto::cluster_server::Cluster;
use muster_proto::{
    AuditLog, AuditRequest, BackupPart, BackupRequest, ClusterStatus, Done, EventLines,
    EventsRequest, KeyFile, KeyRequest, MemberStatus, Pass, PassRequest, Person, ReadmitRequest,
    RevokeRequest, Role, RotateRequest, StatusRequest, TokenRequest, TokenStatus,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::{Services, caller, check_name, events, internal};
use crate::access::{authority, grant, pass, view};
use crate::runs::dispatcher::Presence;
use crate::store::raft::{self, backup};
use crate::store::{Error, spawn_blocking, wall_ms};
use crate::wire;
use crate::wire::command::Change;

/// How long a pass usually lasts. After a sign-in through the provider, that is how long a change of groups may take to count.
const SESSION_SECONDS: u32 = 12 * 3600;

/// A stream of what `work` sends, which waits for the caller to take it.
fn produce<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn(T) -> io::Result<()>) -> Result<(), Error> + Send + 'static,
) -> ReceiverStream<Result<T, Status>> {
    let (items, stream) = tokio::sync::mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let send = |item| {
            items
                .blocking_send(Ok(item))
                .map_err(|_| io::ErrorKind::BrokenPipe.into())
        };
        if let Err(error) = work(&send) {
            _ = items.blocking_send(Err(error.into()));
        }
    });
    ReceiverStream::new(stream)
}

fn problem(agent: Option<&Presence>, peer: Option<&raft::Peer>) -> Option<String> {
    if let Some(fault) = agent.and_then(|agent| agent.fault) {
        let hosts = words::count(fault.hosts, "host");
        return Some(format!(
            "failed on {hosts} in run {}: {}",
            fault.run,
            words::title(fault.reason)
        ));
    }
    match peer? {
        peer if peer.is_rolled_back => {
            Some("its disk was put back, and it does not count until it has caught up".into())
        }
        peer if peer.has_slow_disk() => Some(format!(
            "a write to its disk takes {} ms",
            peer.sync_time.as_millis()
        )),
        _ => None,
    }
}

#[tonic::async_trait]
impl Cluster for Services {
    async fn get_status(
        &self,
        request: Request<StatusRequest>,
    ) -> Result<Response<ClusterStatus>, Status> {
        let caller = caller(&request)?;
        // Users and tokens would tell of other projects.
        let sees_all = grant::may(&caller, Role::Viewer, None);
        let dispatcher = self.dispatcher.leading().ok();
        let agents = dispatcher
            .as_ref()
            .map(|it| it.connected.borrow().clone())
            .unwrap_or_default();
        let group = self
            .store
            .raft
            .as_ref()
            .map(raft::group)
            .unwrap_or_default();
        let ledger = self.store.ledger.get();
        let member = |member: &wire::Member| {
            let (agent, peer) = (agents.get(&member.id), group.get(&member.id));
            MemberStatus {
                name: member.name.clone(),
                role: member.role,
                scope: member.scope.clone(),
                address: member.address.clone(),
                voter: peer.is_some_and(|peer| peer.is_voter),
                connected: agent.is_some() || peer.is_some_and(|peer| peer.is_responsive),
                lag: peer.and_then(|peer| peer.lag),
                version: agent.map(|it| it.version.clone()).unwrap_or_default(),
                problem: problem(agent, peer).unwrap_or_default(),
                on_old_authority: ledger.is_on_old_authority(member),
                is_waiting: member.is_waiting,
                grants: member.grants.clone(),
            }
        };
        let usable = ledger.records.tokens.iter().filter(|token| {
            sees_all && !token.used && token.expires_ms > self.store.clock.now_ms()
        });
        let tokens = usable.map(|token| {
            let TokenRequest {
                secret_hash,
                role,
                scope,
                reusable,
                projects,
                ..
            } = token.grant.clone().unwrap_or_default();
            TokenStatus {
                id: token_id(&secret_hash),
                role,
                scope,
                expires_ms: token.expires_ms,
                reusable,
                projects,
            }
        });
        let own_id = self
            .store
            .raft
            .as_ref()
            .filter(|_| dispatcher.is_some())
            .map(|raft| raft.id());
        let listed = ledger
            .records
            .members
            .values()
            .filter(|member| !member.revoked || group.contains_key(&member.id))
            .filter(|member| {
                member.id == caller.id
                    || sees_all
                    || matches!(member.role(), Role::Agent | Role::Controller)
            });
        let mut status = ClusterStatus {
            leader: own_id
                .and_then(|id| Some(ledger.records.members.get(&id)?.address.clone()))
                .unwrap_or_default(),
            members: listed.map(member).collect(),
            tokens: tokens.collect(),
            rotating: ledger.is_rotating(),
            is_key_exposed: ledger.to_lock_out().next().is_some(),
            is_key_unsaved: ledger.records.is_key_unsaved,
        };
        if !sees_all && caller.role() != Role::Controller {
            view::withhold_runs(&mut status);
        }
        Ok(Response::new(status))
    }

    async fn create_token(&self, request: Request<TokenRequest>) -> Result<Response<Done>, Status> {
        let by = caller(&request)?.name;
        let grant = request.into_inner();
        let is_for_agent = grant.role() == Role::Agent;
        if grant.role() == Role::None
            || grant.secret_hash.len() != 32
            || grant.scope.is_some() != is_for_agent
        {
            return Err(Status::invalid_argument(
                "a token needs a role and a secret, and has a scope only for an agent",
            ));
        }
        if grant.reusable && !is_for_agent {
            return Err(Status::invalid_argument(
                "only a token for agents can be reusable",
            ));
        }
        if !grant.projects.is_empty() && !grant.role().is_of_user() {
            return Err(Status::invalid_argument(
                "only a user's role can be held to projects",
            ));
        }
        for project in &grant.projects {
            check_name("project's name", project)?;
        }
        if !grant.name.is_empty() {
            check_name("name", &grant.name)?;
        }
        if let Some(scope) = &grant.scope {
            check_name("zone", &scope.zone)?;
            scope.validate().map_err(Status::invalid_argument)?;
        }
        let (id, role) = (token_id(&grant.secret_hash), grant.role());
        self.store
            .commit_by(&by, Change::CreateToken(grant))
            .await?;
        tracing::info!(by, id, %role, "token made");
        Ok(Response::new(Done {}))
    }

    async fn revoke(&self, request: Request<RevokeRequest>) -> Result<Response<Done>, Status> {
        let by = caller(&request)?.name;
        let request = request.into_inner();
        let name = request.name.clone();
        if let Some(raft) = &self.store.raft {
            raft::check_removal(raft, &self.store.ledger.get(), &name)?;
        }
        self.store.commit_by(&by, Change::Revoke(request)).await?;
        tracing::info!(by, name, "revoked");
        Ok(Response::new(Done {}))
    }

    async fn readmit(&self, request: Request<ReadmitRequest>) -> Result<Response<Done>, Status> {
        let by = caller(&request)?.name;
        self.store
            .commit_by(&by, Change::Readmit(request.into_inner()))
            .await?;
        Ok(Response::new(Done {}))
    }

    async fn rotate_authority(
        &self,
        request: Request<RotateRequest>,
    ) -> Result<Response<Done>, Status> {
        let by = caller(&request)?.name;
        let request = request.into_inner();
        let change = if request.finish {
            Change::FinishRotation(request)
        } else {
            let earlier = self.store.ledger.get().records.authorities.clone();
            Change::StartRotation(authority::create(&self.store.vault, &earlier).map_err(internal)?)
        };
        self.store.commit_by(&by, change).await?;
        tracing::info!(by, finished = request.finish, "authority rotated");
        Ok(Response::new(Done {}))
    }

    type BackupStream = ReceiverStream<Result<BackupPart, Status>>;

    async fn backup(
        &self,
        request: Request<BackupRequest>,
    ) -> Result<Response<Self::BackupStream>, Status> {
        self.dispatcher.leading()?;
        self.store
            .note(&caller(&request)?.name, "cluster.backup", String::new())
            .await?;
        let ledger = self.store.ledger.get().clone();
        let vault = self.store.vault.clone();
        Ok(Response::new(produce(move |send| {
            Ok(backup::write(&vault, ledger, |data| {
                send(BackupPart { data })
            })?)
        })))
    }

    async fn export_key(&self, request: Request<KeyRequest>) -> Result<Response<KeyFile>, Status> {
        let new_keys = self.store.ledger.get().records.new_keys.len() as u64;
        self.store
            .commit_by(&caller(&request)?.name, Change::KeyExported(new_keys))
            .await?;
        Ok(Response::new(KeyFile {
            text: self.store.vault.to_text(),
        }))
    }

    type GetAuditStream = ReceiverStream<Result<AuditLog, Status>>;

    async fn get_audit(
        &self,
        request: Request<AuditRequest>,
    ) -> Result<Response<Self::GetAuditStream>, Status> {
        let member = caller(&request)?;
        self.dispatcher.leading()?;
        let audit = self.store.audit()?;
        Ok(Response::new(produce(move |send| {
            for part in 0..audit.sizes().len() {
                let mut entries = audit.part(part)?;
                entries
                    .retain(|it| grant::may(&member, Role::Admin, grant::project_of(&it.project)));
                send(AuditLog { entries })?;
            }
            Ok(())
        })))
    }

    type GetEventsStream = ReceiverStream<Result<EventLines, Status>>;

    async fn get_events(
        &self,
        request: Request<EventsRequest>,
    ) -> Result<Response<Self::GetEventsStream>, Status> {
        let dispatcher = self.dispatcher.leading()?;
        let grants = grant::grants(&caller(&request)?);
        let EventsRequest { after, follows } = request.into_inner();
        let cursor = (!after.is_empty()).then(|| after.parse()).transpose()?;
        let store = self.store.clone();
        let after = spawn_blocking(move || store.events_start(cursor)).await??;
        let store = self.store.clone();
        let (lines, stream) = tokio::sync::mpsc::channel(2);
        tokio::spawn(async move {
            let failure = tokio::select! {
                relayed = events::relay(store, grants, after, follows, &lines) => relayed.err(),
                deposed = dispatcher.deposed() => Some(deposed.into()),
                () = lines.closed() => None,
            };
            if let Some(failure) = failure {
                _ = lines.send(Err(failure)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn sign_in(&self, request: Request<Person>) -> Result<Response<Pass>, Status> {
        self.dispatcher.leading()?;
        let person = request.into_inner();
        if person.identity.is_empty() {
            return Err(Status::invalid_argument("a person needs an identity"));
        }
        let refusal = person.grants.is_empty().then(|| {
Status::permission_denied(format!("{} is in no group that has a role here. Ask whoever runs muster which group that takes", person.name))
});
        let is_known = self
            .store
            .ledger
            .get()
            .members()
            .any(|it| it.identity == person.identity);
        // Or anyone whom the provider knows could fill the ledger.
        if let Some(refusal) = refusal.clone().filter(|_| !is_known) {
            return Err(refusal);
        }
        let id = self.store.commit(Change::SignIn(person)).await?;
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let seconds = SESSION_SECONDS.min(self.certificate_lifetime_seconds);
        let member = &self.store.ledger.get().records.members[&id];
        Ok(Response::new(pass::issue(
            &self.store.vault,
            member,
            wall_ms() + i64::from(seconds) * 1000,
        )))
    }

    async fn create_pass(&self, request: Request<PassRequest>) -> Result<Response<Pass>, Status> {
        let member = caller(&request)?;
        let limit = self.certificate_lifetime_seconds;
        let seconds = match request.get_ref().lifetime_seconds {
            0 => SESSION_SECONDS.min(limit),
            seconds if seconds <= limit => seconds,
            _ => {
                return Err(Status::invalid_argument(format!(
                    "a pass lasts at most as long as a certificate, which here is {limit}s. Give a shorter --ttl"
                )));
            }
        };
        let pass = pass::issue(
            &self.store.vault,
            &member,
            wall_ms() + i64::from(seconds) * 1000,
        );
        self.store
            .note(
                &member.name,
                "pass.create",
                format!("until {}", words::time(pass.expires_ms)),
            )
            .await?;
        Ok(Response::new(pass))
    }

    async fn end_pass(&self, request: Request<Pass>) -> Result<Response<Done>, Status> {
        self.dispatcher.leading()?;
        let text = &request.get_ref().text;
        let holder = pass::verify(&self.store.vault, &self.store.ledger.get(), text, wall_ms());
        if let Ok((member, expires_ms)) = holder {
            let ended = wire::EndPass {
                member: member.id,
                expires_ms,
            };
            self.store
                .commit_by(&member.name, Change::EndPass(ended))
                .await?;
        }
        Ok(Response::new(Done {}))
    }
}
