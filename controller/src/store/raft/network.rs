//! Raft's calls over gRPC, both the making and the answering.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use muster_link::{Credentials, tls};
use muster_proto::Done;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::watch;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use super::convert::{Assembly, Vote, snapshot_parts};
use super::database::Database;
use super::storage::{self, Snapshot};
use super::{Raft, Types};
use crate::store::ledger::Ledger;
use crate::wire::raft2_client::Raft2Client;
use crate::wire::raft2_server::{self, Raft2Server};
use crate::wire::{self, AppendReply, AppendRequest, SnapshotPart, TakeOverRequest, VoteReply};

/// Two chunks, and the largest command that can go with them.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Peers(pub watch::Receiver<Credentials>);

/// openraft makes one for entries, one for heartbeats and one for snapshots. Each has a
/// connection of its own, so that bulk data never delays a heartbeat.
pub(super) struct Peer {
    address: String,
    credentials: watch::Receiver<Credentials>,
    channel: Option<Channel>,
}

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, _: u64, node: &BasicNode) -> Peer {
        Peer {
            address: node.addr.clone(),
            credentials: self.0.clone(),
            channel: None,
        }
    }
}

impl Peer {
    fn client(&mut self) -> Result<Raft2Client<Channel>, Unreachable<Types>> {
        let channel = match &self.channel {
            Some(channel) if !self.credentials.has_changed().unwrap_or(false) => channel.clone(),
            _ => {
                let credentials = self.credentials.borrow_and_update();
                let config = tls::client(&credentials.fingerprints(), Some(&credentials));
                tls::channel(
                    &self.address,
                    Arc::new(config.map_err(|error| Unreachable::new(&error))?),
                )
            }
        };
        Ok(Raft2Client::new(self.channel.insert(channel).clone()))
    }

    async fn request_vote(
        &mut self,
        request: VoteRequest<Types>,
        is_pre_vote: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let request = wire::VoteRequest {
            vote: Some(request.vote.into()),
            last: request.last_log_id.map(Into::into),
            is_transfer: request.leadership_transfer,
            is_pre_vote,
        };
        let reply = reply_to(self.client()?.request_vote(request)).await?;
        Ok(VoteResponse {
            vote: vote(reply.vote),
            vote_granted: reply.granted,
            last_log_id: reply.last.map(Into::into),
        })
    }
}

async fn reply_to<T>(
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Unreachable<Types>> {
    let reply = tokio::time::timeout(CALL_TIMEOUT, call)
        .await
        .map_err(|error| Unreachable::new(&error))?;
    reply
        .map(Response::into_inner)
        .map_err(|error| Unreachable::new(&error))
}

fn vote(vote: Option<wire::Vote>) -> Vote {
    vote.unwrap_or_default().into()
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Ledger;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let request = AppendRequest {
            vote: Some(request.vote.into()),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        Ok(match reply_to(self.client()?.append(request)).await? {
            AppendReply {
                higher_vote: Some(vote),
                ..
            } => AppendEntriesResponse::HigherVote(vote.into()),
            AppendReply { conflict: true, .. } => AppendEntriesResponse::Conflict,
            AppendReply {
                partial: true,
                matched,
                ..
            } => AppendEntriesResponse::PartialSuccess(matched.map(Into::into)),
            AppendReply { .. } => AppendEntriesResponse::Success,
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let first = SnapshotPart {
            vote: Some(vote.into()),
            header: Some((&snapshot.meta).into()),
            ..SnapshotPart::default()
        };
        let mut client = self.client()?;
        // A chunk that cannot be read cuts the snapshot short, and so it is refused.
        let parts = snapshot_parts(first, snapshot.snapshot).map_while(Result::ok);
        // It has no time limit, since its size has none: pings notice a peer that is gone.
        tokio::select! {
            reply = client.install_snapshot(tokio_stream::iter(parts)) => {
                Ok(SnapshotResponse { vote: reply.map_err(|error| Unreachable::new(&error))?.into_inner().into() })
            }
            closed = cancel => Err(closed.into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let request = TakeOverRequest {
            from: Some((*request.from_leader()).into()),
            to: *request.to_node_id(),
            last: request.last_log_id().copied().map(Into::into),
        };
        reply_to(self.client()?.take_over(request)).await?;
        Ok(Ok(()))
    }
}

pub(crate) struct Service(Raft, Database);

pub(crate) fn service(raft: Raft, database: Database) -> Raft2Server<Service> {
    Raft2Server::new(Service(raft, database)).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn stopped(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

#[tonic::async_trait]
impl raft2_server::Raft2 for Service {
    async fn append(
        &self,
        request: Request<AppendRequest>,
    ) -> Result<Response<AppendReply>, Status> {
        let request = request.into_inner();
        let request = AppendEntriesRequest {
            vote: vote(request.vote),
            prev_log_id: request.previous.map(Into::into),
            entries: request
                .entries
                .into_iter()
                .map(TryInto::try_into)
                .collect::<io::Result<_>>()?,
            leader_commit: request.committed.map(Into::into),
        };
        let mut reply = AppendReply::default();
        match self.0.append_entries(request).await.map_err(stopped)? {
            AppendEntriesResponse::Success => {}
            AppendEntriesResponse::PartialSuccess(matched) => {
                reply.partial = true;
                reply.matched = matched.map(Into::into);
            }
            AppendEntriesResponse::Conflict => reply.conflict = true,
            AppendEntriesResponse::HigherVote(vote) => reply.higher_vote = Some(vote.into()),
        }
        Ok(Response::new(reply))
    }

    async fn request_vote(
        &self,
        request: Request<wire::VoteRequest>,
    ) -> Result<Response<VoteReply>, Status> {
        let asked = request.into_inner();
        let request = VoteRequest {
            vote: vote(asked.vote),
            last_log_id: asked.last.map(Into::into),
            leadership_transfer: asked.is_transfer,
        };
        let reply = if asked.is_pre_vote {
            self.0.pre_vote(request).await
        } else {
            self.0.vote(request).await
        };
        let VoteResponse {
            vote,
            vote_granted,
            last_log_id,
        } = reply.map_err(stopped)?;
        Ok(Response::new(VoteReply {
            vote: Some(vote.into()),
            last: last_log_id.map(Into::into),
            granted: vote_granted,
        }))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<SnapshotPart>>,
    ) -> Result<Response<wire::Vote>, Status> {
        let mut parts = request.into_inner();
        let first = parts.message().await?.unwrap_or_default();
        let mut assembly = Assembly::default();
        while let Some(part) = parts.message().await? {
            let chunk = Vec::from_iter(assembly.add(part));
            assembly.chunks.extend(storage::put(&self.1, chunk).await?);
        }
        let snapshot = Snapshot {
            meta: first.header.unwrap_or_default().try_into()?,
            snapshot: assembly.finish()?,
        };
        let reply = self
            .0
            .install_full_snapshot(vote(first.vote), snapshot)
            .await
            .map_err(stopped)?;
        Ok(Response::new(reply.vote.into()))
    }

    async fn take_over(&self, request: Request<TakeOverRequest>) -> Result<Response<Done>, Status> {
        let TakeOverRequest { from, to, last } = request.into_inner();
        let request = TransferLeaderRequest::new(vote(from), to, last.map(Into::into));
        self.0
            .handle_transfer_leader(request)
            .await
            .map_err(stopped)?
            .map_err(stopped)?;
        Ok(Response::new(Done {}))
    }
}
