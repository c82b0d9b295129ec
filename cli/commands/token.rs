//! `muster token`.

use anyhow::{Context, ensure};
use clap::ValueEnum;
use muster_link::{Token, client};
use muster_proto::{Role, Scope, TokenRequest};

use crate::args::{Access, parse_seconds};
use crate::client::{open, refusal};
use crate::render::terminal;

const HELP: &str = "\
Examples:
  muster token --role agent --zone eu --network 10.1.0.0/16 --via gate.eu --credentials admin.json
  muster token --role runner --name ci --credentials admin.json
  muster token --role operator --project web --name ana --credentials admin.json";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// What its holder may do
    #[arg(long)]
    role: RoleName,

    /// Hold a user's role to this project; repeatable [default: the whole cluster]
    #[arg(long, value_name = "NAME")]
    project: Vec<String>,
    /// The agent's zone [default: default]
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,

    /// A range or name pattern that the agent dials; repeatable. With no --network or --via, anything
    #[arg(long, value_name = "CIDR")]
    network: Vec<String>,

    /// A jump host that the agent fronts, as HOST or HOST:PORT; repeatable
    #[arg(long, value_name = "HOST")]
    via: Vec<String>,

    /// Let any number of agents join with it, until it expires
    #[arg(long, conflicts_with = "name")]
    pool: bool,

    /// The name that its holder gets
    #[arg(long)]
    name: Option<String>,

    /// How long it can be used
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_seconds)]
    ttl: u32,

    #[command(flatten)]
    access: Access,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum RoleName {
    /// Reads hosts
    Agent,
    /// Keeps the cluster's data, and may lead it
    Controller,
    /// Starts runs, and reads reports
    Runner,
    /// Reads reports
    Viewer,
    /// Does what a runner does, and accepts a project's drift
    Operator,
    /// Does what an operator does, and looks after the cluster
    Admin,
    /// Reads `muster events`, and nothing else
    Events,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::Agent => Self::Agent,
            RoleName::Controller => Self::Controller,
            RoleName::Runner => Self::Runner,
            RoleName::Viewer => Self::Viewer,
            RoleName::Operator => Self::Operator,
            RoleName::Admin => Self::Admin,
            RoleName::Events => Self::Events,
        }
    }
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments {
        role,
        project,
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
        projects: project,
    };
    anyhow::ensure!(
        prost::Message::encoded_len(&request) <= muster_proto::MAX_SMALL_MESSAGE_BYTES,
        "a token's --network, --via and --project may take {} KiB together. Use ranges or patterns",
        muster_proto::MAX_SMALL_MESSAGE_BYTES >> 10
    );
    link.change("muster status", async |leader| {
        client::cluster(leader).create_token(request.clone()).await
    })
    .await
    .map_err(refusal)?;
    if request.scope.as_ref().is_some_and(Scope::is_unlimited) {
        terminal::warning("With no --network or --via, this agent may dial any address.");
    }
    Ok(terminal::print(&format!("{token}\n"))?)
}
