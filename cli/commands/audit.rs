//! `muster audit`.

use muster_controller::access::view::AuditEntry;
use muster_drift::words::time;
use muster_link::client;
use muster_proto::AuditRequest;

use crate::args::Access;
use crate::client::{open, refusal};
use crate::render::json::Document;
use crate::render::terminal::{PLAIN, Page};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let call = async |leader| client::cluster(leader).get_audit(AuditRequest {}).await;
    let mut parts = link.call(call).await.map_err(refusal)?;
    let mut entries = Vec::new();
    while let Some(part) = parts.message().await.map_err(refusal)? {
        entries.extend(part.entries);
    }
    if arguments.json {
        let entries = entries.iter().map(AuditEntry::of).collect();
        return Document::Audit { entries }.print();
    }
    let mut page = Page::default();
    if entries.is_empty() {
        page.line(PLAIN, "Nothing has been run or changed yet.");
    }
    let rows = entries.into_iter().flat_map(|it| {
        let changes = it
            .changes
            .into_iter()
            .map(|line| [String::new(), String::new(), String::new(), line]);
        [[time(it.time_ms), it.by, it.action, it.subject]]
            .into_iter()
            .chain(changes)
    });
    page.section("Audit log", rows);
    Ok(page.print()?)
}
