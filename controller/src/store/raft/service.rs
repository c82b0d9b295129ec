//! Answering Raft's calls.

use std::io;

use muster_proto::Done;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use tonic::codec::CompressionEncoding::Zstd;
use tonic::{Request, Response, Status, Streaming};

use super::Raft;
use super::convert::{Assembly, Vote};
use super::database::Database;
use super::storage::{self, Snapshot};
use crate::wire::raft2_server::{self, Raft2Server};
use crate::wire::{
    self, AppendReply, AppendRequest, Marks, Pulse, SnapshotPart, TakeOverRequest, VoteReply,
};

/// Two chunks, and the largest command that can go with them.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub(crate) struct Service {
    raft: Raft,
    database: Database,
}

pub(crate) fn service(raft: Raft, database: Database) -> Raft2Server<Service> {
    Raft2Server::new(Service { raft, database })
        .accept_compressed(Zstd)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn stopped(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

fn not_whole() -> Status {
    Status::unavailable("this controller has lost writes, and is not whole again yet")
}

impl Service {
    /// The vote of a leader or a candidate, unless this controller may have promised more than it remembers.
    fn admit(&self, vote: Option<wire::Vote>, marks: Option<&Marks>) -> Result<Vote, Status> {
        let vote = vote.unwrap_or_default().into();
        self.raft.log.marks.learn(marks);
        self.raft
            .log
            .marks
            .admits_vote(vote)
            .then_some(vote)
            .ok_or_else(not_whole)
    }
}

#[tonic::async_trait]
impl raft2_server::Raft2 for Service {
    async fn append(
        &self,
        request: Request<AppendRequest>,
    ) -> Result<Response<AppendReply>, Status> {
        let request = request.into_inner();
        let request = AppendEntriesRequest {
            vote: self.admit(request.vote, request.marks.as_ref())?,
            prev_log_id: request.previous.map(Into::into),
            entries: request
                .entries
                .into_iter()
                .map(TryInto::try_into)
                .collect::<io::Result<_>>()?,
            leader_commit: request.committed.map(Into::into),
        };
        let mut reply = AppendReply::default();
        match self
            .raft
            .core
            .append_entries(request)
            .await
            .map_err(stopped)?
        {
            Ok(matched) => reply.matched = matched.map(Into::into),
            Err(AppendError::Conflict { log_id, hint }) => {
                reply.conflict = Some(log_id.into());
                reply.samples = hint
                    .into_iter()
                    .flat_map(|hint| hint.log_ids)
                    .map(Into::into)
                    .collect();
            }
            Err(AppendError::HigherVote(vote)) => reply.higher_vote = Some(vote.into()),
        }
        // Afterwards, so that they count the write that is acknowledged.
        reply.marks = Some(self.raft.log.marks.known());
        Ok(Response::new(reply))
    }

    async fn request_vote(
        &self,
        request: Request<wire::VoteRequest>,
    ) -> Result<Response<VoteReply>, Status> {
        let asked = request.into_inner();
        let request = VoteRequest {
            vote: self.admit(asked.vote, asked.marks.as_ref())?,
            last_log_id: asked.last.map(Into::into),
            leadership_transfer_from: asked.transfer_from.map(Into::into),
        };
        if !self.raft.log.marks.admits_log(request.last_log_id) {
            return Err(not_whole());
        }
        let reply = if asked.is_pre_vote {
            self.raft.core.pre_vote(request).await
        } else {
            self.raft.core.vote(request).await
        };
        let reply = reply.map_err(stopped)?;
        Ok(Response::new(VoteReply {
            vote: Some(reply.vote.into()),
            last: reply.last_log_id.map(Into::into),
            granted: reply.vote_granted,
            marks: Some(self.raft.log.marks.known()),
        }))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<SnapshotPart>>,
    ) -> Result<Response<wire::Vote>, Status> {
        let mut parts = request.into_inner();
        let first = parts.message().await?.unwrap_or_default();
        self.admit(first.vote, None)?;
        let mut assembly = Assembly::default();
        while let Some(part) = parts.message().await? {
            let chunk = Vec::from_iter(assembly.add(part));
            assembly
                .chunks
                .extend(storage::put(&self.database, chunk).await?);
        }
        let snapshot = Snapshot {
            meta: first.header.unwrap_or_default().try_into()?,
            snapshot: assembly.finish()?,
        };
        let installing = self
            .raft
            .core
            .install_full_snapshot(self.admit(first.vote, None)?, snapshot);
        Ok(Response::new(
            installing.await.map_err(stopped)?.vote.into(),
        ))
    }

    async fn take_over(&self, request: Request<TakeOverRequest>) -> Result<Response<Done>, Status> {
        let TakeOverRequest { from, to, last } = request.into_inner();
        let request = TransferLeaderRequest::new(self.admit(from, None)?, to, last.map(Into::into));
        let outcome = self.raft.core.handle_transfer_leader(request).await;
        outcome.map_err(stopped)?.map_err(stopped)?;
        Ok(Response::new(Done {}))
    }

    async fn get_pulse(&self, request: Request<Marks>) -> Result<Response<Pulse>, Status> {
        self.raft.log.marks.learn(Some(request.get_ref()));
        Ok(Response::new(self.raft.pulse()))
    }
}
