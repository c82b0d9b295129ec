//! `muster events`.

use std::io::{self, Write};
use std::time::Duration;

use muster_link::{Backoff, Link, client, is_transient};
use muster_proto::EventsRequest;
use tokio::time::Instant;
use tonic::Status;

use crate::args::Access;
use crate::client::{open, refusal};
use crate::render::terminal;

/// Without --follow, how long a leader is waited for.
const MAX_OUTAGE: Duration = Duration::from_secs(30);

const HELP: &str = "\
Each line has a `cursor`. Keep that of the last line that you have stored, and give it to --after.

Example:
  muster events --after \"$(tail -n 1 events.jsonl | jq -r .cursor)\" --follow >>events.jsonl";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// Start after the event with this cursor [default: at the oldest that is kept]
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,

    /// Wait for more at the end, through any outage or change of leader
    #[arg(long)]
    follow: bool,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let mut request = EventsRequest {
        after: arguments.after.unwrap_or_default(),
        follows: arguments.follow,
    };
    let mut backoff = Backoff::up_to(Duration::from_secs(5));
    let mut last_news = Instant::now();
    loop {
        match copy(&link, &mut request, &mut last_news).await {
            Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            Ok(written) => return Ok(written?),
            Err(error)
                if is_transient(&error)
                    && (request.follows || last_news.elapsed() < MAX_OUTAGE) =>
            {
                terminal::warning(&format!("Trying again, since {}.", error.message()));
                link.forget_leader().await;
                backoff.pause().await;
            }
            Err(error) => return Err(refusal(error)),
        }
    }
}

/// Moves `request` on as it goes. The inner error is that of standard output.
async fn copy(
    link: &Link,
    request: &mut EventsRequest,
    last_news: &mut Instant,
) -> Result<io::Result<()>, Status> {
    let mut client = client::cluster(link.leader().await?);
    let mut batches = client.get_events(request.clone()).await?.into_inner();
    while let Some(lines) = batches.message().await? {
        let mut stdout = io::stdout().lock();
        if let Err(error) = stdout
            .write_all(lines.text.as_bytes())
            .and_then(|()| stdout.flush())
        {
            return Ok(Err(error));
        }
        request.after = lines.cursor;
        *last_news = Instant::now();
    }
    match request.follows {
        true => Err(Status::unavailable("the controller ended the stream")),
        false => Ok(Ok(())),
    }
}
