//! `Host` and `Match` lines.

use ipnet::IpNet;

use super::directive::split_words;
use crate::route::itinerary::Origin;
use crate::route::patterns::Patterns;

/// All of its tests must hold.
pub(super) struct Condition {
    pub tests: Vec<Test>,
    pub origin: Origin,
}

pub(super) struct Test {
    pub criterion: Criterion,
    pub is_negated: bool,
}

pub(super) enum Criterion {
    All,
    Canonical,
    Final,
    Patterns(Attribute, Patterns),
    Exec(String),
    LocalNetwork(Vec<IpNet>),
    /// With the reason why muster cannot tell whether it holds.
    Undecidable(String),
}

/// What patterns are matched against. Those that differ most from host to host come first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Attribute {
    /// That of a `Host` line: the name as given, and in the final pass the host name.
    Name,
    Host,
    OriginalHost,
    Tag,
    User,
    LocalUser,
    Command,
    SessionType,
}

impl Condition {
    pub(super) fn of_host_line(value: &str, origin: Origin) -> Self {
        let criterion = match split_words(value) {
            None => Criterion::Undecidable("Host has an open quote".into()),
            Some(patterns) if patterns.is_empty() => {
                Criterion::Undecidable("Host has no pattern".into())
            }
            Some(patterns) => Criterion::Patterns(Attribute::Name, Patterns::new(patterns)),
        };
        Self {
            tests: vec![criterion.into()],
            origin,
        }
    }

    pub(super) fn of_match_line(value: &str, origin: Origin) -> Self {
        let tests = parse_match(value)
            .unwrap_or_else(|problem| vec![Criterion::Undecidable(problem).into()]);
        Self { tests, origin }
    }

    pub(super) fn has(&self, is_wanted: impl Fn(&Criterion) -> bool) -> bool {
        self.tests.iter().any(|test| is_wanted(&test.criterion))
    }

    pub(super) fn asks_for_final_pass(&self) -> bool {
        let mut tests = self.tests.iter();
        tests.any(|test| matches!(test.criterion, Criterion::Final) && !test.is_negated)
    }

    /// Patterns of which one must match one of the host's names, its tag or its user.
    pub(super) fn index_patterns(&self) -> Option<&Patterns> {
        let lists = self.tests.iter().filter_map(|test| match &test.criterion {
            Criterion::Patterns(attribute, patterns)
                if !test.is_negated && *attribute <= Attribute::User && patterns.is_selective() =>
            {
                Some((attribute, patterns))
            }
            _ => None,
        });
        let (_, patterns) = lists.min_by_key(|(attribute, _)| **attribute)?;
        Some(patterns)
    }
}

impl From<Criterion> for Test {
    fn from(criterion: Criterion) -> Self {
        Self {
            criterion,
            is_negated: false,
        }
    }
}

fn parse_match(value: &str) -> Result<Vec<Test>, String> {
    let mut words = split_words(value)
        .ok_or("Match has an open quote")?
        .into_iter();
    let mut tests = Vec::new();
    while let Some(word) = words.next() {
        let (name, attached) = match word.split_once('=') {
            Some((name, argument)) => (name, Some(argument.to_owned())),
            None => (word.as_str(), None),
        };
        let is_negated = name.starts_with('!');
        let name = name.trim_start_matches('!').to_lowercase();
        let criterion = match name.as_str() {
            "all" => Criterion::All,
            "canonical" => Criterion::Canonical,
            "final" => Criterion::Final,
            _ => {
                let argument = attached.or_else(|| words.next());
                let argument = argument.ok_or_else(|| format!("Match {name} has no value"))?;
                with_argument(&name, argument)?
            }
        };
        tests.push(Test {
            criterion,
            is_negated,
        });
    }
    if tests.is_empty() {
        return Err("Match has no criteria".into());
    }
    Ok(tests)
}

fn with_argument(name: &str, argument: String) -> Result<Criterion, String> {
    let list =
        |attribute, text: &str| Criterion::Patterns(attribute, Patterns::between_commas(text));
    Ok(match name {
        "host" => list(Attribute::Host, &argument.to_lowercase()),
        "originalhost" => list(Attribute::OriginalHost, &argument.to_lowercase()),
        "tagged" => list(Attribute::Tag, &argument),
        "user" => list(Attribute::User, &argument),
        "localuser" => list(Attribute::LocalUser, &argument),
        "command" => list(Attribute::Command, &argument),
        "sessiontype" => list(Attribute::SessionType, &argument),
        "exec" => Criterion::Exec(argument),
        "localnetwork" => {
            let networks: Option<_> = argument.split(',').map(parse_network).collect();
            Criterion::LocalNetwork(networks.ok_or("Match localnetwork is no list of networks")?)
        }
        "version" => Criterion::Undecidable("Match version asks for OpenSSH's version".into()),
        _ => return Err(format!("muster does not know Match {name}")),
    })
}

fn parse_network(text: &str) -> Option<IpNet> {
    let of_one_address = || text.parse::<std::net::IpAddr>().ok().map(IpNet::from);
    text.parse().ok().or_else(of_one_address)
}
