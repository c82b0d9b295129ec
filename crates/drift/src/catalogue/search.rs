//! Answers a question from a catalogue, and from what checks have found since it was made.

use std::cmp::Reverse;
use std::collections::HashMap;

use muster_proto::Attributes;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::build::STEP_FIELDS;
use super::{Answer, Catalogue, Hosts, Item, Match, NotCovered, Obstacle, columns};
use crate::scope::Scope;
use crate::{HostPattern, SubjectFilter, fixed_start};

const MAX_TEXT_CHARS: usize = 1000;
const MAX_PATTERNS: usize = 100;

/// Each part that is set narrows the others.
#[derive(Default)]
pub struct Question {
    subjects: SubjectFilter,
    value: Option<Regex>,
    /// In the subject or in a value.
    word: Option<Regex>,
    /// It must know the fleet's groups already.
    pub limit: Option<HostPattern>,
}

/// How much an answer may hold.
#[derive(Clone, Copy)]
pub struct Room {
    pub matches: usize,
    /// In all its lists together, and in one.
    pub host_names: usize,
    pub host_names_each: usize,
}

/// A subject that some hosts no longer have as the catalogue does.
pub struct Update<'a> {
    pub subject: &'a str,
    pub hosts: Vec<&'a str>,
    pub found: Found,
    pub is_drift: bool,
}

pub enum Found {
    /// All its fields, or null if it is not there.
    Whole(Value),
    Changes(Vec<FieldChange>),
}

/// A field's name and its new value, if that is kept.
type FieldChange = (String, Option<Value>);

struct Hit<'a> {
    subject: &'a str,
    fields: Fields<'a>,
    is_drift: bool,
    hosts: Hosts,
}

/// Most hits are not shown, so the fields of those from the catalogue are not parsed yet.
enum Fields<'a> {
    Of(&'a Item),
    Own(Attributes),
}

/// What updates say of one subject.
#[derive(Default)]
struct Updated {
    hosts: Hosts,
    changes: Vec<(Vec<FieldChange>, Hosts)>,
}

impl Room {
    pub const ALL: Self = Self {
        matches: 10_000,
        host_names: 2_000_000,
        host_names_each: usize::MAX,
    };

    /// Leaves what is there for the answers after this one.
    pub fn spend(&mut self, answer: &Answer) {
        let matched = answer.matches.iter().map(|it| it.hosts.len());
        self.host_names -= matched
            .chain(answer.not_covered.iter().map(|it| it.hosts.len()))
            .sum::<usize>();
        self.matches -= answer.matches.len() + answer.changes.len();
    }

    fn not_covered(&mut self, reason: Obstacle, hosts: Vec<&str>) -> Option<NotCovered> {
        (!hosts.is_empty()).then(|| NotCovered {
            reason,
            host_count: hosts.len(),
            hosts: self.take(hosts.into_iter()),
        })
    }

    fn take<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Vec<String> {
        let most = self.host_names.min(self.host_names_each);
        let taken = Vec::from_iter(names.take(most).map(str::to_owned));
        self.host_names -= taken.len();
        taken
    }
}

impl Question {
    /// An empty text asks for nothing.
    pub fn new(subjects: &[String], value: &str, word: &str) -> Result<Self, String> {
        let mut texts = subjects.iter().map(String::as_str).chain([value, word]);
        if subjects.len() > MAX_PATTERNS || texts.any(|it| it.chars().count() > MAX_TEXT_CHARS) {
            return Err(format!(
                "a search has at most {MAX_PATTERNS} subjects, and texts of {MAX_TEXT_CHARS} characters"
            ));
        }
        Ok(Self {
            subjects: SubjectFilter::parse(subjects)?,
            value: finder(value),
            word: finder(word),
            limit: None,
        })
    }

    pub fn has_host(&self, name: &str) -> bool {
        self.limit.as_ref().is_none_or(|limit| limit.matches(name))
    }

    pub fn has_subject(&self, subject: &str) -> bool {
        self.subjects.includes(subject)
    }

    /// `values` is JSON.
    pub fn has_values(&self, subject: &str, values: &str) -> bool {
        self.value
            .as_ref()
            .is_none_or(|value| value.is_match(values))
            && self
                .word
                .as_ref()
                .is_none_or(|it| it.is_match(subject) || it.is_match(values))
    }

