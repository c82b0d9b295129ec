//! Members and the audit log, as people and programs see them.

use muster_proto::{AuditEntry, ClusterStatus, MemberStatus, Role, Scope};
use serde_json::{Value, json};

use crate::history::json::{filled, time};

pub fn audit_json(entry: &AuditEntry) -> Value {
    json!({"time": time(entry.time_ms), "by": entry.by, "action": entry.action, "subject": entry.subject})
}

/// The cluster's leader, controllers and agents.
pub fn cluster_json(status: &ClusterStatus) -> Value {
    let with_role = |role| {
        status
            .members
            .iter()
            .filter(move |member| member.role() == role)
    };
    let controllers = with_role(Role::Controller).map(|it| {
        json!({"name": it.name, "address": it.address, "voter": it.voter, "connected": it.connected, "lag": it.lag})
    });
    let agents = with_role(Role::Agent).map(|it| {
        let Scope { zone, networks, via } = it.scope.clone().unwrap_or_default();
        json!({"name": it.name, "zone": zone, "connected": it.connected, "networks": networks, "via": via, "version": it.version})
    });
    json!({"leader": filled(&status.leader), "controllers": Value::from_iter(controllers), "agents": Value::from_iter(agents)})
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
