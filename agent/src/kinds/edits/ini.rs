//! `conn3x_ini`: one option in one section.

use crate::kinds::shared::edit::{self, MissingFile};
use crate::kinds::shared::{Kind, NONE, Refreshed, Stored};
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
    ..Kind::PLAIN
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let (section, option, is_absent) = (
        stored.argument("section")?,
        stored.required("option")?,
        stored.is_absent()?,
    );
    let counts_comments = stored.is_on("uncomment")? && !is_absent;
    let equals = if stored.is_on("no_extra_spaces")? {
        "="
    } else {
        " = "
    };
    let value = stored.text("value")?.unwrap_or_default();
    let subject = section.map_or("option".to_owned(), |section| {
        format!("option in [{section}]")
    });
    edit::read(
        stored,
        facts,
        MissingFile::IsFineIfAbsent,
        |text, findings| {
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
                let ending = if edit::lines(text)
                    .next()
                    .is_some_and(|first| first.ends_with('\r'))
                {
                    "\r"
                } else {
                    ""
                };
                findings.compare(
                    &subject,
                    &format!("{option}{equals}{value}{ending}"),
                    found.next(),
                );
            }
            let subject = if is_absent {
                subject
            } else {
                format!("{subject}, again")
            };
            found.for_each(|surplus| findings.add(&subject, NONE, surplus));
            edit::require_final_newline(text, findings);
            Ok(())
        },
    )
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
