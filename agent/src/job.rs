//! Reads one host: one connection, and a session for each privilege that its steps need.

use std::sync::Arc;
use std::time::Duration;

use muster_proto::{Attributes, Job, RunOptions, StepResult, Sudo, Unread};

use crate::Settings;
use crate::reader::{Facts, Reader};
use crate::secrets::{self, HmacKey};
use crate::slot::Slot;
use crate::ssh::{self, Connection, Dialler, Pool, Privilege, Shell};
use crate::steps::Readable;

/// The host stops a slow batch by itself. Past this much more, its shell is taken for lost.
const GRACE: Duration = Duration::from_secs(10);

/// Whatever a run asks for, a host holds a slot for no longer than these allow.
const MAX_READ_TIMEOUT_SECONDS: u32 = 3600;
const MAX_WINDOW_MS: u32 = 10_000;

/// What the hosts of one run share.
pub(crate) struct Run {
    options: RunOptions,
    settings: Arc<Settings>,
    dialler: Dialler,
    hmac_key: Result<HmacKey, Unread>,
}

/// The steps that one session reads, with their positions in the host.
pub(crate) struct Session<'a> {
    pub sudo: &'a Option<Sudo>,
    positions: Vec<usize>,
    steps: Vec<Readable<'a>>,
}

impl<'a> Session<'a> {
    /// Sorts a host's steps into sessions. Those without a reader get their result instead.
    pub(crate) fn plan(
        host: &'a Job,
        attributes: impl IntoIterator<Item = &'a Attributes>,
        strict: bool,
        settings: &Settings,
    ) -> (Vec<Self>, Vec<StepResult>) {
        let mut sessions: Vec<Self> = Vec::new();
        let mut results = vec![StepResult::default(); host.steps.len()];
        for (position, (step, attributes)) in host.steps.iter().zip(attributes).enumerate() {
            let permitted =
                |readable: Readable<'a>| settings.permit(readable.needs()).map(|()| readable);
            let readable = match Readable::new(step, attributes, strict).and_then(permitted) {
                Ok(readable) => readable,
                Err(unread) => {
                    results[position] = unread.into();
                    continue;
                }
            };
            let index = sessions
                .iter()
                .position(|session| *session.sudo == step.sudo)
                .unwrap_or_else(|| {
                    sessions.push(Self {
                        sudo: &step.sudo,
                        positions: Vec::new(),
                        steps: Vec::new(),
                    });
                    sessions.len() - 1
                });
            sessions[index].positions.push(position);
            sessions[index].steps.push(readable);
        }
        (sessions, results)
    }

    pub(crate) fn facts(
        &'a self,
        host: &'a Job,
        hmac_key: &'a Result<HmacKey, Unread>,
        options: RunOptions,
        settings: &Settings,
    ) -> Facts<'a> {
        let user = host
            .login
            .as_ref()
            .and_then(|login| login.target.as_ref())
            .map_or("", |it| &it.user);
        let account = if self.sudo.is_some() { "root" } else { user };
        let mut facts = Facts::new(account, hmac_key);
        facts.hashes_only = settings.hashes_only();
        facts.returns_sensitive = options.for_plan && !facts.hashes_only;

        facts
    }

    pub(crate) fn reader(&'a self, facts: Facts<'a>, options: RunOptions) -> Reader<'a> {
        Reader::new(&self.steps, facts, options.read_timeout_seconds)
    }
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

    /// A result for each of the host's steps. `attributes` has each step's, in the same order.
    pub(crate) async fn read(
        &self,
        host: &Job,
        attributes: &[Arc<Attributes>],
        mut slot: Slot,
    ) -> Vec<StepResult> {
        let (sessions, mut results) = Session::plan(
            host,
            attributes.iter().map(Arc::as_ref),
            self.options.strict,
            &self.settings,
        );
        let Some(login) = host.login.as_ref().filter(|_| !sessions.is_empty()) else {
            return results;
        };
        let window = Duration::from_millis(host.window_ms.min(MAX_WINDOW_MS).into());
        let login = self.settings.admit(login);
        let connection = match &login {
            Ok(login) => self.dialler.connect(login, window, &mut slot).await,
            Err(refusal) => Err(refusal.clone()),
        };
        for session in &sessions {
            let outcomes = match &connection {
                Ok(connection) => self.read_session(connection, host, session).await,
                Err(unread) => vec![unread.clone().into(); session.steps.len()],
            };
            for (&position, result) in session.positions.iter().zip(outcomes) {
                results[position] = result;
            }
        }
        drop(connection);
        login.iter().for_each(|login| self.dialler.release(login));
        results
    }

    async fn read_session(
        &self,
        connection: &Arc<Connection>,
        host: &Job,
        session: &Session<'_>,
    ) -> Vec<StepResult> {
        let responses = ssh::get_all(
            connection,
            session.steps.iter().filter_map(Readable::request).collect(),
        )
        .await;
        let mut facts = session.facts(host, &self.hmac_key, self.options, &self.settings);
        facts.responses = responses;
        let mut reader = session.reader(facts, self.options);
        let outcome = self.run_rounds(connection, session.sudo, &mut reader).await;
        reader.finish(outcome.err())
    }

    async fn run_rounds(
        &self,
        connection: &Connection,
        sudo: &Option<Sudo>,
        reader: &mut Reader<'_>,
    ) -> Result<(), Unread> {
        let mut next = reader.next_round();
        if next.is_none() {
            return Ok(());
        }
        let limit = Duration::from_secs(self.options.read_timeout_seconds.into());
        let mut shell =
            Shell::open(connection, &privilege(sudo, &self.settings)?, limit + GRACE).await?;
        while let Some(round) = next {
            let output = shell
                .run(
                    &round.script,
                    &round.end_marker,
                    round.max_output,
                    limit + GRACE,
                )
                .await?;
            reader.absorb(&round, &output);
            next = reader.next_round();
        }
        Ok(())
    }
}

fn privilege(sudo: &Option<Sudo>, settings: &Settings) -> Result<Privilege, Unread> {
    let Some(sudo) = sudo else {
        return Ok(Privilege::LoginUser);
    };
    let password = sudo
        .password_file
        .as_ref()
        .map(|path| secrets::sudo_password(&settings.password_file(path)?));
    Ok(Privilege::Sudo {
        password: password.transpose()?,
    })
}
