//! Goes through the command line and the files for one server, once or twice, as ssh does.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use muster_proto::{Reason, Unread};

use super::condition::{Attribute, Condition, Criterion};
use super::config::{Config, MAX_INCLUDE_DEPTH, Owner};
use super::directive::{Directive, Line};
use super::keyword::Keyword;
use super::library::Library;
use super::local::Local;
use super::options::{Options, Role, normalise};
use super::tokens::Use;
use super::{canonical, unfollowed, unusable};
use crate::route::itinerary::Origin;
use crate::route::patterns::Patterns;

/// Whether a section applies.
#[derive(Clone)]
enum Truth {
    Yes,
    No,
    /// The host is refused with this if the section would set anything.
    Unknown(Unread),
}

struct Evaluation<'a, 'b> {
    options: &'b mut Options<'a>,
    library: &'a Library,
    /// The ssh_config that is being read, whatever it includes.
    config_path: Option<&'a str>,
    needs_final_pass: bool,
}

pub(super) fn fill<'a>(options: &mut Options<'a>, library: &'a Library) -> Result<(), Unread> {
    let command_line = options.command_line;
    let configs = library.configs(command_line)?;
    let mut evaluation = Evaluation {
        options,
        library,
        config_path: None,
        needs_final_pass: false,
    };
    for line in &command_line.lines {
        evaluation.apply(line, &Truth::Yes, Owner::User, 0)?;
    }
    evaluation.pass(&configs)?;

    let host = normalise(&evaluation.options.host()?);
    let canonical = canonical::name(&host, evaluation.options)?;
    let needs_final_pass = evaluation.needs_final_pass || canonical.is_some();
    evaluation.options.settled_host = Some(canonical.unwrap_or(host));
    if needs_final_pass {
        evaluation.pass(&configs)?;
    }
    Ok(())
}

