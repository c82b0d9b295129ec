//! `muster baseline`.

use std::path::{Path, PathBuf};

use crate::render::distinct;
use anyhow::{Context, bail};
use clap::ValueHint;
use muster_baseline::{Survey, Watch};
use muster_drift::HostPattern;
use muster_drift::{Outcome, Outcomes};
use muster_files as files;
use muster_proto::{Reason, Verdict};
use muster_state::Edit;

use crate::args::input::parse_limit;
use crate::args::{InventoryFlags, Reading, Remote};
use crate::destination::{self, Content};
use crate::exit::Exit;
use crate::render::report::Report;
use crate::render::terminal::{self, BOLD, Brevity, GREEN, PLAIN, Page, RED, count};
use crate::run;
use crate::runtime::block_on;
use muster_drift::Tolerance;

const HELP: &str = "\
Exit codes:
  0  everything was read and recorded
  1  something was not read, and is not in the baseline; or the command failed

Examples:
  muster baseline --starter > watch.toml
  muster baseline --inventory hosts.ini --watch watch.toml --out baseline.tfstate --become
  muster drift baseline.tfstate";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// The hosts: an Ansible inventory, an ssh_config or a list; - for standard input; repeatable
    #[arg(long, short, value_name = "FILE", required_unless_present = "starter", value_hint = ValueHint::AnyPath)]
    inventory: Vec<PathBuf>,

    /// What to record, in TOML: files, directories, packages, services and users
    #[arg(long, value_name = "FILE", required_unless_present = "starter", value_hint = ValueHint::FilePath)]
    watch: Option<PathBuf>,

    /// The state to write
    #[arg(long, value_name = "STATE", required_unless_present = "starter", value_hint = ValueHint::FilePath)]
    out: Option<PathBuf>,

    /// Replace STATE if it is a baseline, and keep the old one as STATE.backup
    #[arg(long)]
    force: bool,

    /// Print a watch file to start from, and do nothing else
    #[arg(long, conflicts_with_all = ["inventory", "watch", "out"])]
    starter: bool,

    /// Only these hosts: groups, globs, =name, ~regex or @file, with & to narrow and ! to remove
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit)]
    limit: Option<HostPattern>,

    /// List every host that was not read
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    inventory_flags: InventoryFlags,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    let (Some(watch), Some(out)) = (&arguments.watch, &arguments.out) else {
        terminal::print(include_str!("baseline/starter.toml"))?;
        return Ok(Exit::Clean);
    };
    // Checked first: a path that cannot be written should not cost a whole run.
    if out.is_dir() || out == Path::new("-") {
        bail!("--out needs the name of a file, such as baseline.tfstate");
    }
    if !arguments.force && out.symlink_metadata().is_ok() {
        bail!(
            "{} exists. Name another file, or pass --force to replace it",
            out.display()
        );
    }
    let mut inputs = arguments.reading.files(&arguments.remote);
    inputs.extend(arguments.inventory.iter().chain([watch]).cloned());
    inputs.extend(arguments.inventory_flags.files());
    destination::check("--out", out, Content::Baseline, &inputs)?;
    if out.exists() {
        let backup = out.with_added_extension("backup");
        destination::check("the backup", &backup, Content::DefaultBackup, &inputs)?;
    }
    files::ensure_writable(out)?;

    let watch = Watch::open(watch)?;
    let flags = &arguments.inventory_flags;
    let inventory = flags.open(&arguments.inventory, &arguments.reading)?;
    let survey = Survey::new(&inventory, &watch, arguments.limit.as_ref())?;
    drop(inventory);
    let compiled = survey.manifest(&arguments.remote.place, arguments.reading.ssh_configs())?;
    for warning in distinct(survey.warnings.iter().chain(&compiled.warnings)) {
        terminal::warning(warning);
    }
    let options = arguments.reading.run_options(&arguments.remote);
    let results = block_on(run::read_hosts(
        &compiled.manifest,
        &arguments.reading,
        &arguments.remote,
        options,
        run::UNOBSERVED,
    ))?;

    let mut page = Page::default();
    let brevity = Brevity {
        verbose: arguments.verbose,
    };
    let outcomes = Outcomes::assemble(&compiled.manifest, &results);
    Report::new(&compiled.manifest, &outcomes, Tolerance::default())
        .write_unread(&mut page, brevity);
    page.gap();
    let read = Vec::from_iter(
        outcomes
            .steps
            .iter()
            .filter(|outcome| outcome.is_answered()),
    );
    let unread = Vec::from_iter(
        outcomes
            .steps
            .iter()
            .filter(|outcome| !outcome.gaps.is_empty()),
    );
    if outcomes
        .gaps()
        .any(|(step, gap)| step.sudo.is_none() && gap.unread.is_denied)
    {
        page.line(PLAIN, "To read as root, pass --become.");
    }
    let was_stopped = outcomes
        .gaps()
        .any(|(_, gap)| gap.unread.reason() == Reason::Cancelled);
    if read.is_empty() || was_stopped {
        let reason = if was_stopped {
            "the run was stopped"
        } else {
            "nothing could be read"
        };
        page.line(
            RED.bold(),
            format!("No baseline was written, since {reason}."),
        );
        page.print()?;
        return Ok(Exit::Failed);
    }

    let recorded = survey.record(
        read.iter()
            .map(|outcome| (outcome.step.address.clone(), edit(&outcomes, outcome)))
            .collect(),
        &unread
            .iter()
            .map(|outcome| outcome.step.address.as_str())
            .collect(),
    );
    write(out, &recorded.text, arguments.force)?;
    if !recorded.without_content.is_empty() {
        let paths = brevity.names(&Vec::from_iter(
            recorded.without_content.iter().map(String::as_str),
        ));
        terminal::warning(&format!(
            "Stored by hash alone, being binary, over 1 MiB or withheld by an agent: {paths}."
        ));
    }
    let [recorded_hosts, lacking] =
        [&read, &unread].map(|it| distinct(it.iter().map(|outcome| outcome.step.host_name())));
    let steps = count(read.len(), "step");
    let hosts = count(recorded_hosts.len(), "host");
    page.line(
        if unread.is_empty() {
            GREEN.bold()
        } else {
            BOLD
        },
        format!("Recorded {steps} on {hosts} in {}.", out.display()),
    );
    if !unread.is_empty() {
        page.line(
            RED.bold(),
            format!(
                "The baseline lacks what was not read on {}. Every check will report that, until it is recorded again.",
                brevity.names(&lacking)
            ),
        );
    }
    let path = out.to_string_lossy();
    page.line(
        PLAIN,
        format!(
            "To see what has changed since: muster drift {}",
            shlex::try_quote(&path)?
        ),
    );
    page.print()?;
    Ok(if unread.is_empty() {
        Exit::Clean
    } else {
        Exit::Failed
    })
}

/// How a blank step differs from its host.
fn edit(outcomes: &Outcomes<'_>, outcome: &Outcome<'_>) -> Edit {
    if outcome.verdict == Verdict::Gone {
        return Edit::Remove;
    }
    let values = outcomes.refreshed(outcome).into_iter();
    Edit::Set(
        values
            .filter_map(|(name, value)| Some((name, value?)))
            .collect(),
    )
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
