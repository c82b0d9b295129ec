//! `conn3x_alternatives`: which of several programs a name leads to.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_alternatives",
    attributes: &["in_sync", "link", "name", "path", "priority"],
    reads: "The mode, the present choice, and its priority",
    tested: Tested::Real("update-alternatives"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const DISPLAY: &str = r#"
    tool=update-alternatives
    command -v "$tool" >/dev/null || tool=alternatives
    quietly "$tool" --display "$1""#;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required_operand("name")?;
    let path = stored.path()?;
    let (status, output) = command::ask(facts, None, command::shell(&[DISPLAY], &[name]))?;
    let text = String::from_utf8_lossy(output);
    let mut findings = Findings::default();
    match status {
        0 => {}
        // Red Hat's tool says nothing.
        1 | 2 if text.trim().is_empty() || text.contains("no alternatives for") => {
            findings.add("alternatives", name, NONE);
            return findings.conclude(stored);
        }
        _ => return Err(command::failure("update-alternatives", status, output)),
    }
    let after = |start: &str| {
        text.lines()
            .find_map(|line| line.trim().strip_prefix(start))
    };
    let mode =
        after(&format!("{name} - ")).ok_or_else(|| command::nonsense("update-alternatives"))?;
    let is_manual = matches!(mode, "manual mode" | "status is manual.");
    findings.compare_flag("mode", ["manual", "auto"], true, is_manual);
    findings.compare("choice", path, after("link currently points to "));
    if let Some(priority) = stored.integer("priority")? {
        findings.compare(
            "priority",
            &priority.to_string(),
            after(&format!("{path} - priority ")),
        );
    }
    findings.conclude(stored)
}
