//! `muster plan`.

mod stream;

use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, bail};
use jiff::Timestamp;
use muster_plan::{Desired, Refresh, SavedPlan, Snapshot};
use muster_proto::{Cause, HostResult, Manifest, RunOptions, SettledStep, StepResult, Unread, Verdict};
use tempfile::NamedTempFile;

use crate::args::input::Origin;
use crate::args::plans::Plan;
use crate::report::{JsonFile, Report, is_same_file};
use crate::show::{self, Showing};
use crate::terminal::{self, Brevity, CYAN, PLAIN, Page};
use crate::{Exit, block_on, run};
use stream::Stream;

pub(crate) fn run(arguments: &Plan) -> anyhow::Result<Exit> {
    let stream = arguments.json.then(Stream::start);
    let outcome = plan_and_report(arguments, stream.as_ref());
    if let (Err(error), Some(stream)) = (&outcome, &stream) {
        stream.diagnostic("error", &format!("{error:#}"), "");
    }
    outcome
}

fn plan_and_report(arguments: &Plan, stream: Option<&Stream>) -> anyhow::Result<Exit> {
    let started = Timestamp::now();
    let inputs =
        Vec::from_iter([Some(arguments.input.state.as_path()), arguments.desired.as_deref()].into_iter().flatten());
    let mut json = arguments.report.as_deref().map(|path| JsonFile::open(path, &inputs)).transpose()?;
    let made = prepare(arguments).and_then(|(origin, mut plan, desired, out)| {
        refresh(arguments, &origin, &mut plan, stream)?;
        desired.map(|desired| plan.compare(desired, &arguments.input.selection())).transpose()?;
        Ok((plan, out))
    });
    let (plan, out) = made.inspect_err(|error| _ = json.take().map(|json| json.write_failure(error, started)))?;

    let report = show::report(&plan);
    json.map(|json| json.write(&report, started)).transpose()?;
    let brevity = Brevity { verbose: arguments.verbose };
    if plan.has_errors && !arguments.keep_going {
        return fail(&report, brevity, stream);
    }
    let refresh = std::thread::scope(|scope| {
        let saving = out.zip(arguments.out.as_deref()).map(|(file, path)| scope.spawn(|| save(&plan, file, path)));
        let refresh = Refresh::of(&plan);
        saving.map_or(Ok(()), |saving| saving.join().expect("saving does not panic")).and(refresh)
    })?;
    report.warnings().for_each(|warning| warn(warning, stream));
    match stream {
        Some(stream) => stream.finish(&plan, &refresh, &report),
        None => {
            let mut page = show::text::page(&plan, &refresh, &report, Showing { brevity, sensitive: false });
            next_step(&mut page, arguments.out.as_deref(), &refresh);
            page.print()?;
        }
    }
    let has_changes = !refresh.drift.is_empty() || plan.changes.as_ref().is_some_and(|changes| !changes.is_empty());
    Ok(match (plan.has_errors, has_changes && arguments.detailed_exitcode) {
        (true, _) => Exit::Failed,
        (false, true) => Exit::Drift,
        (false, false) => Exit::Clean,
    })
}

/// All that can fail without a host, so that it costs no run.
fn prepare(arguments: &Plan) -> anyhow::Result<(Origin, SavedPlan, Option<Desired>, Option<NamedTempFile>)> {
    if !arguments.refresh && arguments.desired.is_none() {
        bail!("--refresh=false leaves nothing to plan. Add --desired, or let muster read the hosts");
    }
    let others = [Some(&arguments.input.state), arguments.desired.as_ref(), arguments.report.as_ref()];
    if let Some(out) = arguments.out.as_ref().filter(|out| others.iter().flatten().any(|it| is_same_file(out, it))) {
        bail!("--out {} is a file that this command also uses. Name another", out.display());
    }
    if let Some(out) = arguments.out.as_ref().filter(|out| out.exists() && !out.is_file()) {
        bail!("--out {} is not a regular file. Name another", out.display());
    }
    let out = arguments.out.as_deref().map(muster_link::temporary_beside).transpose()?;
    let origin = arguments.input.origin()?;
    let state = origin.fetch()?;
    let manifest = arguments.input.compile_from(&state, &arguments.remote.place)?;
    let desired = arguments.desired.as_deref().map(|path| Desired::open(path, &state)).transpose()?;
    let mut plan = SavedPlan::new(state, &origin.source, &arguments.input.selection(), manifest)?;
    plan.configuration = arguments.config_dir.as_deref().map(Snapshot::take).transpose()?;
    plan.excuses_unsupported = arguments.allow_unsupported;
    Ok((origin, plan, desired, out))
}

