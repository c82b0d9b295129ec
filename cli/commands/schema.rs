//! `muster schema`.

use clap::ValueEnum;
use muster_controller::history::alerts::Alert;
use muster_controller::history::report::Report;
use muster_controller::{ApiResponse, EventLine};
use schemars::generate::SchemaSettings;

use super::{baseline, compare, find};
use crate::render::{json, plan, report, terminal};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    document: Document,
}

#[derive(Clone, Copy, ValueEnum)]
enum Document {
    /// The file of --report
    Report,
    /// `show --json`
    Plan,
    /// A line of `plan --json`
    PlanLine,
    /// `--json` of `project` and `audit`
    Project,
    /// `project report --format json`
    ProjectReport,
    /// `status --json`
    Status,
    /// `runs --json`
    Runs,
    /// `compare --json`
    Compare,
    /// `baseline log --json`
    BaselineLog,
    /// `find --json`
    Find,
    /// A line of `events`
    Event,
    /// The body of a webhook
    Alert,
    /// An answer of the web API
    Api,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let generator = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator();
    terminal::print_json(&match arguments.document {
        Document::Report => generator.into_root_schema_for::<report::json::Document<'_>>(),
        Document::Plan => generator.into_root_schema_for::<plan::json::Document<'_>>(),
        Document::PlanLine => generator.into_root_schema_for::<plan::stream::Line<'_>>(),
        Document::Project => generator.into_root_schema_for::<json::Versioned<'_>>(),
        Document::ProjectReport => generator.into_root_schema_for::<Report>(),
        Document::Status => generator.into_root_schema_for::<json::Status<'_>>(),
        Document::Runs => generator.into_root_schema_for::<Vec<json::Run<'_>>>(),
        Document::Compare => generator.into_root_schema_for::<compare::Document>(),
        Document::BaselineLog => generator.into_root_schema_for::<baseline::log::Document>(),
        Document::Find => generator.into_root_schema_for::<find::Document>(),
        Document::Event => generator.into_root_schema_for::<EventLine<'_>>(),
        Document::Alert => generator.into_root_schema_for::<Alert>(),
        Document::Api => generator.into_root_schema_for::<ApiResponse<'_>>(),
    })
}
