//! `muster apply`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use crate::args::input::Passphrase;
use crate::args::parse_seconds;
use crate::plan_file::{Refresh, SavedPlan};
use anyhow::{Context, bail};
use clap::ValueHint;
use muster_baseline::Baseline;
use muster_state::{Edit, Environment, Source, StateFile};
use std::path::PathBuf;

use crate::args::input::source;
use crate::destination::{self, Content};
use crate::render::terminal::{BOLD, GREEN, PLAIN, Page, YELLOW, count};
use crate::rewrite::{Rewrite, author};

const HELP: &str = "\
Examples:
  muster apply fleet.plan --max-age 1h --lock-timeout 2m
  muster apply fleet.plan --state-out - | conn3x state push -";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// A file from `muster plan --out`
    #[arg(value_hint = ValueHint::FilePath)]
    plan: PathBuf,

    /// Refuse a plan whose reads began longer ago than this, such as 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    max_age: Option<u32>,

    /// Where the configuration is now, if not where it was for `plan`
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    config_dir: Option<PathBuf>,

    /// Where the state is now, if not where it was for `plan`
    #[arg(long, value_name = "STATE", help_heading = "State", value_hint = ValueHint::FilePath)]
    state: Option<PathBuf>,

    /// Check the plan against this command's output; a command that `plan` used is not run again unasked
    #[arg(
        long,
        value_name = "COMMAND",
        help_heading = "State",
        conflicts_with = "state"
    )]
    state_command: Option<String>,

    /// Leave the state alone, and write the new one here for `conn3x state push`; - prints it
    #[arg(long, value_name = "FILE", help_heading = "State", value_hint = ValueHint::FilePath, conflicts_with = "backup")]
    state_out: Option<PathBuf>,

    /// Let --state-out write an encrypted state to a file, in plain text
    #[arg(long, help_heading = "State", requires = "state_out")]
    plain_text: bool,

    #[command(flatten)]
    rewrite: Rewrite,

    #[command(flatten)]
    passphrase: Passphrase,

    /// These two are in scripts written for OpenTofu. muster never prompts.
    #[arg(long = "input", value_name = "BOOL", hide = true)]
    prompts: Option<bool>,
    #[arg(long, hide = true)]
    auto_approve: bool,
}

struct Application<'a> {
    arguments: &'a Arguments,
    plan: &'a SavedPlan,
    refresh: Refresh<'a>,
    edits: BTreeMap<String, Edit>,
    source: Source,
    environment: Environment,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let mut environment = arguments.passphrase.environment()?;
    let plan = SavedPlan::open(&arguments.plan, &environment)?;
    let source = match (&arguments.state, &arguments.state_command) {
        (None, None) => plan.source.clone(),
        (location, command) => source(
            location.as_deref().unwrap_or(Path::new("-")),
            command.as_deref(),
        )?,
    };
    let source = source.in_workspace(None, &mut environment)?;
    let refresh = Refresh::of(&plan)?;
    let application = Application {
        arguments,
        plan: &plan,
        edits: refresh.edits(),
        refresh,
        source,
        environment,
    };
    application
        .check_plan()
        .with_context(|| application.refusal())?;
    let mut page = match &arguments.state_out {
        Some(path) => application.write_copy(path)?,
        None => application.write_in_place()?,
    };
    application.explain(&mut page);
    if arguments.state_out.as_deref() == Some(Path::new("-")) {
        page.print_aside();
    } else {
        page.print()?;
    }
    Ok(())
}

