//! `muster plan`.

use std::ops::ControlFlow;
use std::path::Path;

use crate::args::input::Input;
use crate::args::{Expected, Reading, Remote};
use crate::plan_file::{Desired, Refresh, SavedPlan, Snapshot};
use anyhow::{Context, bail};
use clap::{ArgAction, ValueHint};
use muster_drift::Excuses;
use muster_proto::{
    JobResult, Manifest, Reason, RunOptions, SettledStep, StepResult, Unread, Verdict,
};
use muster_state::Cipher;
use std::path::PathBuf;

use crate::args::input::Origin;
use crate::destination::{self, Content};
use crate::exit::Exit;
use crate::render::plan::stream::{Level, Stream};
use crate::render::plan::{self as show, Showing};
use crate::render::report::{Format, Report, ReportFile, Stage};
use crate::render::terminal::{self, Brevity, CYAN, PLAIN, Page};
use crate::run;
use crate::runtime::block_on;

const HELP: &str = "\
A host that does not answer is a warning, and keeps its stored state. Any other failure ends the plan.

Exit codes:
  0  the plan was made
  1  it failed; with --keep-going it is saved all the same, marked incomplete
  2  with --detailed-exitcode: it was made, and holds drift or changes

Examples:
  muster plan --out fleet.plan && muster show fleet.plan && muster apply fleet.plan
  muster plan s3://states/prod.tfstate --out fleet.plan
  conn3x plan -refresh=false -out=p && conn3x show -json p >desired.json && muster plan --desired desired.json";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    expected: Expected,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    remote: Remote,

    /// Save the plan, for `show` and `apply`; it holds the whole state, and is encrypted if a passphrase is given
    #[arg(long, value_name = "FILE", help_heading = "Planning", value_hint = ValueHint::FilePath)]
    out: Option<PathBuf>,

    /// Keep this configuration's files in the plan, so that `apply` refuses if they have changed; --desired reads them in place of the current folder's
    #[arg(long, value_name = "DIR", help_heading = "Planning", value_hint = ValueHint::DirPath)]
    config_dir: Option<PathBuf>,

    /// Also show what Conn3x would change, given the JSON of its -refresh=false plan
    #[arg(long, value_name = "FILE", help_heading = "Planning", value_hint = ValueHint::FilePath)]
    desired: Option<PathBuf>,

    /// With --refresh=false, read no host; needs --desired
    #[arg(
        long,
        value_name = "BOOL",
        help_heading = "Planning",
        default_value = "true"
    )]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    refresh: bool,

    /// Read on after a failure, and save a plan that is marked incomplete
    #[arg(long, help_heading = "Planning")]
    keep_going: bool,

    /// Take steps that muster cannot read for a warning, like a silent host
    #[arg(long, help_heading = "Planning")]
    allow_unsupported: bool,

    /// Accepted as in OpenTofu; muster applies nothing but the refresh anyway
    #[arg(long, help_heading = "Planning")]
    refresh_only: bool,

    /// Exit 2 if the plan holds drift or changes
    #[arg(long, help_heading = "Output")]
    detailed_exitcode: bool,

    /// Print OpenTofu's JSON lines as the run goes on
    #[arg(long, help_heading = "Output")]
    json: bool,

    /// Also write the drift report as JSON, on failure too
    #[arg(long, value_name = "FILE", help_heading = "Output", value_hint = ValueHint::FilePath)]
    report: Option<PathBuf>,

    /// List every unread host and whole diffs
    #[arg(long, short, help_heading = "Output")]
    verbose: bool,

    /// These three are in scripts written for OpenTofu. muster never prompts, and a plan takes no lock.
    #[arg(long = "input", value_name = "BOOL", hide = true)]
    prompts: Option<bool>,
    #[arg(long, hide = true)]
    lock: Option<bool>,
    #[arg(long, hide = true)]
    lock_timeout: Option<String>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    let stream = arguments.json.then(Stream::start);
    let outcome = plan_and_report(arguments, stream.as_ref());
    if let (Err(error), Some(stream)) = (&outcome, &stream) {
        stream.diagnostic(Level::Error, &format!("{error:#}"), "");
    }
    outcome
}