    fn could_be_in(&self, scope: &Scope) -> bool {
        let class = format!("{}:", scope.class());
        let start = format!("{class}{}", fixed_start(&scope.settings.pattern));
        let mut patterns = self.subjects.0.iter();
        self.subjects.0.is_empty()
            || patterns.any(|pattern| match pattern.exact() {
                Some(subject) => subject
                    .strip_prefix(&class)
                    .is_some_and(|it| scope.covers(it)),
                None => pattern.could_match(&start),
            })
    }
}

/// Finds `text` in JSON, in any letter case.
fn finder(text: &str) -> Option<Regex> {
    let quoted = Value::from(text.trim()).to_string();
    let literal = Some(&quoted[1..quoted.len() - 1]).filter(|it| !it.is_empty())?;
    let regex = RegexBuilder::new(&regex::escape(literal))
        .case_insensitive(true)
        .build();
    Some(regex.expect("it is a short literal"))
}

impl Catalogue {
    /// Of two `updates` for one subject and host, the later counts. `unread` are those of the question's hosts
    /// whose last check missed something. The answer has no times.
    pub fn search(
        &self,
        question: &Question,
        updates: Vec<Update<'_>>,
        unread: &[&str],
        mut room: Room,
    ) -> Answer {
        let chosen = self.chosen(question);
        let mut hits = Vec::new();
        let mut updated: HashMap<&str, Updated> = HashMap::new();
        let mut accepted: HashMap<usize, Hosts> = HashMap::new();
        let mut unknown = Hosts::new();
        for update in updates
            .into_iter()
            .rev()
            .filter(|it| question.has_subject(it.subject))
        {
            let Update {
                subject, is_drift, ..
            } = update;
            let earlier = updated.entry(subject).or_default();
            let hosts = (self.positions(&update.hosts) & &chosen) - &earlier.hosts;
            earlier.hosts |= &hosts;
            match update.found {
                Found::Changes(changes) => {
                    if question.value.is_some() && changes.iter().any(|(_, value)| value.is_none())
                    {
                        unknown |= &hosts;
                    }
                    earlier.changes.push((changes, hosts));
                }
                Found::Whole(Value::Object(fields)) => match self.position_of(subject, &fields) {
                    Some(position) if !is_drift => *accepted.entry(position).or_default() |= hosts,
                    _ => hits.extend(Hit::own(question, subject, fields, is_drift, hosts)),
                },
                Found::Whole(_) => {}
            }
        }

        let is_asked = Vec::from_iter(self.subjects.iter().map(|it| question.has_subject(it)));
        for (position, (item, all)) in self.items.iter().enumerate() {
            if !is_asked[item.subject as usize] {
                continue;
            }
            let subject = &*self.subjects[item.subject as usize];
            let updated = updated.get(subject);
            for (changes, hosts) in updated.iter().flat_map(|it| &it.changes) {
                if !all.is_disjoint(hosts) {
                    let fields = changed(self.fields(item), changes);
                    hits.extend(Hit::own(question, subject, fields, true, all & hosts));
                }
            }
            if question.has_values(subject, &item.values) {
                let mut hosts = all & &chosen;
                hosts -= updated.map_or(&Hosts::new(), |it| &it.hosts);
                hosts |= accepted.remove(&position).unwrap_or_default();
                hits.push(Hit {
                    subject,
                    fields: Fields::Of(item),
                    is_drift: false,
                    hosts,
                });
            }
        }
        hits.retain(|hit| !hit.hosts.is_empty());

        // What a collection of only some files, such as the setuid ones, has found is covered too.
        let found = hits.iter().map(|hit| &hit.hosts);
        let mut answer = self.coverage_of(question, &chosen, unread, found, &mut room);
        answer
            .not_covered
            .extend(room.not_covered(Obstacle::ValueUnknown, self.names(&unknown).collect()));
        answer.truncated = hits.len() > room.matches;
        answer.matches = self.first_matches(hits, room);
        answer
    }

    /// An answer with no more than the hosts that it cannot speak for.
    pub fn coverage(&self, question: &Question, unread: &[&str], mut room: Room) -> Answer {
        self.coverage_of(
            question,
            &self.chosen(question),
            unread,
            std::iter::empty(),
            &mut room,
        )
    }

