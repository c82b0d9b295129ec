//! Which objects of a state a run covers: `--target`, `--exclude`, `--limit` and `--subject`.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use muster_drift::{Groups, HostPattern, SubjectFilter};
use muster_proto::{Attributes, Shape, Step};

use crate::Name;
use crate::address::{Address, encloses};

#[derive(Clone, Debug, Default)]
pub enum Selection {
    #[default]
    All,
    /// These, and everything that they depend on.
    Targets(Vec<Target>),
    /// All but these and everything that depends on them.
    Excludes(Vec<Target>),
    Limit(HostPattern),
    /// Those steps of another selection that have one of these subjects.
    Subjects(Box<Selection>, SubjectFilter),
}

/// The address of a module, a resource or an instance of either.
#[derive(Clone, Debug)]
pub struct Target(String);

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let example = r#"write it like 'conn3x_file.web__motd["web1"]' or module.edge"#;
        match Address::parse(text.trim()) {
            Ok(address) if address.0.len() > 1 => Ok(Self(address.to_string())),
            Ok(_) => Err(format!("it needs a type and a name; {example}")),
            Err(problem) => Err(format!("{problem}; {example}")),
        }
    }
}

/// The flags that ask for it; nothing for all.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = |flag: &str, targets: &[Target]| {
            Vec::from_iter(targets.iter().map(|it| format!("--{flag} {}", it.0))).join(" ")
        };
        match self {
            Self::All => Ok(()),
            Self::Targets(targets) => f.write_str(&flags("target", targets)),
            Self::Excludes(targets) => f.write_str(&flags("exclude", targets)),
            Self::Limit(pattern) => write!(f, "--limit {pattern}"),
            Self::Subjects(within, subjects) => {
                write!(
                    f,
                    "{}",
                    format!("{within} {}", subject_flags(subjects)).trim_start()
                )
            }
        }
    }
}

fn subject_flags(subjects: &SubjectFilter) -> String {
    Vec::from_iter(
        subjects
            .0
            .iter()
            .map(|pattern| format!("--subject {pattern}")),
    )
    .join(" ")
}

/// What selection needs to know of an object.
pub struct Candidate<'a> {
    pub address: &'a str,
    /// The address without keys.
    pub resource: &'a str,
    pub dependencies: &'a [String],
    /// For a step: the name that its host is shown by, and the item of its loop, if any.
    pub host_and_item: Option<(&'a str, &'a str)>,
}

/// What the terms of `--limit` can name in a state.
#[derive(Clone, Copy)]
pub enum Names<'a> {
    /// As in Conn3x, a term that matches nothing is only a warning.
    Conn3xHosts,
    /// A baseline from before groups were recorded.
    BaselineHosts,
    Groups(&'a Groups<'a>),
}

pub struct Chosen {
    /// One flag for each candidate.
    pub selected: Vec<bool>,
    pub warnings: Vec<String>,
}

const LIST: &str = "`muster explain --verbose` lists the hosts and addresses in it";

impl Selection {
    /// A flag for each of these instances, given with their dependencies. Any may be missing from the state.
    pub fn covers<'a>(
        &self,
        instances: impl Iterator<Item = (&'a Name, Vec<String>)>,
    ) -> Vec<bool> {
        let owned = Vec::from_iter(
            instances.map(|(name, dependencies)| (name, name.resource(), dependencies)),
        );
        self.flag(&Vec::from_iter(owned.iter().map(
            |(name, resource, dependencies)| {
                Candidate {
                    address: &name.address,
                    resource,
                    dependencies,
                    host_and_item: name
                        .host_key()
                        .map(|key| key.split_once('/').unwrap_or((key, ""))),
                }
            },
        )))
    }

    /// Whether the subject of a step with these attributes is selected. It need not be in the state.
    pub fn covers_subject(&self, name: &Name, attributes: &Attributes) -> bool {
        self.subjects().is_none_or(|subjects| {
            let item = name.host_key().and_then(|key| key.split_once('/'));
            let shape = Shape {
                resource: name.resource(),
                kind: name.kind.clone(),
                item: item.map_or("", |(_, item)| item).to_owned(),
                ..Shape::default()
            };
            let step = Step::new(&name.address, "", shape);
            name.is_step() && subjects.selects(&step, attributes)
        })
    }

    pub fn is_by_host(&self) -> bool {
        match self {
            Self::Subjects(within, _) => within.is_by_host(),
            other => matches!(other, Self::Limit(_)),
        }
    }

    pub fn subjects(&self) -> Option<&SubjectFilter> {
        match self {
            Self::Subjects(_, subjects) => Some(subjects),
            _ => None,
        }
    }

    /// Those of `--subject`, as they were written.
    pub fn subject_patterns(&self) -> Vec<String> {
        let patterns = self.subjects().into_iter().flat_map(|subjects| &subjects.0);
        patterns.map(ToString::to_string).collect()
    }

    /// What a baseline lacks has no address of its own, so it may belong to any resource, or to a step of its host.
    pub fn could_target_a_gap(&self, touches_host: impl FnOnce() -> bool) -> bool {
        match self {
            Self::Subjects(within, _) => within.could_target_a_gap(touches_host),
            Self::Targets(targets) => {
                targets.iter().any(|it| !it.0.ends_with(']')) || touches_host()
            }
            _ => false,
        }
    }

