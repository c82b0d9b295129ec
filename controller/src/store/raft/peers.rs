//! The connections to the other controllers, and what each last said of itself.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_link::{Credentials, tls};
use muster_proto::Certificates;
use tokio::sync::watch;
use tokio::time::Instant;
use tonic::Status;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::transport::Channel;

use super::marks::Marks;
use crate::wire::Pulse;
use crate::wire::raft2_client::Raft2Client;

/// For calls that carry no entries.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const PULSE_INTERVAL: Duration = Duration::from_secs(1);
const PULSE_LIFETIME: Duration = Duration::from_secs(5);
/// How long a controller may leave a leader without an answer, when it is near and at most.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PATIENCE: Duration = Duration::from_secs(6);
/// An answer is two round trips old when the next arrives, and sending a lost packet again takes about two more.
const PATIENT_ROUND_TRIPS: u32 = 6;

/// Each has a connection of its own, so that bulk data never delays a heartbeat or a vote.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Control,
    Bulk,
}

pub(super) struct Peers {
    pub marks: Arc<Marks>,
    /// While it is set, a leader sends nothing.
    pub is_quiet: AtomicBool,
    credentials: watch::Receiver<Credentials>,
    /// By address, each with the certificates that it shows.
    channels: Mutex<HashMap<(String, Lane), (Certificates, Channel)>>,
    heard: Mutex<BTreeMap<u64, Heard>>,
}

struct Heard {
    pulse: Pulse,
    at: Instant,
    /// The last two, since one may have had a handshake or a lost packet in it.
    round_trips: [Duration; 2],
    /// This controller knew of its own lost writes when it asked.
    is_after_loss: bool,
}

impl Peers {
    pub(super) fn new(credentials: watch::Receiver<Credentials>, marks: Arc<Marks>) -> Self {
        Self {
            marks,
            is_quiet: AtomicBool::new(false),
            credentials,
            channels: Mutex::default(),
            heard: Mutex::default(),
        }
    }

    pub(super) fn client(&self, address: &str, lane: Lane) -> Result<Raft2Client<Channel>, Status> {
        let credentials = self.credentials.borrow();
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (address.to_owned(), lane);
        let channel = match channels.get(&key) {
            Some((shown, channel)) if *shown == credentials.certificates => channel.clone(),
            _ => {
                let config = tls::client(&credentials.fingerprints(), Some(&credentials))
                    .map_err(|error| Status::internal(error.to_string()))?;
                let channel = tls::channel(address, Arc::new(config));
                channels.insert(key, (credentials.certificates.clone(), channel.clone()));
                channel
            }
        };
        Ok(match lane {
            Lane::Control => Raft2Client::new(channel),
            Lane::Bulk => Raft2Client::new(channel).send_compressed(Zstd),
        })
    }

    fn heard(&self) -> MutexGuard<'_, BTreeMap<u64, Heard>> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps a lane open, since a handshake with a far controller takes longer than an election may.
    pub(super) async fn keep_in_touch(
        self: Arc<Self>,
        id: u64,
        address: String,
        lane: Lane,
    ) -> Infallible {
        loop {
            let (asked, is_after_loss) = (Instant::now(), self.marks.is_rolled_back());
            let asking = async {
                self.client(&address, lane)?
                    .get_pulse(self.marks.known())
                    .await
            };
            if let Ok(Ok(reply)) = tokio::time::timeout(CALL_TIMEOUT, asking).await
                && lane == Lane::Control
            {
                let pulse = reply.into_inner();
                self.marks.learn(pulse.marks.as_ref());
                let mut heard = self.heard();
                let earlier = heard
                    .get(&id)
                    .map_or(asked.elapsed(), |it| it.round_trips[1]);
                let round_trips = [earlier, asked.elapsed()];
                heard.insert(
                    id,
                    Heard {
                        pulse,
                        at: Instant::now(),
                        round_trips,
                        is_after_loss,
                    },
                );
            }
            tokio::time::sleep(PULSE_INTERVAL).await;
        }
    }

    pub(super) fn forget(&self, id: u64, address: &str) {
        self.heard().remove(&id);
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        channels.retain(|(other, _), _| other != address);
    }

    /// Of those that have answered lately.
    pub(super) fn pulses(&self) -> BTreeMap<u64, Pulse> {
        self.pulses_where(|heard| heard.at.elapsed() < PULSE_LIFETIME)
    }

    pub(super) fn pulses_after_loss(&self) -> BTreeMap<u64, Pulse> {
        self.pulses_where(|heard| heard.is_after_loss)
    }

    fn pulses_where(&self, counts: impl Fn(&Heard) -> bool) -> BTreeMap<u64, Pulse> {
        let heard = self.heard();
        let counted = heard.iter().filter(|(_, heard)| counts(heard));
        counted
            .map(|(&id, heard)| (id, heard.pulse.clone()))
            .collect()
    }

    /// How long a leader goes on without an answer. In a near group, that ends before the others elect another.
    pub(super) fn patience(&self) -> Duration {
        let heard = self.heard();
        let round_trips = heard
            .values()
            .map(|it| it.round_trips[0].min(it.round_trips[1]));
        let longest = round_trips.max().unwrap_or_default();
        (LEAST_PATIENCE + PATIENT_ROUND_TRIPS * longest).min(MOST_PATIENCE)
    }
}
