//! `muster project approve`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{ArgGroup, ValueHint};
use muster_baseline::parse_reason;
use muster_link::{Link, client};
use muster_proto::{ApprovalRequest, HistoryRequest};

use super::Named;
use crate::client::{open, refusal};
use crate::render::terminal::{self, PLAIN, Page, count, say};

const HELP: &str = "\
Get a fingerprint from the host's console or from what created it, and not over the network. Agents take an approval \
only with --allow approved-keys. Without --host or --from, it lists the keys that wait.

Examples:
  muster project approve prod --host web7 --fingerprint SHA256:uNiVztks... --reason 'rebuilt'
  muster project approve prod --from fingerprints.txt --reason 'scale-out'";

#[derive(clap::Args)]
#[command(after_help = HELP, group = ArgGroup::new("what").args(["fingerprint", "withdraw"]), group = ArgGroup::new("whose").args(["host", "from"]).requires("reason"))]
pub(crate) struct Arguments {
    #[command(flatten)]
    named: Named,

    /// The host, by its name in the inventory; it need not be there yet
    #[arg(long, value_name = "NAME", requires = "what")]
    host: Option<String>,

    /// That of its key, as `ssh-keygen -l` prints it
    #[arg(long, value_name = "SHA256:...", requires = "host")]
    fingerprint: Option<String>,

    /// Take back the host's approval
    #[arg(long, requires = "host")]
    withdraw: bool,

    /// A file with a host's name and a fingerprint on each line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    from: Option<PathBuf>,

    /// Why, for the audit log
    #[arg(long, value_name = "TEXT", value_parser = parse_reason, requires = "whose")]
    reason: Option<String>,
}

pub(super) async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Named { project, access } = &arguments.named;
    let link = open(&access.credentials)?;
    let keys = match (&arguments.host, &arguments.from) {
        (Some(host), _) => {
            let fingerprint = arguments.fingerprint.as_deref().unwrap_or_default().trim();
            ensure!(
                arguments.withdraw || !fingerprint.is_empty(),
                "--fingerprint is empty"
            );
            [(host.clone(), fingerprint.to_owned())].into()
        }
        (None, Some(path)) => {
            read(path).with_context(|| format!("--from {} cannot be used", path.display()))?
        }
        (None, None) => return list(&link, project).await,
    };
    let request = ApprovalRequest {
        project: project.clone(),
        keys,
        reason: arguments.reason.clone().unwrap_or_default(),
    };
    let call = async |leader| client::projects(leader).approve_keys(request.clone()).await;
    let approved = link.change("muster audit", call).await.map_err(refusal)?;
    for warning in &approved.warnings {
        terminal::warning(warning);
    }
    let done = if arguments.withdraw {
        "Withdrew"
    } else {
        "Approved"
    };
    say(format!(
        "{done} {}. It counts from the next check: muster project check {project}",
        count(request.keys.len(), "key")
    ))
}

fn read(path: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let mut keys = BTreeMap::new();
    for (number, line) in (1..).zip(muster_files::read_settings(path)?.lines().map(str::trim)) {
        let words = line.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        match Vec::from_iter(words.take_while(|word| !word.starts_with('#')))[..] {
            [] => {}
            [host, fingerprint] => {
                let earlier = keys.insert(host.to_owned(), fingerprint.to_owned());
                ensure!(
                    earlier.is_none_or(|it| it == fingerprint),
                    "line {number}: an earlier line has another key for {host}"
                );
            }
            _ => bail!("line {number}: write a host's name, a space, and a fingerprint"),
        }
    }
    ensure!(!keys.is_empty(), "it names no host");
    Ok(keys)
}

async fn list(link: &Link, project: &str) -> anyhow::Result<()> {
    let request = HistoryRequest {
        project: project.to_owned(),
        ..HistoryRequest::default()
    };
    let call = async |leader| client::projects(leader).get_history(request.clone()).await;
    let history = link.call(call).await.map_err(refusal)?;
    let waiting = history
        .hosts
        .iter()
        .filter_map(|host| Some([host.name.clone(), host.refused_key()?.detail.clone()]));
    let waiting = Vec::from_iter(waiting);
    let mut page = Page::default();
    if waiting.is_empty() {
        page.line(
            PLAIN,
            format!("No host of {project} waits for its key to be approved."),
        );
    }
    page.section("Keys that wait for approval", waiting.into_iter());
    Ok(page.print()?)
}
