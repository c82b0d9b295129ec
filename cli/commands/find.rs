//! `muster find`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueHint;
use jiff::Timestamp;
use muster_controller::history::report::parse_since;
use muster_drift::catalogue::{Answer, Catalogue, Question, Room};
use muster_drift::{Groups, HostPattern, SubjectPattern};
use muster_link::client;
use muster_proto::FindRequest;
use muster_state::{Selection, SshConfigs};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::Holder;
use crate::args::input::{Origin, Passphrase, parse_limit};
use crate::client::{open, receive, refusal};
use crate::render::answers;
use crate::render::terminal::{self, Brevity};
use crate::runtime::block_on;

const HELP: &str = "\
It answers from what is recorded; a project also knows what its checks have found since. Without a state or \
--project, it asks all projects that you may see. Different flags narrow each other.

Examples:
  muster find baseline.tfstate --subject package:openssl --value 3.0.15
  muster find --project prod --subject 'port:*:6379'
  muster find --value 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  muster find --project prod --limit web7 --since tuesday";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// A baseline, or a Conn3x state
    #[arg(value_hint = ValueHint::FilePath, conflicts_with = "project")]
    state: Option<PathBuf>,

    /// Subjects that match, such as package:openssl, 'user:*' or '/etc/ssh/*'; repeatable
    #[arg(long, value_name = "GLOB")]
    subject: Vec<SubjectPattern>,

    /// With this text in a value, such as a version or a hash, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = parse_value)]
    value: Option<String>,

    /// Only these hosts: groups, globs, =name, ~regex or @file
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit)]
    limit: Option<HostPattern>,

    /// List what has changed in a project since then: a date, a time such as 36h, or a weekday, in UTC
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_since(text, Timestamp::now().as_millisecond()))]
    since: Option<i64>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// List every match and host
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    holder: Holder,

    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(JsonSchema, Serialize)]
#[schemars(title = "muster find --json")]
pub(super) struct Document {
    format_version: u32,
    /// One for the state, or for each project.
    answers: Vec<Answer>,
}

/// A variable that came out empty in a script must not match everything.
fn parse_value(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|it| !it.is_empty())
        .ok_or("it is empty")
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let answers = match &arguments.state {
        Some(state) => vec![of_state(arguments, state)?],
        None => block_on(of_projects(arguments))?,
    };
    if arguments.json {
        return terminal::print_json(&Document {
            format_version: 1,
            answers,
        });
    }
    let brevity = Brevity {
        verbose: arguments.verbose,
    };
    Ok(answers::page(&answers, arguments.since, brevity).print()?)
}

impl Arguments {
    fn subjects(&self) -> Vec<String> {
        self.subject.iter().map(ToString::to_string).collect()
    }
}

fn of_state(arguments: &Arguments, state: &Path) -> anyhow::Result<Answer> {
    if arguments.since.is_some() {
        bail!(
            "--since needs a project, since a file has no history of its hosts. `muster drift` shows what differs now, and `muster baseline log` what was accepted"
        );
    }
    let value = arguments.value.as_deref().unwrap_or_default();
    let mut question =
        Question::new(&arguments.subjects(), value, "").map_err(anyhow::Error::msg)?;
    let file = Origin::at(state, &arguments.passphrase)?.fetch()?;
    let mut manifest =
        muster_baseline::compile(&file, &Selection::All, &[], SshConfigs::Only(None), None)?
            .manifest;
    muster_state::require_steps(&file, &manifest)?;
    let jobs = std::mem::take(&mut manifest.jobs);
    let catalogue = Catalogue::of(&manifest, jobs.into_iter());
    if let Some(limit) = &arguments.limit {
        let table = catalogue.table();
        if let Some(term) = limit.idle_term_among(&Groups::new(&table)) {
            bail!(
                "--limit term {term} matches no host of {}, by its name or by a group",
                state.display()
            );
        }
        question.limit = Some(limit.within(Some(&table)));
    }
    let (oldest_read, newest_read) = muster_baseline::times_recorded(&file).unzip();
    Ok(Answer {
        oldest_read,
        newest_read,
        ..catalogue.search(&question, Vec::new(), &[], Room::ALL)
    })
}

async fn of_projects(arguments: &Arguments) -> anyhow::Result<Vec<Answer>> {
    let link = open(arguments.holder.credentials()?)?;
    let request = FindRequest {
        project: arguments.holder.project.clone().unwrap_or_default(),
        subjects: arguments.subjects(),
        value: arguments.value.clone().unwrap_or_default(),
        limit: arguments.limit.as_ref().map(HostPattern::to_limit),
        since_ms: arguments.since,
    };
    let call = async |leader| client::projects(leader).find(request.clone()).await;
    let json = receive(link.call(call).await.map_err(refusal)?).await?;
    serde_json::from_slice(&json).context("the controller's answer cannot be read")
}
