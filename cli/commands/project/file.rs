//! The project file. The files and secrets that it names are read here, and sent along.

mod notify;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use muster_baseline::Watch;
use muster_controller::{check_project, check_size};
use muster_drift::waiver::Waivers;
use muster_files as files;
use muster_files::toml::{Document, Texts};
use muster_proto::{BaselineSpec, ProjectSpec, Reach, RunOptions, Timing};
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::args::{parse_seconds, parse_seconds_or_zero};
use notify::Notify;

/// Fit for an address, a signing secret and a variable alike. It is never dialled.
const STAND_IN: &str = "https://secret.invalid/";
const MAIL_STAND_IN: &str = "smtp://secret.invalid";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Secrets {
    Read,
    /// For a pull request's checks, which have none.
    Skip,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    project: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    name: Spanned<String>,
    state: Option<Spanned<Value>>,
    state_command: Option<Spanned<String>>,
    inventory: Option<Spanned<Texts>>,
    inventory_command: Option<Spanned<String>>,
    #[serde(default)]
    inventory_headers: Table,
    watch: Option<Spanned<String>>,
    user: Option<Spanned<String>>,
    #[serde(rename = "become")]
    sudo: Option<Spanned<bool>>,
    become_password_file: Option<Spanned<String>>,
    vault_password: Option<Spanned<Value>>,
    skip_vaulted: Option<Spanned<bool>>,
    #[serde(default)]
    env: Table,
    reach: Option<Spanned<ReachEntry>>,
    schedule: Spanned<Value>,
    heartbeat: Option<Spanned<Value>>,
    time_zone: Option<Spanned<String>>,
    jitter: Option<Spanned<Value>>,
    place: Option<Spanned<Texts>>,
    target: Option<Spanned<Texts>>,
    exclude: Option<Spanned<Texts>>,
    limit: Option<Spanned<Texts>>,
    ssh_config: Option<Spanned<String>>,
    waivers: Option<Spanned<String>>,
    read_timeout: Option<Spanned<Value>>,
    deadline: Option<Spanned<Value>>,
    agent_grace: Option<Spanned<Value>>,
    #[serde(default)]
    strict: bool,
    #[serde(default)]
    notify: Vec<Spanned<Notify>>,
}

/// Names that the user chooses, each with a secret.
type Table = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ReachEntry {
    zones: Option<Spanned<Texts>>,
    hosts: Option<Spanned<Texts>>,
    via: Option<Spanned<Texts>>,
    #[serde(default)]
    proxy_command: bool,
    become_password_files: Option<Spanned<Texts>>,
}

pub(super) fn read(path: &Path, secrets: Secrets) -> anyhow::Result<Vec<ProjectSpec>> {
    let read = || {
        let text = files::toml::read(path)?;
        let document = Document(&text);
        let folder = path.parent().unwrap_or(Path::new(""));
        let entries = document.parse::<File>()?.project;
        // With --prune, an empty file would remove everything.
        ensure!(
            !entries.is_empty(),
            "it declares no project. Each starts with [[project]]"
        );
        let mut names = HashSet::new();
        let mut project = |entry: Spanned<Entry>| {
            let name = &entry.get_ref().name;
            if !names.insert(name.get_ref().trim().to_owned()) {
                return Err(document.error(name.span(), "an earlier project has that name"));
            }
            Reader {
                document: &document,
                folder,
                secrets,
                places: HashMap::new(),
            }
            .project(entry)
        };
        let mut specs = Vec::new();
        for entry in entries {
            specs.push(project(entry)?);
            // As it grows, since each may name large files.
            check_size(&specs).map_err(anyhow::Error::msg)?;
        }
        Ok(specs)
    };
    read().with_context(|| format!("the project file {} cannot be used", path.display()))
}

struct Reader<'a> {
    document: &'a Document<'a>,
    /// Where relative paths start.
    folder: &'a Path,
    secrets: Secrets,
    /// Of the keys that `check_project` may find fault with.
    places: HashMap<String, Range<usize>>,
}

