//! Pieces that several pages use.

use maud::{Markup, html};
use muster_proto::{CauseRecord, DifferenceRecord, Evidence, HostRecord, LineTone};

use crate::api::web::filter::{self, Slice};
use crate::api::web::visit::{Project, Visit};
use crate::history::view::{self, CauseView, Standing};
use muster_drift::evidence;
use muster_drift::words::{self, count, duration};

/// Text from a host or a state.
pub(super) fn shown(text: &str) -> String {
    words::escape(text)
}

pub(super) fn link(project: &Project, rest: &str) -> String {
    format!("/projects/{}{rest}", project.status.name)
}

pub(super) fn hosts_link(project: &Project, key: &str, value: &str) -> String {
    link(project, &format!("/hosts{}", filter::query([(key, value)])))
}

/// The name is in the query, since a browser would resolve one such as `..` in a path.
pub(super) fn host_href(project: &Project, name: &str) -> String {
    link(
        project,
        &format!("/host{}", filter::query([("name", name)])),
    )
}

pub(super) fn host_link(project: &Project, host: &HostRecord) -> Markup {
    html! { a.name href=(host_href(project, &host.name)) { (shown(&host.name)) } }
}

/// The class that gives a standing its colour.
pub(super) fn word(standing: Standing) -> &'static str {
    match standing {
        Standing::Failed => "failed",
        Standing::Drifted => "drifted",
        Standing::Incomplete => "unread",
        Standing::Unchecked => "skipped",
        Standing::Clean => "clean",
    }
}

pub(super) fn badge(word: impl ToString) -> Markup {
    let word = word.to_string();
    html! { span.badge.(word) { (word) } }
}

/// A cause's severity and status.
pub(super) fn badges(view: &CauseView<'_>) -> Markup {
    html! {
        (badge(view.cause.severity())) " " (badge(view.status()))
        @if view.explained_by().is_some() { " " span.badge.skipped { "explained" } }
    }
}

pub(super) fn notes(view: &CauseView<'_>) -> Markup {
    html! { @for note in view.notes() { p.note { (shown(&note)) } } }
}

/// All that is known of why one subject changed on one host.
pub(super) fn why(record: &DifferenceRecord) -> Markup {
    let no_evidence = Evidence::default();
    let evidence = record.evidence.as_deref().unwrap_or(&no_evidence);
    let objection = evidence.provenance.as_ref().and_then(evidence::objection);
    html! {
        @if let Some(acceptance) = view::acceptance(record) { p.decision { (shown(&acceptance)) } }
        @if let Some(ticket) = &record.ticket { p.note { (shown(&view::ticket(ticket))) } }
        @if record.stands_out { p.note { (view::STANDS_OUT) } }
        @if let Some(package) = record.explained_by() { p.note { "explained by " code { (shown(&package)) } } }
        @if let Some(objection) = objection { p.note { (shown(&objection)) } }
        @if evidence.changed_ms != 0 { p.note { "changed at " (evidence::clock(evidence.changed_ms, 0)) } }
        @for lead in &evidence.leads {
            p.note { (shown(&evidence::deed(lead, usize::MAX))) " at " (evidence::clock(lead.time_ms, evidence.changed_ms)) }
        }
    }
}

/// "5 min ago" or "in 2 h", with the exact time as a tooltip.
pub(super) fn when(visit: &Visit, time_ms: i64) -> Markup {
    let words = match visit.now_ms - time_ms {
        _ if time_ms == 0 => return html! { span.muted { "never" } },
        -1000..0 => "now".into(),
        0..5000 => "just now".into(),
        age @ ..0 => format!("in {}", duration(age)),
        age => format!("{} ago", duration(age)),
    };
    html! { time datetime=(words::time(time_ms)) title=(words::time(time_ms)) { (words) } }
}

/// "web1, web2, web3 and 297 more".
pub(super) fn some_hosts<'a>(
    project: &Project,
    names: impl Iterator<Item = &'a str>,
    total: usize,
) -> Markup {
    const MOST: usize = 3;
    let more = total.saturating_sub(MOST);
    html! {
        @for (position, name) in names.take(MOST).enumerate() {
            @if position > 0 { ", " }
            a.quiet href=(host_href(project, name)) { (shown(&words::shorten(name, 60))) }
        }
        @if more > 0 { " and " (more) " more" }
    }
}

pub(super) fn diff(cause: &CauseRecord) -> Markup {
    html! {
        pre.diff {
            @if cause.is_gone { span.removed { "It no longer exists on the host." } }
            @for line in &cause.lines { span.(line.tone()) { (shown(&line.text)) } }
            @if cause.lines_omitted > 0 {
                span.position { "and " (count(cause.lines_omitted as usize, "more line")) "; muster runs ID --verbose shows them" }
            }
        }
    }
}

/// The first lines of a change, without the context around them.
pub(super) fn gist(cause: &CauseRecord) -> Markup {
    const MOST: usize = 4;
    let is_telling = |line: &&muster_proto::DiffLine| {
        !matches!(line.tone(), LineTone::Context | LineTone::Position)
    };
    let lines = Vec::from_iter(cause.lines.iter().filter(is_telling));
    html! {
        @if !lines.is_empty() {
            pre.diff.gist {
                @for line in lines.iter().take(MOST) { span.(line.tone()) { (shown(line.text.trim_start())) } }
                @if lines.len() > MOST { span.position { "…" } }
            }
        }
    }
}

pub(super) fn search_box(visit: &Visit, placeholder: &str) -> Markup {
    html! { input type="search" name="q" value=(visit.filter.q) placeholder=(placeholder) aria-label=(placeholder) autocomplete="off"; }
}

/// `options` are values, which are also their own labels.
pub(super) fn choice(
    name: &str,
    any: &str,
    chosen: &str,
    options: impl IntoIterator<Item: ToString>,
) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { (any) }
            @for option in options.into_iter().map(|option| option.to_string()) {
                option selected[option == chosen] { (option) }
            }
        }
    }
}

/// A form whose changes replace the results as one types.
pub(super) fn filters(fields: Markup) -> Markup {
    html! { form.filters role="search" { (fields) noscript { button { "Filter" } } } }
}

/// One page of a list in a table, with the way to the others.
pub(super) fn results<T>(
    visit: &Visit,
    noun: &str,
    columns: &[&str],
    slice: Slice<T>,
    row: impl Fn(&T) -> Markup,
) -> Markup {
    html! {
        section #results.card {
            @if slice.items.is_empty() { p.empty { "Nothing matches." } } @else {
                div.scroll { table {
                    thead { tr { @for column in columns { th { (column) } } } }
                    tbody { @for item in &slice.items { tr { (row(item)) } } }
                } }
            }
            (pager(visit, noun, &slice))
        }
    }
}

pub(super) fn pager<T>(visit: &Visit, noun: &str, slice: &Slice<T>) -> Markup {
    html! {
        footer {
            span.total { (count(slice.total, noun)) }
            @if slice.page > 1 { a rel="prev" href=(visit.filter.to_page(slice.pages.min(slice.page - 1))) { "← Previous" } }
            @if slice.pages > 1 { span { "Page " (slice.page) " of " (slice.pages) } }
            @if slice.page < slice.pages { a rel="next" href=(visit.filter.to_page(slice.page + 1)) { "Next →" } }
        }
    }
}