    fn chosen(&self, question: &Question) -> Hosts {
        let positions = (0..)
            .zip(&self.hosts)
            .filter(|(_, name)| question.has_host(name));
        Hosts::from_sorted_iter(positions.map(|(position, _)| position)).expect("they count up")
    }

    fn positions(&self, names: &[&str]) -> Hosts {
        let positions = names
            .iter()
            .filter_map(|name| self.hosts.get_index_of(*name));
        positions.map(|position| position as u32).collect()
    }

    fn names<'a>(&'a self, hosts: &Hosts) -> impl Iterator<Item = &'a str> {
        hosts.iter().map(|position| &*self.hosts[position as usize])
    }

    fn position_of(&self, subject: &str, fields: &Attributes) -> Option<usize> {
        let (names, values) = columns(fields.clone());
        self.items.get_index_of(&Item {
            subject: self.subjects.get_index_of(subject)? as u32,
            field_names: self.field_names.get_index_of(&names)? as u32,
            values,
        })
    }

    fn coverage_of<'a>(
        &'a self,
        question: &Question,
        chosen: &Hosts,
        unread: &[&'a str],
        found: impl Iterator<Item = &'a Hosts>,
        room: &mut Room,
    ) -> Answer {
        let stale = (self.positions(unread) | &self.incomplete) & chosen;
        let strangers = Vec::from_iter(unread.iter().copied().filter(|it| !self.has_host(it)));

        let is_asked = |position: u32| question.has_subject(&self.subjects[position as usize]);
        let singles = self
            .watched_subjects
            .iter()
            .filter(|(it, _)| is_asked(**it));
        let scopes = self
            .watched_scopes
            .iter()
            .filter(|(it, _)| question.could_be_in(it));
        let covering = scopes
            .map(|(_, hosts)| hosts)
            .chain(singles.map(|(_, hosts)| hosts))
            .chain(found);
        let mut unwatched = chosen - &stale;
        for hosts in covering {
            if unwatched.is_empty() {
                break;
            }
            unwatched -= hosts;
        }
        let host_count = chosen.len() as usize + strangers.len();
        let unread = room.not_covered(
            Obstacle::Unread,
            self.names(&stale).chain(strangers).collect(),
        );
        let unwatched = room.not_covered(Obstacle::NotWatched, self.names(&unwatched).collect());
        Answer {
            host_count,
            not_covered: unread.into_iter().chain(unwatched).collect(),
            ..Answer::default()
        }
    }

    fn first_matches(&self, mut hits: Vec<Hit<'_>>, mut room: Room) -> Vec<Match> {
        fn order<'a>(hit: &Hit<'a>) -> impl Ord + use<'a> {
            (hit.subject, Reverse(hit.hosts.len()), hit.hosts.min())
        }
        if hits.len() > room.matches {
            hits.select_nth_unstable_by_key(room.matches, order);
            hits.truncate(room.matches);
        }
        hits.sort_by_key(order);
        let to_match = |hit: Hit<'_>| Match {
            subject: hit.subject.to_owned(),
            values: match hit.fields {
                Fields::Of(item) => self.fields(item),
                Fields::Own(fields) => fields,
            },
            drifted: hit.is_drift,
            host_count: hit.hosts.len() as usize,
            hosts: room.take(self.names(&hit.hosts)),
        };
        hits.into_iter().map(to_match).collect()
    }
}

impl<'a> Hit<'a> {
    /// None if these fields are not what was asked for.
    fn own(
        question: &Question,
        subject: &'a str,
        mut fields: Attributes,
        is_drift: bool,
        hosts: Hosts,
    ) -> Option<Self> {
        let (names, values) = columns(fields.clone());
        fields.retain(|name, _| names.contains(name));
        question.has_values(subject, &values).then_some(Self {
            subject,
            fields: Fields::Own(fields),
            is_drift,
            hosts,
        })
    }
}

fn changed(mut fields: Attributes, changes: &[FieldChange]) -> Attributes {
    for (name, value) in changes {
        if fields.contains_key(name) || STEP_FIELDS.contains(&name.as_str()) {
            fields.insert(name.clone(), value.clone().unwrap_or_default());
        }
        // A change of content is all that is told of a new hash.
        if name == "content" {
            fields.remove("sha256");
        }
    }
    fields
}
