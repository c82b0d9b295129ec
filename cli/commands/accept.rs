//! `muster accept`.

mod selection;

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, ValueHint};
use muster_baseline::{Accepted, Baseline, is_baseline, parse_reason};
use muster_drift::{Candidate, Difference, Outcomes};

use crate::args::input::{Passphrase, source};
use crate::args::parse_seconds;
use crate::plan_file::SavedPlan;
use crate::render::terminal::{BOLD, Brevity, GREEN, PLAIN, Page, YELLOW, count, warning};
use crate::rewrite::{Rewrite, author};
pub(super) use selection::Selection;

const HELP: &str = "\
It records the values that the plan shows, and contacts no host. One plan can be accepted bit by bit.
Different flags narrow each other.

Examples:
  muster plan baseline.tfstate --out changes
  muster accept changes --cause 9b1f6c0d2e7a4853 --reason 'CHG-1042: new NTP servers'
  muster accept changes --upgrades --except 'package:openssh*' --limit web --reason 'patch day'";

#[derive(Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// A file from `muster plan --out`, for a baseline
    #[arg(value_hint = ValueHint::FilePath)]
    plan: PathBuf,

    #[command(flatten)]
    selection: Selection,

    /// Why, for `muster baseline log`
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    reason: String,

    /// Refuse a plan whose reads began longer ago than this, such as 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    max_age: Option<u32>,

    /// Where the baseline is now, if not where it was for `plan`
    #[arg(long, value_name = "STATE", help_heading = "State", value_hint = ValueHint::FilePath)]
    state: Option<PathBuf>,

    #[command(flatten)]
    rewrite: Rewrite,

    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let mut environment = arguments.passphrase.environment()?;
    let plan = SavedPlan::open(&arguments.plan, &environment)?;
    let refusal = || format!("{} cannot be accepted", arguments.plan.display());
    let source = match &arguments.state {
        Some(location) => source(location, None)?,
        None => plan.source.clone(),
    };
    let source = source.in_workspace(None, &mut environment)?;
    check_plan(arguments, &plan).with_context(refusal)?;
    ensure!(
        source.is_writable(),
        "{}, since muster cannot write to {source}. Copy the baseline to a file, and name that with --state",
        refusal()
    );
    let planned = Baseline::open(&plan.state)?;
    let outcomes = Outcomes::assemble(&plan.manifest, &plan.results);
    let mut choice = arguments.selection.choice();
    choice.limit = choice.limit.map(|it| planned.limit(&it)).transpose()?;
    let is_selected = |difference: &Difference<'_>| choice.has(&Candidate::of(difference));
    let warnings = choice
        .check(&Vec::from_iter(outcomes.differences().map(Candidate::of)))
        .map_err(|problem| anyhow!("{problem}. `muster show PLAN --verbose` lists them"))
        .with_context(refusal)?;
    for text in warnings {
        warning(&text);
    }

    let backup = arguments
        .rewrite
        .backup(&source, &plan.state, &arguments.plan)?;
    let page = arguments
        .rewrite
        .replace(&source, &environment, &backup, |current| {
            let mut baseline = Baseline::open(current)?;
            let author = author(Some(arguments.reason.clone()));
            let accepted = baseline
                .accept(&planned, &outcomes, is_selected, author)
                .with_context(refusal)?;
            let next = (accepted.differences > 0).then(|| current.with_text(baseline.to_text()));
            Ok((next, summary(&accepted, &outcomes, &source.to_string())))
        })?;
    Ok(page.print()?)
}

fn check_plan(arguments: &Arguments, plan: &SavedPlan) -> anyhow::Result<()> {
    ensure!(
        is_baseline(&plan.state),
        "it is for a Conn3x state, which keeps no reasons. `muster apply` records a plan there, and `muster plan --subject` narrows one"
    );
    plan.check_reads(arguments.max_age)
}

fn summary(accepted: &Accepted, outcomes: &Outcomes<'_>, place: &str) -> Page {
    let mut page = Page::default();
    if accepted.differences == 0 {
        page.line(BOLD, format!("Nothing to accept: {place} stays as it is."));
    } else {
        let (differences, hosts) = (
            count(accepted.differences, "difference"),
            count(accepted.hosts, "host"),
        );
        page.line(
            GREEN.bold(),
            format!("Accepted {differences} on {hosts} into {place}. No host was contacted."),
        );
    }
    if !accepted.gone.is_empty() {
        let names = Brevity { verbose: false }.names(&Vec::from_iter(&accepted.gone));
        page.line(
            PLAIN,
            format!("Recorded as absent, so that a return is drift: {names}."),
        );
    }
    if accepted.known > 0 {
        page.line(
            PLAIN,
            format!("Accepted before: {}.", count(accepted.known, "difference")),
        );
    }
    if accepted.left > 0 {
        page.line(
            YELLOW,
            format!("Not selected: {}.", count(accepted.left, "difference")),
        );
    }
    let unread = outcomes.counts().unread;
    if unread > 0 {
        page.line(
            YELLOW,
            format!("Not read in full for this plan: {}.", count(unread, "step")),
        );
    }
    page
}
