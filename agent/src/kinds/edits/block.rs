//! `conn3x_block`: the lines between two markers.

use crate::kinds::shared::edit::{self, MissingFile};
use crate::kinds::shared::{Kind, NONE, Refreshed, Stored};
use crate::probe::{Facts, Read, Stop};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_block",
    attributes: &[
        "content",
        "insert_after",
        "insert_before",
        "marker",
        "marker_begin",
        "marker_end",
        "state",
    ],
    shared_attributes: edit::ATTRIBUTES,
    reads: "The lines between its first pair of markers",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let is_absent = stored.is_absent()?;
    let marker = stored
        .argument("marker")?
        .unwrap_or("# {mark} CONN3X MANAGED BLOCK");
    let begin = stored.argument("marker_begin")?.unwrap_or("BEGIN");
    let begin = marker.replace("{mark}", begin);
    let end = marker.replace("{mark}", stored.argument("marker_end")?.unwrap_or("END"));
    let content = stored.text("content")?.unwrap_or_default();
    let wanted = format!("{}\n", content.trim_end_matches('\n'));
    edit::read(stored, facts, MissingFile::IsDrift, |text, findings| {
        let mut lines = edit::lines(text);
        if !lines.any(|line| line == begin) {
            if !is_absent {
                findings.add("block", &begin, NONE);
            }
            return Ok(());
        }
        if !lines.clone().any(|line| line == end) {
            return Err(Stop::failed(format!(
                "{path} has the line `{begin}` and no `{end}` after it"
            )));
        }
        let found: String = lines
            .take_while(|line| *line != end)
            .flat_map(|line| [line, "\n"])
            .collect();
        if is_absent {
            findings.add_partial("block", NONE, &begin);
            findings.trace.add("block", found.as_bytes());
        } else {
            findings.compare("block", &wanted, found.as_str());
            edit::require_final_newline(text, findings);
        }
        Ok(())
    })
}
