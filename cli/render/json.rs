//! What `--json` prints for the commands that ask a cluster.

use muster_controller::access::view::{AuditEntry, Cluster};
use muster_controller::history::json::{
    Cause, Check, Difference, FORMAT_VERSION, Host, Project, Unread, Window,
};
use muster_controller::history::view::{self, Standing};
use muster_drift::words::time;
use muster_proto::{ClusterStatus, History, HostRecord, RunPhase, RunSummary};
use schemars::JsonSchema;
use serde::Serialize;

use super::terminal::print_json;

/// The output of `--json` for `muster project` and `muster audit`.
#[derive(JsonSchema, Serialize)]
pub(crate) struct Versioned<'a> {
    format_version: u32,
    #[serde(flatten)]
    document: Document<'a>,
}

#[derive(JsonSchema, Serialize)]
#[serde(untagged)]
pub(crate) enum Document<'a> {
    /// `muster project list`
    Projects { projects: Vec<Project<'a>> },
    /// `muster project history`, `check` and `recheck`
    History {
        name: &'a str,
        standing: Standing,
        warnings: &'a [String],
        causes: Vec<Cause<'a>>,
        /// Those that are open.
        differences: Vec<Difference<'a>>,
        unread: Vec<Unread>,
        hosts: Vec<Host<'a>>,
        checks: Vec<Check<'a>>,
    },
    /// `muster project expect`
    Windows { windows: Vec<Window<'a>> },
    /// `muster project expect`, when it opens or closes one
    Window { window: Box<Window<'a>> },
    /// `muster audit`
    Audit { entries: Vec<AuditEntry> },
}

impl<'a> Document<'a> {
    pub(crate) fn history(name: &'a str, history: &'a History, hosts: &'a [HostRecord]) -> Self {
        let causes = view::causes(history, hosts.iter());
        Self::History {
            name,
            standing: Standing::now(history.checks.last(), history.tally),
            warnings: &history.warnings,
            causes: causes.iter().map(Cause::of).collect(),
            differences: Difference::open(&causes),
            unread: view::unread(hosts.iter()).iter().map(Unread::of).collect(),
            hosts: hosts.iter().map(|host| Host::of(history, host)).collect(),
            checks: history.checks.iter().rev().map(Check::of).collect(),
        }
    }

    pub(crate) fn print(self) -> anyhow::Result<()> {
        print_json(&Versioned {
            format_version: FORMAT_VERSION,
            document: self,
        })
    }
}

/// The output of `muster status --json`.
#[derive(JsonSchema, Serialize)]
pub(crate) struct Status<'a> {
    #[serde(flatten)]
    cluster: Cluster<'a>,
    pub users: Vec<User<'a>>,
    tokens: Vec<Token<'a>>,
    /// Whether an authority is being replaced.
    rotating: bool,
    pub on_old_authority: Vec<&'a str>,
    /// Members who are refused until `muster readmit`.
    waiting: Vec<&'a str>,
    /// The cluster key has changed since `muster backup --key-out` last saved it.
    key_unsaved: bool,
}

#[derive(JsonSchema, Serialize)]
pub(crate) struct User<'a> {
    pub name: &'a str,
    /// The highest that it has anywhere.
    role: String,
    /// Such as `operator of web, db`. A role by itself covers the cluster.
    pub grants: Vec<String>,
}

#[derive(JsonSchema, Serialize)]
struct Token<'a> {
    id: &'a str,
    role: String,
    expires: String,
    pool: bool,
    /// Empty: its role covers the cluster.
    projects: &'a [String],
}

impl<'a> Status<'a> {
    pub(crate) fn of(status: &'a ClusterStatus) -> Self {
        let members = || status.members.iter();
        let users = members().filter(|member| member.role().is_of_user());
        let tokens = status.tokens.iter().map(|token| Token {
            id: &token.id,
            role: token.role().to_string(),
            expires: time(token.expires_ms),
            pool: token.reusable,
            projects: &token.projects,
        });
        let behind = members().filter(|member| member.on_old_authority);
        Self {
            cluster: Cluster::of(status),
            users: users
                .map(|user| User {
                    name: &user.name,
                    role: user.role().to_string(),
                    grants: match user.grants.as_slice() {
                        [] => vec![user.role().to_string()],
                        grants => grants.iter().map(ToString::to_string).collect(),
                    },
                })
                .collect(),
            tokens: tokens.collect(),
            rotating: status.rotating,
            waiting: members()
                .filter(|member| member.is_waiting)
                .map(|member| member.name.as_str())
                .collect(),
            key_unsaved: status.is_key_unsaved,
            on_old_authority: behind.map(|member| member.name.as_str()).collect(),
        }
    }
}

/// An entry of `muster runs --json`.
#[derive(JsonSchema, Serialize)]
pub(crate) struct Run<'a> {
    id: u64,
    owner: &'a str,
    project: Option<&'a str>,
    phase: String,
    started: String,
    ended: Option<String>,
    hosts: u32,
    hosts_answered: u32,
    /// It recorded a baseline, and so found no drift.
    is_recording: bool,
    steps_drifted: u32,
    steps_unread: u32,
}

impl<'a> Run<'a> {
    pub(crate) fn of(run: &'a RunSummary) -> Self {
        Self {
            id: run.id,
            owner: &run.owner,
            project: Some(run.project.as_str()).filter(|name| !name.is_empty()),
            phase: run.phase().to_string(),
            started: time(run.started_ms),
            ended: (run.phase() != RunPhase::Running).then(|| time(run.ended_ms)),
            hosts: run.hosts,
            hosts_answered: run.hosts_answered,
            is_recording: run.is_recording,
            steps_drifted: run.steps_drifted,
            steps_unread: run.steps_unread,
        }
    }
}
