//! `conn3x_limit`: one line of a limits.conf.

use crate::kinds::shared::edit::MissingFile;
use crate::kinds::shared::{Kind, NONE, Refreshed, Stored, edit};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_limit",
    attributes: &["domain", "item", "state", "type", "value"],
    shared_attributes: edit::ATTRIBUTES,
    reads: "The lines for that domain, type and item",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let key = [
        stored.required("domain")?,
        stored.required("type")?,
        stored.required("item")?,
    ];
    let wanted = if stored.is_absent()? {
        None
    } else {
        Some(stored.required("value")?)
    };
    edit::read(
        stored,
        facts,
        MissingFile::IsFineIfAbsent,
        |text, findings| {
            let mut values = edit::lines(text).filter_map(|line| {
                match Vec::from_iter(line.split('#').next()?.split_whitespace())[..] {
                    [domain, hardness, item, value] if [domain, hardness, item] == key => {
                        Some(value)
                    }
                    _ => None,
                }
            });
            let mut label = key.join(" ");
            if let Some(wanted) = wanted {
                findings.compare(&label, wanted, values.next());
                label += ", again";
            }
            for surplus in values {
                findings.add(&label, NONE, surplus);
            }
            Ok(())
        },
    )
}
