//! Members and the audit log, as people and programs see them.

use muster_drift::words::time;
use muster_proto::{ClusterStatus, MemberStatus, Role, Scope};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(JsonSchema, Serialize)]
pub struct AuditEntry {
    time: String,
    by: String,
    action: String,
    subject: String,
    /// Null if it is about the cluster, or is older than this field.
    project: Option<String>,
    /// What changed in a project's settings, without secrets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<String>,
}

impl AuditEntry {
    pub fn of(entry: &muster_proto::AuditEntry) -> Self {
        let muster_proto::AuditEntry {
            time_ms,
            by,
            action,
            subject,
            project,
            changes,
            ..
        } = entry.clone();
        Self {
            time: time(time_ms),
            by,
            action,
            subject,
            project: Some(project).filter(|name| !name.is_empty()),
            changes,
        }
    }
}

#[derive(JsonSchema, Serialize)]
pub struct Cluster<'a> {
    /// Its address. Null if there is none.
    leader: Option<&'a str>,
    controllers: Vec<Controller<'a>>,
    agents: Vec<Agent<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Controller<'a> {
    name: &'a str,
    address: &'a str,
    voter: bool,
    connected: bool,
    /// How many log entries it is behind the leader.
    lag: Option<u64>,
    /// What is wrong with it, in words.
    problem: Option<&'a str>,
}

#[derive(JsonSchema, Serialize)]
struct Agent<'a> {
    name: &'a str,
    zone: String,
    connected: bool,
    networks: Vec<String>,
    via: Vec<String>,
    version: &'a str,
    /// How it has failed on hosts through a fault of its own, in words.
    problem: Option<&'a str>,
}

impl<'a> Cluster<'a> {
    pub fn of(status: &'a ClusterStatus) -> Self {
        let with_role = |role| {
            status
                .members
                .iter()
                .filter(move |member| member.role() == role)
        };
        let controllers = with_role(Role::Controller).map(|member| Controller {
            name: &member.name,
            address: &member.address,
            voter: member.voter,
            connected: member.connected,
            lag: member.lag,
            problem: problem(member),
        });
        let agents = with_role(Role::Agent).map(|member| {
            let Scope {
                zone,
                networks,
                via,
            } = member.scope.clone().unwrap_or_default();
            Agent {
                name: &member.name,
                zone,
                connected: member.connected,
                networks,
                via,
                version: &member.version,
                problem: problem(member),
            }
        });
        Self {
            leader: Some(status.leader.as_str()).filter(|leader| !leader.is_empty()),
            controllers: controllers.collect(),
            agents: agents.collect(),
        }
    }
}

fn problem(member: &MemberStatus) -> Option<&str> {
    Some(member.problem.as_str()).filter(|problem| !problem.is_empty())
}

/// For a member who may not see all projects: an agent's problem tells of a run, which may be another team's.
pub(crate) fn withhold_runs(status: &mut ClusterStatus) {
    for member in &mut status.members {
        if member.role() == Role::Agent && !member.problem.is_empty() {
            member.problem = "has failed on some hosts through a fault of its own".into();
        }
    }
}

/// What a controller is to its group.
pub fn part(status: &ClusterStatus, controller: &MemberStatus) -> &'static str {
    match controller.voter {
        true if controller.address == status.leader => "leader",
        true => "voter",
        false => "learner",
    }
}

/// What an agent may dial, in words.
pub fn reach(scope: &Scope) -> String {
    let entries = scope
        .networks
        .iter()
        .cloned()
        .chain(scope.via.iter().map(|jump_host| format!("via {jump_host}")));
    if scope.is_unlimited() {
        "any address".into()
    } else {
        Vec::from_iter(entries).join(", ")
    }
}
