//! The commands that look after a cluster: tokens, logins, revocation, backups and rotation.

use std::path::Path;

use anyhow::{Context, ensure};
use muster_files as files;
use muster_link::{Application, Credentials, Link, Token};
use muster_proto::cluster_client::ClusterClient;
use muster_proto::{BackupRequest, RevokeRequest, Role, RotateRequest, Scope, TokenRequest};

use crate::args::cluster::{self as args, Backup, Login, Revoke, RotateCa};
use crate::render::terminal;

pub(crate) fn open(credentials: &Path) -> anyhow::Result<Link> {
    Ok(Link::new(Credentials::load(credentials)?, credentials, &[]))
}

/// A refusal in its own words, without gRPC's trimmings.
pub(crate) fn refusal(status: tonic::Status) -> anyhow::Error {
    anyhow::anyhow!("{}", status.message())
}

pub(crate) async fn token(arguments: args::Token) -> anyhow::Result<()> {
    let args::Token {
        role,
        zone,
        network,
        via,
        pool,
        name,
        ttl,
        access,
    } = arguments;
    let role = Role::from(role);
    let has_scope = zone.is_some() || !network.is_empty() || !via.is_empty() || pool;
    ensure!(
        role == Role::Agent || !has_scope,
        "--zone, --network, --via and --pool are only for --role agent"
    );
    let scope = (role == Role::Agent).then(|| Scope {
        zone: zone.unwrap_or_else(|| "default".into()),
        networks: network,
        via,
    });

    let link = open(&access.credentials)?;
    // This brings the addresses and authorities up to date.
    link.leader().await.map_err(refusal)?;
    let credentials = link
        .credentials()
        .context("a link to a cluster has credentials")?
        .borrow()
        .clone();
    let token = Token::new(credentials.controllers.clone(), credentials.fingerprints());
    let request = TokenRequest {
        secret_hash: token.secret_hash(),
        role: role.into(),
        scope,
        name: name.unwrap_or_default(),
        lifetime_seconds: ttl,
        reusable: pool,
    };
    link.call(async |leader| {
        ClusterClient::new(leader)
            .create_token(request.clone())
            .await
    })
    .await
    .map_err(refusal)?;
    if request.scope.as_ref().is_some_and(Scope::is_unlimited) {
        terminal::warning("With no --network or --via, this agent may dial any address.");
    }
    Ok(terminal::print(&format!("{token}\n"))?)
}

pub(crate) async fn login(arguments: Login) -> anyhow::Result<()> {
    let path = &arguments.credentials;
    ensure!(
        !path.exists(),
        "{} exists already. Remove it, or name another file with --credentials",
        path.display()
    );
    let token = match arguments.token.as_str() {
        "-" => files::decode(&files::read_at_most(std::io::stdin(), 1 << 20)?)
            .0
            .parse()?,
        text => text.parse()?,
    };
    // A token works once, so find out first whether its result can be kept.
    files::ensure_writable(path)?;
    let application = Application {
        roles: &[Role::Admin, Role::Runner, Role::Viewer],
        name: None,
        default_name: "user",
        address: "",
        more_addresses: &arguments.controller,
    };
    let (credentials, _) = muster_link::enrol(&token, application).await?;
    credentials.save(path)?;
    say(format!(
        "Logged in as {}, a {}. Pass --credentials {} to other commands.",
        credentials.name,
        credentials.role,
        path.display()
    ))
}

pub(crate) async fn revoke(arguments: Revoke) -> anyhow::Result<()> {
    let (link, request) = (
        open(&arguments.access.credentials)?,
        RevokeRequest {
            name: arguments.name,
        },
    );
    link.call(async |leader| ClusterClient::new(leader).revoke(request.clone()).await)
        .await
        .map_err(refusal)?;
    say(format!("Revoked {}.", request.name))
}

pub(crate) async fn backup(arguments: Backup) -> anyhow::Result<()> {
    let (link, path) = (open(&arguments.access.credentials)?, &arguments.out);
    files::ensure_writable(path)?;
    let call = async |leader| ClusterClient::new(leader).backup(BackupRequest {}).await;
    let mut parts = link.call(call).await.map_err(refusal)?;
    let mut backup = Vec::new();
    while let Some(part) = parts.message().await.map_err(refusal)? {
        backup.extend(part.data);
    }
    files::write_private(path, &backup)?;
    say(format!(
        "Wrote {}. Restoring it needs the cluster key: keep a copy of that somewhere else.",
        path.display()
    ))
}

pub(crate) async fn rotate_ca(arguments: RotateCa) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let request = RotateRequest {
        finish: arguments.finish,
        force: arguments.force,
    };
    link.call(async |leader| ClusterClient::new(leader).rotate_authority(request).await)
        .await
        .map_err(refusal)?;
    // Our own turn to renew.
    link.leader().await.map_err(refusal)?;
    say(match request.finish {
        true => "The old authority is no longer trusted.".into(),
        false => "Both authorities are trusted. When `muster status` shows nobody on the old one, run `muster rotate-ca --finish`.".into(),
    })
}

pub(crate) fn say(message: String) -> anyhow::Result<()> {
    Ok(terminal::print(&(terminal::escape(&message) + "\n"))?)
}
