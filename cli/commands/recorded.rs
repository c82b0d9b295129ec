//! `muster recorded`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueHint;
use muster_link::client;
use muster_proto::{RecordedFile, RecordedRequest};

use crate::args::Holder;
use crate::args::input::{Origin, Passphrase};
use crate::client::{open, refusal};
use crate::render::terminal::{self, DIM, Page, escape};
use crate::runtime::block_on;

const HELP: &str = "\
It prints the content, byte for byte, and tells the mode and the owner on standard error. It changes no host.

Examples:
  muster recorded baseline.tfstate --host web1 --subject /etc/ssh/sshd_config >sshd_config
  muster recorded --project prod --host web1 --subject /etc/motd >motd";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// A baseline, or a Conn3x state
    #[arg(value_hint = ValueHint::FilePath, required_unless_present = "project", conflicts_with = "project")]
    state: Option<PathBuf>,

    /// The host, by its name in the inventory
    #[arg(long, value_name = "NAME")]
    host: String,

    /// The file, such as file:/etc/motd or /etc/motd
    #[arg(long)]
    subject: String,

    /// Print it even if a Conn3x state marks it sensitive
    #[arg(long)]
    show_sensitive: bool,

    #[command(flatten)]
    holder: Holder,

    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let file = match &arguments.state {
        Some(state) => of_state(arguments, state)?,
        None => block_on(of_project(arguments))?,
    };
    if !file.description.is_empty() {
        let mut page = Page::default();
        page.line(DIM, format!("Recorded with {}.", file.description));
        page.print_aside();
    }
    if io::stdout().is_terminal() {
        let lines = file
            .content
            .split_terminator('\n')
            .map(|line| escape(line) + "\n");
        return Ok(terminal::print(&String::from_iter(lines))?);
    }
    let mut stdout = io::stdout().lock();
    Ok(stdout
        .write_all(file.content.as_bytes())
        .and_then(|()| stdout.flush())?)
}

fn of_state(arguments: &Arguments, state: &Path) -> anyhow::Result<RecordedFile> {
    let origin = Origin::at(state, &arguments.passphrase)?;
    let Arguments {
        host,
        subject,
        show_sensitive,
        ..
    } = arguments;
    muster_baseline::recorded_file(&origin.fetch()?, host, subject, *show_sensitive)
        .with_context(|| format!("{} does not give that file", origin.source))
}

async fn of_project(arguments: &Arguments) -> anyhow::Result<RecordedFile> {
    let link = open(arguments.holder.credentials()?)?;
    let request = RecordedRequest {
        project: arguments.holder.project.clone().unwrap_or_default(),
        host: arguments.host.clone(),
        subject: arguments.subject.clone(),
    };
    let call = async |leader| client::projects(leader).get_recorded(request.clone()).await;
    link.call(call).await.map_err(refusal)
}
