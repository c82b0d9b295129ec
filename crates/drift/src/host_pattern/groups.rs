//! What a pattern means among a baseline's groups: what it means to Ansible in an inventory.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use muster_proto::HostGroups;
use regex::Regex;

use super::{Effect, HostPattern, Matcher, Term};

/// Hosts and groups, in the inventory's order, which subscripts go by.
pub struct Groups<'a> {
    table: &'a HostGroups,
    hosts: HashSet<&'a str>,
    members: HashMap<&'a str, &'a [String]>,
}

/// What one term finds.
#[derive(Default)]
struct Found<'a> {
    hosts: Vec<&'a str>,
    /// It names a group, which may be empty.
    is_group: bool,
}

impl HostPattern {
    /// The same pattern, for these hosts and their groups.
    pub fn among(&self, groups: &Groups<'_>) -> Self {
        let terms = self.ansible_terms(groups);
        let with = |effect| terms.iter().filter(move |term| term.effect == effect);
        let mut chosen: HashSet<&str> = match with(Effect::Add).next() {
            None => groups.hosts.clone(),
            Some(_) => with(Effect::Add)
                .flat_map(|term| groups.find(term).hosts)
                .collect(),
        };
        for term in with(Effect::Narrow) {
            let kept: HashSet<&str> = groups.find(term).hosts.into_iter().collect();
            chosen.retain(|host| kept.contains(host));
        }
        for host in with(Effect::Remove).flat_map(|term| groups.find(term).hosts) {
            chosen.remove(host);
        }
        Self {
            chosen: Some(Arc::new(chosen.into_iter().map(str::to_owned).collect())),
            ..self.clone()
        }
    }

    /// The first term that matches nothing. Removing an empty group is no mistake, but asking for its hosts is.
    pub fn idle_term_among(&self, groups: &Groups<'_>) -> Option<String> {
        let is_idle = |term: &Term| {
            let found = groups.find(term);
            found.hosts.is_empty() && (term.effect == Effect::Add || !found.is_group)
        };
        let idle = self.ansible_terms(groups).into_iter().find(is_idle);
        idle.map(|term| term.text)
    }

    /// Without a comma in the pattern, Ansible also ends a term at a space.
    fn ansible_terms(&self, groups: &Groups<'_>) -> Vec<Term> {
        if let Some(name) = self.text.strip_prefix('=')
            && groups.hosts.contains(name)
        {
            return vec![Term {
                text: self.text.clone(),
                effect: Effect::Add,
                matcher: Matcher::Exact(name.to_owned()),
            }];
        }
        let mut terms = Vec::new();
        for term in &self.terms {
            let body = term.body();
            let is_whole = self.text.contains(',')
                || body.starts_with(['=', '~'])
                || groups.hosts.contains(body)
                || groups.members.contains_key(body);
            let words: Result<Vec<_>, _> = term.text.split_whitespace().map(Term::parse).collect();
            match words {
                Ok(words) if !is_whole => terms.extend(words),
                _ => terms.push(term.clone()),
            }
        }
        terms
    }
}

impl<'a> Groups<'a> {
    pub fn new(table: &'a HostGroups) -> Self {
        let groups = table.groups.iter();
        Self {
            table,
            hosts: table.hosts.iter().map(String::as_str).collect(),
            members: groups.map(|it| (&*it.name, &*it.hosts)).collect(),
        }
    }

