//! Writing a state under OpenTofu's lock.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::{Problem, StateError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::http::Backend;
use super::local::LocalFile;
use super::{Environment, Source};
use crate::file::StateFile;

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Locking {
    /// Take the lock, waiting this long for it.
    Within(Duration),
    Off,
}

/// What a holder tells those who wait. Without it, OpenTofu gives up at once despite `-lock-timeout`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct LockInfo {
    #[serde(rename = "ID")]
    pub id: String,
    operation: String,
    info: String,
    who: String,
    version: String,
    created: String,
    path: String,
}

pub(super) enum Attempt<T> {
    Taken(T),
    HeldBy(LockInfo),
}

impl LockInfo {
    fn ours(source: &Source, environment: &Environment) -> Self {
        let user = environment
            .first(&["USER", "LOGNAME"])
            .unwrap_or_else(|| "muster".into());
        Self {
            id: crate::random_uuid(),
            operation: "OperationTypeApply".into(),
            info: "muster apply".into(),
            who: format!(
                "{user}@{}",
                rustix::system::uname().nodename().to_string_lossy()
            ),
            version: env!("CARGO_PKG_VERSION").into(),
            created: Timestamp::now().to_string(),
            path: source.to_string(),
        }
    }

    pub(super) fn parse(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    pub(super) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("only strings")
    }

    fn refusal(&self) -> Problem {
        let Self {
            id,
            who,
            operation,
            created,
            ..
        } = self;
        let holder = match id.as_str() {
            "" => "another process".into(),
            _ => format!("{who} since {created} ({operation}, ID {id})"),
        };
        Problem::Other(format!(
            "is locked by {holder:.300}. Try again later, or wait for it with --lock-timeout"
        ))
    }
}

/// A state that may be written. Call `release` when done: a server's lock outlives this process.
pub struct Locked {
    name: String,
    environment: Environment,
    store: Store,
    lock: Option<LockInfo>,
    /// The state as it was stored, for the backup.
    stored: Vec<u8>,
}

enum Store {
    File(LocalFile),
    Http(Box<Backend>),
}

impl Source {
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::File(_) | Self::Http(_))
    }

    pub fn lock(&self, environment: &Environment, locking: Locking) -> Result<Locked, StateError> {
        let name = self.to_string();
        let (lock, patience) = match locking {
            Locking::Within(patience) => (Some(LockInfo::ours(self, environment)), patience),
            Locking::Off => (None, Duration::ZERO),
        };
        let store = match self {
            Self::File(path) => {
                wait(patience, || LocalFile::open(path, lock.as_ref())).map(Store::File)
            }
            Self::Http(address) => Backend::new(address, environment).and_then(|backend| {
                lock.iter()
                    .try_for_each(|lock| wait(patience, || backend.try_lock(lock)))?;
                Ok(Store::Http(Box::new(backend)))
            }),
            _ => Err(Problem::Other("cannot be written. Use --state-out".into())),
        };
        let store = store.map_err(|problem| problem.of(&name))?;
        Ok(Locked {
            name,
            environment: environment.clone(),
            store,
            lock,
            stored: Vec::new(),
        })
    }
}

fn wait<T>(
    patience: Duration,
    attempt: impl Fn() -> Result<Attempt<T>, Problem>,
) -> Result<T, Problem> {
    let started = Instant::now();
    let mut pause = Duration::from_millis(50);
    loop {
        match (attempt()?, patience.checked_sub(started.elapsed())) {
            (Attempt::Taken(taken), _) => return Ok(taken),
            (Attempt::HeldBy(holder), None) => return Err(holder.refusal()),
            (Attempt::HeldBy(_), Some(left)) => std::thread::sleep(pause.min(left)),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

impl Locked {
    pub fn fetch(&mut self) -> Result<StateFile, StateError> {
        let bytes = match &self.store {
            Store::File(file) => file.read().map_err(Problem::from),
            Store::Http(backend) => backend.get(),
        };
        self.stored = bytes.map_err(|problem| problem.of(&self.name))?;
        StateFile::read(&self.name, self.stored.as_slice())?.decrypted(&self.environment)
    }

    /// Saves what `fetch` found as `backup`, then stores `state`, encrypted if it was.
    pub fn replace(&self, state: &StateFile, backup: &Path) -> Result<(), StateError> {
        let saved = muster_files::write_private(backup, &self.stored);
        let saved = saved.map_err(|error| {
            Problem::Other(format!("is left as it was, since its backup {error:#}"))
        });
        let bytes = state.to_stored()?;
        let replaced = saved.and_then(|()| match &self.store {
            Store::File(file) => file.replace(&bytes).map_err(|error| {
                Problem::Other(format!(
                    "cannot be written, and is left as it was: {error}. Check the space and the permissions of its folder"
                ))
            }),
            Store::Http(backend) => backend.put(&bytes, self.lock.as_ref()),
        });
        replaced.map_err(|problem| problem.of(&self.name))
    }

    pub fn release(self) -> Result<(), StateError> {
        match (&self.store, &self.lock) {
            (Store::Http(backend), Some(lock)) => backend.unlock(lock).map_err(|problem| {
                Problem::Other(format!(
                    "{problem}. Free it with `conn3x force-unlock {}`",
                    lock.id
                ))
                .of(&self.name)
            }),
            _ => Ok(()),
        }
    }
}
