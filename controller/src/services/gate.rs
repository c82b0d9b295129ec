//! Who may make which call. A call that is not listed here is refused.

use muster_link::Certificate;
use muster_proto::Role::{self, Admin, Agent, Runner, Viewer};
use tonic::Status;

use crate::controller::Controller;
use crate::wire::Member;

enum Access {
    Anyone,
    /// Any member; and past its certificate's end, any that cannot simply log in again.
    Renewal,
    Members(&'static [Role]),
    Controllers,
}

const READERS: &[Role] = &[Admin, Runner, Viewer];

fn access(path: &str) -> Option<Access> {
    Some(match path.strip_prefix('/')?.split_once('/')? {
        ("muster.v1.Enrolment", "Locate" | "Enrol") | ("grpc.health.v1.Health", _) => Access::Anyone,
        ("muster.v1.Enrolment", "Renew") => Access::Renewal,
        ("muster.v1.Runs", "Submit" | "Cancel") => Access::Members(&[Admin, Runner]),
        ("muster.v1.Runs", "Watch" | "List" | "GetManifest" | "Place") => Access::Members(READERS),
        ("muster.v1.Projects", "List" | "AwaitCheck" | "GetHistory") => Access::Members(READERS),
        ("muster.v1.Projects", "StartCheck") => Access::Members(&[Admin, Runner]),
        ("muster.v1.Projects", "Apply" | "SendTestAlert") => Access::Members(&[Admin]),
        // A follower's web page shows what only the leader knows.
        ("muster.v1.Cluster", "GetStatus") => Access::Members(&[Admin, Runner, Viewer, Role::Controller]),
        ("muster.v1.Cluster", "CreatePass") => Access::Members(READERS),
        ("muster.v1.Cluster", "GetAudit") => Access::Members(&[Admin]),
        ("muster.v1.Cluster", "CreateToken" | "Revoke" | "RotateAuthority" | "Backup") => Access::Members(&[Admin]),
        ("muster.v1.Agents", "Work") => Access::Members(&[Agent]),
        ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _) => {
            Access::Members(READERS)
        }
        ("muster.ledger.v1.Raft", _) => Access::Controllers,
        _ => return None,
    })
}

/// The caller's record, if the call is allowed and the caller has one.
pub(crate) fn admit(
    controller: &Controller,
    path: &str,
    certificate: Option<&Certificate>,
) -> Result<Option<Member>, Status> {
    let access =
        access(path).ok_or_else(|| Status::unimplemented("there is no such call; is this controller older?"))?;
    let member = certificate.and_then(|it| controller.ledger.get().member_with_key(&it.public_key).cloned());
    if let Some(revoked) = member.as_ref().filter(|member| is_cut_off(controller, member)) {
        return Err(Status::permission_denied(format!(
            "{} has been revoked. Enrol again with a new token",
            revoked.name
        )));
    }
    let certificate = match (&access, certificate) {
        (Access::Anyone, _) => return Ok(member),
        (_, None) => return Err(Status::unauthenticated("this call needs a member's certificate")),
        (_, Some(certificate)) => certificate,
    };
    let may_renew_late = member.as_ref().is_some_and(|member| !matches!(member.role(), Runner | Viewer));
    if certificate.has_expired() && !(matches!(access, Access::Renewal) && may_renew_late) {
        return Err(Status::unauthenticated("the certificate has expired. Log in again with a new token"));
    }
    match (access, member) {
        // By the certificate alone, since a controller that lags may not have heard of the caller.
        (Access::Controllers, member) if certificate.may_serve => Ok(member),
        (Access::Controllers, _) => Err(Status::permission_denied("only controllers may do this")),
        (_, None) => {
            Err(Status::unauthenticated("this cluster has no record of the certificate. Enrol again with a new token"))
        }
        (Access::Members(roles), Some(member)) if !roles.contains(&member.role()) => {
            let allowed = roles.iter().map(Role::to_string).collect::<Vec<_>>().join(" or ");
            Err(Status::permission_denied(format!(
                "{} has the role {}, and this needs {allowed}",
                member.name,
                member.role()
            )))
        }
        (_, member) => Ok(member),
    }
}

/// A revoked controller keeps its voice until the others have voted it out, which may need it.
pub(crate) fn is_cut_off(controller: &Controller, member: &Member) -> bool {
    member.revoked && !controller.raft.as_ref().is_some_and(|raft| crate::raft::is_in_group(raft, member.id))
}
