//! Between openraft's types and the messages that are stored and sent.

use std::collections::{BTreeMap, HashMap};
use std::io;

use openraft::vote::leader_id_adv::LeaderId;
use openraft::{BasicNode, EntryPayload, Membership, StoredMembership};
use prost::Message;

use crate::store::ledger::Ledger;
use crate::store::sealed::Sealed;
use crate::wire::{self, Chunk, Records, SnapshotPart};

type Leader = LeaderId<u64, u64>;
pub(super) type LogId = openraft::LogId<Leader>;
pub(super) type Vote = openraft::Vote<Leader>;
pub(super) type Entry =
    openraft::Entry<Leader, EntryPayload<wire::Command, Membership<u64, BasicNode>>>;
pub(super) type SnapshotMeta = openraft::SnapshotMeta<Leader, Membership<u64, BasicNode>>;

const RECORDS_PART_BYTES: usize = 1 << 20;

impl From<LogId> for wire::LogId {
    fn from(id: LogId) -> Self {
        Self {
            term: id.leader_id.term,
            node: id.leader_id.node_id,
            index: id.index,
        }
    }
}

impl From<wire::LogId> for LogId {
    fn from(id: wire::LogId) -> Self {
        Self {
            leader_id: LeaderId {
                term: id.term,
                node_id: id.node,
            },
            index: id.index,
        }
    }
}

impl From<Vote> for wire::Vote {
    fn from(vote: Vote) -> Self {
        Self {
            term: vote.leader_id.term,
            node: vote.leader_id.node_id,
            committed: vote.committed,
        }
    }
}

impl From<wire::Vote> for Vote {
    fn from(vote: wire::Vote) -> Self {
        Self {
            leader_id: LeaderId {
                term: vote.term,
                node_id: vote.node,
            },
            committed: vote.committed,
        }
    }
}

impl From<&Membership<u64, BasicNode>> for wire::Membership {
    fn from(membership: &Membership<u64, BasicNode>) -> Self {
        let configs = membership
            .get_joint_config()
            .iter()
            .map(|voters| wire::Voters {
                nodes: voters.iter().copied().collect(),
            });
        Self {
            configs: configs.collect(),
            addresses: membership
                .nodes()
                .map(|(&id, node)| (id, node.addr.clone()))
                .collect(),
        }
    }
}

impl TryFrom<wire::Membership> for Membership<u64, BasicNode> {
    type Error = io::Error;

    fn try_from(membership: wire::Membership) -> io::Result<Self> {
        if membership.configs.is_empty() {
            return Ok(Self::default());
        }
        let configs = membership
            .configs
            .into_iter()
            .map(|voters| voters.nodes.into_iter().collect());
        let nodes: BTreeMap<_, _> = membership
            .addresses
            .into_iter()
            .map(|(id, addr)| (id, BasicNode { addr }))
            .collect();
        Self::new(configs.collect(), nodes).map_err(io::Error::other)
    }
}

impl From<Entry> for wire::Entry {
    fn from(entry: Entry) -> Self {
        let (command, membership) = match entry.payload {
            EntryPayload::Blank => (None, None),
            EntryPayload::Normal(command) => (Some(command), None),
            EntryPayload::Membership(membership) => (None, Some((&membership).into())),
        };
        Self {
            id: Some(entry.log_id.into()),
            command,
            membership,
        }
    }
}

impl TryFrom<wire::Entry> for Entry {
    type Error = io::Error;

    fn try_from(entry: wire::Entry) -> io::Result<Self> {
        let payload = match (entry.command, entry.membership) {
            (Some(command), _) => EntryPayload::Normal(command),
            (None, Some(membership)) => EntryPayload::Membership(membership.try_into()?),
            (None, None) => EntryPayload::Blank,
        };
        Ok(Self {
            log_id: entry.id.unwrap_or_default().into(),
            payload,
        })
    }
}

impl From<&SnapshotMeta> for wire::SnapshotHeader {
    fn from(meta: &SnapshotMeta) -> Self {
        Self {
            last: meta.last_log_id.map(Into::into),
            membership_id: meta.last_membership.log_id().map(Into::into),
            membership: Some(meta.last_membership.membership().into()),
            chunks: None,
        }
    }
}

impl TryFrom<wire::SnapshotHeader> for SnapshotMeta {
    type Error = io::Error;

    fn try_from(header: wire::SnapshotHeader) -> io::Result<Self> {
        let membership = header.membership.unwrap_or_default().try_into()?;
        Ok(Self {
            last_log_id: header.last.map(Into::into),
            last_membership: StoredMembership::new(
                header.membership_id.map(Into::into),
                membership,
            ),
        })
    }
}

/// A ledger in pieces of about a megabyte, after `first`. A chunk is read when its turn comes.
pub(super) fn snapshot_parts(
    first: SnapshotPart,
    ledger: Ledger,
) -> impl Iterator<Item = io::Result<SnapshotPart>> {
    let records = ledger.records.encode_to_vec();
    let records = Vec::from_iter(
        records
            .chunks(RECORDS_PART_BYTES)
            .map(|piece| SnapshotPart {
                records: piece.to_vec(),
                ..SnapshotPart::default()
            }),
    );
    let chunks = ledger.chunks.into_iter().map(|(hash, sealed)| {
        let chunk = Chunk {
            hash,
            sealed: sealed.read()?,
        };
        Ok(SnapshotPart {
            chunk: Some(chunk),
            ..SnapshotPart::default()
        })
    });
    let last = SnapshotPart {
        last: true,
        ..SnapshotPart::default()
    };
    [first]
        .into_iter()
        .chain(records)
        .map(Ok)
        .chain(chunks)
        .chain([Ok(last)])
}

/// A ledger whose parts are coming in.
#[derive(Default)]
pub(super) struct Assembly {
    records: Vec<u8>,
    pub chunks: HashMap<Vec<u8>, Sealed>,
    is_whole: bool,
}

impl Assembly {
    /// Gives back the part's chunk, for the caller to keep in `chunks`.
    pub(super) fn add(&mut self, part: SnapshotPart) -> Option<Chunk> {
        self.records.extend(part.records);
        self.is_whole = part.last;
        part.chunk
    }

    pub(super) fn finish(self) -> io::Result<Ledger> {
        if !self.is_whole {
            return Err(io::Error::other("it is cut short"));
        }
        Ok(Ledger {
            records: Records::decode(self.records.as_slice())?,
            chunks: self.chunks,
        })
    }
}