fn refresh(arguments: &Plan, origin: &Origin, plan: &mut SavedPlan, stream: Option<&Stream>) -> anyhow::Result<()> {
    if !arguments.refresh {
        leave_unread(&mut plan.manifest);
        return Ok(());
    }
    let is_failure = |result: &StepResult| {
        let cause = result.unread.as_ref().map(Unread::cause);
        (result.verdict() == Verdict::Unread || cause.is_some()) && !cause.is_some_and(|cause| plan.excuses(cause))
    };
    let is_fatal = |result: &StepResult| !arguments.keep_going && is_failure(result);
    let results = if plan.manifest.settled.iter().filter_map(|settled| settled.result.as_ref()).any(is_fatal) {
        Vec::new()
    } else {
        let instances = stream.map(|_| plan.state.instances()).transpose()?.unwrap_or_default();
        let observer = |result: &HostResult| {
            stream.iter().for_each(|stream| stream.read(&plan.manifest, &instances, result));
            if result.steps.iter().any(is_fatal) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let Plan { reading, remote, .. } = arguments;
        let options = RunOptions { for_plan: true, ..reading.run_options(remote) };
        block_on(run::read_hosts_with(&plan.manifest, reading, remote, options, &observer))?
    };
    plan.record(results);
    if (!plan.has_errors || arguments.keep_going) && !origin.source.still_holds(&plan.state) {
        origin.look_again(&mut plan.manifest);
    }
    Ok(())
}

/// Nothing that was not read may count as unchanged.
fn leave_unread(manifest: &mut Manifest) {
    let unread = Unread::new(Cause::Cancelled, "--refresh=false left these unread.", "Plan without it to read them.");
    let steps = std::mem::take(&mut manifest.hosts).into_iter().flat_map(|host| host.steps);
    manifest.settled.extend(steps.map(|step| SettledStep { step: Some(step), result: None }));
    for settled in
        manifest.settled.iter_mut().filter(|it| it.result.as_ref().is_none_or(|it| it.verdict() != Verdict::Skipped))
    {
        settled.result = Some(unread.clone().into());
    }
}

fn fail(report: &Report<'_>, brevity: Brevity, stream: Option<&Stream>) -> anyhow::Result<Exit> {
    let mut blocks = report.unread_blocks(brevity);
    // The hosts that the failure kept from being read are no news.
    if blocks.iter().any(|block| !matches!(block.cause, Cause::Cancelled | Cause::Unreachable)) {
        blocks.retain(|block| block.cause != Cause::Cancelled);
    }
    let mut page = Page::default();
    for block in &blocks {
        let is_excused = report.excuses(block.cause);
        match stream {
            Some(stream) => stream.block(block, is_excused),
            None => block.write(&mut page, is_excused),
        }
    }
    page.print()?;
    bail!("the plan failed, and nothing was saved. --keep-going reads every host, and saves an incomplete plan")
}

fn save(plan: &SavedPlan, mut file: NamedTempFile, path: &Path) -> anyhow::Result<()> {
    let bytes = plan.to_bytes()?;
    let written =
        file.write_all(&bytes).and_then(|()| file.as_file().sync_all()).and_then(|()| Ok(file.persist(path)?));
    written.map(drop).with_context(|| format!("--out {} cannot be written", path.display()))
}

fn warn(warning: &str, stream: Option<&Stream>) {
    match stream {
        Some(stream) => stream.diagnostic("warning", warning, ""),
        None => terminal::warning(warning),
    }
}

fn next_step(page: &mut Page, out: Option<&Path>, refresh: &Refresh<'_>) {
    let has_edits = refresh.drift.iter().any(|drift| drift.edit.is_some());
    let Some(path) = out.map(Path::to_string_lossy) else {
        if has_edits {
            page.gap();
            page.line(PLAIN, "The plan was not saved. To record this drift in the state, plan with --out FILE.");
        }
        return;
    };
    page.gap();
    page.line(PLAIN, format!("Saved the plan to: {path}"));
    if has_edits {
        page.line(PLAIN, "To record the drift in the state, changing no host:");
        page.line(CYAN, format!("  muster apply {}", shlex::try_quote(&path).unwrap_or_default()));
    }
}
