//! A project's settings, checked and parsed.

use std::collections::HashSet;
use std::str::FromStr;

use muster_baseline::Watch;
use muster_drift::waiver::Waivers;
use muster_proto::{Manifest, ProjectSpec};
use muster_state::http::Address;
use muster_state::{Environment, Identity, Rule, Selection, Source, SshConfigs, StateError};
use prost::Message;

use super::inventory;
use super::schedule::Schedule;
use crate::access::name::check_name;
use crate::runs::reach;
use crate::store::ledger::MAX_PROJECTS;

/// All projects of one file, with their waivers and watch files.
pub(crate) const MAX_PROJECTS_BYTES: usize = 16 << 20;
const MAX_CHANNELS: usize = 10;

pub(crate) struct Definition {
    pub origin: Origin,
    pub environment: Environment,
    pub schedule: Schedule,
    pub(super) selection: Selection,
    pub(super) rules: Vec<Rule>,
    pub(super) ssh_config: Option<String>,
}

/// Where a project's expectations come from.
pub(crate) enum Origin {
    State(Source),
    /// The cluster records a baseline from these, and holds it.
    Inventory(Box<Watch>),
}

/// What is wrong with a project. It quotes no secret.
#[derive(Debug)]
pub struct InvalidSetting {
    /// The key of the project file, with its position for a channel: `notify 0`.
    pub key: String,
    pub problem: String,
}

/// Finds what a controller would refuse in `spec`.
pub fn check_project(spec: &ProjectSpec) -> Result<(), InvalidSetting> {
    Definition::declared(spec).map(drop)
}

/// Finds whether a cluster would refuse these projects together.
pub fn check_size(specs: &[ProjectSpec]) -> Result<(), String> {
    if specs.len() > MAX_PROJECTS {
        return Err(format!(
            "it declares more than the {MAX_PROJECTS} projects that a cluster holds"
        ));
    }
    if specs.iter().map(Message::encoded_len).sum::<usize>() > MAX_PROJECTS_BYTES {
        return Err(format!(
            "with the files that they name, its projects are larger than {} MiB. Split it, and apply the parts without --prune",
            MAX_PROJECTS_BYTES >> 20
        ));
    }
    Ok(())
}

pub(super) fn at<E: ToString>(key: impl Into<String>) -> impl FnOnce(E) -> InvalidSetting {
    move |problem| InvalidSetting {
        key: key.into(),
        problem: problem.to_string(),
    }
}

/// The schedule alone, which is needed even if the rest cannot be used.
pub(super) fn schedule(spec: &ProjectSpec) -> Schedule {
    Schedule::new(&spec.name, &spec.timing.clone().unwrap_or_default())
        .unwrap_or_else(|_| Schedule::hourly())
}

impl Definition {
    /// For one that is being applied. One that is stored keeps working for checks on request.
    pub(crate) fn declared(spec: &ProjectSpec) -> Result<Self, InvalidSetting> {
        let definition = Self::new(spec)?;
        if definition.schedule.has_an_end() {
            return Err(at("schedule")(
                "checks would stop when the pattern's years are over. Leave out the year",
            ));
        }
        Ok(definition)
    }

