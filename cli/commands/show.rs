//! `muster show`.

use crate::args::plans::Show;
use crate::plan_file::{Refresh, SavedPlan};
use crate::render::plan::{self, Showing};
use crate::render::terminal::Brevity;

pub(crate) fn run(arguments: &Show) -> anyhow::Result<()> {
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
