//! Does one job: one connection, and a session for each privilege that its steps need.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_drift::Sensitivity;
use muster_proto::{Attributes, Job, Reason, RunOptions, StepResult, Unread};

use crate::secrets::HmacKey;
use crate::session::{Context, Session};
use crate::settings::Settings;
use crate::slot::Slot;
use crate::ssh::{Dialler, Pool};

/// Whatever a run asks for, a job holds a slot for no longer than these allow.
const MAX_READ_TIMEOUT_SECONDS: u32 = 3600;
const MAX_WINDOW_MS: u32 = 10_000;

/// How the jobs of one run are done. A simulation has its own.
pub trait ReadJobs: Send + Sync + 'static {
    /// A result for each of the job's steps. `attributes` has each step's, in the same order.
    fn read(
        &self,
        job: &Job,
        attributes: &[Arc<Attributes>],
        slot: Slot,
    ) -> impl Future<Output = Vec<StepResult>> + Send;
}

/// What the jobs of one run share.
pub(crate) struct Run {
    options: RunOptions,
    settings: Arc<Settings>,
    dialler: Dialler,
    hmac_key: Result<HmacKey, Unread>,
    logged: Mutex<HashSet<Reason>>,
}

impl Run {
    pub(crate) fn new(mut options: RunOptions, pool: Arc<Pool>, settings: Arc<Settings>) -> Self {
        options.read_timeout_seconds = options
            .read_timeout_seconds
            .clamp(1, MAX_READ_TIMEOUT_SECONDS);
        Self {
            options,
            dialler: Dialler::new(pool, settings.clone()),
            settings,
            hmac_key: HmacKey::load(),
            logged: Mutex::default(),
        }
    }

    /// Once in a run for each reason. If another agent then reads the host, no report has these words.
    fn log(&self, job: &Job, unread: &Unread) {
        let is_sensitive = job
            .steps
            .iter()
            .any(|step| Sensitivity::of(step).hides("ssh"));
        let detail = if is_sensitive {
            "its settings are sensitive"
        } else {
            &unread.detail
        };
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.insert(unread.reason()) {
            tracing::warn!(reason = %unread.reason(), "a host was not read: {detail}");
        }
    }
}

impl ReadJobs for Run {
    async fn read(
        &self,
        job: &Job,
        attributes: &[Arc<Attributes>],
        mut slot: Slot,
    ) -> Vec<StepResult> {
        let context = Context {
            options: self.options,
            settings: &self.settings,
            hmac_key: &self.hmac_key,
        };
        let attributes = attributes.iter().map(Arc::as_ref);
        let (sessions, mut results) = Session::group(job, attributes, &context);
        let refusals = results.iter().filter_map(|result| result.unread.as_ref());
        for refusal in refusals.filter(|it| it.reason() == Reason::NotPermitted) {
            self.log(job, refusal);
        }
        let Some(login) = job.login.as_ref().filter(|_| !sessions.is_empty()) else {
            return results;
        };
        let window = Duration::from_millis(job.window_ms.min(MAX_WINDOW_MS).into());
        let login = self.settings.admit(login);
        let connection = match &login {
            Ok(login) => self.dialler.connect(login, window, &mut slot).await,
            Err(refusal) => Err(refusal.clone()),
        };
        if let Err(unread) = &connection {
            self.log(job, unread);
        }
        for session in &sessions {
            let outcomes = match &connection {
                Ok(connection) => session.read(connection).await,
                Err(unread) => vec![unread.clone().into(); session.positions.len()],
            };
            for (&position, result) in session.positions.iter().zip(outcomes) {
                results[position] = result;
            }
        }
        drop(connection);
        if let Ok(login) = &login {
            self.dialler.release(login);
        }
        results
    }
}
