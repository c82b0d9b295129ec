//! The way to whichever controller leads. Using it keeps the credentials up to date.

pub(crate) mod search;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_proto::enrolment_client::EnrolmentClient;
use muster_proto::{RenewRequest, Role};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::{Backoff, Certificate, Credentials, tls};
use search::{Found, NotFound};

/// Long enough for an election.
pub(crate) const PATIENCE: Duration = Duration::from_secs(6);

/// After a renewal that did not help, since one of the two clocks is wrong.
const RENEWAL_PAUSE: Duration = Duration::from_secs(60);

/// Whether the same call may work a moment later, or at another controller.
pub fn is_transient(status: &Status) -> bool {
    // muster's own refusals use none of these codes; a connection that breaks may give any.
    matches!(
        status.code(),
        Code::Unavailable
            | Code::Unknown
            | Code::Internal
            | Code::Cancelled
            | Code::DeadlineExceeded
    )
}

/// Whether a failed search for the leader means that the cluster will never have this member.
/// Controllers of another protocol refuse it only until one side is upgraded, and restored ones until it is readmitted.
pub fn is_disowned(status: &Status) -> bool {
    !is_transient(status) && status.code() != Code::FailedPrecondition
}

#[derive(Clone)]
pub struct Link(Way);

#[derive(Clone)]
enum Way {
    InProcess(Channel),
    Cluster(Arc<Cluster>),
}

struct Cluster {
    path: PathBuf,
    credentials: watch::Sender<Credentials>,
    more_addresses: Vec<String>,
    leader: Mutex<Option<Found>>,
    /// When a renewal last gave a certificate that needed renewing itself.
    renewed_in_vain: Mutex<Option<Instant>>,
}

impl Link {
    pub fn in_process(channel: Channel) -> Self {
        Self(Way::InProcess(channel))
    }

    /// `path` is where `credentials` are saved when they change. `more_addresses` are tried beside theirs.
    pub fn new(credentials: Credentials, path: &Path, more_addresses: &[String]) -> Self {
        Self(Way::Cluster(Arc::new(Cluster {
            path: path.to_owned(),
            credentials: watch::Sender::new(credentials),
            more_addresses: more_addresses.to_vec(),
            leader: Mutex::default(),
            renewed_in_vain: Mutex::default(),
        })))
    }

    pub(crate) fn is_in_process(&self) -> bool {
        matches!(self.0, Way::InProcess(_))
    }

    /// The credentials as they change; none in process.
    pub fn credentials(&self) -> Option<watch::Receiver<Credentials>> {
        match &self.0 {
            Way::InProcess(_) => None,
            Way::Cluster(cluster) => Some(cluster.credentials.subscribe()),
        }
    }

    /// Waits a few seconds for there to be a leader.
    pub async fn leader(&self) -> Result<Channel, Status> {
        self.find().await.map_err(|not_found| not_found.error)
    }

    /// The leader or, if there is none, any controller that answers.
    pub async fn any_controller(&self) -> Result<Channel, Status> {
        self.find()
            .await
            .or_else(|NotFound { error, follower }| follower.ok_or(error))
    }

    async fn find(&self) -> Result<Channel, NotFound> {
        match &self.0 {
            Way::InProcess(channel) => Ok(channel.clone()),
            Way::Cluster(cluster) => cluster.leader().await,
        }
    }

    /// Calls the leader, and tries again if it changes meanwhile. So `call` must be safe to repeat.
    pub async fn call<T, F>(&self, mut call: impl FnMut(Channel) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        let mut first_failure = None;
        loop {
            match call(self.leader().await?).await {
                Err(error)
                    if is_transient(&error)
                        && first_failure.get_or_insert_with(Instant::now).elapsed()
                            < 2 * PATIENCE =>
                {
                    self.forget_leader().await;
                    backoff.pause().await;
                }
                outcome => return outcome.map(tonic::Response::into_inner),
            }
        }
    }

