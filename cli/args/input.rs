//! Which state is read, and which of its steps.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, ValueHint};
use muster_drift::{HostPattern, SubjectFilter, SubjectPattern};
use muster_files as files;
use muster_proto::{HostGroups, Manifest};
use muster_state::{
    Environment, Rule, Selection, Source, SshConfigs, StateFile, Target, Workspace,
};

use crate::render::terminal;

#[derive(Args)]
pub(crate) struct Input {
    /// The state: a file, - for standard input, s3://BUCKET/KEY, or the address of an HTTP backend
    /// [default: that of the selected workspace, such as terraform.tfstate]
    #[arg(value_hint = ValueHint::FilePath)]
    pub state: Option<PathBuf>,

    /// Read this workspace's state, in place of the selected one's
    #[arg(long, value_name = "NAME", help_heading = "State")]
    workspace: Option<Workspace>,

    /// Read the state from this command's output, such as 'conn3x state pull'
    #[arg(
        long,
        value_name = "COMMAND",
        help_heading = "State",
        conflicts_with = "state"
    )]
    pub state_command: Option<String>,

    #[command(flatten)]
    pub passphrase: Passphrase,

    /// Only this module, resource or instance, and what it depends on; repeatable
    #[arg(long, value_name = "ADDR", help_heading = "Selection", conflicts_with_all = ["exclude", "limit"])]
    target: Vec<Target>,

    /// Not this module, resource or instance, nor what depends on it; repeatable
    #[arg(
        long,
        value_name = "ADDR",
        help_heading = "Selection",
        conflicts_with = "limit"
    )]
    exclude: Vec<Target>,

    /// Only these hosts: globs, a baseline's groups, =name, ~regex or @file, with & to narrow and ! to remove
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit, help_heading = "Selection")]
    limit: Option<HostPattern>,

    /// Only subjects that match, such as 'file:/etc/ssh/*' or package:nginx; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    subject: Vec<SubjectPattern>,
}

#[derive(Args)]
pub(crate) struct Passphrase {
    /// The passphrase that opens a state or a plan, and that a new plan is encrypted with, in place of MUSTER_STATE_PASSPHRASE or TF_ENCRYPTION
    #[arg(long, value_name = "FILE", help_heading = "State", value_hint = ValueHint::FilePath)]
    passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    pub(crate) fn environment(&self) -> anyhow::Result<Environment> {
        let mut environment = Environment::of_user();
        if let Some(path) = &self.passphrase_file {
            let text = files::read_settings(path)
                .with_context(|| format!("--passphrase-file {} cannot be read", path.display()))?;
            ensure!(
                !text.trim().is_empty(),
                "--passphrase-file {} is empty. Put the passphrase in it",
                path.display()
            );
            environment.set(Environment::PASSPHRASE, text.trim_matches(['\r', '\n']));
        }
        Ok(environment)
    }
}

pub(crate) fn parse_limit(text: &str) -> Result<HostPattern, String> {
    HostPattern::with_files(text, |path| {
        files::read_settings(Path::new(path))
            .map_err(|error| format!("{path} cannot be read: {error}"))
    })
}

pub(crate) fn source(location: &Path, command: Option<&str>) -> anyhow::Result<Source> {
    Ok(match (command, location.to_str()) {
        (Some(line), _) => Source::command(line),
        (None, Some(location)) => Source::parse(location)?,
        (None, None) => Source::at(location),
    })
}

/// Where a state comes from, and what it takes to get it.
pub(crate) struct Origin {
    pub source: Source,
    pub environment: Environment,
}

impl Origin {
    /// For a command that must be told its state.
    pub(crate) fn at(location: &Path, passphrase: &Passphrase) -> anyhow::Result<Self> {
        let mut environment = passphrase.environment()?;
        let source = source(location, None)?.in_workspace(None, &mut environment)?;
        Ok(Self {
            source,
            environment,
        })
    }

    pub(crate) fn fetch(&self) -> anyhow::Result<StateFile> {
        Ok(self.source.fetch(&self.environment)?)
    }

    /// Notes in the manifest if the state has moved on since it was compiled.
    pub(crate) fn look_again(&self, manifest: &mut Manifest) {
        if self.source.lasting() == Source::StandardInput {
            return;
        }
        if crate::signals::was_interrupted() {
            return;
        }
        let then = manifest.state.get_or_insert_default();
        match self.source.identity(&self.environment) {
            Ok(now) => {
                then.serial_afterwards =
                    (now.serial != then.serial || now.lineage != then.lineage).then_some(now.serial)
            }
            Err(error) => terminal::warning(&format!(
                "The state may have changed during the run, since now {error}."
            )),
        }
    }
}

impl Input {
    pub(crate) fn origin(&self) -> anyhow::Result<Origin> {
        let mut environment = self.passphrase.environment()?;
        let source = self.source(&mut environment)?;
        Ok(Origin {
            source,
            environment,
        })
    }

    fn source(&self, environment: &mut Environment) -> anyhow::Result<Source> {
        let named = match (&self.state_command, &self.state) {
            (Some(line), _) => Some(Source::command(line)),
            (None, Some(location)) => Some(source(location, None)?),
            (None, None) => None,
        };
        let workspace = self.workspace.as_ref();
        match named {
            Some(source) => source.in_workspace(workspace, environment),
            None => Source::of_folder(workspace, environment),
        }
    }

    /// The files that no output may replace. If the state cannot be found, `origin` says why.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let state = match self.source(&mut Environment::of_user()) {
            Ok(Source::File(path)) => path,
            _ => self.state.clone().unwrap_or("terraform.tfstate".into()),
        };
        let mut files = vec![state];
        files.extend(self.passphrase.passphrase_file.clone());
        files
    }

    pub(crate) fn selection(&self) -> Selection {
        let steps = match &self.limit {
            Some(pattern) => Selection::Limit(pattern.clone()),
            None if !self.target.is_empty() => Selection::Targets(self.target.clone()),
            None if !self.exclude.is_empty() => Selection::Excludes(self.exclude.clone()),
            None => Selection::All,
        };
        if self.subject.is_empty() {
            return steps;
        }
        Selection::Subjects(Box::new(steps), SubjectFilter(self.subject.clone()))
    }

    pub(crate) fn compile(
        &self,
        state: &StateFile,
        rules: &[Rule],
        ssh_configs: SshConfigs<'_>,
        inventory: Option<&HostGroups>,
    ) -> anyhow::Result<Manifest> {
        let compiled =
            muster_baseline::compile(state, &self.selection(), rules, ssh_configs, inventory)?;
        for warning in &compiled.warnings {
            terminal::warning(warning);
        }
        Ok(compiled.manifest)
    }
}
