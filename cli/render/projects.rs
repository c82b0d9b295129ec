//! How each project stands, and whether its alerts arrive.

use muster_controller::history::view::Standing;
use muster_drift::words::time;
use muster_proto::ProjectStatus;

use super::terminal::{PLAIN, Page, count};

pub(crate) fn page(projects: &[ProjectStatus]) -> Page {
    let mut page = Page::default();
    if projects.is_empty() {
        page.line(
            PLAIN,
            "No projects yet. Declare some with `muster project apply FILE`.",
        );
    }
    page.section(
        "Projects",
        projects.iter().map(|project| {
            let last = project.last_check.as_ref();
            let headline =
                Standing::now(last, project.tally).headline(&project.tally.unwrap_or_default());
            let next = match project.next_check_ms {
                _ if !project.pending.is_empty() => "checking now".into(),
                0 => String::new(),
                next_ms => format!("next {}", time(next_ms)),
            };
            let checked = last
                .map(|check| format!("checked {}", time(check.ended_ms)))
                .unwrap_or_default();
            [
                project.name.clone(),
                headline,
                checked,
                project.schedule.clone(),
                next,
            ]
        }),
    );
    let channels = projects.iter().flat_map(|project| {
        project
            .channels
            .iter()
            .map(move |channel| (project, channel))
    });
    page.section(
        "Alerts",
        channels.map(|(project, it)| {
            let counts = format!(
                "{} delivered, {} waiting, {} dropped",
                it.delivered, it.waiting, it.dropped
            );
            [
                project.name.clone(),
                it.name.clone(),
                counts,
                it.problem.clone(),
            ]
        }),
    );
    let unheard = projects.iter().filter_map(|project| {
        let unheard = project.unheard.as_ref().filter(|it| it.causes > 0)?;
        Some([
            project.name.clone(),
            count(unheard.causes as usize, "cause"),
            unheard.examples.join("; "),
        ])
    });
    page.section("Open drift that no channel hears of", unheard);
    page
}
