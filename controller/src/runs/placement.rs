//! Which zone takes a job: by a rule of the run, else by its first jump host, else by the most
//! specific match for the first address dialled. No name is resolved here.

use std::collections::BTreeSet;

use muster_proto::{Job, Reach, Reason, Role, Scope, Unread};

use super::reach::{self, Fence};
use crate::store::ledger::Ledger;

/// The distinct scopes of the enrolled agents, connected or not.
pub(crate) struct Zones {
    scopes: Vec<Scope>,
    /// Set for a project with a reach. The zones beyond that are left out.
    fence: Option<Fence>,
    is_narrowed: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Placed<'a> {
    pub zone: &'a str,
    pub reason: String,
    /// The scopes in that zone whose agents may take the job.
    pub scopes: Vec<&'a Scope>,
}

impl Zones {
    pub(crate) fn of(ledger: &Ledger, reach: Option<&Reach>) -> Self {
        let mut scopes: Vec<Scope> = Vec::new();
        for scope in ledger
            .members_in(Role::Agent)
            .flat_map(|agent| &agent.scope)
        {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        Self::among(scopes, reach)
    }

    fn among(mut scopes: Vec<Scope>, reach: Option<&Reach>) -> Self {
        let zones = reach.map_or(&[][..], |reach| &reach.zones);
        scopes.retain(|scope| zones.is_empty() || zones.contains(&scope.zone));
        Self {
            scopes,
            fence: reach.map(Fence::new),
            is_narrowed: !zones.is_empty(),
        }
    }

    pub(crate) fn place(&self, job: &Job) -> Result<Placed<'_>, Unread> {
        let login = job
            .login
            .as_ref()
            .ok_or_else(|| Unread::malformed("it has no login"))?;
        if let Some(fence) = &self.fence {
            fence.admit(job, login)?;
        }
        let jump_host = login.jump_hosts.first();
        let first = jump_host
            .or(login.target.as_ref())
            .ok_or_else(|| Unread::malformed("it has no address"))?;
        // What lies behind a jump host never counts: two networks may use the same addresses.
        let claim = |scope: &Scope| match jump_host.and_then(|jump_host| scope.fronts(jump_host)) {
            Some(entry) => Some((usize::MAX, format!("it fronts the jump host {entry}"))),
            None => scope
                .dials(&first.host)
                .map(|(strength, entry)| (strength, format!("it dials {entry}"))),
        };
        let claims: Vec<(&Scope, (usize, String))> = self
            .scopes
            .iter()
            .filter_map(|scope| Some((scope, claim(scope)?)))
            .collect();

        let (zone, reason) = if let Some(zone_rule) = &job.zone_rule {
            let named = self
                .scopes
                .iter()
                .find(|scope| scope.zone == zone_rule.zone);
            let named = named.ok_or_else(|| {
                no_zone(format!(
                    "--place {} names a zone that has no agent.",
                    zone_rule.rule
                ))
            })?;
            (named.zone.as_str(), format!("the rule {}", zone_rule.rule))
        } else {
            let best = claims.iter().max_by_key(|(_, (strength, _))| strength);
            let (scope, (best, reason)) = best.ok_or_else(|| self.uncovered(&first.host))?;
            let tied = claims.iter().filter(|(_, (strength, _))| strength == best);
            let tied = Vec::from_iter(
                tied.map(|(scope, _)| scope.zone.as_str())
                    .collect::<BTreeSet<_>>(),
            );
            if tied.len() > 1 {
                let detail = format!(
                    "The zones {} cover {} equally well.",
                    tied.join(" and "),
                    first.host
                );
                return Err(Unread::new(
                    Reason::Ambiguous,
                    detail,
                    "Say which zone it is in, such as --place 'eu=host:web*'.",
                ));
            }
            (scope.zone.as_str(), reason.clone())
        };

        let mut scopes: Vec<&Scope> = claims
            .iter()
            .map(|(scope, _)| *scope)
            .filter(|scope| scope.zone == zone)
            .collect();
        if scopes.is_empty() {
            // Placed by a rule. The agent resolves the name, and holds the address to its scope.
            scopes = self
                .scopes
                .iter()
                .filter(|scope| scope.zone == zone)
                .collect();
        }
        Ok(Placed {
            zone,
            reason,
            scopes,
        })
    }

    fn uncovered(&self, host: &str) -> Unread {
        match self.is_narrowed && !self.scopes.is_empty() {
            true => reach::beyond(host),
            false => no_zone(format!("No zone covers {host}.")),
        }
    }
}

fn no_zone(detail: String) -> Unread {
    let advice = "Enrol an agent whose token has a --network or --via for these hosts, or name their zone with --place.";
    Unread::new(Reason::NoAgent, detail, advice)
}

#[cfg(test)]
mod tests {
    use muster_proto::{Endpoint, Login, ZoneRule};

    use super::*;

    /// The zone or the reason for a route such as `bastion target`, under a rule if `rule_zone` is given.
    fn place(route: &str, rule_zone: Option<&str>) -> String {
        let scope = |zone: &str, networks: &[&str], via: &[&str]| Scope {
            zone: zone.into(),
            networks: networks.iter().map(ToString::to_string).collect(),
            via: via.iter().map(ToString::to_string).collect(),
        };
        let scopes = vec![
            scope("wide", &["10.0.0.0/8", "fd00::/8", "*.internal"], &[]),
            scope(
                "eu",
                &[
                    "10.1.0.0/16",
                    "fd00:1::/32",
                    "*.eu.internal",
                    "192.168.0.0/24",
                ],
                &["gate.eu", "10.9.9.9:22"],
            ),
            scope("us", &["192.168.0.0/24"], &["gate.us"]),
        ];
        let zones = Zones::among(scopes, None);
        let endpoint = |host: &str| Endpoint {
            host: host.into(),
            port: 22,
            ..Endpoint::default()
        };
        let mut jump_hosts: Vec<Endpoint> = route.split(' ').map(endpoint).collect();
        let login = Login {
            target: jump_hosts.pop(),
            jump_hosts,
            proxy_command: Vec::new(),
        };
        let zone_rule = rule_zone.map(|zone| ZoneRule {
            zone: zone.into(),
            rule: String::new(),
        });
        match zones.place(&Job {
            login: Some(login),
            zone_rule,
            ..Job::default()
        }) {
            Ok(placed) => placed.zone.to_owned(),
            Err(unread) => unread.reason().to_string(),
        }
    }

    #[test]
    fn the_most_specific_match_wins() {
        for (route, zone) in [
            ("10.2.0.1", "wide"),
            ("10.1.0.1", "eu"),
            ("::ffff:10.1.0.1", "eu"),
            ("fd00:2::1", "wide"),
            ("fd00:1::1", "eu"),
            ("db.us.internal", "wide"),
            ("DB.eu.internal.", "eu"),
            ("192.168.0.5", "ambiguous"),
            ("db.example", "no_agent"),
        ] {
            assert_eq!(place(route, None), zone, "{route}");
        }
    }

    #[test]
    fn only_the_first_hop_counts_and_a_rule_beats_it() {
        assert_eq!(place("gate.us gate.eu 10.1.0.1", None), "us");
        assert_eq!(place("10.9.9.9 192.168.0.5", None), "eu");
        assert_eq!(place("10.9.9.8 10.1.0.1", None), "wide");
        assert_eq!(place("gate.elsewhere 10.1.0.1", None), "no_agent");
        assert_eq!(place("192.168.0.5", Some("us")), "us");
        assert_eq!(place("10.1.0.1", Some("wide")), "wide");
        assert_eq!(place("10.1.0.1", Some("typo")), "no_agent");
    }
}
