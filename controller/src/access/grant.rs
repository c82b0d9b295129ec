//! May this member do this to that project? Every route asks here.
//!
//! What a member may not see does not exist for it.

use muster_drift::Audience;
use muster_proto::{Grant, Role};

use crate::store::Refusal;
use crate::store::ledger::Ledger;
use crate::wire::Member;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Denial {
    /// The same as if there were no such thing.
    #[error(transparent)]
    Hidden(Refusal),
    #[error("{name} has the role {has}, and this needs {needed}")]
    Lacking {
        name: String,
        has: String,
        needed: String,
    },
}

/// A member that was enrolled without projects has its role for the whole cluster.
pub(crate) fn grants(member: &Member) -> Vec<Grant> {
    if member.grants.is_empty() && !member.is_person() {
        return vec![Grant {
            role: member.role,
            projects: Vec::new(),
        }];
    }
    member.grants.clone()
}

fn has_rank(grant: &Grant, least: Role) -> bool {
    grant.role().rank().is_some() && grant.role().rank() >= least.rank()
}

fn covers(grant: &Grant, project: Option<&str>) -> bool {
    grant.projects.is_empty()
        || grant
            .projects
            .iter()
            .any(|name| Some(name.as_str()) == project)
}

/// Whether it may do what takes the role `least`: in `project`, or with none in the cluster as a whole.
pub(crate) fn may(member: &Member, least: Role, project: Option<&str>) -> bool {
    grants(member)
        .iter()
        .any(|grant| has_rank(grant, least) && covers(grant, project))
}

/// Events have the audit log among them, so they are for admins, and for the role that has no other use.
pub(crate) fn reads_events(grant: &Grant) -> bool {
    matches!(grant.role(), Role::Admin | Role::Events)
}

pub(crate) fn may_read_events(grants: &[Grant], project: Option<&str>) -> bool {
    grants
        .iter()
        .any(|grant| reads_events(grant) && covers(grant, project))
}

/// What has no project's name belongs to the cluster.
pub(crate) fn project_of(name: &str) -> Option<&str> {
    Some(name).filter(|name| !name.is_empty())
}

/// Whether some member may not see all projects.
pub(crate) fn has_teams(ledger: &Ledger) -> bool {
    let mut grants = ledger.members().flat_map(|member| &member.grants);
    grants.any(|grant| !grant.projects.is_empty())
}

/// Whether there is any project in which it may.
pub(crate) fn may_somewhere(member: &Member, least: Role) -> bool {
    grants(member).iter().any(|grant| has_rank(grant, least))
}

pub(crate) fn require(member: &Member, least: Role, project: &str) -> Result<(), Denial> {
    if !may(member, Role::Viewer, Some(project)) {
        Err(Denial::Hidden(Refusal::NoProject(project.to_owned())))
    } else if !may(member, least, Some(project)) {
        Err(lacking(member, least, true))
    } else {
        Ok(())
    }
}

/// What it may see of a project, or of what belongs to none. Runners can have any file read anyway.
pub(crate) fn audience(member: &Member, project: Option<&str>) -> Option<Audience> {
    if may(member, Role::Runner, project) {
        Some(Audience::Trusted)
    } else {
        may(member, Role::Viewer, project).then_some(Audience::Anyone)
    }
}

pub(crate) fn lacking(member: &Member, least: Role, is_in_project: bool) -> Denial {
    let enough = Role::USERS
        .iter()
        .rev()
        .filter(|role| role.rank() >= least.rank());
    let mut needed = Vec::from_iter(enough.map(Role::to_string)).join(" or ");
    if may_somewhere(member, least) {
        needed += if is_in_project {
            " in this project"
        } else {
            " of the whole cluster"
        };
    }
    Denial::Lacking {
        name: member.name.clone(),
        has: Grant::list(&grants(member)),
        needed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_holds_only_where_its_own_grant_does() {
        let grant = |role: Role, projects: &[&str]| Grant {
            role: role.into(),
            projects: projects.iter().map(|it| it.to_string()).collect(),
        };
        let member = Member {
            role: Role::Admin.into(),
            grants: vec![grant(Role::Viewer, &["web"]), grant(Role::Admin, &["db"])],
            ..Member::default()
        };
        let best = |member: &Member, project| {
            Role::USERS
                .into_iter()
                .rfind(|role| may(member, *role, project))
        };

        assert_eq!(
            [Some("web"), Some("db"), Some("mail"), None].map(|it| best(&member, it)),
            [Some(Role::Viewer), Some(Role::Admin), None, None]
        );
        let of_role = |role: Role| Member {
            role: role.into(),
            ..Member::default()
        };
        assert_eq!(best(&of_role(Role::Runner), None), Some(Role::Runner));
        assert_eq!(best(&of_role(Role::Controller), Some("web")), None);
        let without_groups = Member {
            identity: "someone".into(),
            ..of_role(Role::Admin)
        };
        assert_eq!(best(&without_groups, Some("web")), None);
    }
}
