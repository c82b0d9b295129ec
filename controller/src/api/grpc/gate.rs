//! Who may make which call. A call that is not listed here is refused.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use muster_link::Certificate;
use muster_proto::Role::{self, Admin, Agent, Operator, Runner, Viewer};
use muster_proto::{Grant, PROTOCOL};
use tonic::Status;

use crate::access::grant;
use crate::store::{Store, raft};
use crate::wire::Member;

enum Access {
    Anyone,
    AnyMember,
    /// A user with at least this role in the whole cluster.
    User(Role),
    /// A user with at least this role somewhere. The call itself asks about its project.
    InProject(Role),
    /// The same, or a controller, which asks for its page.
    InProjectOrPage(Role),
    /// A user who may read the events of some project.
    Events,
    Machine(Role),
    Controllers {
        protocol: u32,
    },
}

const WARNING_INTERVAL: Duration = Duration::from_secs(30);

fn access(path: &str) -> Option<Access> {
    Some(match path.strip_prefix('/')?.split_once('/')? {
        ("muster.v1.Enrolment", "Locate" | "Enrol") | ("grpc.health.v1.Health", _) => {
            Access::Anyone
        }
        ("muster.v1.Enrolment", "Renew") => Access::AnyMember,
        ("muster.v1.Runs", "Submit") => Access::User(Runner),
        ("muster.v1.Runs", "Cancel") => Access::InProject(Runner),
        ("muster.v1.Runs", "Place") => Access::User(Viewer),
        ("muster.v1.Runs", "Watch" | "List" | "GetManifest") => Access::InProject(Viewer),
        (
            "muster.v1.Projects",
            "List" | "AwaitCheck" | "GetHistory" | "GetReport" | "ListWindows" | "Find",
        ) => Access::InProject(Viewer),
        ("muster.v1.Projects", "StartCheck") => Access::InProjectOrPage(Runner),
        ("muster.v1.Projects", "ExportBaseline" | "GetRecorded") => Access::InProject(Runner),
        ("muster.v1.Projects", "Accept") => Access::InProjectOrPage(Operator),
        ("muster.v1.Projects", "OpenWindow" | "ApproveKeys") => Access::InProject(Operator),
        ("muster.v1.Projects", "SendTestAlert" | "Apply" | "ImportBaseline") => {
            Access::InProject(Admin)
        }
        ("muster.v1.Cluster", "GetAudit") => Access::InProject(Admin),
        ("muster.v1.Cluster", "GetEvents") => Access::Events,
        ("muster.v1.Cluster", "GetStatus") => Access::InProjectOrPage(Viewer),
        ("muster.v1.Cluster", "CreatePass") => Access::InProject(Viewer),
        ("muster.v1.Cluster", "EndPass" | "SignIn") => Access::Machine(Role::Controller),
        ("muster.v1.Cluster", "Readmit" | "ExportKey") => Access::User(Admin),
        ("muster.v1.Cluster", "CreateToken" | "Revoke" | "RotateAuthority" | "Backup") => {
            Access::User(Admin)
        }
        ("muster.v1.Agents", "Work") => Access::Machine(Agent),
        ("grpc.reflection.v1.ServerReflection", _) => Access::InProject(Viewer),
        _ => Access::Controllers {
            protocol: raft_protocol(path)?,
        },
    })
}

/// The version that ends the name of the Raft service. In protocol 1 the name had none.
fn raft_protocol(path: &str) -> Option<u32> {
    match path
        .strip_prefix("/muster.ledger.v1.Raft")?
        .split_once('/')?
    {
        ("", _) => Some(1),
        (version, _) => version.parse().ok(),
    }
}

/// Why a caller of another protocol is refused, and what to upgrade.
pub(super) fn wrong_protocol(theirs: u32) -> String {
    let step = if theirs < PROTOCOL {
        "Upgrade muster on the caller's machine"
    } else {
        "Stop all controllers, upgrade muster on each, and start them"
    };
    format!(
        "this controller speaks protocol {PROTOCOL}, and the caller protocol {theirs}. {step}; nobody needs to enrol again"
    )
}

