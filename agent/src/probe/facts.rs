//! What is known of a host so far, and what steps still want to know.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use jiff::Timestamp;
use muster_proto::{DigestKey, Reason, Unread};

use super::http::{Request, Response};
use super::{Probe, Record};
use crate::secrets::HmacKey;

/// How much file content one session fetches.
const CONTENT_BUDGET_BYTES: u64 = 24 << 20;

/// How often a path that changes under a read is read again.
const MAX_REREADS: usize = 5;

/// How tools say, in the C locale, that their user lacks permission.
const DENIALS: [&str; 6] = [
    "permission denied",
    "operation not permitted",
    "access denied",
    "need to be root",
    "must be privileged",
    "authorization failed",
];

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

    pub(crate) fn denied(problem: impl Display) -> Self {
        Self::Unread(Unread {
            is_denied: true,
            ..failure(problem)
        })
    }

    /// A failure that a tool on the host explained with `complaint`.
    pub(crate) fn explained(problem: impl Display, complaint: &str) -> Self {
        if is_denial(complaint) {
            Self::denied(problem)
        } else {
            Self::failed(problem)
        }
    }

    pub(crate) fn malformed(problem: impl Display) -> Self {
        Self::Unread(Unread::malformed(problem))
    }
}

fn is_denial(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    // That is another server refusing a key, as it does for git.
    DENIALS.iter().any(|words| complaint.contains(words))
        && !complaint.contains("denied (publickey")
}

pub(crate) fn failure(problem: impl Display) -> Unread {
    Unread::new(
        Reason::ReadFailed,
        format!("{problem}."),
        "Look into these on the host, then run muster again.",
    )
}

/// Why a probe will never have an answer.
#[derive(Clone, Copy)]
pub(crate) enum Loss {
    TimedOut { seconds: u32 },
    ShellGaveUp,
}

impl Loss {
    fn explain(self, label: &str) -> Unread {
        match self {
            Loss::TimedOut { seconds } => Unread::new(
                Reason::TimedOut,
                format!("Reading {label} took more than {seconds} s."),
                "Look for a dead mount or a guard that hangs, or raise --read-timeout (in a project, `read-timeout`).",
            ),
            Loss::ShellGaveUp => failure(format!(
                "the shell on the host gave up while reading {label}"
            )),
        }
    }
}

#[derive(Default)]
struct Rereads {
    count: usize,
    /// The round after which the last one was granted. All who ask in that round share it.
    granted_after: Option<usize>,
}

