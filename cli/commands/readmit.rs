//! `muster readmit`.

use muster_link::client;
use muster_proto::ReadmitRequest;

use super::status;
use crate::args::Access;
use crate::client::{open, refusal};
use crate::render::terminal::{Page, say};

const HELP: &str = "\
A backup does not know who was revoked after it was made. So after --restore or --recover,
every agent and user waits for the new admin. Without arguments, this lists them.

Example:
  muster readmit
  muster revoke leaver
  muster readmit --all";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// The members to let in
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Let in all who wait
    #[arg(long, conflicts_with = "names")]
    all: bool,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { names, all, access } = arguments;
    let link = open(&access.credentials)?;
    let mut members = status::of_leader(&link).await?.members;
    let listed = Vec::from_iter(members.iter().map(|member| member.name.clone()));
    members.retain(|member| member.is_waiting);
    let mut page = Page::default();
    if names.is_empty() && !all {
        page.section("Waiting", members.iter().map(status::member_row));
        page.heading(if members.is_empty() {
            "Nobody waits."
        } else {
            "Revoke those who should stay out. Then run `muster readmit NAME...` or `muster readmit --all`."
        });
        return Ok(page.print()?);
    }

    members.retain(|member| all || names.contains(&member.name));
    let request = ReadmitRequest {
        names: names.clone(),
        all,
    };
    link.change("muster status", async |leader| {
        client::cluster(leader).readmit(request.clone()).await
    })
    .await
    .map_err(refusal)?;
    // A revoked person is not listed before.
    let returned = status::of_leader(&link).await?.members.into_iter();
    members.extend(
        returned.filter(|member| names.contains(&member.name) && !listed.contains(&member.name)),
    );
    if members.is_empty() {
        return say("None of them was waiting.".into());
    }
    page.section("Readmitted", members.iter().map(status::member_row));
    Ok(page.print()?)
}
