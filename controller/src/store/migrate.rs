//! The formats of the data folder and of backups, and how the earlier ones are read.
//!
//! Format 2 added projects and the audit log. In format 3, results refer to long texts by hash, and
//! histories have a record for each element of a collection. Both only added fields, so earlier data
//! needs no conversion. Its folder gets the new mark, which keeps an earlier muster from misreading it.
//! A backup of format 3 is sealed as a whole.

pub(crate) const FORMAT: &str = "3";
const EARLIER_FORMATS: [&str; 2] = ["1", "2"];

pub(crate) fn is_readable(format: &str) -> bool {
    format == FORMAT || EARLIER_FORMATS.contains(&format)
}