/// Raft shows its refusals to nobody, so they are logged here; and it calls several times a second.
fn refuse_controller(member: Option<&Member>, protocol: u32) -> Status {
    static LAST_WARNING: Mutex<Option<Instant>> = Mutex::new(None);
    let message = wrong_protocol(protocol);
    let mut last_warning = LAST_WARNING.lock().unwrap_or_else(PoisonError::into_inner);
    if last_warning.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
        *last_warning = Some(Instant::now());
        tracing::warn!(
            caller = member.map(|member| member.name.as_str()),
            "refused a controller: {message}"
        );
    }
    Status::failed_precondition(message)
}

/// The caller's record, if the call is allowed and the caller has one. `has_sound_issuer` tells
/// whether its certificate is one that no revoked controller could have made.
pub(crate) fn admit(
    store: &Store,
    path: &str,
    certificate: Option<&Certificate>,
    has_sound_issuer: impl FnOnce() -> bool,
) -> Result<Option<Member>, Status> {
    let access = access(path).ok_or_else(|| Status::unimplemented("there is no such call"))?;
    let member =
        certificate.and_then(|it| store.ledger.get().member_with_key(&it.public_key).cloned());
    if let Some(revoked) = member.as_ref().filter(|member| is_cut_off(store, member)) {
        return Err(Status::permission_denied(format!(
            "{} has been revoked. Enrol again with a new token",
            revoked.name
        )));
    }
    if let Some(waiting) = member.as_ref().filter(|member| member.is_waiting) {
        // Agents outwait this code.
        return Err(Status::failed_precondition(format!(
            "the cluster was restored, and {0} waits to be readmitted. Ask the holder of its new admin.json to run `muster readmit {0}`",
            waiting.name
        )));
    }
    let certificate = match (&access, certificate) {
        (Access::Anyone, _) => return Ok(member),
        (_, None) => {
            return Err(Status::unauthenticated(
                "this call needs a member's certificate",
            ));
        }
        (_, Some(certificate)) => certificate,
    };
    // The others may renew however late, so an end would stop nothing but a member with a wrong clock.
    let has_an_end = member
        .as_ref()
        .is_none_or(|member| matches!(member.role(), Operator | Runner | Viewer));
    if has_an_end && certificate.has_expired() {
        return Err(Status::unauthenticated(
            "the certificate has expired. Log in again with a new token",
        ));
    }
    let is_controller = match &member {
        Some(member) => member.role() == Role::Controller,
        // By the certificate alone, since a controller that lags may not have heard of the caller.
        None => certificate.may_serve && has_sound_issuer(),
    };
    match (access, member) {
        (Access::Controllers { .. }, _) if !is_controller => {
            Err(Status::permission_denied("only controllers may do this"))
        }
        (Access::Controllers { protocol: PROTOCOL }, member) => Ok(member),
        (Access::Controllers { protocol }, member) => {
            Err(refuse_controller(member.as_ref(), protocol))
        }
        (_, None) => Err(Status::unauthenticated(
            "this cluster has no record of the certificate. Enrol again with a new token",
        )),
        (Access::InProjectOrPage(_), member) if is_controller => Ok(member),
        (Access::User(least), Some(member)) if !grant::may(&member, least, None) => {
            Err(grant::lacking(&member, least, false).into())
        }
        (Access::InProject(least) | Access::InProjectOrPage(least), Some(member))
            if !grant::may_somewhere(&member, least) =>
        {
            Err(grant::lacking(&member, least, true).into())
        }
        (Access::Events, Some(member))
            if !grant::grants(&member).iter().any(grant::reads_events) =>
        {
            Err(Status::permission_denied(format!(
                "{} has the role {}, and this needs admin or events",
                member.name,
                Grant::list(&grant::grants(&member))
            )))
        }
        (Access::Machine(role), Some(member)) if member.role() != role => {
            Err(Status::permission_denied(format!(
                "{} has the role {}, and this needs {role}",
                member.name,
                member.role()
            )))
        }
        (_, member) => Ok(member),
    }
}

/// A revoked controller keeps its voice until the others have voted it out, which may need it.
pub(crate) fn is_cut_off(store: &Store, member: &Member) -> bool {
    member.revoked
        && !store
            .raft
            .as_ref()
            .is_some_and(|raft| raft::is_in_group(raft, member.id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::raft2_server::SERVICE_NAME;

    #[test]
    fn the_raft_service_is_named_for_the_protocol() {
        assert_eq!(
            raft_protocol(&format!("/{SERVICE_NAME}/Append")),
            Some(PROTOCOL)
        );
    }
}
