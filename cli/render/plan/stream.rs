//! `plan --json`: OpenTofu's machine-readable output, a JSON object to a line. It holds no values.

use jiff::Timestamp;
use muster_drift::{Counts, words};
use muster_proto::{JobResult, Manifest, Verdict};
use muster_state::{Instance, Name};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Tally, caveats, is_complete};
use crate::plan_file::{Action, Change, Refresh, SavedPlan, recorded};

use crate::render::report::{Block, Report};
use crate::render::terminal::{self, Brevity};

pub(crate) struct Stream;

/// One line of `muster plan --json`.
#[derive(JsonSchema, Serialize)]
pub(crate) struct Line<'a> {
    #[serde(rename = "@level")]
    level: &'static str,
    #[serde(rename = "@message")]
    message: String,
    #[serde(rename = "@module")]
    module: &'static str,
    #[serde(rename = "@timestamp")]
    timestamp: String,
    #[serde(flatten)]
    event: Event<'a>,
}

#[derive(JsonSchema, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event<'a> {
    Version {
        muster: &'static str,
        ui: &'static str,
    },
    RefreshStart {
        hook: Hook<'a>,
    },
    RefreshComplete {
        hook: Hook<'a>,
    },
    ResourceDrift {
        change: Summary<'a>,
    },
    PlannedChange {
        change: Summary<'a>,
    },
    ChangeSummary {
        changes: Totals,
        counts: Counts,
        complete: bool,
    },
    Diagnostic {
        diagnostic: Diagnostic<'a>,
    },
}

#[derive(JsonSchema, Serialize)]
struct Hook<'a> {
    resource: Resource<'a>,
}

#[derive(JsonSchema, Serialize)]
struct Summary<'a> {
    resource: Resource<'a>,
    action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// True if `ignore_changes` or `only_if` may prevent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    uncertain: Option<bool>,
}

#[derive(JsonSchema, Serialize)]
struct Resource<'a> {
    addr: &'a str,
    module: &'a str,
    resource: &'a str,
    implied_provider: Option<&'a str>,
    resource_type: &'a str,
    resource_name: &'a str,
    resource_key: &'a serde_json::Value,
}

#[derive(JsonSchema, Serialize)]
struct Totals {
    add: usize,
    change: usize,
    import: usize,
    remove: usize,
    forget: usize,
    operation: &'static str,
}

#[derive(JsonSchema, Serialize)]
struct Diagnostic<'a> {
    severity: Level,
    summary: &'a str,
    detail: &'a str,
}

#[derive(Clone, Copy, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Level {
    Warning,
    Error,
}

impl Stream {
    pub(crate) fn start() -> Self {
        let muster = env!("CARGO_PKG_VERSION");
        emit(
            "info",
            format!("muster {muster}"),
            Event::Version { muster, ui: "1.2" },
        );
        Self
    }

    /// A host's steps are read together, so each starts and completes when the host answers.
    pub(crate) fn read(&self, manifest: &Manifest, instances: &[Instance<'_>], result: &JobResult) {
        let Some(job) = manifest.jobs.get(result.job as usize) else {
            return;
        };
        for (step, answer) in job.steps.iter().zip(&result.steps) {
            let address = step.address.as_str();
            let name = match instances.binary_search_by_key(&address, Instance::address) {
                Ok(index) => instances[index].name(),
                Err(_) => recorded::name(step),
            };
            let hook = || Hook {
                resource: resource(&name),
            };
            emit(
                "info",
                format!("{address}: Refreshing state..."),
                Event::RefreshStart { hook: hook() },
            );
            if answer.verdict() != Verdict::Unread {
                emit(
                    "info",
                    format!("{address}: Refresh complete"),
                    Event::RefreshComplete { hook: hook() },
                );
            }
        }
    }

    pub(crate) fn finish(&self, plan: &SavedPlan, refresh: &Refresh<'_>, report: &Report<'_>) {
        for (_, change) in refresh.changes() {
            let change = summary(&change);
            let message = format!(
                "{}: Drift detected ({})",
                change.resource.addr, change.action
            );
            emit("info", message, Event::ResourceDrift { change });
        }
        for change in plan.changes.iter().flatten().map(summary) {
            let message = format!("{}: Plan to {}", change.resource.addr, change.action);
            emit("info", message, Event::PlannedChange { change });
        }
        let tally = Tally::of(plan);
        let changes = Totals {
            add: tally.add,
            change: tally.change,
            import: tally.import,
            remove: tally.destroy,
            forget: tally.forget,
            operation: "plan",
        };
        let event = Event::ChangeSummary {
            changes,
            counts: refresh.outcomes.counts(),
            complete: is_complete(plan, refresh),
        };
        emit("info", tally.to_string(), event);
        if plan.is_refreshed {
            for block in report.unread_blocks(Brevity { verbose: true }) {
                self.block(&block);
            }
        }
        for (title, detail) in caveats(plan, refresh) {
            self.diagnostic(Level::Warning, title, &detail);
        }
    }

    pub(crate) fn block(&self, block: &Block) {
        let level = if block.is_excused {
            Level::Warning
        } else {
            Level::Error
        };
        self.diagnostic(level, words::title(block.reason), &block.lines.join("\n"));
    }

    pub(crate) fn diagnostic(&self, severity: Level, summary: &str, detail: &str) {
        let diagnostic = Diagnostic {
            severity,
            summary,
            detail,
        };
        let event = Event::Diagnostic { diagnostic };
        match severity {
            Level::Warning => emit("warn", format!("Warning: {summary}"), event),
            Level::Error => emit("error", format!("Error: {summary}"), event),
        }
    }
}

fn emit(level: &'static str, message: String, event: Event<'_>) {
    let line = Line {
        level,
        message,
        module: "tofu.ui",
        timestamp: format!("{:.6}", Timestamp::now()),
        event,
    };
    let line = serde_json::to_string(&line).expect("a line has only texts as keys");
    // The plan is worth finishing without a reader.
    _ = terminal::print(&(line + "\n"));
}

fn summary(change: &Change) -> Summary<'_> {
    let action = match change.action() {
        Action::NoOp if change.importing.is_some() => "import",
        Action::NoOp => "move",
        Action::Forget => "remove",
        action => action.word(),
    };
    let reason = change.action_reason.as_deref().map(|reason| {
        reason
            .trim_start_matches("replace_because_")
            .replace("replace_by_request", "requested")
    });
    Summary {
        resource: resource(&change.name),
        action,
        reason,
        uncertain: change.uncertain.is_some().then_some(true),
    }
}

fn resource(name: &Name) -> Resource<'_> {
    let within_module = name
        .address
        .strip_prefix(&name.module_address)
        .unwrap_or(&name.address);
    Resource {
        addr: &name.address,
        module: &name.module_address,
        resource: within_module.trim_start_matches('.'),
        implied_provider: name.kind.split('_').next(),
        resource_type: &name.kind,
        resource_name: &name.name,
        resource_key: &name.index,
    }
}
