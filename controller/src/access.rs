//! Who is who: certificates, and passes for the page.

pub(crate) mod audience;
pub(crate) mod authority;
pub(crate) mod lock_out;
pub(crate) mod name;
pub(crate) mod pass;
pub mod view;