fn plan_and_report(arguments: &Arguments, stream: Option<&Stream>) -> anyhow::Result<Exit> {
    let json = arguments
        .report
        .as_deref()
        .map(|path| ReportFile::begin(Format::Json, path, &inputs(arguments)))
        .transpose();
    let cleared = arguments.out.as_deref().map(|out| clear(arguments, out));
    let json = json?;
    let report_failure = |error: &anyhow::Error| {
        if let Some(json) = &json {
            _ = json.finish(Stage::Failed(error));
        }
    };
    cleared.transpose().inspect_err(report_failure)?;
    let plan = make(arguments, stream).inspect_err(report_failure)?;

    let out = arguments.out.as_deref();
    let (refresh, bytes) = rayon::join(|| Refresh::of(&plan), || out.map(|_| plan.to_bytes()));
    let refresh = refresh.inspect_err(report_failure)?;
    let report = show::report(&plan, &refresh);
    let brevity = Brevity {
        verbose: arguments.verbose,
    };
    if let Some(json) = &json {
        json.finish(Stage::Finished(&report))?;
    }
    if refresh.has_errors && !arguments.keep_going {
        return fail(&report, brevity, stream);
    }
    if let Some((path, bytes)) = out.zip(bytes) {
        muster_files::write_private_pieces(path, &bytes?)?;
    }
    report.warnings().for_each(|warning| warn(warning, stream));
    match stream {
        Some(stream) => stream.finish(&plan, &refresh, &report),
        None => {
            let mut page = show::text::page(
                &plan,
                &refresh,
                &report,
                Showing {
                    brevity,
                    sensitive: false,
                },
            );
            next_step(&mut page, arguments.out.as_deref(), &refresh);
            page.print()?;
        }
    }
    let has_changes = !refresh.drift.is_empty() || plan.has_desired_changes();
    Ok(
        match (
            refresh.has_errors,
            has_changes && arguments.detailed_exitcode,
        ) {
            (true, _) => Exit::Failed,
            (false, true) => Exit::Drift,
            (false, false) => Exit::Clean,
        },
    )
}

fn inputs(arguments: &Arguments) -> Vec<PathBuf> {
    let mut inputs = arguments.input.files();
    inputs.extend(arguments.reading.files(&arguments.remote));
    inputs.extend(arguments.desired.clone());
    inputs.extend(arguments.expected.inventory.clone());
    inputs
}

/// Removes an earlier plan, which would be reviewed and applied in place of one that fails or is killed.
fn clear(arguments: &Arguments, out: &Path) -> anyhow::Result<()> {
    let mut others = inputs(arguments);
    others.extend(arguments.report.clone());
    destination::check("--out", out, Content::Plan, &others)?;
    muster_files::ensure_writable(out)?;
    if out.metadata().is_ok_and(|earlier| earlier.len() > 0) {
        std::fs::remove_file(out)
            .with_context(|| format!("the earlier plan {} cannot be removed", out.display()))?;
    }
    Ok(())
}

/// All that can fail without a host comes first, so that it costs no run.
fn make(arguments: &Arguments, stream: Option<&Stream>) -> anyhow::Result<SavedPlan> {
    if !arguments.refresh && arguments.desired.is_none() {
        bail!(
            "--refresh=false leaves nothing to plan. Add --desired, or let muster read the hosts"
        );
    }
    let origin = arguments.input.origin()?;
    let state = origin.fetch()?;
    let manifest = arguments.input.compile(
        &state,
        &arguments.remote.place,
        arguments.reading.ssh_configs(),
        arguments.expected.hosts()?.as_ref(),
    )?;
    if arguments.desired.is_none() {
        muster_state::require_steps(&state, &manifest)?;
    }
    let desired = arguments
        .desired
        .as_deref()
        .map(|path| Desired::open(path, &state))
        .transpose()?;
    let mut plan = SavedPlan::new(
        state,
        &origin.source,
        &arguments.input.selection(),
        manifest,
    )?;
    plan.configuration = arguments
        .config_dir
        .as_deref()
        .map(Snapshot::take)
        .transpose()?;
    plan.excuses_unsupported = arguments.allow_unsupported;
    if arguments.out.is_some() && plan.cipher.is_none() {
        plan.cipher = Cipher::create(&origin.environment)?;
    }

    refresh(arguments, &origin, &mut plan, stream)?;
    if let Some(desired) = desired {
        let folder = arguments.config_dir.as_deref().unwrap_or(Path::new("."));
        plan.compare(desired, &arguments.input.selection(), folder)?;
    }
    Ok(plan)
}

