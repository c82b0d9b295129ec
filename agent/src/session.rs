//! A session: the steps of a job that need the same privilege, read through one shell.

mod fetched;
mod http;
mod shell;

use std::sync::Arc;
use std::time::Duration;

use muster_proto::{Attributes, Job, RunOptions, StepResult, Sudo, Unread};

use crate::inquiry::{self, Inquiry};
use crate::kinds::Readable;
use crate::probe::Facts;
use crate::probe::script::random_token;
use crate::reader::Reader;
use crate::secrets::{self, HmacKey};
use crate::settings::Settings;
use crate::ssh::Connection;
use shell::{Privilege, Shell};

/// The host stops a slow batch by itself. Past this much more, its shell is taken for lost.
const GRACE: Duration = Duration::from_secs(10);

/// What the sessions of one run share.
pub(crate) struct Context<'a> {
    pub options: RunOptions,
    pub settings: &'a Settings,
    pub hmac_key: &'a Result<HmacKey, Unread>,
}

pub(crate) struct Session<'a> {
    /// Where each of its steps is in the job.
    pub positions: Vec<usize>,
    steps: Vec<Readable<'a>>,
    sudo: &'a Option<Sudo>,
    job: &'a Job,
    context: &'a Context<'a>,
}

/// The command of one session, and the script that is sent to it first.
pub struct SessionPreview {
    pub command: String,
    pub script: String,
}

impl<'a> Session<'a> {
    /// Sorts a job's steps into sessions. Those that will not be read get their result instead.
    pub(crate) fn group(
        job: &'a Job,
        attributes: impl IntoIterator<Item = &'a Attributes>,
        context: &'a Context<'a>,
    ) -> (Vec<Self>, Vec<StepResult>) {
        let mut sessions: Vec<Self> = Vec::new();
        let mut results = vec![StepResult::default(); job.steps.len()];
        for (position, (step, attributes)) in job.steps.iter().zip(attributes).enumerate() {
            let readable = Readable::new(step, attributes, context.options.strict)
                .and_then(|it| context.settings.permit(&it.needs()).map(|()| it));
            match (
                readable,
                sessions.iter_mut().find(|it| *it.sudo == step.sudo),
            ) {
                (Err(unread), _) => results[position] = unread.into(),
                (Ok(readable), Some(session)) => {
                    session.positions.push(position);
                    session.steps.push(readable);
                }
                (Ok(readable), None) => sessions.push(Self {
                    positions: vec![position],
                    steps: vec![readable],
                    sudo: &step.sudo,
                    job,
                    context,
                }),
            }
        }
        (sessions, results)
    }

    /// A result for each of its steps, in order.
    pub(crate) async fn read(&self, connection: &Arc<Connection>) -> Vec<StepResult> {
        let requests = self.steps.iter().filter_map(Readable::request).collect();
        let responses = http::get_all(connection, requests).await;
        let mut facts = self.facts();
        facts.responses = responses;
        let copies = self
            .steps
            .iter()
            .filter_map(Readable::fetched_copy)
            .collect();
        facts.fetched = fetched::hash_all(self.context.settings, copies).await;
        let mut reader = self.reader(facts);
        let (shell, interruption) = match self.run_rounds(connection, &mut reader).await {
            Ok(shell) => (shell, None),
            Err(unread) => (None, Some(unread)),
        };
        let mut results = reader.finish(interruption);
        if let Some(shell) = shell.filter(|_| !self.context.options.is_recording) {
            self.inquire(shell, &mut results).await;
        }
        results
    }

    /// Asks why, if anything drifted. Whatever goes wrong here costs only the evidence.
    async fn inquire(&self, mut shell: Shell<'_>, results: &mut [StepResult]) {
        let reads_logs = !self.context.settings.hashes_only();
        let Some(inquiry) = Inquiry::about(&self.steps, results, reads_logs) else {
            return;
        };
        let seconds = self
            .context
            .options
            .read_timeout_seconds
            .min(inquiry::MAX_SECONDS);
        let limit = Duration::from_secs(seconds.into()) + GRACE;
        let (script, end_marker) = (inquiry.script(seconds), inquiry.end_marker());
        if let Ok(output) = shell
            .run(&script, &end_marker, inquiry::MAX_OUTPUT_BYTES, limit)
            .await
        {
            inquiry.absorb(&output, results);
        }
    }

    /// None if it would start no shell.
    pub(crate) fn preview(&self) -> Option<SessionPreview> {
        let round = self.reader(self.facts()).next_round()?;
        let privilege = self.privilege(|_| Ok(String::new())).ok()?;
        Some(SessionPreview {
            command: shell::start_command(&privilege, &random_token()),
            script: String::from_utf8_lossy(&round.script).into_owned(),
        })
    }

    fn facts(&self) -> Facts<'a> {
        let target = self.job.login.as_ref().and_then(|it| it.target.as_ref());
        let user = target.map_or("", |it| &it.user);
        let account = if self.sudo.is_some() { "root" } else { user };
        let mut facts = Facts::new(account, self.context.hmac_key);
        facts.hashes_only = self.context.settings.hashes_only();
        facts.returns_sensitive = self.context.options.for_plan && !facts.hashes_only;
        facts.is_recording = self.context.options.is_recording;
        facts.digest_key = self.context.options.digest_key;
        facts
    }

    fn reader(&'a self, facts: Facts<'a>) -> Reader<'a> {
        let timeout_seconds = self.context.options.read_timeout_seconds;
        Reader::new(&self.steps, facts, timeout_seconds)
    }

    /// Returns the shell, if the steps needed one.
    async fn run_rounds<'c>(
        &self,
        connection: &'c Connection,
        reader: &mut Reader<'_>,
    ) -> Result<Option<Shell<'c>>, Unread> {
        let mut next = reader.next_round();
        if next.is_none() {
            return Ok(None);
        }
        let Context {
            options, settings, ..
        } = self.context;
        let limit = Duration::from_secs(options.read_timeout_seconds.into()) + GRACE;
        let privilege =
            self.privilege(|path| secrets::sudo_password(&settings.password_file(path)?))?;
        let mut shell = Shell::open(connection, &privilege, limit).await?;
        while let Some(round) = next {
            let output = shell
                .run(&round.script, &round.end_marker, round.max_output, limit)
                .await?;
            reader.absorb(&round, &output);
            next = reader.next_round();
        }
        Ok(Some(shell))
    }

    fn privilege(
        &self,
        read_password: impl FnOnce(&str) -> Result<String, Unread>,
    ) -> Result<Privilege, Unread> {
        let Some(sudo) = self.sudo else {
            return Ok(Privilege::LoginUser);
        };
        let password = sudo
            .password_file
            .as_deref()
            .map(read_password)
            .transpose()?;
        Ok(Privilege::Sudo { password })
    }
}
