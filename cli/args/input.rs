//! Which state is read, and which of its steps.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, ValueHint};
use muster_drift::HostPattern;
use muster_files as files;
use muster_proto::Manifest;
use muster_state::{Environment, Rule, Selection, Source, SshConfigs, StateFile, Target};

use crate::render::terminal;

#[derive(Args)]
pub(crate) struct Input {
    /// The state: a file, - for standard input, s3://BUCKET/KEY, or the address of an HTTP backend
    #[arg(default_value = "terraform.tfstate", value_hint = ValueHint::FilePath)]
    pub state: PathBuf,

    /// Read the state from this command's output, such as 'conn3x state pull'
    #[arg(
        long,
        value_name = "COMMAND",
        help_heading = "State",
        conflicts_with = "state"
    )]
    state_command: Option<String>,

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

    /// Only hosts whose inventory names match: globs, =name or ~regex, with & to narrow and ! to remove
    #[arg(long, value_name = "PATTERN", help_heading = "Selection")]
    limit: Option<HostPattern>,
}

#[derive(Args)]
pub(crate) struct Passphrase {
    /// The passphrase of an encrypted state or plan, in place of MUSTER_STATE_PASSPHRASE or TF_ENCRYPTION
    #[arg(long, value_name = "FILE", help_heading = "State", value_hint = ValueHint::FilePath)]
    passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    pub(crate) fn environment(&self) -> anyhow::Result<Environment> {
        let mut environment = Environment::default();
        if let Some(path) = &self.passphrase_file {
            let text = files::read_settings(path)
                .with_context(|| format!("--passphrase-file {} cannot be read", path.display()))?;
            environment.set(Environment::PASSPHRASE, text.trim_matches(['\r', '\n']));
        }
        Ok(environment)
    }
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
    environment: Environment,
}

impl Origin {
    pub(crate) fn fetch(&self) -> anyhow::Result<StateFile> {
        Ok(self.source.fetch(&self.environment)?)
    }

    /// Notes in the manifest if the state has moved on since it was compiled.
    pub(crate) fn look_again(&self, manifest: &mut Manifest) {
        if self.source.lasting() == Source::StandardInput {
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
        Ok(Origin {
            source: source(&self.state, self.state_command.as_deref())?,
            environment: self.passphrase.environment()?,
        })
    }

    pub(crate) fn selection(&self) -> Selection {
        match &self.limit {
            Some(pattern) => Selection::Limit(pattern.clone()),
            None if !self.target.is_empty() => Selection::Targets(self.target.clone()),
            None if !self.exclude.is_empty() => Selection::Excludes(self.exclude.clone()),
            None => Selection::All,
        }
    }

    pub(crate) fn compile(&self, rules: &[Rule]) -> anyhow::Result<Manifest> {
        self.compile_from(&self.origin()?.fetch()?, rules)
    }

    pub(crate) fn compile_from(
        &self,
        state: &StateFile,
        rules: &[Rule],
    ) -> anyhow::Result<Manifest> {
        let compiled = muster_state::compile(state, &self.selection(), rules, SshConfigs::AsNamed)?;
        compiled
            .warnings
            .iter()
            .for_each(|warning| terminal::warning(warning));
        Ok(compiled.manifest)
    }
}
