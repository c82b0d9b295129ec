//! `conn3x_ini`: one option in one section.

use crate::kinds::shared::edit::{self, MissingFile};
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_ini",
    attributes: &[
        "no_extra_spaces",
        "option",
        "section",
        "state",
        "uncomment",
        "value",
    ],
    shared_attributes: edit::ATTRIBUTES,
    reads: "The option's lines in the first section of that name",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let section = stored.argument("section")?;
    let option = stored.required("option")?;
    let is_absent = stored.is_absent()?;
    let counts_comments = stored.is_on("uncomment")? && !is_absent;
    let equals = if stored.is_on("no_extra_spaces")? {
        "="
    } else {
        " = "
    };
    let value = stored.text("value")?.unwrap_or_default();
    let label = section.map_or("option".to_owned(), |section| {
        format!("option in [{section}]")
    });
    let examine = |text: &str, findings: &mut Findings| {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let sets_option = |line: &&str| match line.trim().strip_prefix(['#', ';']) {
            Some(comment) => {
                counts_comments
                    && comment
                        .split_once('=')
                        .is_some_and(|(name, _)| name.trim() == option)
            }
            None => line
                .split('=')
                .next()
                .is_some_and(|name| name.trim() == option),
        };
        let mut found = lines_of(section, text).filter(sets_option);
        if !is_absent {
            let first_line = edit::lines(text).next().unwrap_or_default();
            let ending = if first_line.ends_with('\r') { "\r" } else { "" };
            let expected = format!("{option}{equals}{value}{ending}");
            findings.compare(&label, &expected, found.next());
        }
        let label = if is_absent {
            label
        } else {
            format!("{label}, again")
        };
        for surplus in found {
            findings.add(&label, NONE, surplus);
        }
        edit::require_final_newline(text, findings);
        Ok(())
    };
    edit::read(stored, facts, MissingFile::IsFineIfAbsent, examine)
}

/// Without a name, the lines before the first header.
fn lines_of<'a>(section: Option<&str>, text: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let header = |line: &'a str| Some(line.strip_prefix('[')?.split_once(']')?.0);
    let mut lines = edit::lines(text);
    if section.is_some() {
        lines.find(|line| header(line) == section);
    }
    lines.take_while(move |line| header(line).is_none())
}
