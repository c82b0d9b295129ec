//! What a PostgreSQL server holds. All steps of one database share a query.

mod database;
mod extension;
mod role;
mod schema;
mod setting;

use super::shared::{Kind, Tested};

pub(super) const KINDS: &[Kind] = &[
    database::KIND,
    extension::KIND,
    role::KIND,
    schema::KIND,
    setting::KIND,
];

const TESTED: Tested = Tested::Real("PostgreSQL");
