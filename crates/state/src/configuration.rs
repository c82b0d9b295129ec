//! The configuration in the current folder, as far as it says where the state is and how it is encrypted.

mod body;
mod files;
mod functions;
mod scope;

pub(crate) use body::Body;
pub use body::parse_hcl;
pub use files::configuration_files;
pub(crate) use files::terraform_blocks;
pub(crate) use scope::Scope;
