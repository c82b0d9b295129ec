//! Asks every known controller at once who leads.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use muster_proto::enrolment_client::EnrolmentClient;
use muster_proto::{LocateRequest, Location, PROTOCOL};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::rustls::{self, ClientConfig};
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::{Backoff, is_transient, tls};

const LOCATE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Found {
    pub address: String,
    pub channel: Channel,
    pub location: Location,
}

pub(crate) struct NotFound {
    pub error: Status,
    /// A controller that answered, but does not lead.
    pub follower: Option<Channel>,
}

pub(crate) async fn locate(channel: &Channel) -> Result<Location, Status> {
    let mut client = EnrolmentClient::new(channel.clone());
    match timeout(
        LOCATE_TIMEOUT,
        client.locate(LocateRequest { protocol: PROTOCOL }),
    )
    .await
    {
        Ok(reply) => Ok(reply.map_err(explain)?.into_inner()),
        Err(_) => Err(Status::unavailable("no answer")),
    }
}

/// Keeps asking for up to `patience`. Each controller is asked at its own pace, so that one that
/// is cut off delays nothing.
pub(crate) async fn find_leader(
    addresses: &[String],
    config: ClientConfig,
    patience: Duration,
) -> Result<Found, NotFound> {
    let config = Arc::new(config);
    let deadline = Instant::now() + patience;
    let mut asking = JoinSet::new();
    let ask =
        |asking: &mut JoinSet<_>, address: String, channel: Channel, backoff: Option<Backoff>| {
            asking.spawn(async move {
                let backoff = match backoff {
                    Some(mut backoff) => {
                        backoff.pause().await;
                        backoff
                    }
                    None => Backoff::up_to(Duration::from_millis(500)),
                };
                let outcome = locate(&channel).await;
                (address, channel, backoff, outcome)
            });
        };

    let mut known = BTreeSet::new();
    let mut new = addresses.to_vec();
    let mut follower = None;
    let mut refusal = None;
    let mut silence = None;
    let mut refusers = BTreeSet::new();
    loop {
        for address in new
            .drain(..)
            .filter(|address| known.insert(address.clone()))
        {
            ask(
                &mut asking,
                address.clone(),
                tls::channel(&address, config.clone()),
                None,
            );
        }
        let Ok(Some(Ok((address, channel, backoff, outcome)))) =
            timeout_at(deadline, asking.join_next()).await
        else {
            break;
        };
        match outcome {
            Ok(location) if location.leads => {
                return Ok(Found {
                    address,
                    channel,
                    location,
                });
            }
            Ok(location) => (new, follower) = (location.controllers, Some(channel.clone())),
            Err(error) if is_transient(&error) => {
                silence = Some(format!(" ({address}: {})", error.message()))
            }
            // Revocation is final, whatever controllers that have not heard of it say.
            Err(error) if error.code() == Code::PermissionDenied => {
                return Err(NotFound {
                    error: Status::permission_denied(error.message().trim_start_matches("says: ")),
                    follower: None,
                });
            }
            Err(error) => {
                refusal = Some(Status::new(
                    error.code(),
                    format!("the controller at {address} {}", error.message()),
                ));
                refusers.insert(address);
                continue;
            }
        }
        ask(&mut asking, address, channel, Some(backoff));
    }

    let silent = &known - &refusers;
    let all = Vec::from_iter(known).join(", ");
    let error = match refusal {
        Some(refusal) if follower.is_some() && refusal.code() == Code::FailedPrecondition => {
            Status::unavailable(format!(
                "the cluster has no leader, and {}",
                refusal.message()
            ))
        }
        _ if follower.is_some() => Status::unavailable(format!(
            "the cluster has no leader: its controllers ({all}) have no quorum. Start those that are down, and check that they reach each other"
        )),
        // The one that answered may have missed a change of authority, or have been revoked.
        Some(refusal) if refusal.code() == Code::Unauthenticated && !silent.is_empty() => {
            let silent = Vec::from_iter(silent).join(", ");
            Status::unavailable(format!(
                "no controller answers at {silent}, and {}",
                refusal.message()
            ))
        }
        Some(refusal) => refusal,
        None => Status::unavailable(format!(
            "no controller answers at {all}{}. Check that one runs, and that this machine can reach it",
            silence.unwrap_or_default()
        )),
    };
    Err(NotFound { error, follower })
}

/// Words that follow "the controller at ADDRESS", with the root cause that tonic buries.
fn explain(status: Status) -> Status {
    let Some(root) = std::iter::successors(status.source(), |&error| error.source()).last() else {
        return Status::new(status.code(), format!("says: {}", status.message()));
    };
    let inside_io = root
        .downcast_ref::<std::io::Error>()
        .and_then(|error| error.get_ref()?.downcast_ref());
    match inside_io.or(root.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            Status::unauthenticated(
                "has a certificate from another authority: it is another cluster's, or the authority was replaced. Enrol again with a new token",
            )
        }
        _ if root.to_string().contains("fatal alert") => Status::unauthenticated(format!(
            "refuses our certificate ({root}). Enrol again with a new token"
        )),
        _ => Status::unavailable(root.to_string()),
    }
}