impl Reader<'_> {
    fn project(mut self, entry: Spanned<Entry>) -> anyhow::Result<ProjectSpec> {
        let whole = entry.span();
        let mut entry = entry.into_inner();
        let baseline = self.baseline(&mut entry)?;
        let state = entry
            .state
            .map(|state| self.secret("state", state))
            .transpose()?;
        let environment = self.secrets("env", entry.env)?;
        let heartbeat = entry
            .heartbeat
            .map(|url| self.secret("heartbeat", url))
            .transpose()?;
        let spec = ProjectSpec {
            heartbeat: heartbeat.unwrap_or_default().trim().to_owned(),
            name: self.text("name", Some(entry.name)),
            state: state.unwrap_or_default(),
            baseline,
            state_command: self.text("state", entry.state_command),
            environment,
            reach: entry.reach.map(|reach| self.reach(reach)).transpose()?,
            timing: Some(Timing {
                time_zone: self.text("time-zone", entry.time_zone),
                jitter_seconds: self.seconds("jitter", entry.jitter)?,
                ..timing(self.word("schedule", &entry.schedule))
            }),
            place: self.list("place", entry.place)?,
            target: self.list("target", entry.target)?,
            exclude: self.list("exclude", entry.exclude)?,
            limit: self.list("limit", entry.limit)?.join(","),
            options: Some(RunOptions {
                read_timeout_seconds: self
                    .seconds("read-timeout", entry.read_timeout)?
                    .unwrap_or(30),
                deadline_seconds: self.seconds("deadline", entry.deadline)?.unwrap_or(3600),
                agent_grace_seconds: self
                    .seconds("agent-grace", entry.agent_grace)?
                    .unwrap_or(30),
                strict: entry.strict,
                for_plan: false,
                digest_key: None,
                is_recording: false,
            }),
            ssh_config: self.file("ssh_config", entry.ssh_config, |_| Ok(()))?,
            waivers: self
                .file("waiver", entry.waivers, |text| {
                    Waivers::parse(text).map(drop)
                })?
                .unwrap_or_default(),
            channels: entry
                .notify
                .into_iter()
                .enumerate()
                .map(|it| self.channel(it))
                .collect::<anyhow::Result<_>>()?,
        };
        check_project(&spec).map_err(|invalid| {
            self.document.error(
                self.places.remove(&invalid.key).unwrap_or(whole),
                invalid.problem,
            )
        })?;
        Ok(spec)
    }

    /// Takes its keys out of `entry`. None for a project with a state.
    fn baseline(&mut self, entry: &mut Entry) -> anyhow::Result<Option<BaselineSpec>> {
        let source = entry.inventory.as_ref().map(Spanned::span);
        let Some(at) = source.or(entry.inventory_command.as_ref().map(Spanned::span)) else {
            let texts = [&entry.watch, &entry.user, &entry.become_password_file]
                .into_iter()
                .flatten()
                .map(Spanned::span);
            let switches = [&entry.sudo, &entry.skip_vaulted]
                .into_iter()
                .flatten()
                .map(Spanned::span);
            return match texts
                .chain(switches)
                .chain(
                    entry
                        .vault_password
                        .iter()
                        .chain(entry.inventory_headers.values())
                        .map(Spanned::span),
                )
                .next()
            {
                Some(at) => Err(self
                    .document
                    .error(at, "this key is for a project with an `inventory`")),
                None => Ok(None),
            };
        };
        let inventory_command = self.text("inventory", entry.inventory_command.take());
        let mut paths = Vec::new();
        for path in self.list("inventory", entry.inventory.take())? {
            if path.contains("://") {
                paths.push(path);
                continue;
            }
            let path = std::path::absolute(self.folder.join(files::expand_home(&path)))?;
            paths.push(path.to_string_lossy().into_owned());
        }
        let watch = self.file("watch", entry.watch.take(), |text| {
            Watch::parse(text).map(drop)
        })?;
        let watch = watch.ok_or_else(|| {
            self.document.error(
                at,
                "an `inventory` needs a `watch` file. `muster baseline --starter` prints one",
            )
        })?;
        let trimmed = |text: Spanned<String>| text.get_ref().trim().to_owned();
        let vault_password = entry
            .vault_password
            .take()
            .map(|it| self.secret("vault-password", it));
        Ok(Some(BaselineSpec {
            inventory: paths,
            inventory_command,
            inventory_headers: self.secrets(
                "inventory-headers",
                std::mem::take(&mut entry.inventory_headers),
            )?,
            watch,
            user: entry.user.take().map(trimmed),
            sudo: entry.sudo.take().is_some_and(Spanned::into_inner),
            become_password_file: entry.become_password_file.take().map(trimmed),
            vault_password: vault_password.transpose()?,
            skips_vaulted: entry.skip_vaulted.take().is_some_and(Spanned::into_inner),
        }))
    }

    fn reach(&mut self, reach: Spanned<ReachEntry>) -> anyhow::Result<Reach> {
        self.places.insert("reach".into(), reach.span());
        let reach = reach.into_inner();
        Ok(Reach {
            zones: self.narrowing("zones", reach.zones)?,
            hosts: self.narrowing("hosts", reach.hosts)?,
            via: self.list("via", reach.via)?,
            allows_proxy_commands: reach.proxy_command,
            become_password_files: self
                .list("become-password-files", reach.become_password_files)?,
        })
    }

    /// A list that leaves everything in when it is left out. An empty one was hardly meant so.
    fn narrowing(
        &mut self,
        key: &str,
        texts: Option<Spanned<Texts>>,
    ) -> anyhow::Result<Vec<String>> {
        let at = texts.as_ref().map(Spanned::span);
        let list = self.list(key, texts)?;
        match at.filter(|_| list.is_empty()) {
            Some(at) => Err(self
                .document
                .error(at, format!("`{key}` is empty. Leave it out to mean all"))),
            None => Ok(list),
        }
    }

    fn secrets(&mut self, key: &str, table: Table) -> anyhow::Result<BTreeMap<String, String>> {
        table
            .into_iter()
            .map(|(name, value)| Ok((name, self.secret(key, value)?)))
            .collect()
    }

    fn text(&mut self, key: &str, text: Option<Spanned<String>>) -> String {
        self.places
            .extend(text.iter().map(|text| (key.to_owned(), text.span())));
        text.map(|text| text.get_ref().trim().to_owned())
            .unwrap_or_default()
    }

    fn list(&mut self, key: &str, texts: Option<Spanned<Texts>>) -> anyhow::Result<Vec<String>> {
        let Some((at, texts)) = texts.map(|texts| (texts.span(), texts.into_inner().into_vec()))
        else {
            return Ok(Vec::new());
        };
        if texts.iter().any(|text| text.trim().is_empty()) {
            return Err(self
                .document
                .error(at, format!("`{key}` has an empty text")));
        }
        self.places.insert(key.to_owned(), at);
        Ok(texts.iter().map(|text| text.trim().to_owned()).collect())
    }

    /// A text or a number, in lower case.
    fn word(&mut self, key: &str, value: &Spanned<Value>) -> String {
        self.places.insert(key.to_owned(), value.span());
        value.get_ref().as_str().map_or_else(
            || value.get_ref().to_string(),
            |text| text.trim().to_lowercase(),
        )
    }

    fn seconds(&mut self, key: &str, value: Option<Spanned<Value>>) -> anyhow::Result<Option<u32>> {
        let Some(value) = value else { return Ok(None) };
        let text = self.word(key, &value);
        let seconds = if key == "jitter" {
            parse_seconds_or_zero(&text)
        } else {
            parse_seconds(&text)
        };
        seconds.map(Some).map_err(|form| {
            self.document
                .error(value.span(), format!("`{key}`: {form}"))
        })
    }

    fn file(
        &self,
        kind: &str,
        name: Option<Spanned<String>>,
        check: impl Fn(&str) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<String>> {
        let Some(name) = name else { return Ok(None) };
        let path = self.folder.join(files::expand_home(name.get_ref()));
        let text = files::toml::read(&path).and_then(|text| check(&text).map(|()| text));
        let unusable = |error| {
            format!(
                "the {kind} file {} cannot be used: {error:#}",
                path.display()
            )
        };
        text.map(Some)
            .map_err(|error| self.document.error(name.span(), unusable(error)))
    }

    /// A text, `{ env = "NAME" }` or `{ file = "PATH" }`. Errors never quote it.
    fn secret(&mut self, key: &str, value: Spanned<Value>) -> anyhow::Result<String> {
        self.places.insert(key.to_owned(), value.span());
        let only = value
            .get_ref()
            .as_table()
            .filter(|table| table.len() == 1)
            .and_then(|table| table.iter().next());
        let reference = only.and_then(|(kind, name)| Some((kind.to_lowercase(), name.as_str()?)));
        let found = match (
            value.get_ref(),
            reference
                .as_ref()
                .map(|(kind, name)| (kind.as_str(), *name)),
        ) {
            (Value::String(text), _) => return Ok(text.clone()),
            (Value::Integer(_) | Value::Boolean(_), _) if key == "env" => {
                return Ok(value.get_ref().to_string());
            }
            (_, Some(("env" | "file", _))) if self.secrets == Secrets::Skip => {
                Ok(if key == "smtp" {
                    MAIL_STAND_IN
                } else {
                    STAND_IN
                }
                .to_owned())
            }
            (_, Some(("env", name))) => {
                let set = std::env::var(name).ok().filter(|value| !value.is_empty());
                set.ok_or_else(|| format!("the variable {name} is not set"))
            }
            (_, Some(("file", name))) => {
                let path = self.folder.join(files::expand_home(name));
                let text = files::toml::read(&path)
                    .map_err(|error| format!("{} cannot be read: {error}", path.display()));
                text.map(|text| text.trim_end_matches('\n').to_owned())
            }
            _ => Err(
                r#"write it as a text in quotes, as { env = "NAME" } or as { file = "PATH" }"#
                    .into(),
            ),
        };
        found.map_err(|problem| {
            self.document
                .error(value.span(), format!("`{key}`: {problem}"))
        })
    }
}

fn timing(schedule: String) -> Timing {
    let cron = match (
        schedule.as_str(),
        parse_seconds(schedule.trim_start_matches("every").trim_start()),
    ) {
        ("manual", _) => return Timing::default(),
        (_, Ok(every_seconds)) => {
            return Timing {
                every_seconds,
                ..Timing::default()
            };
        }
        ("hourly" | "daily" | "weekly" | "monthly", _) => format!("@{schedule}"),
        // Not left empty, which would mean on request.
        ("", _) => " ".into(),
        _ => schedule,
    };
    Timing {
        cron,
        ..Timing::default()
    }
}
