//! Which of a project's hosts a pattern means.

use muster_drift::{Groups, HostPattern};
use muster_proto::{History, HostGroups, HostLimit};

/// The pattern, knowing the project's groups. A term that matches nothing is refused, as a likely slip.
pub(crate) fn choose(
    history: &History,
    limit: Option<&HostLimit>,
) -> Result<Option<HostPattern>, String> {
    let Some(limit) = limit else {
        return Ok(None);
    };
    let pattern = HostPattern::of_limit(limit)?;
    let without_groups;
    let table = match &history.groups {
        Some(table) => table,
        None => {
            without_groups = HostGroups {
                hosts: history.hosts.iter().map(|host| host.name.clone()).collect(),
                groups: Vec::new(),
            };
            &without_groups
        }
    };
    let groups = Groups::new(table);
    match pattern.idle_term_among(&groups) {
        Some(term) => Err(format!(
            "--limit term {term} matches no host of the project, by its name or by a group"
        )),
        None if history.groups.is_some() => Ok(Some(pattern.among(&groups))),
        None => Ok(Some(pattern)),
    }
}
