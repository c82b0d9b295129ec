//! The flags of the commands that run or look after a cluster.

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use muster_proto::Role;

use super::{DEFAULT_PARALLELISM, Output, parse_seconds};

pub(super) const CONTROLLER_HELP: &str = "\
On an empty folder and without --join, it founds a cluster and writes DIR/admin.json.
Each flag can also be an environment variable, such as MUSTER_DATA_DIR, or a key in --config.

Example:
  muster controller --data-dir /var/lib/muster --listen 0.0.0.0:7400 --advertise ctl1.internal:7400";

pub(super) const AGENT_HELP: &str = "\
It needs --join only the first time. On SIGTERM it finishes its hosts and then exits.
Each flag can also be an environment variable, such as MUSTER_JOIN, or a key in --config.

Example:
  muster agent --data-dir /var/lib/muster-agent --join TOKEN --identity id --known-hosts known_hosts";

pub(super) const TOKEN_HELP: &str = "\
Examples:
  muster token --role agent --zone eu --network 10.1.0.0/16 --via gate.eu --credentials admin.json
  muster token --role runner --name ci --credentials admin.json";

#[derive(Args)]
pub(crate) struct Access {
    /// The file that `muster login` or the first controller wrote
    #[arg(long, value_name = "FILE", env = "MUSTER_CREDENTIALS", value_hint = ValueHint::FilePath)]
    pub credentials: PathBuf,
}

/// What controllers and agents have in common.
#[derive(Args)]
pub(crate) struct Service {
    /// Where it keeps its key and its data
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub data_dir: PathBuf,

    /// Enrol with this token; ignored once enrolled
    #[arg(long, value_name = "TOKEN")]
    pub join: Option<String>,

    /// What status and reports call it; fixed when it enrols
    #[arg(long)]
    pub name: Option<String>,

    /// Read settings from this TOML file; flags and the environment win over it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,

    /// How log lines on standard error look
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// The least important lines to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct Controller {
    #[command(flatten)]
    pub service: Service,

    /// Where to listen for agents, users and other controllers
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: String,

    /// Where they reach it [default: --listen, with this machine's name for 0.0.0.0]
    #[arg(long, value_name = "HOST:PORT")]
    pub advertise: Option<String>,

    /// The key that seals secrets in the database and in backups [default: DIR/cluster.key]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub cluster_key: Option<PathBuf>,

    /// How many ended runs to keep
    #[arg(long, value_name = "N", default_value = "100")]
    pub keep_runs: NonZeroUsize,

    /// How long certificates last; members renew theirs after half of it
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = parse_seconds)]
    pub certificate_lifetime: u32,

    /// Let projects fetch their state with a `state-command`, which runs on this machine
    #[arg(long)]
    pub allow_state_command: bool,

    /// Found a cluster from this backup, in an empty folder; needs its --cluster-key
    #[arg(long, value_name = "FILE", conflicts_with_all = ["join", "recover"], value_hint = ValueHint::FilePath)]
    pub restore: Option<PathBuf>,

    /// Go on alone after the other controllers are lost for good; give it once
    #[arg(long)]
    pub recover: bool,

    #[command(flatten)]
    pub web: Web,
}

#[derive(Args)]
#[command(next_help_heading = "Web page and monitoring")]
pub(crate) struct Web {
    /// Serve the page, its API, /healthz, /readyz and /metrics here; over TLS, unless on loopback
    #[arg(long, value_name = "HOST:PORT")]
    pub http: Option<String>,

    /// The page's certificate chain, in PEM; read again when it changes [default: this controller's own]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub http_cert: Option<PathBuf>,

    /// The key of --http-cert, in PEM
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub http_key: Option<PathBuf>,

    /// Serve plain HTTP, since a proxy in front adds TLS
    #[arg(long)]
    pub http_behind_proxy: bool,

    /// Where people open the page, such as https://muster.internal; alerts link to it
    #[arg(long, value_name = "URL", value_parser = parse_page_url)]
    pub http_url: Option<String>,
}

#[derive(Args)]
pub(crate) struct Agent {
    #[command(flatten)]
    pub service: Service,

    /// Also look for a controller here; repeatable
    #[arg(long, value_name = "HOST:PORT")]
    pub controller: Vec<String>,

    /// How many hosts to work on at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_PARALLELISM)]
    pub parallelism: NonZeroU16,

    /// Log in with this key; repeatable [default: the SSH agent's keys]
    #[arg(long, value_name = "FILE", help_heading = "SSH", value_hint = ValueHint::FilePath)]
    pub identity: Vec<PathBuf>,

    /// Check host keys against this file [default: ~/.ssh/known_hosts]
    #[arg(long, value_name = "FILE", help_heading = "SSH", value_hint = ValueHint::FilePath)]
    pub known_hosts: Option<PathBuf>,

    /// Use FILE where state names the key PATH; repeatable
    #[arg(long, value_name = "PATH=FILE", help_heading = "SSH", value_parser = parse_mapping)]
    pub map_identity: Vec<(String, PathBuf)>,

