//! Replaces a state where it is kept, under its lock.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use clap::{ArgAction, Args};
use jiff::Timestamp;
use muster_baseline::Author;
use muster_state::{Environment, Locking, Source, StateFile, openssh};

use crate::args::parse_seconds_or_zero;
use crate::destination::{self, Content};
use crate::render::terminal::{self, PLAIN, Page};
use crate::signals::{Interruption, was_interrupted};

#[derive(Args)]
#[command(next_help_heading = "State")]
pub(crate) struct Rewrite {
    /// Where the old state is kept [default: STATE.backup; for an HTTP backend PLAN.backup, or baseline.backup]
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,

    /// With --lock=false, go without the state's lock
    #[arg(long, value_name = "BOOL", default_value = "true")]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    lock: bool,

    /// How long to wait for the state's lock
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_seconds_or_zero)]
    lock_timeout: u32,
}

/// Who runs this command, and when.
pub(crate) fn author(reason: Option<String>) -> Author {
    let user = openssh::own_name().unwrap_or_else(|| "unknown".into());
    let machine = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    let behind_sudo = std::env::var("SUDO_USER").ok().filter(|_| user == "root");
    Author {
        name: format!("{}@{machine}", behind_sudo.unwrap_or(user)),
        time: Timestamp::now(),
        reason,
    }
}

impl Rewrite {
    /// Where the old state goes: beside it, or else beside `other`. It is checked before the lock is taken, which
    /// opening the state again would end.
    pub(crate) fn backup(
        &self,
        source: &Source,
        state: &StateFile,
        other: &Path,
    ) -> anyhow::Result<PathBuf> {
        let mut inputs = vec![other.to_owned()];
        if let Source::File(path) = source {
            inputs.insert(0, path.clone());
        }
        let default = inputs[0].with_added_extension("backup");
        let path = self.backup.as_ref().unwrap_or(&default);
        let content = if destination::is_same_file(path, &default) {
            Content::DefaultBackup
        } else {
            Content::State {
                current: state,
                next: state,
            }
        };
        destination::check("--backup", path, content, &inputs)?;
        Ok(path.clone())
    }

    /// `next` gets the state as it is under the lock. It gives the one to store, if any, and what to say then.
    pub(crate) fn replace(
        &self,
        source: &Source,
        environment: &Environment,
        backup: &Path,
        next: impl FnOnce(&StateFile) -> anyhow::Result<(Option<StateFile>, Page)>,
    ) -> anyhow::Result<Page> {
        let locking = if self.lock {
            Locking::Within(Duration::from_secs(self.lock_timeout.into()))
        } else {
            Locking::Off
        };
        let mut locked = source.lock(environment, locking)?;
        // From here on, Ctrl-C would leave a server's lock behind.
        let _interruption = Interruption::listen();
        let write = || {
            let (next, mut page) = next(&locked.fetch()?)?;
            ensure!(
                !was_interrupted(),
                "{source} is left as it was, since the command was interrupted"
            );
            if let Some(next) = &next {
                locked.replace(next, backup)?;
                page.line(PLAIN, format!("The old state is in {}.", backup.display()));
            }
            Ok(page)
        };
        let written: anyhow::Result<Page> = write();
        if let Err(error) = locked.release() {
            match written {
                Ok(page) => _ = page.print(),
                Err(first) => terminal::error(&format!("{first:#}")),
            }
            return Err(error.into());
        }
        written
    }
}
