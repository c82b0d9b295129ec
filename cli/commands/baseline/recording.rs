//! Reads the hosts that a baseline lacks, a batch at a time.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Context;
use clap::{Args, ValueHint};
use itertools::Itertools;
use muster_baseline::{Baseline, Summary, Update, Watch, parse_reason};
use muster_drift::{HostPattern, Outcomes, Tolerance};
use muster_proto::{Manifest, Reason, RunOptions, SettledStep};

use crate::args::input::parse_limit;
use crate::args::{InventoryFlags, Reading, Remote};
use crate::exit::Exit;
use crate::render::distinct;
use crate::render::report::Report;
use crate::render::terminal::{self, Brevity, PLAIN, Page, RED, YELLOW};
use crate::rewrite::author;
use crate::run;
use crate::runtime::block_on;

#[derive(Args)]
pub(super) struct Recording {
    /// The hosts: an Ansible inventory, an ssh_config or a list; - for standard input; repeatable
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    inventory: Vec<PathBuf>,

    /// What to record, in TOML: files, packages, services, users, ports and more
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    watch: Option<PathBuf>,

    /// Only these hosts: groups, globs, =name, ~regex or @file, with & to narrow and ! to remove
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit)]
    limit: Option<HostPattern>,

    /// Why, for `muster baseline log`
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    reason: Option<String>,

    /// List every host
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    inventory_flags: InventoryFlags,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    remote: Remote,
}

pub(super) struct Recorded {
    /// None if nothing has changed, or the run was stopped.
    pub baseline: Option<Baseline>,
    pub summary: Summary,
    pub was_stopped: bool,
    /// It starts with what was not read.
    pub page: Page,
    pub brevity: Brevity,
    has_unread: bool,
}

impl Recording {
    /// The files that no output may replace.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let mut files = self.reading.files(&self.remote);
        files.extend(self.inventory.iter().chain(&self.watch).cloned());
        files.extend(self.inventory_flags.files());
        files
    }

    pub(super) fn run(&self, mut baseline: Baseline, retires: bool) -> anyhow::Result<Recorded> {
        let watch = Watch::open(self.watch.as_deref().context("--watch is missing")?)?;
        baseline.login = self.inventory_flags.login(&self.reading).or(baseline.login);
        let inventory = self
            .inventory_flags
            .open(&self.inventory, &baseline.login)?;
        let mut update = Update::new(baseline, &inventory, &watch, self.limit.as_ref(), retires)?;
        drop(inventory);
        for warning in distinct(&update.warnings) {
            terminal::warning(warning);
        }
        let mut unread = Manifest::default();
        let was_stopped = block_on(self.read(&mut update, &mut unread))?;

        let mut page = Page::default();
        let brevity = Brevity {
            verbose: self.verbose,
        };
        let outcomes = Outcomes::assemble(&unread, &[]);
        Report::new(&unread, &outcomes, Tolerance::default()).write_unread(&mut page, brevity);
        page.gap();
        if outcomes
            .gaps()
            .any(|(step, gap)| step.sudo.is_none() && gap.unread.is_denied)
        {
            page.line(PLAIN, "To read as root, pass --become.");
        }
        let (baseline, summary) = update.finish(author(self.reason.clone()));
        Ok(Recorded {
            baseline: baseline.filter(|_| !was_stopped),
            summary,
            was_stopped,
            page,
            brevity,
            has_unread: !unread.settled.is_empty(),
        })
    }

    /// Adds a step to `unread` for each thing that went wrong on a host. True if the run was stopped.
    async fn read(&self, update: &mut Update, unread: &mut Manifest) -> anyhow::Result<bool> {
        let started = Instant::now();
        let whole = self.reading.run_options(&self.remote);
        // A rule is idle only if it places no step of any batch.
        let mut warnings: Option<Vec<String>> = None;
        let mut reader = run::Reader::open(&self.reading, &self.remote).await?;
        while update.pending_hosts() > 0 {
            let batch = update.next_batch(&self.remote.place, self.reading.ssh_configs());
            warnings
                .get_or_insert_with(|| batch.warnings.clone())
                .retain(|it| batch.warnings.contains(it));
            let spent = u32::try_from(started.elapsed().as_secs()).unwrap_or(u32::MAX);
            let options = RunOptions {
                is_recording: true,
                deadline_seconds: whole
                    .deadline_seconds
                    .saturating_sub(spent)
                    .max(whole.deadline_seconds.min(1)),
                ..whole
            };
            let results = reader
                .read(&batch.manifest, options, run::UNOBSERVED)
                .await?;
            let outcomes = Outcomes::assemble(&batch.manifest, &results);
            update.absorb(&outcomes);
            unread.settled.extend(failures(&outcomes));
            let is_late = whole.deadline_seconds > 0
                && started.elapsed().as_secs() >= whole.deadline_seconds.into();
            if outcomes
                .gaps()
                .any(|(_, gap)| gap.unread.reason() == Reason::Cancelled)
                || ((is_late || crate::signals::was_interrupted()) && update.pending_hosts() > 0)
            {
                return Ok(true);
            }
            update.pace(&results);
        }
        for warning in warnings.iter().flatten() {
            terminal::warning(warning);
        }
        Ok(false)
    }
}

/// One for each distinct failure on a host. A host that is down would otherwise be kept once for each entry.
fn failures<'a>(outcomes: &'a Outcomes<'_>) -> impl Iterator<Item = SettledStep> + 'a {
    let distinct = outcomes
        .gaps()
        .unique_by(|(step, gap)| (&step.host, &gap.unread.detail));
    distinct.map(|(step, gap)| {
        let mut step = step.clone();
        step.patch = String::new();
        SettledStep {
            step: Some(step),
            result: Some(gap.unread.clone().into()),
        }
    })
}

impl Recorded {
    pub(super) fn is_whole(&self) -> bool {
        !self.has_unread && self.summary.with_gaps.is_empty()
    }

    pub(super) fn exit(&self) -> Exit {
        if self.is_whole() {
            Exit::Clean
        } else {
            Exit::Failed
        }
    }

    /// What the baseline does not hold.
    pub(super) fn write_caveats(&mut self) {
        let Summary {
            with_gaps,
            with_drift,
            without_content,
            ..
        } = &self.summary;
        if !without_content.is_empty() {
            let paths = self.brevity.names(&Vec::from_iter(without_content));
            terminal::warning(&format!(
                "Stored by hash alone, being binary, over 1 MiB or withheld by an agent: {paths}."
            ));
        }
        if !with_drift.is_empty() {
            let hosts = self.brevity.names(&Vec::from_iter(with_drift));
            self.page.line(
                YELLOW,
                format!(
                    "There is drift on {hosts}. It was not accepted, and `muster drift` shows it."
                ),
            );
        }
        if !with_gaps.is_empty() {
            let hosts = self.brevity.names(with_gaps);
            self.page.line(
                RED.bold(),
                format!("The baseline lacks what was not read on {hosts}. Every check will report that, until `muster baseline update` fills it in."),
            );
        }
    }
}
