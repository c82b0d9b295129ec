//! `muster project report`.

use clap::ValueEnum;
use muster_controller::history::report::{parse_end, parse_start};
use muster_link::client;
use muster_proto::{Period, ReportFormat, ReportRequest};

use super::Named;
use crate::client::{open, receive, refusal};
use crate::render::terminal;

const HELP: &str = "\
A date is a whole day in UTC. A moment such as 2026-10-01T00:00:00+02:00 is taken as it is.

Example:
  muster project report prod --from 2026-10-01 --to 2026-12-31 > report.html";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    named: Named,
    /// The first day
    #[arg(long, value_name = "DATE", value_parser = parse_start)]
    from: i64,
    /// The last day
    #[arg(long, value_name = "DATE", value_parser = parse_end)]
    to: i64,
    #[arg(long, default_value = "html", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A page that needs nothing but itself
    Html,
    /// One table, for a spreadsheet
    Csv,
    Json,
}

pub(super) async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Named { project, access } = &arguments.named;
    let link = open(&access.credentials)?;
    let format = match arguments.format {
        Format::Html => ReportFormat::Html,
        Format::Csv => ReportFormat::Csv,
        Format::Json => ReportFormat::Json,
    };
    let request = ReportRequest {
        project: project.clone(),
        period: Some(Period {
            start_ms: arguments.from,
            end_ms: arguments.to,
        }),
        format: format.into(),
    };
    let call = async |leader| client::projects(leader).get_report(request.clone()).await;
    let report = receive(link.call(call).await.map_err(refusal)?).await?;
    Ok(terminal::print(&String::from_utf8(report)?)?)
}
