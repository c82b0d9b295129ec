//! `muster status`.

use crate::args::Access;
use crate::render::json;
use anyhow::ensure;
use muster_controller::access::view;
use muster_drift::words::time;
use muster_link::{Link, client};
use muster_proto::{ClusterStatus, Grant, MemberStatus, Role, Scope, StatusRequest};

use crate::client::{open, refusal};
use crate::render::terminal::{self, Page};

pub(super) const SAVE_KEY: &str = "The cluster key has changed, and later backups need the new one. Save both with `muster backup --out FILE --key-out FILE`.";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let controller = open(&arguments.access.credentials)?
        .any_controller()
        .await
        .map_err(refusal)?;
    let status = client::cluster(controller)
        .get_status(StatusRequest {})
        .await
        .map_err(refusal)?
        .into_inner();
    if arguments.json {
        terminal::print_json(&json::Status::of(&status))?;
    } else {
        as_text(&status).print()?;
    }
    ensure!(
        !status.leader.is_empty(),
        "the cluster has no leader: its controllers have no quorum. Start those that are down, and check that they reach each other"
    );
    Ok(())
}

pub(super) async fn of_leader(link: &Link) -> anyhow::Result<ClusterStatus> {
    link.call(async |leader| client::cluster(leader).get_status(StatusRequest {}).await)
        .await
        .map_err(refusal)
}

pub(super) fn member_row(member: &MemberStatus) -> [String; 3] {
    [
        member.name.clone(),
        member.role().to_string(),
        describe(member.scope.as_ref()),
    ]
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

fn as_text(status: &ClusterStatus) -> Page {
    // Only a leader knows who is connected.
    let presence = |member: &MemberStatus| match member.connected {
        true => "connected",
        false if member.is_waiting => "waiting",
        false if status.leader.is_empty() => "unknown",
        false => "DOWN",
    };
    let json::Status {
        users,
        on_old_authority: behind,
        ..
    } = json::Status::of(status);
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
                it.problem.clone(),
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
                it.problem.clone(),
            ]
        }),
    );
    page.section(
        "Users",
        users
            .into_iter()
            .map(|user| [user.name.to_owned(), user.grants.join("; ")]),
    );
    page.section(
        "Tokens",
        status.tokens.iter().map(|it| {
            let uses = if it.reusable { "pool" } else { "single use" };
            [
                it.id.clone(),
                Grant {
                    role: it.role,
                    projects: it.projects.clone(),
                }
                .to_string(),
                uses.into(),
                format!("until {}", time(it.expires_ms)),
                describe(it.scope.as_ref()),
            ]
        }),
    );

    page.section(
        "Waiting for `muster readmit`",
        status
            .members
            .iter()
            .filter(|it| it.is_waiting)
            .map(member_row),
    );
    if status.is_key_exposed {
        page.heading("A revoked controller knows the cluster key. It is replaced once that one has left the group.");
    } else if status.is_key_unsaved {
        page.heading(SAVE_KEY);
    }
    if status.rotating && behind.is_empty() {
        page.heading("Everyone has renewed. Run `muster rotate-ca --finish`.");
    }
    page.section(
        "On the old authority, until they next connect",
        behind.into_iter().map(|name| [name.to_owned()]),
    );
    page
}

fn describe(scope: Option<&Scope>) -> String {
    scope.map_or(String::new(), |scope| {
        format!("zone {}: {}", scope.zone, view::reach(scope))
    })
}
