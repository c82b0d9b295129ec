//! What an open page asks for every few seconds: the progress of checks, and whether there is news.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use maud::{Markup, html};

use crate::api::web::visit::{Answer, Project, Visit};
use muster_drift::words::count;

pub(in crate::api::web) fn pulse(visit: &Visit) -> Answer<Markup> {
    Ok(
        html! { main data-version=(version(visit)) { @for project in &visit.projects { (progress(project)) } } },
    )
}

/// Differs when a page would, apart from progress and the passing of time.
pub(super) fn version(visit: &Visit) -> u64 {
    let projects = Vec::from_iter(visit.projects.iter().map(
        |Project {
             status, history, ..
         }| {
            let channels =
                Vec::from_iter(status.channels.iter().map(|it| (it.waiting, &it.problem)));
            (&status.name, history.updated_ms, channels)
        },
    ));
    let cluster = visit.cluster.as_ref().map(|status| {
        (
            &status.leader,
            Vec::from_iter(
                status
                    .members
                    .iter()
                    .map(|it| (&it.name, it.connected, it.voter)),
            ),
        )
    });
    BuildHasherDefault::<DefaultHasher>::default().hash_one((projects, cluster))
}

pub(super) fn progress(project: &Project) -> Markup {
    let check = project.status.pending.first();
    let run = project.status.run.as_ref();
    html! {
        div.progress data-progress=(project.status.name) {
            @match (check, run) {
                (None, _) => {}
                (Some(_), None) => { progress {} span { @if project.status.holds_baseline { "Reading the inventory" } @else { "Fetching the state" } } }
                (Some(check), Some(run)) => {
                    progress max=(run.hosts.max(1)) value=(run.hosts_answered) {}
                    span {
                        @if run.is_recording { "Recording: " } @else if check.is_recheck { "Rechecking: " } @else { "Checking: " }
                        (run.hosts_answered) " of " (count(run.hosts as usize, "host"))
                        @if run.steps_drifted > 0 { " · " (count(run.steps_drifted as usize, "step")) " drifted" }
                        @if run.steps_unread > 0 { " · " (run.steps_unread) " unread" }
                        @if check.runs.len() > 1 { " · again, since the state moved" }
                    }
                }
            }
        }
    }
}
