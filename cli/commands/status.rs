//! `muster status`.

use anyhow::ensure;
use muster_controller::access::view;
use muster_drift::words::time;
use muster_proto::cluster_client::ClusterClient;
use muster_proto::{ClusterStatus, MemberStatus, Role, Scope, StatusRequest};
use serde_json::{Value, json};

use crate::args::cluster::Status;
use crate::commands::cluster::{open, refusal};
use crate::render::terminal::{self, Page};

pub(crate) async fn run(arguments: Status) -> anyhow::Result<()> {
    let controller = open(&arguments.access.credentials)?
        .any_controller()
        .await
        .map_err(refusal)?;
    let status = ClusterClient::new(controller)
        .get_status(StatusRequest {})
        .await
        .map_err(refusal)?
        .into_inner();
    if arguments.json {
        terminal::print(&format!("{:#}\n", as_json(&status)))?;
    } else {
        as_text(&status).print()?;
    }
    ensure!(
        !status.leader.is_empty(),
        "the cluster has no leader: its controllers have no quorum. Start those that are down"
    );
    Ok(())
}

fn with_roles<'a>(
    status: &'a ClusterStatus,
    roles: &'a [Role],
) -> impl Iterator<Item = &'a MemberStatus> {
    status
        .members
        .iter()
        .filter(|member| roles.contains(&member.role()))
}

const USERS: &[Role] = &[Role::Admin, Role::Runner, Role::Viewer];

fn as_json(status: &ClusterStatus) -> Value {
    let users =
        with_roles(status, USERS).map(|it| json!({"name": it.name, "role": it.role().to_string()}));
    let tokens = status.tokens.iter().map(
        |it| json!({"id": it.id, "role": it.role().to_string(), "expires": time(it.expires_ms), "pool": it.reusable}),
    );
    let mut document = view::cluster_json(status);
    document["users"] = users.collect();
    document["tokens"] = tokens.collect();
    document["rotating"] = status.rotating.into();
    document["on_old_authority"] = on_old_authority(status).into();
    document
}

fn on_old_authority(status: &ClusterStatus) -> Vec<&str> {
    status
        .members
        .iter()
        .filter(|member| member.on_old_authority)
        .map(|member| member.name.as_str())
        .collect()
}

fn as_text(status: &ClusterStatus) -> Page {
    // Only a leader knows who is connected.
    let presence = |member: &MemberStatus| match member.connected {
        true => "connected",
        false if status.leader.is_empty() => "unknown",
        false => "DOWN",
    };
    let mut page = Page::default();
    page.section(
        "Controllers",
        with_roles(status, &[Role::Controller]).map(|it| {
            let lag = it.lag.map(|lag| format!("lag {lag}")).unwrap_or_default();
            [
                it.name.clone(),
                it.address.clone(),
                view::part(status, it).into(),
                presence(it).into(),
                lag,
            ]
        }),
    );
    page.section(
        "Agents",
        with_roles(status, &[Role::Agent]).map(|it| {
            [
                it.name.clone(),
                presence(it).into(),
                describe(it.scope.as_ref()),
                it.version.clone(),
            ]
        }),
    );
    page.section(
        "Users",
        with_roles(status, USERS).map(|it| [it.name.clone(), it.role().to_string()]),
    );
    page.section(
        "Tokens",
        status.tokens.iter().map(|it| {
            let uses = if it.reusable { "pool" } else { "single use" };
            [
                it.id.clone(),
                it.role().to_string(),
                uses.into(),
                format!("until {}", time(it.expires_ms)),
                describe(it.scope.as_ref()),
            ]
        }),
    );
    let behind = on_old_authority(status);
    if status.rotating && behind.is_empty() {
        page.heading("Everyone has renewed. Run `muster rotate-ca --finish`.");
    }
    page.section(
        "On the old authority",
        behind.into_iter().map(|name| [name.to_owned()]),
    );
    page
}

fn describe(scope: Option<&Scope>) -> String {
    scope.map_or(String::new(), |scope| {
        format!("zone {}: {}", scope.zone, view::reach(scope))
    })
}
