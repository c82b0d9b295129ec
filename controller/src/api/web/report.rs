//! A report as a download, for the page and its API.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_drift::words;
use muster_proto::{Period, ReportFormat};

use super::pages;
use super::visit::{Answer, Problem, Visit};
use crate::history::report::{self, Report, parse_end, parse_start};

/// The form, or with a format the report that it asks for.
pub(super) fn page(visit: &Visit) -> Answer<Response> {
    match visit.filter.format.as_str() {
        "" => pages::report::form(visit).map(IntoResponse::into_response),
        _ => download(visit),
    }
}

pub(super) fn download(visit: &Visit) -> Answer<Response> {
    let (project, filter) = (visit.project()?, &visit.filter);
    let invalid =
        |key: &str, problem: &str| Problem(StatusCode::BAD_REQUEST, format!("`{key}`: {problem}."));
    let (format, ending, media_type) = match filter.format.to_ascii_lowercase().as_str() {
        "" | "json" => (ReportFormat::Json, "json", "application/json"),
        "csv" => (ReportFormat::Csv, "csv", "text/csv; charset=utf-8"),
        "html" => (ReportFormat::Html, "html", "text/html; charset=utf-8"),
        _ => return Err(invalid("format", "it must be html, csv or json")),
    };
    let period = Period {
        start_ms: parse_start(&filter.from).map_err(|problem| invalid("from", &problem))?,
        end_ms: parse_end(&filter.to).map_err(|problem| invalid("to", &problem))?,
    };
    let name = &project.status.name;
    let report = Report::new(
        name,
        &project.history,
        &project.journal,
        period,
        visit.now_ms,
    )
    .map_err(|error| match error {
        report::Error::Store(error) => error.into(),
        other => Problem(
            StatusCode::BAD_REQUEST,
            format!("There is no such report: {other}."),
        ),
    })?;
    let [from, to] = [period.start_ms, period.end_ms - 1].map(words::date);
    let disposition = format!("attachment; filename=\"{name}-{from}-to-{to}.{ending}\"");
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_DISPOSITION, &disposition),
    ];
    Ok((headers, report.to_bytes(format)).into_response())
}
