//! `muster project expect`.

use anyhow::Context;
use muster_baseline::parse_reason;
use muster_controller::history::{json, windows};
use muster_drift::words::time;
use muster_drift::{HostPattern, SubjectPattern};
use muster_link::{Link, client};
use muster_proto::{CheckRequest, ProjectName, Window, WindowRequest};

use super::{Named, check};
use crate::args::input::parse_limit;
use crate::args::parse_seconds;
use crate::client::{open, refusal};
use crate::render::json::Document;
use crate::render::terminal::{self, BOLD, DIM, PLAIN, Page, YELLOW, count, say};

const HELP: &str = "\
Drift that a window expects is recorded under its reason, and alerts nobody while it is open. A window accepts \
nothing, and hides no unread host. Without --for or --close, it lists the project's windows.

Example:
  window=$(muster project expect prod --subject 'package:nginx*' --for 2h --reason CHG-1060)
  ansible-playbook upgrade-nginx.yml
  muster project check prod
  muster project accept prod --window \"$window\" --reason CHG-1060
  muster project expect prod --close \"$window\"";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    named: Named,

    /// Open a window for this long, at most 7d, and print its id
    #[arg(long = "for", value_name = "TIME", value_parser = parse_seconds, requires = "reason")]
    seconds: Option<u32>,

    /// The ticket that its drift is recorded under
    #[arg(long, value_name = "TEXT", value_parser = parse_reason, requires = "seconds")]
    reason: Option<String>,

    /// Expect changes only on these hosts: groups, globs, =name, ~regex or @file
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit, requires = "seconds")]
    limit: Option<HostPattern>,

    /// Only to subjects that match, and to what such a package explains; repeatable
    #[arg(long, value_name = "GLOB", requires = "seconds")]
    subject: Vec<SubjectPattern>,

    /// Read this window's hosts once more, end it, and print what it came to
    #[arg(long, value_name = "ID", conflicts_with = "seconds")]
    close: Option<u64>,

    /// List every change and host of a summary
    #[arg(long, short)]
    verbose: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.named.access.credentials)?;
    let project = &arguments.named.project;
    let window = match (arguments.seconds, arguments.close) {
        (Some(seconds), _) => begin(&link, arguments, seconds).await?,
        (None, Some(id)) => close(&link, project, id).await?,
        (None, None) => return list(&fetch(&link, project).await?, arguments.json),
    };
    if arguments.json {
        let window = json::Window::of(&window).into();
        return Document::Window { window }.print();
    }
    match window.summary {
        Some(_) => Ok(summary(project, &window, arguments.verbose).print()?),
        None => say(window.id.to_string()),
    }
}

async fn begin(link: &Link, arguments: &Arguments, seconds: u32) -> anyhow::Result<Window> {
    let request = WindowRequest {
        project: arguments.named.project.clone(),
        limit: arguments.limit.as_ref().map(HostPattern::to_limit),
        subjects: arguments.subject.iter().map(ToString::to_string).collect(),
        seconds,
        reason: arguments.reason.clone().unwrap_or_default(),
    };
    let call = async |leader| client::projects(leader).open_window(request.clone()).await;
    link.change("muster project expect", call)
        .await
        .map_err(refusal)
}

/// One that has ended already gives the summary that it ended with.
async fn close(link: &Link, project: &str, id: u64) -> anyhow::Result<Window> {
    let ended = async || {
        let windows = fetch(link, project).await?.into_iter();
        anyhow::Ok(
            windows
                .filter(|it| it.closed_ms != 0)
                .find(|it| it.id == id),
        )
    };
    if let Some(window) = ended().await? {
        return Ok(window);
    }
    let request = CheckRequest {
        project: project.to_owned(),
        closes_window: id,
        ..CheckRequest::default()
    };
    let check = check::wait_for(link, check::queue(link, request).await?).await?;
    if !check.failure.is_empty() {
        terminal::warning(&format!(
            "Its hosts were not read, since the check failed: {}.",
            check.failure
        ));
    }
    ended().await?.with_context(|| {
        format!("window {id} has ended, and only `muster events` still has its summary")
    })
}

async fn fetch(link: &Link, project: &str) -> anyhow::Result<Vec<Window>> {
    let request = ProjectName {
        name: project.to_owned(),
    };
    let call = async |leader| client::projects(leader).list_windows(request.clone()).await;
    Ok(link.call(call).await.map_err(refusal)?.windows)
}

fn list(all: &[Window], as_json: bool) -> anyhow::Result<()> {
    if as_json {
        let windows = all.iter().rev().map(json::Window::of).collect();
        return Document::Windows { windows }.print();
    }
    let mut page = Page::default();
    if all.is_empty() {
        page.line(PLAIN, "No windows yet. --for and --reason open one.");
    }
    let row = |window: &Window| {
        let state = match window.closed_ms {
            0 => "open".into(),
            closed_ms => format!("ended {}", time(closed_ms)),
        };
        [
            window.id.to_string(),
            state,
            window.by.clone(),
            window.reason.clone(),
            windows::describe(window),
        ]
    };
    page.section("Windows", all.iter().rev().map(row));
    Ok(page.print()?)
}

fn summary(project: &str, window: &Window, is_verbose: bool) -> Page {
    let summary = window.summary.clone().unwrap_or_default();
    let mut page = Page::default();
    page.line(BOLD, format!("{}.", windows::headline(window)));
    for line in windows::lines(&summary, if is_verbose { usize::MAX } else { 10 }) {
        page.line(PLAIN, format!("  {line}"));
    }
    if summary.left > 0 {
        page.gap();
        page.line(
            YELLOW,
            format!(
                "Neither accepted nor put back, and so alerted: {}.",
                count(summary.left as usize, "difference")
            ),
        );
        page.line(
            DIM,
            format!(
                "  muster project accept {project} --window {} --reason TEXT",
                window.id
            ),
        );
    }
    page
}
