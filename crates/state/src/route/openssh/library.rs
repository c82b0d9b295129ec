//! The configuration files of one run, each read once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use muster_files as files;
use muster_proto::{Reason, Unread};

use super::command_line::CommandLine;
use super::config::{self, Config, Owner};
use super::local::Local;
use crate::route::itinerary::Origin;
use crate::route::{PROJECT_CONFIG, SshConfigs};

const USER_CONFIG: &str = "~/.ssh/config";
const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";

#[derive(Eq, Hash, PartialEq)]
enum Key {
    Default(Owner),
    File(String),
    Include(String, Owner),
}

/// None for a default file that does not exist.
type Loaded = Result<Option<Rc<Config>>, String>;

pub(super) struct Library {
    /// None for a project.
    pub local: Option<Local>,
    project_config: Option<Result<Rc<Config>, String>>,
    loaded: RefCell<HashMap<Key, Loaded>>,
}

impl Library {
    pub(super) fn new(configs: SshConfigs<'_>) -> Self {
        let (local, text) = match configs {
            SshConfigs::Local { may_run_commands } => (Some(Local::new(may_run_commands)), None),
            SshConfigs::Only(text) => (None, text),
        };
        let parse = |text| Config::parse(PROJECT_CONFIG, text, Owner::Project).map(Rc::new);
        Self {
            local,
            project_config: text.map(parse),
            loaded: RefCell::default(),
        }
    }

    pub(super) fn require(&self, path: &str) -> Result<(), Unread> {
        let (problem, advice) = match (&self.local, &self.project_config) {
            (None, None) => ("the project has no ssh_config", "Give it `ssh-config`."),
            (Some(_), _) if !files::expand_home(path).exists() => (
                "that file is not here",
                "Put it there, or record the baseline again without it.",
            ),
            _ => return Ok(()),
        };
        let detail = format!("The baseline was recorded with settings from {path}, and {problem}.");
        Err(Unread::new(Reason::Settings, detail, advice))
    }

    /// Those that ssh reads for this command line, with their paths as a baseline stores them.
    pub(super) fn configs<'a>(
        &self,
        command_line: &'a CommandLine,
    ) -> Result<Vec<(&'a str, Rc<Config>)>, Unread> {
        let mut configs = Vec::new();
        let named = command_line.config_file.as_deref();
        match named {
            Some(path) if path.eq_ignore_ascii_case("none") => {}
            _ if self.local.is_none() => {
                let config = self.project_config.clone().transpose().map_err(bad_file)?;
                configs.extend(config.map(|config| (PROJECT_CONFIG, config)));
            }
            Some(path) => {
                let load = || Config::load(&files::expand_home(path), Owner::User).map(Some);
                let config = self.load(Key::File(path.to_owned()), load)?;
                configs.extend(config.map(|config| (path, config)));
            }
            None => {
                for (path, owner) in [(USER_CONFIG, Owner::User), (SYSTEM_CONFIG, Owner::System)] {
                    let load = || load_default(&files::expand_home(path), owner);
                    let config = self.load(Key::Default(owner), load)?;
                    configs.extend(config.map(|config| (path, config)));
                }
            }
        }
        Ok(configs)
    }

    pub(super) fn first_config(&self, command_line: &CommandLine) -> Option<String> {
        let configs = self.configs(command_line).ok()?;
        configs.first().map(|(path, _)| (*path).to_owned())
    }

    pub(super) fn included(
        &self,
        pattern: String,
        origin: &Origin,
        owner: Owner,
    ) -> Result<Option<Rc<Config>>, Unread> {
        let load = || Config::included(&pattern, origin, owner).map(Some);
        self.load(Key::Include(pattern.clone(), owner), load)
    }

    fn load(
        &self,
        key: Key,
        load: impl FnOnce() -> Result<Option<Config>, String>,
    ) -> Result<Option<Rc<Config>>, Unread> {
        let mut loaded = self.loaded.borrow_mut();
        let entry = loaded
            .entry(key)
            .or_insert_with(|| Ok(load()?.map(Rc::new)));
        entry.clone().map_err(bad_file)
    }
}

fn load_default(path: &Path, owner: Owner) -> Result<Option<Config>, String> {
    if !path.exists() {
        return Ok(None);
    }
    let text = config::read_protected(path)?;
    Config::parse(&path.to_string_lossy(), &text, owner).map(Some)
}

fn bad_file(problem: String) -> Unread {
    Unread::new(
        Reason::Settings,
        format!("ssh_config {problem}."),
        "Correct the file. A relative path starts in the current folder.",
    )
}
