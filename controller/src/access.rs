//! Who is who, and who may do what: certificates, passes for the page, single sign-on, and grants.

pub(crate) mod authority;
pub(crate) mod grant;
pub(crate) mod lock_out;
pub(crate) mod name;
pub(crate) mod pass;
pub(crate) mod provider;
pub mod view;
