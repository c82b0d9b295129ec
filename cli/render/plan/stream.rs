//! `plan --json`: OpenTofu's machine-readable output, a JSON object to a line. It holds no values.

use crate::plan_file::{Action, Change, Refresh, SavedPlan};
use jiff::Timestamp;
use muster_proto::{JobResult, Manifest, Verdict};
use muster_state::{Instance, Name};
use serde_json::{Value, json};

use crate::render::plan::{self, Tally};
use crate::render::report::{Block, Report};
use crate::render::terminal::{self, Brevity};

pub(crate) struct Stream;

impl Stream {
    pub(crate) fn start() -> Self {
        let version = env!("CARGO_PKG_VERSION");
        Self.emit(
            "version",
            &format!("muster {version}"),
            json!({"muster": version, "ui": "1.2"}),
        );
        Self
    }

    /// A host's steps are read together, so each starts and completes when the host answers.
    pub(crate) fn read(&self, manifest: &Manifest, instances: &[Instance<'_>], result: &JobResult) {
        let steps = manifest
            .jobs
            .get(result.job as usize)
            .map_or(&[][..], |host| &host.steps);
        for (step, answer) in steps.iter().zip(&result.steps) {
            if let Ok(index) =
                instances.binary_search_by(|instance| instance.address().cmp(&step.address))
            {
                let hook = json!({"hook": {"resource": resource(&instances[index].name())}});
                self.emit(
                    "refresh_start",
                    &format!("{}: Refreshing state...", step.address),
                    hook.clone(),
                );
                if answer.verdict() != Verdict::Unread {
                    self.emit(
                        "refresh_complete",
                        &format!("{}: Refresh complete", step.address),
                        hook,
                    );
                }
            }
        }
    }

    pub(crate) fn finish(&self, plan: &SavedPlan, refresh: &Refresh<'_>, report: &Report<'_>) {
        for change in refresh.drift.iter().map(|drift| &drift.change) {
            let message = format!(
                "{}: Drift detected ({})",
                change.name.address,
                action(change)
            );
            self.emit("resource_drift", &message, summary(change));
        }
        for change in plan.changes.iter().flatten() {
            self.emit(
                "planned_change",
                &format!("{}: Plan to {}", change.name.address, action(change)),
                summary(change),
            );
        }
        let tally = Tally::of(plan);
        let changes = json!({
            "add": tally.add, "change": tally.change, "import": tally.import, "remove": tally.destroy,
            "forget": tally.forget, "operation": "plan",
        });
        let fields = json!({"changes": changes, "counts": report.counts_json(), "complete": plan::is_complete(plan, refresh)});
        self.emit("change_summary", &tally.to_string(), fields);
        for block in report
            .unread_blocks(Brevity { verbose: true })
            .iter()
            .filter(|_| plan.is_refreshed)
        {
            self.block(block);
        }
        plan::caveats(plan, refresh)
            .iter()
            .for_each(|(title, detail)| self.diagnostic("warning", title, detail));
    }

    pub(crate) fn block(&self, block: &Block) {
        self.diagnostic(
            if block.is_excused { "warning" } else { "error" },
            muster_drift::words::title(block.reason),
            &block.lines.join("\n"),
        );
    }

    pub(crate) fn diagnostic(&self, severity: &str, summary: &str, detail: &str) {
        let (level, label) = if severity == "error" {
            ("error", "Error")
        } else {
            ("warn", "Warning")
        };
        let diagnostic = json!({"severity": severity, "summary": summary, "detail": detail});
        self.emit(
            "diagnostic",
            &format!("{label}: {summary}"),
            json!({"@level": level, "diagnostic": diagnostic}),
        );
    }

    fn emit(&self, kind: &str, message: &str, fields: Value) {
        let now = format!("{:.6}", Timestamp::now());
        let mut line = json!({"@level": "info", "@message": message, "@module": "tofu.ui", "@timestamp": now, "type": kind});
        fields
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| line[name] = value.clone());
        // The plan is worth finishing without a reader.
        _ = terminal::print(&format!("{line}\n"));
    }
}

fn action(change: &Change) -> &'static str {
    match change.action() {
        Action::NoOp if change.importing.is_some() => "import",
        Action::NoOp => "move",
        Action::Forget => "remove",
        action => action.word(),
    }
}

fn summary(change: &Change) -> Value {
    let mut summary = json!({"resource": resource(&change.name), "action": action(change)});
    if let Some(reason) = &change.action_reason {
        summary["reason"] = reason
            .trim_start_matches("replace_because_")
            .replace("replace_by_request", "requested")
            .into();
    }
    json!({"change": summary})
}

fn resource(name: &Name) -> Value {
    let within_module = name
        .address
        .strip_prefix(&name.module_address)
        .unwrap_or(&name.address);
    json!({
        "addr": name.address, "module": name.module_address, "resource": within_module.trim_start_matches('.'),
        "implied_provider": name.kind.split('_').next(), "resource_type": name.kind, "resource_name": name.name,
        "resource_key": name.index,
    })
}