    /// As `call`, for a call that changes something. If it is unknown whether it did, the error says so,
    /// and that the command `shown_by` tells.
    pub async fn change<T, F>(
        &self,
        shown_by: &str,
        mut call: impl FnMut(Channel) -> F,
    ) -> Result<T, Status>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let mut was_sent = false;
        let sending = self.call(|leader| {
            was_sent = true;
            call(leader)
        });
        match sending.await {
            Err(error) if was_sent && is_transient(&error) => Err(Status::unavailable(format!(
                "{}. The request had been sent, and may yet take effect: `{shown_by}` will show it",
                error.message()
            ))),
            outcome => outcome,
        }
    }

    /// After a failure, so that the next call does not wait for a controller that is gone.
    pub async fn forget_leader(&self) {
        if let Way::Cluster(cluster) = &self.0 {
            *cluster.leader.lock().await = None;
        }
    }

    /// Keeps a long-running member's certificate and addresses fresh. Returns if the cluster disowns it.
    pub async fn keep_fresh(&self) -> Status {
        loop {
            match self.leader().await {
                Err(error) if is_disowned(&error) => return error,
                _ => {
                    tokio::time::sleep(Duration::from_secs(3).mul_f64(1.0 + fastrand::f64())).await
                }
            }
        }
    }
}

impl Cluster {
    async fn leader(&self) -> Result<Channel, NotFound> {
        let certificates = self.credentials.borrow().certificates.clone();
        let known = self.leader.lock().await.clone();
        let mut confirmed = None;
        if let Some(known) = known {
            let location = search::locate(&known.channel)
                .await
                .ok()
                .filter(|location| location.leads);
            confirmed = location.map(|location| Found { location, ..known });
        }
        let failed = |error| NotFound {
            error,
            follower: None,
        };
        let mut found = match confirmed {
            Some(found) => found,
            None => {
                let addresses = [
                    self.more_addresses.as_slice(),
                    &self.credentials.borrow().controllers,
                ]
                .concat();
                search::find_leader(&addresses, self.tls().map_err(failed)?, PATIENCE).await?
            }
        };
        let mut leader = self.leader.lock().await;
        self.refresh(&found).await.map_err(failed)?;
        // Renewed just now, here or by another caller: the connection still shows the old certificate.
        if self.credentials.borrow().certificates != certificates {
            found.channel = tls::channel(&found.address, Arc::new(self.tls().map_err(failed)?));
        }
        Ok(leader.insert(found).channel.clone())
    }

    fn tls(&self) -> Result<tokio_rustls::rustls::ClientConfig, Status> {
        let credentials = self.credentials.borrow();
        let config = tls::client(&credentials.fingerprints(), Some(&credentials));
        config.map_err(|error| {
            Status::unauthenticated(format!("{} cannot be used: {error}", self.path.display()))
        })
    }

    async fn refresh(&self, leader: &Found) -> Result<(), Status> {
        let mut credentials = self.credentials.borrow().clone();
        let mut renewed_in_vain = self.renewed_in_vain.lock().await;
        // Browsers check when a controller's certificate starts.
        let is_served = credentials.role == Role::Controller;
        let is_unfit =
            |it: &Certificate| it.is_due_for_renewal() || (is_served && it.is_from_the_future());
        let is_due = credentials.certificate().as_ref().is_none_or(is_unfit)
            && renewed_in_vain.is_none_or(|at| at.elapsed() > RENEWAL_PAUSE);
        let has_new_authority = credentials.fingerprints() != leader.location.authorities;
        if !is_due && !has_new_authority && credentials.controllers == leader.location.controllers {
            return Ok(());
        }
        if is_due || has_new_authority {
            let mut client = EnrolmentClient::new(leader.channel.clone());
            let renewed = client.renew(RenewRequest {}).await?.into_inner();
            let certificate = renewed
                .chain
                .first()
                .and_then(|own| Certificate::parse(own));
            if certificate.as_ref().is_some_and(is_unfit) {
                tracing::warn!(
                    "the new certificate does not fit the time. Check the clocks of this machine and of the leader"
                );
                *renewed_in_vain = Some(Instant::now());
            }
            if has_new_authority || certificate.is_some_and(|it| !it.has_expired()) {
                credentials.certificates = renewed;
                tracing::info!("renewed the certificate");
            }
        }
        credentials
            .controllers
            .clone_from(&leader.location.controllers);
        if let Err(error) = credentials.save(&self.path) {
            tracing::warn!(
                "{error:#}; the new certificate and addresses last only as long as this process"
            );
        }
        self.credentials.send_replace(credentials);
        Ok(())
    }
}
