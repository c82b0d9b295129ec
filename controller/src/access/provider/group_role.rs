//! The role that a group of the identity provider has.

use std::str::FromStr;

use muster_proto::{Grant, Role};

use crate::access::name::check_name;

/// Written as `GROUP=ROLE`, or `GROUP=ROLE:PROJECT,PROJECT`.
#[derive(Clone, Debug)]
pub struct GroupRole {
    pub(super) group: String,
    pub(super) grant: Grant,
}

impl FromStr for GroupRole {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The last one, since the name of an LDAP group has some of its own.
        let parts = text
            .rsplit_once('=')
            .filter(|(group, _)| !group.trim().is_empty());
        let (group, grant) =
            parts.ok_or("write it as GROUP=ROLE, or as GROUP=ROLE:PROJECT,PROJECT")?;
        let (role, projects) = match grant.split_once(':') {
            Some((role, projects)) => (
                role,
                projects
                    .split(',')
                    .map(|name| name.trim().to_owned())
                    .collect(),
            ),
            None => (grant, Vec::new()),
        };
        let role = Role::USERS
            .into_iter()
            .find(|known| known.to_string().eq_ignore_ascii_case(role.trim()));
        let role = role.ok_or("its role must be viewer, runner, operator or admin")?;
        for name in &projects {
            check_name("project's name", name)?;
        }
        Ok(Self {
            group: group.trim().to_owned(),
            grant: Grant {
                role: role.into(),
                projects,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_may_hold_anything_and_an_empty_list_never_means_all() {
        let parsed: GroupRole = "cn=Web Ops,dc=corp = Operator: web, db".parse().unwrap();
        assert_eq!(
            (parsed.group.as_str(), parsed.grant.to_string().as_str()),
            ("cn=Web Ops,dc=corp", "operator of web, db")
        );
        for wrong in ["ops", "=admin", "ops=agent", "ops=admin:", "ops=admin:a b"] {
            assert!(wrong.parse::<GroupRole>().is_err(), "{wrong}");
        }
    }
}
