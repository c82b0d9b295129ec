//! Steps that manage a part of a file.

mod block;
mod ini;
mod json_value;
mod line;
mod replace;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    block::KIND,
    ini::KIND,
    json_value::KIND,
    line::KIND,
    replace::KIND,
];