impl<'a> Evaluation<'a, '_> {
    fn pass(&mut self, configs: &[(&'a str, Rc<Config>)]) -> Result<(), Unread> {
        for (path, config) in configs {
            self.config_path = Some(path);
            self.read(config, &Truth::Yes, 0)?;
        }
        Ok(())
    }

    fn read(&mut self, config: &Config, outer: &Truth, depth: usize) -> Result<(), Unread> {
        self.needs_final_pass |= config.asks_for_final_pass;
        let mut pending = BTreeSet::from_iter(config.unconditional.iter().copied());
        let mut entered: HashMap<usize, Truth> = HashMap::new();
        let mut looked_up = Vec::new();
        let mut next = 0;
        loop {
            // A section may set the host name, the tag or the user, which later ones match.
            for text in self.indexed_texts()? {
                if !looked_up.contains(&text) {
                    pending.extend(config.index.candidates(&text));
                    looked_up.push(text);
                }
            }
            let Some(&position) = pending.range(next..).next() else {
                return Ok(());
            };
            next = position + 1;
            let section = &config.sections[position];
            let inherited = match section.parent {
                Some(parent) => entered.get(&parent).unwrap_or(&Truth::No),
                None => outer,
            };
            let truth = match &section.condition {
                Some(condition) => self.decide(condition, inherited.clone()),
                None => inherited.clone(),
            };
            if matches!(truth, Truth::No) {
                continue;
            }
            for line in &section.lines {
                self.apply(line, &truth, config.owner, depth)?;
            }
            pending.extend(&section.followers);
            entered.insert(position, truth);
        }
    }

    fn indexed_texts(&self) -> Result<[String; 4], Unread> {
        Ok([
            self.options.command_line.destination.clone(),
            self.options.host()?,
            self.tag(),
            self.options.user()?.to_owned(),
        ])
    }

    fn tag(&self) -> String {
        let tag = self.options.get(Keyword::Tag);
        tag.map(|tag| tag.text()).unwrap_or_default()
    }

    fn apply(
        &mut self,
        line: &Line,
        truth: &Truth,
        owner: Owner,
        depth: usize,
    ) -> Result<(), Unread> {
        match (line, truth) {
            (Line::Directive(directive), _) if !self.would_take(directive) => Ok(()),
            (Line::Directive(directive), Truth::Unknown(_)) if directive.keyword.is_unused() => {
                Ok(())
            }
            (Line::UnknownKeyword(keyword, _), _) if self.ignores(keyword) => Ok(()),
            (Line::Include(pattern, origin), _) => {
                self.include(pattern, origin, truth, owner, depth)
            }
            (_, Truth::Unknown(refusal)) => Err(refusal.clone()),
            (Line::Directive(directive), _) => {
                if directive.keyword.decides_route() && self.options.deciding_config.is_none() {
                    self.options.deciding_config = self.config_path.map(str::to_owned);
                }
                self.options.take(directive)
            }
            (Line::UnknownKeyword(keyword, origin), _) => Err(Unread::new(
                Reason::Settings,
                format!("{origin}: muster does not know the option {keyword:?}."),
                "Correct it, or name it in an earlier IgnoreUnknown line.",
            )),
            (Line::Broken(problem, origin), _) => Err(unusable(origin, problem)),
        }
    }

    fn would_take(&self, directive: &Directive) -> bool {
        let is_too_late = directive.keyword == Keyword::HostName && self.is_final_pass();
        !is_too_late && self.options.would_take(directive)
    }

    fn is_final_pass(&self) -> bool {
        self.options.settled_host.is_some()
    }

    fn ignores(&self, keyword: &str) -> bool {
        self.options
            .get(Keyword::IgnoreUnknown)
            .is_some_and(|list| {
                Patterns::between_commas(&list.text().to_lowercase())
                    .matches(&keyword.to_lowercase())
            })
    }

    fn include(
        &mut self,
        pattern: &str,
        origin: &Origin,
        truth: &Truth,
        owner: Owner,
        depth: usize,
    ) -> Result<(), Unread> {
        if depth >= MAX_INCLUDE_DEPTH {
            let problem = format!("Include nests more than {MAX_INCLUDE_DEPTH} levels deep");
            return Err(unusable(origin, problem));
        }
        let expanded = self.options.tokens_so_far()?.expand(pattern, Use::Path);
        let pattern = expanded.map_err(|problem| unusable(origin, format!("Include {problem}")))?;
        match self.library.included(pattern, origin, owner)? {
            Some(config) => self.read(&config, truth, depth + 1),
            None => Ok(()),
        }
    }

    /// Like ssh, it runs no command once an earlier test has failed.
    fn decide(&self, condition: &Condition, mut truth: Truth) -> Truth {
        for test in &condition.tests {
            let is_command = matches!(test.criterion, Criterion::Exec(_));
            match truth {
                Truth::No => break,
                Truth::Unknown(_) if is_command => continue,
                _ => {}
            }
            match self.holds(&test.criterion, &condition.origin) {
                Ok(holds) if holds == test.is_negated => truth = Truth::No,
                Err(refusal) if matches!(truth, Truth::Yes) => truth = Truth::Unknown(refusal),
                Ok(_) | Err(_) => {}
            }
        }
        truth
    }

    fn holds(&self, criterion: &Criterion, origin: &Origin) -> Result<bool, Unread> {
        match criterion {
            Criterion::All => Ok(true),
            Criterion::Canonical | Criterion::Final => Ok(self.is_final_pass()),
            Criterion::Patterns(attribute, patterns) => {
                Ok(patterns.matches(&self.text(*attribute, origin)?))
            }
            Criterion::LocalNetwork(networks) => {
                let mut addresses = self.local(origin)?.addresses.iter();
                Ok(addresses.any(|address| networks.iter().any(|it| it.contains(address))))
            }
            Criterion::Exec(command) => self.succeeds(command, origin),
            Criterion::Undecidable(reason) => Err(unfollowed(origin, reason)),
        }
    }

    fn text(&self, attribute: Attribute, origin: &Origin) -> Result<String, Unread> {
        let name = &self.options.command_line.destination;
        Ok(match (attribute, self.options.role) {
            (Attribute::Name, _) => self.options.settled_host.as_ref().unwrap_or(name).clone(),
            (Attribute::Host, _) => self.options.host()?.to_lowercase(),
            (Attribute::OriginalHost, _) => name.to_lowercase(),
            (Attribute::Tag, _) => self.tag(),
            (Attribute::User, _) => self.options.user()?.to_owned(),
            (Attribute::LocalUser, _) => (*self.local(origin)?.user).clone().unwrap_or_default(),
            (Attribute::Command, Role::Target) => "/bin/sh".into(),
            (Attribute::Command, Role::JumpHost) => String::new(),
            (Attribute::SessionType, Role::Target) => "exec".into(),
            (Attribute::SessionType, Role::JumpHost) => "none".into(),
        })
    }

    fn local(&self, origin: &Origin) -> Result<&Local, Unread> {
        self.options.local.ok_or_else(|| {
            let problem = "this Match asks about the local machine, and a project has none";
            unfollowed(origin, problem)
        })
    }

    fn succeeds(&self, command: &str, origin: &Origin) -> Result<bool, Unread> {
        let local = self.local(origin)?;
        if !local.may_run_commands {
            return Err(Unread::new(
                Reason::NotPermitted,
                format!("{origin}: Match exec would run a command on this machine."),
                "Review the command, then pass --allow proxy-command.",
            ));
        }
        let expanded = self.options.tokens_so_far()?.expand(command, Use::Exec);
        let outcome = expanded.and_then(|command| local.succeeds(&command));
        outcome.map_err(|problem| unusable(origin, format!("the command of Match exec {problem}")))
    }
}
