//! Does one job: one connection, and a session for each privilege that its steps need.

use std::sync::Arc;
use std::time::Duration;

use muster_proto::{Attributes, Job, RunOptions, StepResult, Unread};

use crate::secrets::HmacKey;
use crate::session::{Context, Session};
use crate::settings::Settings;
use crate::slot::Slot;
use crate::ssh::{Dialler, Pool};

/// Whatever a run asks for, a job holds a slot for no longer than these allow.
const MAX_READ_TIMEOUT_SECONDS: u32 = 3600;
const MAX_WINDOW_MS: u32 = 10_000;

/// What the jobs of one run share.
pub(crate) struct Run {
    options: RunOptions,
    settings: Arc<Settings>,
    dialler: Dialler,
    hmac_key: Result<HmacKey, Unread>,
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
        }
    }

    /// A result for each of the job's steps. `attributes` has each step's, in the same order.
    pub(crate) async fn read(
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
        let Some(login) = job.login.as_ref().filter(|_| !sessions.is_empty()) else {
            return results;
        };
        let window = Duration::from_millis(job.window_ms.min(MAX_WINDOW_MS).into());
        let login = self.settings.admit(login);
        let connection = match &login {
            Ok(login) => self.dialler.connect(login, window, &mut slot).await,
            Err(refusal) => Err(refusal.clone()),
        };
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