    /// Use FILE where state names the known_hosts file PATH; repeatable
    #[arg(long, value_name = "PATH=FILE", help_heading = "SSH", value_parser = parse_mapping)]
    pub map_known_hosts: Vec<(String, PathBuf)>,

    /// Use FILE where state names the sudo password file PATH; repeatable
    #[arg(long, value_name = "PATH=FILE", help_heading = "SSH", value_parser = parse_mapping)]
    pub map_sudo_password: Vec<(String, PathBuf)>,

    /// This agent runs inside this jump host of its scope, and skips that hop; repeatable
    #[arg(long, value_name = "HOST", help_heading = "SSH")]
    pub inside: Vec<String>,

    /// Close a connection that is unused for this long
    #[arg(long, value_name = "TIME", help_heading = "SSH", default_value = "15m", value_parser = parse_seconds)]
    pub max_idle: u32,

    /// Log in afresh after this long
    #[arg(long, value_name = "TIME", help_heading = "SSH", default_value = "1h", value_parser = parse_seconds)]
    pub max_age: u32,

    /// Let states run something on the hosts; repeatable
    #[arg(
        long,
        value_name = "WHAT",
        help_heading = "Policy",
        value_delimiter = ','
    )]
    pub allow: Vec<AgentPermission>,

    /// Let states use exactly this proxy command, such as 'nc -X 5 -x gate %h %p'; repeatable
    #[arg(long, value_name = "COMMAND", help_heading = "Policy")]
    pub proxy_command: Vec<String>,

    /// Report a changed file by its hash, and send no content
    #[arg(long, help_heading = "Policy")]
    pub hashes_only: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum AgentPermission {
    /// `unless` guards, which are commands
    Guards,
    /// Script steps, which are programs
    Scripts,
    /// Reads that make a host contact a git remote or a URL that the state names
    Network,
}

#[derive(Args)]
pub(crate) struct Token {
    /// What its holder may do
    #[arg(long)]
    pub role: RoleName,

    /// The agent's zone [default: default]
    #[arg(long, value_name = "NAME")]
    pub zone: Option<String>,

    /// A range or name pattern that the agent dials; repeatable. With no --network or --via, anything
    #[arg(long, value_name = "CIDR")]
    pub network: Vec<String>,

    /// A jump host that the agent fronts, as HOST or HOST:PORT; repeatable
    #[arg(long, value_name = "HOST")]
    pub via: Vec<String>,

    /// Let any number of agents join with it, until it expires
    #[arg(long, conflicts_with = "name")]
    pub pool: bool,

    /// The name that its holder gets
    #[arg(long)]
    pub name: Option<String>,

    /// How long it can be used
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_seconds)]
    pub ttl: u32,

    #[command(flatten)]
    pub access: Access,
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
    /// Does what a runner does, and looks after the cluster
    Admin,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::Agent => Self::Agent,
            RoleName::Controller => Self::Controller,
            RoleName::Runner => Self::Runner,
            RoleName::Viewer => Self::Viewer,
            RoleName::Admin => Self::Admin,
        }
    }
}

#[derive(Args)]
pub(crate) struct Login {
    /// What `muster token` printed, or - to read it from standard input
    pub token: String,

    /// The file to write
    #[arg(
        long,
        value_name = "FILE",
        env = "MUSTER_CREDENTIALS",
        default_value = "credentials.json"
    )]
    pub credentials: PathBuf,

    /// Also look for a controller here; repeatable
    #[arg(long, value_name = "HOST:PORT")]
    pub controller: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Status {
    /// Print JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub(crate) struct Revoke {
    /// A name or a token's id, as `muster status` lists it
    pub name: String,

    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub(crate) struct Backup {
    /// The file to write
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub out: PathBuf,

    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub(crate) struct RotateCa {
    /// The second step: stop trusting the old authority, once every member has renewed
    #[arg(long)]
    pub finish: bool,

    /// Finish even if that cuts off agents or users who have not renewed
    #[arg(long, requires = "finish")]
    pub force: bool,

    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub(crate) struct Runs {
    /// The run to show; the exit code is then that of `muster drift`
    pub id: Option<u64>,

    /// Stop the run, and show what it had read
    #[arg(long, requires = "id")]
    pub cancel: bool,

    /// Print the list as JSON
    #[arg(long, conflicts_with = "id")]
    pub json: bool,

    #[command(flatten)]
    pub access: Access,

    #[command(flatten)]
    pub output: Output,
}

fn parse_mapping(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (path, file) = text
        .split_once('=')
        .ok_or("write it as PATH=FILE, with PATH as the state has it")?;
    Ok((path.to_owned(), file.into()))
}

fn parse_page_url(text: &str) -> Result<String, &'static str> {
    let host = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"))
        .unwrap_or_default()
        .trim_end_matches('/');
    let is_host = !host.is_empty()
        && host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
    is_host
        .then(|| text.to_owned())
        .ok_or("write it as https://HOST or https://HOST:PORT, without a path")
}
