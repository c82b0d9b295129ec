//! Looking after the cluster: status, tokens, revocation, rotation and backups.

use muster_drift::words;
use muster_link::token_id;
use muster_proto::cluster_server::Cluster;
use muster_proto::{
    AuditLog, AuditRequest, BackupPart, BackupRequest, ClusterStatus, Done, KeyFile, KeyRequest,
    MemberStatus, Pass, PassRequest, ReadmitRequest, RevokeRequest, Role, RotateRequest,
    StatusRequest, TokenRequest, TokenStatus,
};
use tonic::{Request, Response, Status};

use super::{Services, caller, check_name, internal};
use crate::access::authority;
use crate::access::pass;
use crate::store::raft::{self, backup};
use crate::store::{now_ms, spawn_blocking};
use crate::wire;
use crate::wire::command::Change;

#[tonic::async_trait]
impl Cluster for Services {
    async fn get_status(
        &self,
        _: Request<StatusRequest>,
    ) -> Result<Response<ClusterStatus>, Status> {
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
            let peer = group.get(&member.id);
            MemberStatus {
                name: member.name.clone(),
                role: member.role,
                scope: member.scope.clone(),
                address: member.address.clone(),
                voter: peer.is_some_and(|peer| peer.is_voter),
                connected: agents.contains_key(&member.id)
                    || peer.is_some_and(|peer| peer.is_responsive),
                lag: peer.and_then(|peer| peer.lag),
                version: agents.get(&member.id).cloned().unwrap_or_default(),
                on_old_authority: ledger.is_on_old_authority(member),
                is_waiting: member.is_waiting,
            }
        };
        let usable = ledger
            .records
            .tokens
            .iter()
            .filter(|token| !token.used && token.expires_ms > now_ms());
        let tokens = usable.map(|token| {
            let TokenRequest {
                secret_hash,
                role,
                scope,
                reusable,
                ..
            } = token.grant.clone().unwrap_or_default();
            TokenStatus {
                id: token_id(&secret_hash),
                role,
                scope,
                expires_ms: token.expires_ms,
                reusable,
            }
        });
        let own_id = self
            .store
            .raft
            .as_ref()
            .filter(|_| dispatcher.is_some())
            .map(|raft| raft.node_id());
        let listed = ledger
            .records
            .members
            .values()
            .filter(|member| !member.revoked || group.contains_key(&member.id));
        Ok(Response::new(ClusterStatus {
            leader: own_id
                .and_then(|id| Some(ledger.records.members.get(id)?.address.clone()))
                .unwrap_or_default(),
            members: listed.map(member).collect(),
            tokens: tokens.collect(),
            rotating: ledger.is_rotating(),
            is_key_exposed: ledger.to_lock_out().next().is_some(),
            is_key_unsaved: ledger.records.is_key_unsaved,
        }))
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

    type BackupStream = tokio_stream::Iter<std::vec::IntoIter<Result<BackupPart, Status>>>;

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
        let parts = spawn_blocking(move || {
            Vec::from_iter(
                backup::write(&vault, &ledger)
                    .into_iter()
                    .map(|data| Ok(BackupPart { data })),
            )
        })
        .await?;
        Ok(Response::new(tokio_stream::iter(parts)))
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

    async fn get_audit(&self, _: Request<AuditRequest>) -> Result<Response<AuditLog>, Status> {
        self.dispatcher.leading()?;
        Ok(Response::new(AuditLog {
            entries: self.store.ledger.get().records.audit.clone(),
        }))
    }

    async fn create_pass(&self, request: Request<PassRequest>) -> Result<Response<Pass>, Status> {
        let member = caller(&request)?;
        let seconds = request
            .get_ref()
            .lifetime_seconds
            .min(self.certificate_lifetime_seconds);
        let pass = pass::issue(
            &self.store.vault,
            &member,
            now_ms() + i64::from(seconds) * 1000,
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
        let holder = pass::verify(&self.store.vault, &self.store.ledger.get(), text, now_ms());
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
