//! What a MySQL or MariaDB server holds. All steps share one run of the client.

mod database;
mod user;
mod variable;

use super::shared::{Kind, Tested};

pub(super) const KINDS: &[Kind] = &[database::KIND, user::KIND, variable::KIND];

const TESTED: Tested = Tested::Real("MariaDB");