    fn find(&self, term: &Term) -> Found<'a> {
        static SUBSCRIPT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(.+)\[(?:(-?[0-9]+)|([0-9]+)[:-]([0-9]*))\]$").unwrap());
        let body = term.body();
        match &term.matcher {
            Matcher::Exact(name) if body.starts_with('=') => return self.host(name),
            // Ansible's expressions match from the start of a name.
            Matcher::Regex(regex) => {
                return self.search(|name| regex.find(name).is_some_and(|it| it.start() == 0));
            }
            _ if term.effect == Effect::Add && self.hosts.contains(body) => return self.host(body),
            _ => {}
        }
        let Some(parts) = SUBSCRIPT
            .captures(body)
            .filter(|_| !self.hosts.contains(body))
        else {
            return self.glob(body);
        };
        let number = |index| parts.get(index)?.as_str().parse::<isize>().ok();
        let found = self.glob(&parts[1]);
        let count = found.hosts.len() as isize;
        let (first, last) = match (number(2), number(3), number(4)) {
            (Some(index), ..) if index < 0 => (count + index, count + index),
            // To Ansible, a range that ends at 0 is its first position.
            (Some(index), ..) | (_, Some(index), Some(0)) => (index, index),
            (_, Some(first), last) => (first, last.unwrap_or(count)),
            _ => return Found::default(),
        };
        let positions = (0..).zip(found.hosts);
        let within = positions.filter(|(position, _)| (first..=last).contains(position));
        Found {
            hosts: within.map(|(_, host)| host).collect(),
            is_group: false,
        }
    }

    fn host(&self, name: &str) -> Found<'a> {
        Found {
            hosts: Vec::from_iter(self.hosts.get(name).copied()),
            is_group: false,
        }
    }

    fn glob(&self, text: &str) -> Found<'a> {
        if text.contains(['*', '?', '[']) && !self.hosts.contains(text) {
            let glob = glob::Pattern::new(text);
            return self.search(|name| glob.as_ref().is_ok_and(|glob| glob.matches(name)));
        }
        let Some(members) = self.members.get(text) else {
            return self.host(text);
        };
        let mut hosts = Vec::from_iter(members.iter().map(String::as_str));
        // A group hides a host of the same name, unless the name has a dot.
        if text.contains('.') {
            hosts.extend(self.host(text).hosts);
        }
        Found {
            hosts,
            is_group: true,
        }
    }

    /// The hosts of the groups that match, and then the hosts that do.
    fn search(&self, matches: impl Fn(&str) -> bool) -> Found<'a> {
        let groups = Vec::from_iter(self.table.groups.iter().filter(|it| matches(&it.name)));
        let members = groups.iter().flat_map(|group| &group.hosts);
        let hosts = self.table.hosts.iter().filter(|host| matches(host));
        Found {
            hosts: members.chain(hosts).map(String::as_str).collect(),
            is_group: !groups.is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_proto::HostGroup;

    use super::*;

    fn table() -> HostGroups {
        let names = |names: &str| Vec::from_iter(names.split_terminator(',').map(str::to_owned));
        let all = "w2,w1,w3,db,Web Server,x.eu";
        let groups = [
            ("all", all),
            ("web", "w2,w1,w3"),
            ("db", "db,w3"),
            ("spare", ""),
        ];
        let group = |(name, hosts): (&str, &str)| HostGroup {
            name: name.into(),
            hosts: names(hosts),
        };
        HostGroups {
            hosts: names(all),
            groups: groups.map(group).into(),
        }
    }

    #[test]
    fn terms_name_groups_and_positions() {
        let table = table();
        let groups = Groups::new(&table);
        for (text, expected) in [
            ("web:!db", "w2,w1"),
            ("&db:web", "w3"),
            ("!web,!spare", "db,Web Server,x.eu"),
            ("db", "db"),
            ("d?", "w3,db"),
            ("web[0]", "w2"),
            ("web[-1]", "w3"),
            ("web[1:]", "w1,w3"),
            ("all:!web[0:1]:&web", "w3"),
            ("~we|x", "w2,w1,w3,x.eu"),
            ("w1 w2", "w2,w1"),
            ("Web Server", "Web Server"),
            ("=Web Server,w1", "w1,Web Server"),
        ] {
            let pattern: HostPattern = text.parse().unwrap();
            assert_eq!(pattern.idle_term_among(&groups), None, "{text}");
            let pattern = pattern.among(&groups);
            let mut chosen = table.hosts.clone();
            chosen.retain(|host| pattern.matches(host));
            assert_eq!(chosen.join(","), expected, "{text}");
        }
    }

    #[test]
    fn a_term_that_matches_nothing_is_named() {
        let table = table();
        for idle in [
            "!prod", "&prod", "spare", "web[3]", "!web[-4]", "~eu", "=web",
        ] {
            let pattern: HostPattern = format!("w1,{idle}").parse().unwrap();
            let found = pattern.idle_term_among(&Groups::new(&table));
            assert_eq!(found.as_deref(), Some(idle));
        }
    }
}
