//! Holds a project to its hosts. Its team controls the inventory's names, so only what is dialled counts.

use muster_proto::{Job, Login, Reach, Reason, Scope, Unread};

pub(crate) fn validate(reach: &Reach) -> Result<(), String> {
    if reach.zones.is_empty() && reach.hosts.is_empty() {
        return Err(
            "a `reach` needs `zones` or `hosts`, or it would hold the project to nothing".into(),
        );
    }
    scope(reach).validate()
}

fn scope(reach: &Reach) -> Scope {
    Scope {
        zone: String::new(),
        networks: reach.hosts.clone(),
        via: reach.via.clone(),
    }
}

/// A project's reach, but for its zones.
pub(super) struct Fence {
    reach: Reach,
    scope: Scope,
}

impl Fence {
    pub(super) fn new(reach: &Reach) -> Self {
        Self {
            reach: reach.clone(),
            scope: scope(reach),
        }
    }

    pub(super) fn admit(&self, job: &Job, login: &Login) -> Result<(), Unread> {
        // The host gets the password, and whoever has root there can keep it.
        let mut passwords = job
            .steps
            .iter()
            .filter_map(|step| step.sudo.as_ref()?.password_file.as_ref());
        if let Some(file) = passwords.find(|it| !self.reach.become_password_files.contains(it)) {
            return Err(beyond(&format!("The sudo password {file}")));
        }
        if self.reach.hosts.is_empty() {
            return Ok(());
        }
        if !login.proxy_command.is_empty() && !self.reach.allows_proxy_commands {
            return Err(beyond("A proxy command"));
        }
        let hops = login
            .jump_hosts
            .iter()
            .filter(|hop| self.scope.fronts(hop).is_none());
        match hops
            .chain(&login.target)
            .find(|it| self.scope.dials(&it.host).is_none())
        {
            Some(endpoint) => Err(beyond(&endpoint.host)),
            None => Ok(()),
        }
    }
}

pub(super) fn beyond(what: &str) -> Unread {
    Unread::new(
        Reason::NotPermitted,
        format!("{what} is beyond the project's reach."),
        "Take these hosts out of the project, or ask an admin of the whole cluster to widen its `reach`.",
    )
}

#[cfg(test)]
mod tests {
    use muster_proto::{Endpoint, Shape, Step, Sudo};

    use super::*;

    #[test]
    fn every_hop_and_every_password_must_be_within_it() {
        let fence = Fence::new(&Reach {
            hosts: vec!["10.1.0.0/16".into(), "*.web.internal".into()],
            via: vec!["gate".into()],
            become_password_files: vec!["own".into()],
            ..Reach::default()
        });
        let endpoint = |host: &&str| Endpoint {
            host: (*host).into(),
            port: 22,
            ..Endpoint::default()
        };
        for (hops, password, proxy, is_within) in [
            (&["10.1.2.3"][..], None, false, true),
            (&["gate", "A.Web.Internal."], Some("own"), false, true),
            (&["10.1.0.1", "::ffff:10.1.2.3"], None, false, true),
            (&["10.2.0.1"], None, false, false),
            (&["gate"], None, false, false),
            (&["other-gate", "10.1.2.3"], None, false, false),
            (&["gate", "10.2.0.1"], None, false, false),
            (&["10.1.2.3"], Some("theirs"), false, false),
            (&["10.1.2.3"], None, true, false),
        ] {
            let (target, jump_hosts) = hops.split_last().unwrap();
            let login = Login {
                target: Some(endpoint(target)),
                jump_hosts: jump_hosts.iter().map(endpoint).collect(),
                proxy_command: Vec::from_iter(proxy.then(|| "nc".into())),
            };
            let shape = Shape {
                sudo: Some(Sudo {
                    password_file: password.map(Into::into),
                }),
                ..Shape::default()
            };
            let job = Job {
                steps: vec![Step::new("", "", shape)],
                ..Job::default()
            };
            assert_eq!(
                fence.admit(&job, &login).is_ok(),
                is_within,
                "{hops:?} {password:?}"
            );
        }
    }
}