fn refresh(
    arguments: &Arguments,
    origin: &Origin,
    plan: &mut SavedPlan,
    stream: Option<&Stream>,
) -> anyhow::Result<()> {
    if !arguments.refresh {
        leave_unread(&mut plan.manifest);
        return Ok(());
    }
    let excuses = Excuses {
        unreachable: true,
        unsupported: plan.excuses_unsupported,
        milder_than: None,
    };
    let is_failure = |result: &StepResult| match &result.unread {
        // The selection may leave those out, which only the whole plan tells.
        _ if !result.unread_elements.is_empty() => false,
        Some(unread) => !excuses.cover(unread.reason()),
        None => result.verdict() == Verdict::Unread,
    };
    let is_fatal = |result: &StepResult| !arguments.keep_going && is_failure(result);
    let results = if plan
        .manifest
        .settled
        .iter()
        .filter_map(|settled| settled.result.as_ref())
        .any(is_fatal)
    {
        Vec::new()
    } else {
        let instances = stream
            .map(|_| plan.state.instances())
            .transpose()?
            .unwrap_or_default();
        let observer = |result: &JobResult| {
            if let Some(stream) = stream {
                stream.read(&plan.manifest, &instances, result);
            }
            if result.steps.iter().any(is_fatal) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let Arguments {
            reading, remote, ..
        } = arguments;
        let options = RunOptions {
            for_plan: true,
            ..reading.run_options(remote)
        };
        block_on(run::read_hosts(
            &plan.manifest,
            reading,
            remote,
            options,
            &observer,
        ))?
    };
    plan.record(results);
    origin.look_again(&mut plan.manifest);
    Ok(())
}

/// Nothing that was not read may count as unchanged.
fn leave_unread(manifest: &mut Manifest) {
    let unread = Unread::new(
        Reason::Cancelled,
        "--refresh=false left these unread.",
        "Plan without it to read them.",
    );
    let steps = std::mem::take(&mut manifest.jobs)
        .into_iter()
        .flat_map(|host| host.steps);
    manifest.settled.extend(steps.map(|step| SettledStep {
        step: Some(step),
        result: None,
    }));
    for settled in manifest.settled.iter_mut().filter(|it| {
        it.result
            .as_ref()
            .is_none_or(|it| it.verdict() != Verdict::Skipped)
    }) {
        settled.result = Some(unread.clone().into());
    }
}

fn fail(report: &Report<'_>, brevity: Brevity, stream: Option<&Stream>) -> anyhow::Result<Exit> {
    let mut blocks = report.unread_blocks(brevity);
    // The hosts that the failure kept from being read are no news.
    if blocks
        .iter()
        .any(|block| !matches!(block.reason, Reason::Cancelled | Reason::Unreachable))
    {
        blocks.retain(|block| block.reason != Reason::Cancelled);
    }
    let mut page = Page::default();
    for block in &blocks {
        match stream {
            Some(stream) => stream.block(block),
            None => block.write(&mut page),
        }
    }
    page.print()?;
    bail!(
        "the plan failed, and nothing was saved. --keep-going reads every host, and saves an incomplete plan"
    )
}

fn warn(warning: &str, stream: Option<&Stream>) {
    match stream {
        Some(stream) => stream.diagnostic(Level::Warning, warning, ""),
        None => terminal::warning(warning),
    }
}

fn next_step(page: &mut Page, out: Option<&Path>, refresh: &Refresh<'_>) {
    let has_edits = refresh.drift.iter().any(|drift| drift.edit.is_some());
    let Some(path) = out.map(Path::to_string_lossy) else {
        if has_edits {
            page.gap();
            page.line(
                PLAIN,
                "The plan was not saved. To record this drift in the state, plan with --out FILE.",
            );
        }
        return;
    };
    page.gap();
    page.line(PLAIN, format!("Saved the plan to: {path}"));
    let path = shlex::try_quote(&path).unwrap_or_default();
    if has_edits && refresh.is_baseline {
        page.line(
            PLAIN,
            "To accept changes into the baseline, by --cause, by --subject or --all:",
        );
        page.line(CYAN, format!("  muster accept {path} --all --reason TEXT"));
    } else if has_edits {
        page.line(PLAIN, "To record the drift in the state, changing no host:");
        page.line(CYAN, format!("  muster apply {path}"));
    }
}
