//! Making Raft's calls, over gRPC.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use tonic::transport::Channel;
use tonic::{Response, Status};

use super::Types;
use super::convert::{Vote, snapshot_parts};
use super::peers::{CALL_TIMEOUT, Lane, Peers};
use super::storage::Snapshot;
use crate::store::ledger::Ledger;
use crate::wire::raft2_client::Raft2Client;
use crate::wire::{self, AppendRequest, SnapshotPart, TakeOverRequest};

pub(super) struct Factory(pub Arc<Peers>);

/// openraft makes one for each vote, and several for each follower. They share the connections.
pub(super) struct Peer {
    address: String,
    peers: Arc<Peers>,
}

impl RaftNetworkFactory<Types> for Factory {
    type Network = Peer;

    async fn new_client(&mut self, _: u64, node: &BasicNode) -> Peer {
        Peer {
            address: node.addr.clone(),
            peers: self.0.clone(),
        }
    }
}

impl Peer {
    /// Bulk has no time limit, since a link's speed has none. The connection notices a peer that is gone.
    async fn call<T, F>(
        &self,
        lane: Lane,
        call: impl FnOnce(Raft2Client<Channel>) -> F,
    ) -> Result<T, Unreachable<Types>>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let calling = async {
            let calling = call(self.peers.client(&self.address, lane)?);
            match lane {
                Lane::Bulk => calling.await,
                Lane::Control => tokio::time::timeout(CALL_TIMEOUT, calling)
                    .await
                    .map_err(|_| Status::deadline_exceeded("no answer"))?,
            }
        };
        calling
            .await
            .map(Response::into_inner)
            .map_err(|error| Unreachable::new(&error))
    }

    fn may_lead(&self, vote: Vote) -> Result<(), Unreachable<Types>> {
        hold_back_unless(
            self.peers.marks.admits_vote(vote) && !self.peers.is_quiet.load(Ordering::Relaxed),
        )
    }

    async fn request_vote(
        &mut self,
        request: VoteRequest<Types>,
        is_pre_vote: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let marks = &self.peers.marks;
        let last = request.last_log_id;
        hold_back_unless(marks.admits_log(last))?;
        let request = wire::VoteRequest {
            vote: Some(request.vote.into()),
            last: last.map(Into::into),
            transfer_from: request.leadership_transfer_from.map(Into::into),
            is_pre_vote,
            marks: Some(marks.known()),
        };
        let reply = self
            .call(Lane::Control, |mut peer| async move {
                peer.request_vote(request).await
            })
            .await?;
        marks.learn(reply.marks.as_ref());
        hold_back_unless(marks.admits_log(last))?;
        Ok(VoteResponse {
            vote: reply.vote.unwrap_or_default().into(),
            vote_granted: reply.granted,
            last_log_id: reply.last.map(Into::into),
        })
    }
}

/// openraft then tries again later.
fn hold_back_unless(may_go_on: bool) -> Result<(), Unreachable<Types>> {
    if may_go_on {
        return Ok(());
    }
    Err(Unreachable::new(&Status::unavailable("held back")))
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Ledger;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        self.may_lead(request.vote)?;
        let lane = if request.entries.is_empty() {
            Lane::Control
        } else {
            Lane::Bulk
        };
        let request = AppendRequest {
            vote: Some(request.vote.into()),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
            marks: Some(self.peers.marks.known()),
        };
        let reply = self
            .call(lane, |mut peer| async move { peer.append(request).await })
            .await?;
        self.peers.marks.learn(reply.marks.as_ref());
        Ok(match (reply.higher_vote, reply.conflict) {
            (Some(vote), _) => Err(AppendError::HigherVote(vote.into())),
            (None, Some(conflict)) => {
                let samples = Vec::from_iter(reply.samples.into_iter().map(Into::into));
                Err(AppendError::Conflict {
                    log_id: conflict.into(),
                    hint: (!samples.is_empty()).then(|| ConflictHint::new(samples)),
                })
            }
            (None, None) => Ok(reply.matched.map(Into::into)),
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
        self.may_lead(vote)?;
        let first = SnapshotPart {
            vote: Some(vote.into()),
            header: Some((&snapshot.meta).into()),
            ..SnapshotPart::default()
        };
        // A chunk that cannot be read cuts the snapshot short, and so it is refused.
        let parts =
            tokio_stream::iter(snapshot_parts(first, snapshot.snapshot).map_while(Result::ok));
        let sending = self.call(Lane::Bulk, |mut peer| async move {
            peer.install_snapshot(parts).await
        });
        tokio::select! {
            reply = sending => Ok(SnapshotResponse { vote: reply?.into() }),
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
        self.call(Lane::Control, |mut peer| async move {
            peer.take_over(request).await
        })
        .await?;
        Ok(Ok(()))
    }
}
