//! `muster show`.

use crate::args::input::Passphrase;
use crate::plan_file::{Refresh, SavedPlan};
use crate::render::plan::{self, Showing};
use crate::render::terminal::Brevity;
use clap::ValueHint;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file from `muster plan --out`
    #[arg(value_hint = ValueHint::FilePath)]
    plan: PathBuf,

    /// Print OpenTofu's JSON plan format, with `unread`, `counts` and `complete` added
    #[arg(long)]
    json: bool,

    /// Print sensitive values too
    #[arg(long)]
    show_sensitive: bool,

    /// List every unread host and whole diffs
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let saved = SavedPlan::open(&arguments.plan, &arguments.passphrase.environment()?)?;
    let refresh = Refresh::of(&saved)?;
    let report = plan::report(&saved, &refresh);
    if arguments.json {
        return plan::json::print(&saved, &refresh, &report, arguments.show_sensitive);
    }
    let showing = Showing {
        brevity: Brevity {
            verbose: arguments.verbose,
        },
        sensitive: arguments.show_sensitive,
    };
    Ok(plan::text::page(&saved, &refresh, &report, showing).print()?)
}
