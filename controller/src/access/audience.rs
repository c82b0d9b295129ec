//! Who may see content that only some users of a host may read.

use muster_drift::Audience;
use muster_proto::Role;

/// Runners and admins can have any file read anyway.
pub(crate) fn audience(role: Role) -> Audience {
    match role {
        Role::Runner | Role::Admin => Audience::Trusted,
        _ => Audience::Anyone,
    }
}
