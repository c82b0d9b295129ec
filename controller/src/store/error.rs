//! Why the store did not do what it was asked.

use muster_proto::Role;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("this controller does not lead, or has lost its quorum")]
    NotLeading,
    #[error("the stored data cannot be opened with the cluster key")]
    CannotUnseal,
    #[error("the database cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error(transparent)]
    Panicked(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// What the ledger answers to a command or a question that does not fit what it holds.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the join token is unknown to this cluster, or was revoked. {NEW_TOKEN}")]
    UnknownToken,
    #[error("the join token has been used already. {NEW_TOKEN}")]
    UsedToken,
    #[error("the join token has expired. {NEW_TOKEN}")]
    ExpiredToken,
    #[error("the token is for the role {}. Give it to `{}`", .0, enrol_command(*.0))]
    TokenForOtherRole(Role),
    #[error("that key is enrolled already")]
    KeyTaken,
    #[error("{address} is the address of {holder}. To replace it, revoke it first")]
    AddressTaken { address: String, holder: String },
    #[error("the name {0} is taken. Choose another, or revoke its holder")]
    NameTaken(String),
    #[error("no member or token is named {0}. `muster status` lists them")]
    NoMember(String),
    #[error("{name} is the last {role}. Add another first")]
    LastOfRole { name: String, role: Role },
    #[error(
        "without {0} the controllers would have no quorum. Add one first, or revoke those that are down"
    )]
    NeededForQuorum(String),
    #[error("these have not renewed yet, and would be cut off: {}. Let them connect or revoke them; for all but controllers, --force cuts them off", .0.join(", "))]
    NotRenewed(Vec<String>),
    #[error("the controllers or the authorities changed meanwhile. Try again")]
    Overtaken,
    #[error("the leader changed while the data was stored")]
    MissingChunks,
    #[error("there is no run {0}; it may have expired. `muster runs` lists them")]
    NoRun(u64),
    #[error("{limit} runs are under way")]
    TooManyRuns { limit: usize },
    #[error("a host has a result already")]
    SecondResult,
    #[error("there is no project {0}. `muster project list` lists them")]
    NoProject(String),
    #[error("a cluster holds at most {limit} projects")]
    TooManyProjects { limit: usize },
    #[error("{limit} checks of {project} are waiting. Try again once they have ended")]
    TooManyChecks { project: String, limit: usize },
    #[error("check {0} is not under way")]
    CheckNotUnderWay(u64),
    #[error("run {run} of {project} is still under way")]
    RunUnderWay { run: u64, project: String },
    #[error("the history or the baseline of {0} changed meanwhile. Try again")]
    Revised(String),
    #[error("the settings of {0} changed meanwhile. Try again")]
    Redeclared(String),
    #[error("{0} is shut out of this cluster. An admin can run `muster readmit {0}`")]
    ShutOut(String),
}

const NEW_TOKEN: &str = "Make a new one with `muster token`";

fn enrol_command(role: Role) -> &'static str {
    match role {
        Role::Agent => "muster agent --join",
        Role::Controller => "muster controller --join",
        _ => "muster login",
    }
}

impl Error {
    /// Whether it comes of a change of leader, so that the same work can be taken up again.
    pub(crate) fn is_transient(&self) -> bool {
        use Refusal::{
            CheckNotUnderWay, MissingChunks, Revised, RunUnderWay, SecondResult, TooManyRuns,
        };
        matches!(
            self,
            Self::NotLeading
                | Self::Refused(
                    MissingChunks
                        | SecondResult
                        | CheckNotUnderWay(_)
                        | RunUnderWay { .. }
                        | TooManyRuns { .. }
                        | Revised(_)
                )
        )
    }
}
