//! `muster controller`.

mod single_sign_on;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueHint;
use muster_controller::{Protection, Site, Start};
use tokio::net::TcpListener;

use crate::args::parse_seconds;
use crate::args::service::{Service, machine_name, start_logging};
use crate::signals::Interruption;
use single_sign_on::SingleSignOn;

const PURGE_DELAY_MS: std::ffi::c_long = 10;

const HELP: &str = "\
On an empty folder and without --join, it founds a cluster and writes DIR/admin.json.
Each flag can also be an environment variable, such as MUSTER_DATA_DIR, or a key in --config.

Example:
  muster controller --data-dir /var/lib/muster --listen 0.0.0.0:7400 --advertise ctl1.internal:7400";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    service: Service,

    /// Where to listen for agents, users and other controllers
    #[arg(long, value_name = "HOST:PORT")]
    listen: String,

    /// Where they reach it [default: --listen, with this machine's name for 0.0.0.0]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,

    /// The key that seals secrets in the database, and backups; a new key is added unless the file is read-only [default: DIR/cluster.key]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    cluster_key: Option<PathBuf>,

    /// How many ended runs to keep
    #[arg(long, value_name = "N", default_value = "100")]
    keep_runs: NonZeroUsize,

    /// How long ended drift, past checks and the audit log are kept
    #[arg(long, value_name = "TIME", default_value = "400d", value_parser = parse_history)]
    keep_history: u32,
    /// How long certificates last; members renew theirs after half of it
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = parse_seconds)]
    certificate_lifetime: u32,

    /// Let projects run a `state-command` or an `inventory-command` on this machine, and fetch a state with its AWS profiles and roles
    #[arg(long)]
    allow_state_command: bool,

    /// Found a cluster from this backup, in an empty folder; needs its --cluster-key, and then `muster readmit`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["join", "recover"], value_hint = ValueHint::FilePath)]
    restore: Option<PathBuf>,

    /// Go on alone after the other controllers are lost for good; give it once, and then run `muster readmit`
    #[arg(long)]
    recover: bool,

    #[command(flatten)]
    web: Web,
    #[command(flatten)]
    single_sign_on: SingleSignOn,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Web page and monitoring")]
struct Web {
    /// Serve the page, its API, /healthz, /readyz and /metrics here; over TLS, unless on loopback
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,

    /// The page's certificate chain, in PEM; read again when it changes [default: this controller's own]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    http_cert: Option<PathBuf>,

    /// The key of --http-cert, in PEM
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    http_key: Option<PathBuf>,

    /// Serve plain HTTP, since a proxy in front adds TLS
    #[arg(long)]
    http_behind_proxy: bool,

    /// Where people open the page, such as https://muster.internal; alerts link to it
    #[arg(long, value_name = "URL", value_parser = parse_page_url)]
    http_url: Option<String>,

    /// Give the metrics of projects only to a scraper that sends this file's text as a bearer token; needed once a role is held to projects
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    metrics_token_file: Option<PathBuf>,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    start_logging(&arguments.service);
    // Each phase of a check frees what the last one took. By default mimalloc would hold that for a second more.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    let mut interruption = Interruption::listen();
    let socket = TcpListener::bind(&arguments.listen)
        .await
        .with_context(|| format!("cannot listen on {}", arguments.listen))?;
    let bound = socket.local_addr()?;
    let address = arguments
        .advertise
        .unwrap_or_else(|| match arguments.listen.rsplit_once(':') {
            Some((host, _)) if !bound.ip().is_unspecified() => format!("{host}:{}", bound.port()),
            _ => format!("{}:{}", machine_name(), bound.port()),
        });
    let has_port = address
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    ensure!(
        has_port,
        "--advertise {address} has no port. Write it as HOST:PORT"
    );

    let start = match (arguments.restore, arguments.service.join) {
        _ if arguments.recover => Start::Recover,
        (Some(backup), _) => Start::Restore(backup),
        (None, Some(token)) => Start::Join(token.parse()?),
        (None, None) => Start::Plain,
    };
    let settings = muster_controller::Settings {
        data_dir: arguments.service.data_dir,
        cluster_key: arguments.cluster_key,
        name: arguments.service.name,
        start,
        certificate_lifetime_seconds: arguments.certificate_lifetime,
        keep_runs: arguments.keep_runs,
        keep_history_seconds: arguments.keep_history,
        allows_state_command: arguments.allow_state_command,
        page_url: arguments.web.http_url.clone(),
        site: site(arguments.web, arguments.single_sign_on).await?,
    };
    muster_controller::serve(settings, socket, &address, interruption.wait()).await
}

/// Not left to clap, which does not see what a settings file sets.
async fn site(web: Web, single_sign_on: SingleSignOn) -> anyhow::Result<Option<Site>> {
    let provider = single_sign_on.provider(web.http_url.filter(|_| web.http.is_some()))?;
    let protection = match (web.http_cert, web.http_key, web.http_behind_proxy) {
        (None, None, false) => Protection::Default,
        (None, None, true) => Protection::BehindProxy,
        (Some(chain), Some(key), false) => Protection::Certificate { chain, key },
        (Some(_), Some(_), true) => {
            bail!("--http-behind-proxy serves plain HTTP. Remove it, or --http-cert")
        }
        _ => bail!("--http-cert and --http-key go together"),
    };
    let Some(address) = web.http else {
        ensure!(
            matches!(protection, Protection::Default),
            "--http-cert and --http-behind-proxy need --http"
        );
        return Ok(None);
    };
    let socket = TcpListener::bind(&address)
        .await
        .with_context(|| format!("cannot listen on --http {address}"))?;
    let metrics_token = web
        .metrics_token_file
        .as_deref()
        .map(read_metrics_token)
        .transpose()?;
    Site::new(socket, protection, provider, metrics_token).map(Some)
}

fn read_metrics_token(path: &Path) -> anyhow::Result<String> {
    const MIN_BYTES: usize = 16;
    let flag = format!("--metrics-token-file {}", path.display());
    let text =
        muster_files::read_settings(path).with_context(|| format!("{flag} cannot be read"))?;
    ensure!(
        text.trim().len() >= MIN_BYTES,
        "{flag} must hold at least {MIN_BYTES} characters. `openssl rand -hex 32` makes a token"
    );
    Ok(text.trim().to_owned())
}

/// A bare 400 would be seconds, and would drop all that is on record.
fn parse_history(text: &str) -> Result<u32, &'static str> {
    let seconds = parse_seconds(text)
        .ok()
        .filter(|seconds| *seconds >= 24 * 3600);
    seconds.ok_or("give a time of at least a day, such as 400d")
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
