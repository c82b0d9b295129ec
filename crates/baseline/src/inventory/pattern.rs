//! Host patterns such as `web[01:20].eu:2222` and `[::1]:22`.

use std::sync::LazyLock;

use anyhow::{Context, ensure};
use regex::Regex;

pub(super) const MAX_HOSTS: usize = 100_000;
const MAX_PATTERN_BYTES: usize = 1000;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub(super) fn too_many() -> String {
    format!("it has more than {MAX_HOSTS} hosts, or names them over and over; split it")
}

/// The names, and the port that they share.
pub(super) fn expand(pattern: &str) -> anyhow::Result<(Vec<String>, Option<&str>)> {
    static BRACKETED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([^\[\]]*@)?\[(.*:.*:.*|[^:]+)\]:([0-9]+)$").unwrap());
    static WITH_PORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^((?:[^:\[\]]|\[[^\]]*\])+):([0-9]+)$").unwrap());
    ensure!(
        pattern.len() <= MAX_PATTERN_BYTES,
        "a host pattern is longer than {MAX_PATTERN_BYTES} bytes"
    );
    ensure!(
        !pattern.ends_with(':') || pattern.ends_with("::"),
        "`{pattern}` ends in a colon, with no port after it"
    );
    let (address, port) = match (BRACKETED.captures(pattern), WITH_PORT.captures(pattern)) {
        (Some(parts), _) => (
            format!(
                "{}{}",
                parts.get(1).map_or("", |user| user.as_str()),
                &parts[2]
            ),
            parts.get(3),
        ),
        (None, Some(parts)) => (parts[1].to_owned(), parts.get(2)),
        (None, None) => (pattern.to_owned(), None),
    };

    let mut names = vec![String::new()];
    let mut rest = address.as_str();
    while let Some((before, after)) = rest.split_once('[') {
        let malformed =
            || format!("`{pattern}` has a range that is not like [1:9], [01:20:2] or [a:f]");
        let (bounds, after) = after.split_once(']').with_context(malformed)?;
        let values = Vec::from_iter(range(bounds).with_context(malformed)?.take(MAX_HOSTS + 1));
        ensure!(
            !values.is_empty(),
            "`{pattern}` has a range that ends before it begins"
        );
        ensure!(
            names.len() * values.len() <= MAX_HOSTS,
            "`{pattern}` stands for more than {MAX_HOSTS} hosts"
        );
        names = names
            .iter()
            .flat_map(|name| {
                values
                    .iter()
                    .map(move |value| format!("{name}{before}{value}"))
            })
            .collect();
        rest = after;
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    Ok((names, port.map(|port| port.as_str())))
}

fn range(bounds: &str) -> Option<Box<dyn Iterator<Item = String>>> {
    let (first, last, step) = match Vec::from_iter(bounds.split(':'))[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0)?),
        _ => return None,
    };
    let letter = |bound: &str| LETTERS.find(bound).filter(|_| bound.len() == 1);
    if let Some((first, last)) = letter(first).zip(letter(last)) {
        return Some(Box::new(
            (first..=last)
                .step_by(step)
                .map(|index| LETTERS[index..=index].to_owned()),
        ));
    }
    let is_padded = first.len() > 1 && first.starts_with('0');
    let width = if is_padded {
        Some(first.len()).filter(|width| *width == last.len())?
    } else {
        0
    };
    let (first, last): (u64, u64) = (
        if first.is_empty() {
            0
        } else {
            first.parse().ok()?
        },
        last.parse().ok()?,
    );
    Some(Box::new(
        (first..=last)
            .step_by(step)
            .map(move |number| format!("{number:0width$}")),
    ))
}
