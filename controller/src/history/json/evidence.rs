//! Why a subject changed, as reports and histories both give it.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Time, filled, time};

#[derive(JsonSchema, Serialize)]
pub struct Evidence {
    /// The package whose change explains it, such as `package:openssl`. An upgrade explains itself.
    explained_by: Option<String>,
    /// Null unless it belongs to a package.
    provenance: Option<Provenance>,
    /// When its inode or its package last changed, by the host's clock.
    changed_at: Time,
    /// Lines of the host's logs, the most telling first. They are leads, and may be forged.
    evidence: Vec<Lead>,
}

#[derive(JsonSchema, Serialize)]
struct Provenance {
    package: String,
    /// `explained`, or `unconfirmed` with too few peers. Or why it is not explained: `edited`, `metadata`,
    /// `missing`, `privilege`, `outlier`, or `vouched` if no change to the package was seen.
    status: String,
    /// The hosts with that version that it was compared with, its own among them.
    peers: u32,
    peers_agreeing: u32,
}

#[derive(JsonSchema, Serialize)]
struct Lead {
    /// `sudo`, `audit`, `login` or `package`.
    source: String,
    time: Time,
    user: Option<String>,
    text: String,
}

impl Evidence {
    pub fn of(evidence: muster_proto::Evidence) -> Self {
        let leads = evidence.leads.into_iter().map(|lead| Lead {
            source: lead.source().to_string(),
            time: time(lead.time_ms),
            user: filled(&lead.user).map(str::to_owned),
            text: lead.text,
        });
        Self {
            explained_by: evidence
                .provenance
                .as_ref()
                .and_then(muster_proto::Provenance::explained_by),
            provenance: evidence.provenance.map(|it| Provenance {
                status: it.tie().to_string(),
                package: it.package,
                peers: it.peers,
                peers_agreeing: it.peers_agreeing,
            }),
            changed_at: time(evidence.changed_ms),
            evidence: leads.collect(),
        }
    }
}