    pub(crate) fn new(spec: &ProjectSpec) -> Result<Self, InvalidSetting> {
        check_name("project's name", &spec.name).map_err(at("name"))?;
        if !spec.name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err(at("name")(
                "a project's name starts with a letter or a digit",
            ));
        }
        let mut names = HashSet::new();
        for (position, channel) in spec.channels.iter().enumerate() {
            let checked = match names.insert(&channel.name) {
                _ if position >= MAX_CHANNELS => {
                    Err(format!("a project has at most {MAX_CHANNELS} channels"))
                }
                false => Err(format!(
                    "two channels are named {}. Give one another `name`",
                    channel.name
                )),
                true => super::channel::check(channel),
            };
            checked.map_err(at(format!("notify {position}")))?;
        }
        let mut environment = Environment::default();
        for (name, value) in &spec.environment {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(at("env")(format!("{name:?} cannot be set as a variable")));
            }
            environment.set(name, value);
        }
        if !spec.heartbeat.is_empty() && spec.heartbeat.parse::<Address>().is_err() {
            return Err(at("heartbeat")(
                "`heartbeat` must be an http:// or https:// URL",
            ));
        }
        Waivers::parse(&spec.waivers).map_err(at("waivers"))?;
        spec.reach
            .iter()
            .try_for_each(reach::validate)
            .map_err(at("reach"))?;
        Ok(Self {
            origin: origin(spec)?,
            environment,
            schedule: Schedule::new(&spec.name, &spec.timing.clone().unwrap_or_default())?,
            selection: selection(spec)?,
            rules: parse_each("place", &spec.place)?,
            ssh_config: spec.ssh_config.clone(),
        })
    }

    fn source(&self) -> Result<&Source, String> {
        match &self.origin {
            Origin::State(source) => Ok(source),
            Origin::Inventory(_) => {
                Err("the project was changed during the check. Check it again".into())
            }
        }
    }

    pub(super) fn ssh_configs(&self) -> SshConfigs<'_> {
        SshConfigs::Only(self.ssh_config.as_deref())
    }

    /// Fetches the state, which may take long.
    pub(super) fn compile(&self) -> Result<(Manifest, Vec<String>), String> {
        let source = self.source()?;
        if matches!(source, Source::File(path) if path.try_exists().is_ok_and(|exists| !exists)) {
            return Err(
                "`state`: no such file on the leading controller. Put it on each of them".into(),
            );
        }
        let configs = self.ssh_configs();
        let file = source.fetch(&self.environment);
        let compiled = file.and_then(|file| {
            let compiled =
                muster_baseline::compile(&file, &self.selection, &self.rules, configs, None)?;
            muster_state::require_steps(&file, &compiled.manifest)?;
            Ok(compiled)
        });
        let compiled = compiled.map_err(|error| failure(source, &error))?;
        Ok((compiled.manifest, compiled.warnings))
    }

    /// The state's lineage and serial as they are now.
    pub(super) fn identity(&self) -> Result<Identity, String> {
        let source = self.source()?;
        let identity = source.identity(&self.environment);
        identity.map_err(|error| failure(source, &error))
    }
}

/// A failure goes to viewers, channels and logs. The state's location may be a secret, and a
/// command or a server can repeat one in a form that no search would find, so neither is quoted.
fn failure(source: &Source, error: &StateError) -> String {
    let source = match source {
        Source::File(_) | Source::StandardInput => "the state file",
        Source::Command(_) => "the output of the state command",
        Source::S3 { .. } => "the state in S3",
        Source::Http(_) => "the state's HTTP backend",
    };
    format!("{source}: {}", error.without_quotes())
}

fn origin(spec: &ProjectSpec) -> Result<Origin, InvalidSetting> {
    let Some(baseline) = &spec.baseline else {
        return source(spec).map(Origin::State).map_err(at("state"));
    };
    if !(spec.state.is_empty() && spec.state_command.is_empty()) {
        return Err(at("state")(
            "a project has a state or an `inventory`, not both",
        ));
    }
    inventory::check(baseline).map_err(at("inventory"))?;
    let watch = Watch::parse(&baseline.watch).map_err(|error| at("watch")(format!("{error:#}")))?;
    Ok(Origin::Inventory(watch.into()))
}

fn source(spec: &ProjectSpec) -> Result<Source, String> {
    match (spec.state.as_str(), spec.state_command.as_str()) {
        ("", "") => Err("a project needs `state` or `state-command`, or `inventory` and `watch`".into()),
        ("", command) => Ok(Source::command(command)),
        (location, "") => match Source::parse(location).map_err(|error| error.to_string())? {
            Source::File(path) if path.is_absolute() => Ok(Source::File(path)),
            Source::File(_) | Source::StandardInput => {
                Err("controllers read the state, so `state` must be a URL, or an absolute path on each of them".into())
            }
            remote => Ok(remote),
        },
        _ => Err("a project has `state` or `state-command`, not both".into()),
    }
}

fn selection(spec: &ProjectSpec) -> Result<Selection, InvalidSetting> {
    match (
        spec.target.as_slice(),
        spec.exclude.as_slice(),
        spec.limit.as_str(),
    ) {
        ([], [], "") => Ok(Selection::All),
        (targets, [], "") => parse_each("target", targets).map(Selection::Targets),
        ([], excluded, "") => parse_each("exclude", excluded).map(Selection::Excludes),
        ([], [], pattern) => pattern.parse().map(Selection::Limit).map_err(at("limit")),
        (_, _, limit) => {
            let key = if limit.is_empty() { "exclude" } else { "limit" };
            Err(at(key)(
                "only one of `target`, `exclude` and `limit` can be used",
            ))
        }
    }
}

fn parse_each<T: FromStr<Err = String>>(
    key: &str,
    texts: &[String],
) -> Result<Vec<T>, InvalidSetting> {
    texts
        .iter()
        .map(|text| {
            text.parse()
                .map_err(|problem| at(key)(format!("`{text}`: {problem}")))
        })
        .collect()
}
