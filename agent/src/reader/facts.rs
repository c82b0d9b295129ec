//! What is known of a host so far, and what steps still want to know.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use muster_proto::{Cause, Unread};

use crate::probe::http::{Request, Response};
use crate::probe::{Probe, Record};
use crate::secrets::HmacKey;

/// How much file content one session fetches.
const CONTENT_BUDGET_BYTES: u64 = 24 << 20;

pub(crate) type Read<T> = Result<T, Stop>;

/// Why a step has no verdict yet, or never will.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// It asked for something that the next round will answer.
    Waiting,
    Unread(Unread),
}

impl Stop {
    pub(crate) fn failed(problem: impl Display) -> Self {
        Self::Unread(failure(problem))
    }

    pub(crate) fn malformed(problem: impl Display) -> Self {
        Self::Unread(Unread::malformed(problem))
    }
}

pub(super) fn failure(problem: impl Display) -> Unread {
    Unread::new(Cause::ReadFailed, format!("{problem}."), "Look into these on the host, then run muster again.")
}

pub(crate) struct Facts<'a> {
    /// The account that the session runs as, for messages.
    account: &'a str,
    pub hmac_key: &'a Result<HmacKey, Unread>,
    /// Whether a changed file is reported without its content.
    pub hashes_only: bool,
    /// Whether changed values that state marks sensitive are returned, as a plan needs them.
    pub returns_sensitive: bool,
    /// Texts that state marks sensitive. One step's finding could quote what another manages.
    pub secrets: Vec<&'a str>,
    /// Paths of the files whose whole content is secret.
    pub secret_files: HashSet<&'a str>,
    /// HTTP needs no shell, so these are there before the first round.
    pub responses: HashMap<Request, Result<Response, Unread>>,
    records: HashMap<Probe, Record>,
    wanted: RefCell<Vec<Probe>>,
    budgeted: RefCell<HashSet<Vec<u8>>>,
    budget_left: Cell<u64>,
}

impl<'a> Facts<'a> {
    pub(crate) fn new(account: &'a str, hmac_key: &'a Result<HmacKey, Unread>) -> Self {
        Self {
            account,
            hmac_key,
            hashes_only: false,
            returns_sensitive: false,
            secrets: Vec::new(),
            secret_files: HashSet::new(),
            responses: HashMap::new(),
            records: HashMap::new(),
            wanted: RefCell::default(),
            budgeted: RefCell::default(),
            budget_left: Cell::new(CONTENT_BUDGET_BYTES),
        }
    }

    /// The answer to `probe`. Without one, the probe joins the next round: so a step makes all
    /// the calls that it can before it gives up on the first `Waiting`.
    pub(crate) fn ask(&self, probe: &Probe) -> Read<&Record> {
        self.peek(probe).ok_or_else(|| {
            self.wanted.borrow_mut().push(probe.clone());
            Stop::Waiting
        })
    }

    pub(crate) fn peek(&self, probe: &Probe) -> Option<&Record> {
        self.records.get(probe)
    }

    /// Whether `size` bytes of `path` may be fetched. Asking again costs nothing more.
    pub(crate) fn affords(&self, path: &[u8], size: u64) -> bool {
        let mut budgeted = self.budgeted.borrow_mut();
        if !budgeted.contains(path) && size <= self.budget_left.get() {
            self.budget_left.set(self.budget_left.get() - size);
            budgeted.insert(path.to_vec());
        }
        budgeted.contains(path)
    }

    /// The error for a probe whose subject is a path.
    pub(crate) fn unreadable(&self, probe: &Probe, reason: &str) -> Stop {
        let path = String::from_utf8_lossy(&probe.subject);
        Stop::failed(match &probe.user {
            None => format!("{path} cannot be read as {}: {reason}", self.account),
            Some(owner) => format!("{path} cannot be read as {owner}, who controls the way to it: {reason}"),
        })
    }

    pub(super) fn knows(&self, probe: &Probe) -> bool {
        self.records.contains_key(probe)
    }

    pub(super) fn learn(&mut self, records: Vec<(Probe, Record)>) {
        self.records.extend(records);
    }

    pub(super) fn take_wanted(&mut self) -> Vec<Probe> {
        self.wanted.take()
    }
}
