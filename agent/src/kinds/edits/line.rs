//! `conn3x_line`: one line that is, or is not, in a file.

use crate::kinds::shared::edit::{self, MissingFile};
use crate::kinds::shared::go_regexp::GoRegexp;
use crate::kinds::shared::{Kind, NONE, Refreshed, Stored};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_line",
    attributes: &[
        "backrefs",
        "insert_after",
        "insert_before",
        "line",
        "regexp",
        "state",
    ],
    shared_attributes: edit::ATTRIBUTES,
    reads: "The last line that matches `regexp`, or else whether `line` is there",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let is_absent = stored.is_absent()?;
    let has_backrefs = stored.is_on("backrefs")?;
    let regexp = stored
        .argument("regexp")?
        .map(|pattern| GoRegexp::new("regexp", pattern))
        .transpose()?;
    let wanted = if is_absent && regexp.is_some() {
        ""
    } else {
        stored.required("line")?
    };
    edit::read(stored, facts, MissingFile::IsDrift, |text, findings| {
        let is_meant = |line: &&str| {
            regexp
                .as_ref()
                .map_or(*line == wanted, |it| it.regex.is_match(line))
        };
        let mut meant = edit::lines(text).filter(is_meant);
        if is_absent {
            for line in meant {
                findings.add("line", NONE, line);
            }
            return Ok(());
        }
        match (meant.next_back(), regexp.as_ref().filter(|_| has_backrefs)) {
            (Some(line), Some(regexp)) => {
                let filled = regexp
                    .regex
                    .captures(line)
                    .map(|captures| regexp.expand(wanted, &captures));
                findings.compare("line", &filled.unwrap_or_default(), line);
            }
            (None, Some(_)) => {}
            (last, None) => {
                let found = last.or_else(|| edit::lines(text).find(|it| *it == wanted));
                findings.compare("line", wanted, found);
            }
        }
        Ok(())
    })
}