pub(crate) struct Facts<'a> {
    /// The account that the session runs as, for messages.
    account: &'a str,
    hmac_key: &'a Result<HmacKey, Unread>,
    /// Whether a changed file is reported without its content.
    pub hashes_only: bool,
    /// Whether changed values that state marks sensitive are returned, as a plan needs them.
    pub returns_sensitive: bool,
    /// Whether what a step stores is only a guess, from another host of the baseline that is being recorded.
    pub is_recording: bool,
    /// Set if drift that is not shown must be told apart from one run to the next.
    pub digest_key: Option<DigestKey>,

    /// HTTP needs no shell, so these are there before the first round.
    pub responses: HashMap<Request, Result<Response, Unread>>,
    /// The same holds for the hashes of fetched files, which are on this machine. None: it is missing.
    pub fetched: HashMap<String, Result<Option<String>, Unread>>,
    /// What tells whether a certificate is about to expire.
    pub now: Timestamp,
    /// What messages call the step that is being judged.
    pub step_label: &'a str,
    records: HashMap<Probe, Record>,
    lost: HashMap<Probe, Loss>,
    /// Set once no more rounds will run.
    closed: Option<Loss>,
    rounds: usize,
    rereads: RefCell<HashMap<Probe, Rereads>>,
    outdated: RefCell<Vec<Probe>>,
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
            is_recording: false,
            digest_key: None,
            responses: HashMap::new(),
            fetched: HashMap::new(),
            now: Timestamp::now(),
            step_label: "",
            records: HashMap::new(),
            lost: HashMap::new(),
            closed: None,
            rounds: 0,
            rereads: RefCell::default(),
            outdated: RefCell::default(),
            wanted: RefCell::default(),
            budgeted: RefCell::default(),
            budget_left: Cell::new(CONTENT_BUDGET_BYTES),
        }
    }

    /// The answer to `probe`. Without one, the probe joins the next round: so a step makes all
    /// the calls that it can before it gives up on the first `Waiting`.
    pub(crate) fn ask(&self, probe: &Probe) -> Read<&Record> {
        self.ask_about(self.step_label, probe)
    }

    /// The same, with what to call the subject if there is no answer.
    pub(crate) fn ask_about(&self, label: &str, probe: &Probe) -> Read<&Record> {
        if let Some(record) = self.peek(probe) {
            return Ok(record);
        }
        if let Some(loss) = self.lost.get(probe).or(self.closed.as_ref()) {
            return Err(Stop::Unread(loss.explain(label)));
        }
        self.wanted.borrow_mut().push(probe.clone());
        Err(Stop::Waiting)
    }

    /// For when the answer to `doubted` suggests that the host changed between two probes: drops
    /// that answer, and runs `probes` again in one round. `Ok` once that has been tried enough.
    pub(crate) fn reread(&self, doubted: &Probe, probes: Vec<Probe>) -> Read<()> {
        self.repeat(doubted, probes, MAX_REREADS)
    }

    /// The same, only once, for an answer that may well be true.
    pub(crate) fn confirm(&self, doubted: &Probe, probes: Vec<Probe>) -> Read<()> {
        self.repeat(doubted, probes, 1)
    }

    fn repeat(&self, doubted: &Probe, mut probes: Vec<Probe>, limit: usize) -> Read<()> {
        probes.retain(|probe| !self.is_lost(probe));
        if self.closed.is_some() || probes.is_empty() {
            return Ok(());
        }
        let mut rereads = self.rereads.borrow_mut();
        let rereads = rereads.entry(doubted.clone()).or_default();
        if rereads.granted_after != Some(self.rounds) {
            if rereads.count >= limit {
                return Ok(());
            }
            rereads.count += 1;
            rereads.granted_after = Some(self.rounds);
        }
        self.outdated
            .borrow_mut()
            .extend(probes.iter().chain([doubted]).cloned());
        self.wanted.borrow_mut().extend(probes);
        Err(Stop::Waiting)
    }

    /// The key, if it is the one that made `hmac`.
    pub(crate) fn hmac_key_of(&self, hmac: &str) -> Read<&'a HmacKey> {
        let key = self.hmac_key.as_ref().map_err(Clone::clone);
        key.and_then(|key| key.check_wrote(hmac).map(|()| key))
            .map_err(Stop::Unread)
    }

    pub(crate) fn is_lost(&self, probe: &Probe) -> bool {
        self.lost.contains_key(probe)
    }

    #[cfg(test)]
    pub(crate) fn records(&self) -> &HashMap<Probe, Record> {
        &self.records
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

    /// The error for a probe whose operand is a path.
    pub(crate) fn unreadable(&self, probe: &Probe, reason: &str) -> Stop {
        let path = String::from_utf8_lossy(&probe.operand);
        match &probe.user {
            None => Stop::explained(
                format!("{path} cannot be read as {}: {reason}", self.account),
                reason,
            ),
            Some(owner) => Stop::failed(format!(
                "{path} cannot be read as {owner}, who controls the way to it: {reason}"
            )),
        }
    }

    /// Call it when all steps have been judged, so that they all saw the same answers.
    pub(crate) fn start_round(&mut self) {
        self.rounds += 1;
        for probe in self.outdated.take() {
            self.records.remove(&probe);
        }
    }

    pub(crate) fn learn(&mut self, records: Vec<(Probe, Record)>) {
        self.records.extend(records);
    }

    pub(crate) fn give_up(&mut self, probe: Probe, loss: Loss) {
        self.lost.insert(probe, loss);
    }

    /// From now on no step waits: what has no answer is lost.
    pub(crate) fn close(&mut self, loss: Loss) {
        self.closed = Some(loss);
    }

    pub(crate) fn take_wanted(&mut self) -> Vec<Probe> {
        self.wanted.take()
    }
}
