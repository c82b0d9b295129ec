//! `muster baseline`: the first recording, and the commands for the days after.

pub(super) mod log;
mod recording;
mod update;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Subcommand, ValueHint};
use muster_baseline::Baseline;
use muster_files as files;

use crate::destination::{self, Content};
use crate::exit::Exit;
use crate::render::terminal::{self, BOLD, GREEN, PLAIN, RED, count};
use recording::Recording;

const HELP: &str = "\
Exit codes:
  0  everything was read and recorded
  1  something was not read, and is not in the baseline; or the command failed

Examples:
  muster baseline --starter > watch.toml
  muster baseline --inventory hosts.ini --watch watch.toml --out baseline.tfstate --become
  muster drift baseline.tfstate";

#[derive(clap::Args)]
#[command(after_help = HELP, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(mut_arg("inventory", |it| it.required_unless_present("starter")))]
#[command(mut_arg("watch", |it| it.required_unless_present("starter")))]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,

    /// The state to write
    #[arg(long, value_name = "STATE", required_unless_present = "starter", value_hint = ValueHint::FilePath)]
    out: Option<PathBuf>,

    /// Replace STATE if it is a baseline, and keep the old one as STATE.backup
    #[arg(long)]
    force: bool,

    /// Print a watch file to start from, and do nothing else
    #[arg(long, conflicts_with_all = ["inventory", "watch", "out"])]
    starter: bool,

    #[command(flatten)]
    recording: Recording,
}

#[derive(Subcommand)]
enum Command {
    /// Add new hosts and newly watched things, fill gaps and retire hosts, accepting no drift
    Update(Box<update::Arguments>),

    /// Show who recorded, updated or accepted what, when and why
    Log(log::Arguments),
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    match (&arguments.command, &arguments.out) {
        (Some(Command::Update(arguments)), _) => return update::run(arguments),
        (Some(Command::Log(arguments)), _) => log::run(arguments)?,
        (None, Some(out)) => return record(arguments, out),
        (None, None) => terminal::print(include_str!("baseline/starter.toml"))?,
    }
    Ok(Exit::Clean)
}

/// Checked first: a path that cannot be written should not cost a whole run.
fn check_destination(arguments: &Arguments, out: &Path) -> anyhow::Result<()> {
    if out.is_dir() || out == Path::new("-") {
        bail!("--out needs the name of a file, such as baseline.tfstate");
    }
    if !arguments.force && out.symlink_metadata().is_ok() {
        bail!(
            "{} exists. Name another file, or pass --force to replace it. `muster baseline update` adds to one",
            out.display()
        );
    }
    let inputs = arguments.recording.files();
    destination::check("--out", out, Content::Baseline, &inputs)?;
    if out.exists() {
        let backup = out.with_added_extension("backup");
        destination::check("the backup", &backup, Content::DefaultBackup, &inputs)?;
    }
    files::ensure_writable(out)
}

fn record(arguments: &Arguments, out: &Path) -> anyhow::Result<Exit> {
    check_destination(arguments, out)?;
    let mut recorded = arguments.recording.run(Baseline::empty(), false)?;
    let baseline = recorded
        .baseline
        .as_ref()
        .filter(|_| recorded.summary.steps > 0);
    let Some(baseline) = baseline else {
        let reason = if recorded.was_stopped {
            "the run was stopped"
        } else {
            "nothing could be read"
        };
        recorded.page.line(
            RED.bold(),
            format!("No baseline was written, since {reason}."),
        );
        recorded.page.print()?;
        return Ok(Exit::Failed);
    };
    write(out, &baseline.to_text(), arguments.force)?;

    let (steps, hosts) = (
        count(recorded.summary.steps, "step"),
        count(recorded.summary.hosts, "host"),
    );
    let style = if recorded.is_whole() {
        GREEN.bold()
    } else {
        BOLD
    };
    recorded.page.line(
        style,
        format!("Recorded {steps} on {hosts} in {}.", out.display()),
    );
    recorded.write_caveats();
    let path = out.to_string_lossy();
    recorded.page.line(
        PLAIN,
        format!(
            "To see what has changed since: muster drift {}",
            shlex::try_quote(&path)?
        ),
    );
    recorded.page.print()?;
    Ok(recorded.exit())
}

fn write(path: &Path, text: &str, may_replace: bool) -> anyhow::Result<()> {
    if may_replace && path.exists() {
        let old = std::fs::read(path)
            .with_context(|| format!("{} cannot be read for its backup", path.display()))?;
        files::write_private(&path.with_added_extension("backup"), &old)?;
        return files::write_private(&path.canonicalize()?, text.as_bytes());
    }
    // It may have appeared during the run.
    files::create_private(path, text.as_bytes())
}
