//! What surrounds every page.

use axum::http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use muster_proto::Grant;

use super::live;
use super::parts::{self, link, word};
use crate::access::grant::grants;
use crate::api::web::visit::{Project, Visit};

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · muster" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/muster.css";
                script src="/muster.js" {}
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "muster" } }
}

/// A page without navigation.
pub(in crate::api::web) fn alone(title: &str, content: Markup) -> Markup {
    document(
        title,
        html! { main.alone { (brand()) section.card { h1 { (title) } (content) } } },
    )
}

pub(in crate::api::web) fn problem(code: StatusCode, message: &str) -> Markup {
    let title = code.canonical_reason().unwrap_or("Error");
    alone(
        title,
        html! { p { (message) } p { a href="/" { "Back to the overview" } } },
    )
}

/// For a form that had no effect. `back` is where it came from.
pub(in crate::api::web) fn refusal(message: &str, back: &str) -> Markup {
    alone(
        "Not accepted",
        html! { p.notice.failed role="alert" { (parts::shown(message)) } p { a href=(back) { "See how it stands now" } } },
    )
}

/// `project` is the one that the page is about.
pub(super) fn frame(
    visit: &Visit,
    project: Option<&Project>,
    title: &str,
    content: Markup,
) -> Markup {
    let only = visit.projects.first().filter(|_| visit.projects.len() == 1);
    let shown = project.or(only);
    let tab = |label: &str, href: String, is_current: bool| {
        html! { a href=(href) aria-current=[is_current.then_some("page")] { (label) } }
    };
    let section = |label: &str, href: String| {
        let is_current = visit.path.starts_with(href.trim_end_matches('s'));
        tab(label, href, is_current)
    };
    let title = project.map_or(title.to_owned(), |project| {
        format!("{title} · {}", project.status.name)
    });
    document(
        &title,
        html! {
            header {
                (brand())
                @if let Some(shown) = shown {
                    details.switcher {
                        summary { span.dot.(word(shown.standing())) {} (shown.status.name) }
                        div {
                            a href="/" { "All projects" }
                            @for other in &visit.projects {
                                a href=(link(other, "")) { span.dot.(word(other.standing())) {} (other.status.name) }
                            }
                        }
                    }
                }
                nav {
                    @if let Some(shown) = shown {
                        (tab("Overview", link(shown, ""), visit.path == "/" || visit.path == link(shown, "")))
                        (section("Causes", link(shown, "/causes")))
                        (section("Hosts", link(shown, "/hosts")))
                        @if shown.status.holds_baseline { (section("Outliers", link(shown, "/outliers"))) }
                        (section("Checks", link(shown, "/checks")))
                        (section("Report", link(shown, "/report")))
                    } @else {
                        (tab("Projects", "/".into(), visit.path == "/"))
                    }
                    (section("Cluster", "/cluster".into()))
                    @if visit.is_admin() { (section("Audit", "/audit".into())) }
                }
                form.find action="/find" role="search" {
                    input type="search" name="q" placeholder="Host, package or hash" aria-label="Find a host, package or hash";
                    @if let Some(shown) = shown { input type="hidden" name="project" value=(shown.status.name); }
                }
                div.account {
                    button #theme type="button" title="Light or dark" aria-label="Switch between light and dark" { "◐" }
                    span.muted title=(Grant::list(&grants(&visit.member))) { (visit.member.name) }
                    form method="post" action="/sign-out" { button { "Sign out" } }
                }
            }
            p #offline.notice.failed hidden role="alert" { "This controller does not answer. What you see may be out of date." }
            main data-version=(live::version(visit)) {
                @if visit.cluster.is_none() {
                    p.notice.failed role="alert" {
                        "This controller is out of touch with the cluster's leader. What you see may be out of date."
                    }
                }
                (content)
            }
        },
    )
}
