//! Steps that manage a part of a file.

mod block;
mod htpasswd;
mod ini;
mod json_value;
mod limit;
mod line;
mod pam_rule;
mod patch;
mod replace;
mod xml_value;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    block::KIND,
    htpasswd::KIND,
    ini::KIND,
    json_value::KIND,
    limit::KIND,
    line::KIND,
    pam_rule::KIND,
    patch::KIND,
    replace::KIND,
    xml_value::KIND,
];