impl Application<'_> {
    fn refusal(&self) -> String {
        format!("{} cannot be applied", self.arguments.plan.display())
    }

    fn check_plan(&self) -> anyhow::Result<()> {
        self.plan.check_reads(self.arguments.max_age)?;
        self.plan
            .check_configuration(self.arguments.config_dir.as_deref())
    }

    /// None if there is nothing to record.
    fn next_state(&self, current: &StateFile) -> anyhow::Result<Option<StateFile>> {
        self.plan
            .check_state(&self.refresh, current)
            .with_context(|| self.refusal())?;
        if self.edits.is_empty() {
            return Ok(None);
        }
        if !self.refresh.is_baseline {
            return Ok(Some(current.edited(&self.edits)?));
        }
        let mut baseline = Baseline::open(current)?;
        let planned = Baseline::open(&self.plan.state)?;
        let accepted = baseline.accept(&planned, &self.refresh.outcomes, |_| true, author(None));
        accepted.with_context(|| self.refusal())?;
        Ok(Some(current.with_text(baseline.to_text())))
    }

    fn inputs(&self) -> Vec<PathBuf> {
        let mut inputs = vec![self.arguments.plan.clone()];
        if let Source::File(state) = &self.source {
            inputs.push(state.clone());
        }
        inputs
    }

    /// A command or a pipe gives the state decrypted, so there a passphrase is the only sign.
    fn is_encrypted(&self, current: &StateFile) -> bool {
        let is_piped = matches!(self.source, Source::Command(_) | Source::StandardInput);
        current.cipher().is_some() || (is_piped && self.environment.has_passphrase())
    }

    fn write_in_place(&self) -> anyhow::Result<Page> {
        if !self.source.is_writable() {
            bail!(
                "{}, since muster cannot write to {}. Push the new state: add `--state-out - | conn3x state push -`",
                self.refusal(),
                self.source
            );
        }
        let Arguments { rewrite, plan, .. } = self.arguments;
        let backup = rewrite.backup(&self.source, &self.plan.state, plan)?;
        rewrite.replace(&self.source, &self.environment, &backup, |current| {
            Ok((
                self.next_state(current)?,
                self.headline(&self.source.to_string()),
            ))
        })
    }

    fn write_copy(&self, path: &Path) -> anyhow::Result<Page> {
        // A plan file is no reason to run a command, and a pipe cannot be read twice.
        let is_named = self.arguments.state.is_some() || self.arguments.state_command.is_some();
        let is_fetched =
            is_named || !matches!(self.source, Source::Command(_) | Source::StandardInput);
        let fetched = is_fetched
            .then(|| self.source.fetch(&self.environment))
            .transpose()?;
        let current = fetched.as_ref().unwrap_or(&self.plan.state);
        let next = self.next_state(current)?;
        let next = next.as_ref().unwrap_or(current);
        let text = next.text();
        if path == Path::new("-") {
            std::io::stdout()
                .write_all(text.as_bytes())
                .and_then(|()| std::io::stdout().flush())?;
            return Ok(Page::default());
        }

        let content = Content::State { current, next };
        destination::check("--state-out", path, content, &self.inputs())?;
        let is_encrypted = self.is_encrypted(current);
        if is_encrypted && !self.arguments.plain_text {
            bail!(
                "--state-out {} would hold an encrypted state in plain text. Keep it off the disk with `muster apply {} --state-out - | conn3x state push -`, or pass --plain-text",
                path.display(),
                shlex::try_quote(&self.arguments.plan.to_string_lossy())?
            );
        }
        muster_files::write_private(path, text.as_bytes())?;
        let path = path.to_string_lossy();
        let mut page = self.headline(&path);
        page.line(
            PLAIN,
            format!(
                "To store it: conn3x state push {}",
                shlex::try_quote(&path).unwrap_or_default()
            ),
        );
        if !is_fetched {
            page.line(PLAIN, "The push fails if the state has moved since the plan; --state-command checks that here.");
        }
        if is_encrypted {
            page.line(YELLOW, "The file is not encrypted, since `state push` takes no other. Delete it afterwards.");
        }
        Ok(page)
    }

    fn headline(&self, place: &str) -> Page {
        let edits = &self.edits;
        let mut page = Page::default();
        let serial = self
            .plan
            .manifest
            .state
            .as_ref()
            .map_or(0, |state| state.serial);
        let is_removal = |edit: &&Edit| **edit == Edit::Remove && !self.refresh.is_baseline;
        let removed = edits.values().filter(is_removal).count();
        if edits.is_empty() {
            page.line(
                BOLD,
                format!("Nothing to record: {place} stays at serial {serial}."),
            );
        } else {
            let updated = count(edits.len() - removed, "step");
            page.line(
                GREEN.bold(),
                format!("Apply complete! {updated} updated and {removed} removed. No host was contacted."),
            );
            page.line(PLAIN, format!("Wrote serial {} to {place}.", serial + 1));
        }
        page
    }

    fn explain(&self, page: &mut Page) {
        let drift = &self.refresh.drift;
        let addresses = |is_listed: fn(&Option<Edit>) -> bool| {
            drift
                .iter()
                .filter(move |drift| is_listed(&drift.edit))
                .map(|drift| [drift.address.to_owned()])
        };
        let gone = if self.refresh.is_baseline {
            "Gone, and recorded as absent, so that a return is drift:"
        } else {
            "Gone, and until Conn3x creates them again no longer watched by muster:"
        };
        page.section(gone, addresses(|edit| *edit == Some(Edit::Remove)));
        page.section(
            "Left wholly as stored, since their content was withheld or too large to fetch:",
            addresses(Option::is_none),
        );
        let unread = self.refresh.outcomes.counts().unread;
        if unread > 0 {
            page.gap();
            page.line(
                YELLOW,
                format!(
                    "{} not read for this plan, and left as stored.",
                    count(unread, "step")
                ),
            );
        }
        if !self.edits.is_empty() && !self.refresh.is_baseline {
            page.gap();
            page.line(
                PLAIN,
                "Only the state records this drift: Conn3x's next apply will still put the configuration back.",
            );
        }
        if self.plan.has_desired_changes() {
            page.gap();
            page.line(
                PLAIN,
                "The changes from --desired were for review. Only Conn3x makes them.",
            );
        }
    }
}
