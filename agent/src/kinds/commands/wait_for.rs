//! `conn3x_wait_for`: one check of a path, a port or a URL, with no waiting.

use go_duration::GoDuration;
use serde_json::Value;
use url::Url;

use crate::kinds::shared::go_regexp::{self, GoRegexp};
use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::audience::Source;
use crate::probe::files::{self, Want};
use crate::probe::http::{self, Request, Response};
use crate::probe::{Facts, Read, Stop, command, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_wait_for",
    attributes: &[
        "body_contains",
        "contains",
        "in_sync",
        "path",
        "port",
        "skip_tls_verify",
        "state",
        "status_codes",
        "timeout",
        "url",
    ],
    reads: "Once, without waiting: a path, the last MiB of a file, the listening ports, or a GET through the SSH connection",
    tested: Tested::Real("the kernel, OpenSSH forwarding, HTTP and TLS servers"),
    read,
    is_public: true,
    needs: |stored| Vec::from_iter(stored.has("url").then_some(Permission::Network)),
    request,
    ..Kind::DEFAULT
};

const TAIL_BYTES: usize = 1 << 20;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    if stored.argument("timeout")?.is_some_and(|text| {
        !text
            .parse()
            .is_ok_and(|it: GoDuration| it.nanoseconds() > 0)
    }) {
        return Err(Stop::malformed("`timeout` is not a positive duration"));
    }
    let mut findings = Findings::default();
    let is_wanted = !stored.is_absent()?;
    match (
        stored.optional_path("path")?,
        stored.argument("contains")?,
        stored.integer("port")?,
        request(stored)?,
    ) {
        (Some(path), None, None, None) => {
            let exists = stat::ask_target(facts, None, path.as_bytes())?.is_some();
            findings.compare_flag(path, ["present", "absent"], is_wanted, exists);
            findings.sources.push(Source::metadata(path));
        }
        (None, None, Some(port), None) => {
            let label = format!("port {port}");
            findings.compare_flag(
                &label,
                ["a listener", "no listener"],
                is_wanted,
                listens(facts, port)?,
            );
        }
        (Some(path), Some(pattern), None, None) if is_wanted => {
            search(facts, path, pattern, &mut findings)?
        }
        (None, None, None, Some(request)) if is_wanted => {
            examine(stored, http::ask(facts, &request)?, &mut findings)?;
            findings.sources.push(Source::Privileged);
        }
        _ => {
            return Err(Stop::malformed(
                "it is not one check of a `path`, a `port` or a `url`",
            ));
        }
    }
    findings.conclude(stored)
}

fn listens(facts: &Facts, port: i64) -> Read<bool> {
    const LISTENERS: &str = r#"set -- /proc/net/tcp; [ ! -e /proc/net/tcp6 ] || set -- "$1" "$1"6
quietly grep -h -e local_address -e ':0000 0A ' "$@""#;
    let table =
        String::from_utf8_lossy(command::ask_output(facts, None, "grep", LISTENERS.into())?);
    let ending = format!(":{port:04X}");
    Ok(table
        .lines()
        .filter_map(|line| line.split_whitespace().nth(1))
        .any(|local| local.ends_with(&ending)))
}

fn search(facts: &Facts, path: &str, pattern: &str, findings: &mut Findings) -> Read<()> {
    let regexp = GoRegexp::new("contains", &format!("(?m){pattern}"))?;
    let expected = format!("a match of {pattern}");
    match files::file_or_other(facts, path, Want::Content)? {
        Err(other) => findings.wrong_type(path, &expected, other),
        Ok(file) => {
            let tail = match file.content(facts, TAIL_BYTES)? {
                Some(content) => content,
                None => file.tail(facts, TAIL_BYTES)?,
            };
            if !regexp.regex.is_match(&go_regexp::text(tail)) {
                findings.add_partial(path, &expected, "no match");
                findings.are_from(path);
            }
        }
    }
    Ok(())
}

fn request(stored: Stored<'_>) -> Read<Option<Request>> {
    let Some(url) = stored.argument("url")? else {
        return Ok(None);
    };
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
    let url = Url::parse(url).ok().filter(is_plain);
    Ok(Some(Request {
        url: url
            .ok_or_else(|| Stop::malformed("`url` is not an http or https URL without a user"))?,
        verifies_tls: !stored.is_on("skip_tls_verify")?,
        wants_body: stored.argument("body_contains")?.is_some(),
    }))
}

fn examine(stored: Stored<'_>, response: &Response, findings: &mut Findings) -> Read<()> {
    let codes: Option<Vec<u64>> = stored.typed("status_codes", "a list of numbers", |list| {
        list.as_array()?.iter().map(Value::as_u64).collect()
    })?;
    let codes = codes.filter(|codes| !codes.is_empty()).unwrap_or(vec![200]);
    let expected = Vec::from_iter(codes.iter().map(u64::to_string)).join(" or ");
    let text = stored.argument("body_contains")?.unwrap_or_default();
    match response {
        Response::Failure(reason) => findings.add("status", &expected, reason),
        Response::Answer { status, body } => {
            let lacks_text = memchr::memmem::find(body, text.as_bytes()).is_none();
            if !codes.contains(&u64::from(*status)) {
                findings.push("status", &expected, &status.to_string(), lacks_text);
            } else if lacks_text {
                findings.add_partial("body", &format!("one that holds {text}"), "another");
            }
        }
    }
    Ok(())
}