    fn flag(&self, candidates: &[Candidate<'_>]) -> Vec<bool> {
        match self {
            Self::Subjects(within, _) => within.flag(candidates),
            Self::All => vec![true; candidates.len()],
            Self::Targets(targets) => reach(targets, candidates, Towards::Dependencies),
            Self::Excludes(targets) => reach(targets, candidates, Towards::Dependents)
                .into_iter()
                .map(|excluded| !excluded)
                .collect(),
            Self::Limit(pattern) => candidates
                .iter()
                .map(|it| {
                    it.host_and_item
                        .is_some_and(|(host, item)| pattern.matches_step(host, item))
                })
                .collect(),
        }
    }

    pub fn choose(&self, candidates: &[Candidate<'_>], names: Names<'_>) -> Result<Chosen, String> {
        let warnings = match self {
            Self::Subjects(within, _) => return within.choose(candidates, names),
            Self::All => Vec::new(),
            Self::Targets(targets) => match idle(targets, candidates).next() {
                Some(idle) => return Err(format!("--target {idle} matches nothing. {LIST}")),
                None => Vec::new(),
            },
            Self::Excludes(targets) => idle(targets, candidates)
                .map(|idle| format!("--exclude {idle} matches nothing."))
                .collect(),
            Self::Limit(pattern) => return limit(pattern, candidates, names),
        };
        Ok(Chosen {
            selected: self.flag(candidates),
            warnings,
        })
    }

    /// The error for a selection that leaves no host step; none when nothing was selected away.
    pub fn leaves_nothing(&self, had_steps_before_subjects: bool) -> Option<String> {
        match self {
            Self::Subjects(within, subjects) => match within.leaves_nothing(false) {
                Some(message) if !had_steps_before_subjects => Some(message),
                _ => Some(format!(
                    "{} matches no selected step. A subject looks like 'file:/etc/ssh/*' or package:nginx",
                    subject_flags(subjects)
                )),
            },
            Self::All => None,
            Self::Targets(_) => Some(format!("--target selects no host step. {LIST}")),
            Self::Excludes(_) => Some(format!(
                "--exclude leaves no host step, since it also removes what depends on an address. {LIST}"
            )),
            Self::Limit(pattern) => Some(format!("--limit {pattern} matches no host. {LIST}")),
        }
    }
}

fn limit(
    pattern: &HostPattern,
    candidates: &[Candidate<'_>],
    names: Names<'_>,
) -> Result<Chosen, String> {
    if let Names::Groups(groups) = names {
        return match pattern.idle_term_among(groups) {
            Some(term) => Err(format!(
                "--limit term {term} matches no host of this baseline, by its name or by a group. {LIST}"
            )),
            None => Ok(Chosen {
                selected: Selection::Limit(pattern.among(groups)).flag(candidates),
                warnings: Vec::new(),
            }),
        };
    }
    let keys = Vec::from_iter(candidates.iter().filter_map(|it| it.host_and_item));
    let idle = pattern.idle_terms(&keys);
    if let (Names::BaselineHosts, Some(term)) = (names, idle.first()) {
        return Err(format!(
            "--limit term {term} matches no host. This baseline was recorded without its groups; run `muster baseline update` to add them"
        ));
    }
    let warn =
        |term| format!("--limit term {term} matches no host. State has host names, but no groups.");
    Ok(Chosen {
        selected: Selection::Limit(pattern.clone()).flag(candidates),
        warnings: idle.into_iter().map(warn).collect(),
    })
}

fn idle<'a>(
    targets: &'a [Target],
    candidates: &'a [Candidate<'_>],
) -> impl Iterator<Item = &'a String> {
    let addresses = targets.iter().map(|target| &target.0);
    addresses.filter(|target| !candidates.iter().any(|it| encloses(target, it.address)))
}

enum Towards {
    Dependencies,
    Dependents,
}

/// Flags what `targets` name, and every instance of each resource that the graph leads to.
fn reach(targets: &[Target], candidates: &[Candidate<'_>], direction: Towards) -> Vec<bool> {
    let mut edges: HashMap<&str, HashSet<&str>> = HashMap::new();
    for &Candidate {
        resource,
        dependencies,
        ..
    } in candidates
    {
        for dependency in dependencies.iter().map(String::as_str) {
            let (from, to) = match direction {
                Towards::Dependencies => (resource, dependency),
                Towards::Dependents => (dependency, resource),
            };
            edges.entry(from).or_default().insert(to);
        }
    }

    let is_named =
        |it: &Candidate<'_>| targets.iter().any(|target| encloses(&target.0, it.address));
    let named: Vec<bool> = candidates.iter().map(is_named).collect();
    let flagged = || {
        named
            .iter()
            .copied()
            .zip(candidates.iter().map(|it| it.resource))
    };
    let starts: HashSet<&str> = flagged()
        .filter_map(|(named, it)| named.then_some(it))
        .collect();
    let mut pending = Vec::from_iter(starts);
    let mut reached = HashSet::new();
    while let Some(resource) = pending.pop() {
        let next = edges.get(resource).into_iter().flatten();
        pending.extend(next.filter(|next| reached.insert(**next)));
    }
    flagged()
        .map(|(named, resource)| named || reached.contains(resource))
        .collect()
}
