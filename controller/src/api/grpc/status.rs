//! The gRPC code of each error from below.

use tonic::{Code, Status};

use crate::access::grant::Denial;
use crate::history::{accept, report};
use crate::projects::{acceptance, amending, baseline, search};
use crate::runs::dispatcher::Hangup;
use crate::runs::submission;
use crate::store::{Error, Refusal, events};

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let code = match refusal {
            UnknownToken | UsedToken | ExpiredToken | ShutOut(_) => Code::PermissionDenied,
            TokenForOtherRole(_) => Code::InvalidArgument,
            KeyTaken | AddressTaken { .. } | NameTaken(_) => Code::AlreadyExists,
            NoMember(_) | NoRun(_) | NoProject(_) => Code::NotFound,
            LastOfRole { .. } | NeededForQuorum(_) | NotRenewed(_) => Code::FailedPrecondition,
            TooManyProjects { .. } | TooManyChecks { .. } => Code::ResourceExhausted,
            MissingChunks | Overtaken | TooManyRuns { .. } => Code::Unavailable,
            SecondResult
            | CheckNotUnderWay(_)
            | RunUnderWay { .. }
            | Revised(_)
            | Redeclared(_) => Code::Aborted,
        };
        Self::new(code, refusal.to_string())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::NotLeading => Self::unavailable(error.to_string()),
            Error::CannotUnseal => Self::data_loss(error.to_string()),
            Error::Panicked(_) | Error::Unreadable(_) => Self::internal(error.to_string()),
            Error::Refused(refusal) => refusal.into(),
        }
    }
}

impl From<submission::Error> for Status {
    fn from(error: submission::Error) -> Self {
        match error {
            submission::Error::Store(error) => error.into(),
            invalid => Self::invalid_argument(invalid.to_string()),
        }
    }
}

impl From<Hangup> for Status {
    fn from(hangup: Hangup) -> Self {
        match hangup {
            Hangup::Replaced => {
                Self::unavailable("this agent has connected again; do two share a data folder?")
            }
            Hangup::NotLeading => Error::NotLeading.into(),
            Hangup::Broken(error) => Self::from_error(error),
        }
    }
}

impl From<Denial> for Status {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Hidden(refusal) => refusal.into(),
            Denial::Lacking { .. } => Self::permission_denied(denial.to_string()),
        }
    }
}

impl From<baseline::Error> for Status {
    fn from(error: baseline::Error) -> Self {
        match error {
            baseline::Error::Store(error) => error.into(),
            other => Self::invalid_argument(other.to_string()),
        }
    }
}

impl From<acceptance::Error> for Status {
    fn from(error: acceptance::Error) -> Self {
        match error {
            acceptance::Error::Store(error) => error.into(),
            acceptance::Error::Baseline(error) => error.into(),
            acceptance::Error::Refused(accept::Refusal::Stale(_)) => {
                Self::aborted(error.to_string())
            }
            other => Self::invalid_argument(other.to_string()),
        }
    }
}

impl From<amending::Error> for Status {
    fn from(error: amending::Error) -> Self {
        match error {
            amending::Error::Store(error) => error.into(),
            amending::Error::Invalid(problem) => Self::invalid_argument(problem),
        }
    }
}

impl From<search::Error> for Status {
    fn from(error: search::Error) -> Self {
        match error {
            search::Error::Store(error) => error.into(),
            search::Error::Baseline(error) => error.into(),
            search::Error::Invalid(problem) => Self::invalid_argument(problem),
        }
    }
}

impl From<events::Error> for Status {
    fn from(error: events::Error) -> Self {
        match error {
            events::Error::Store(error) => error.into(),
            other => Self::out_of_range(other.to_string()),
        }
    }
}

impl From<report::Error> for Status {
    fn from(error: report::Error) -> Self {
        match error {
            report::Error::Store(error) => error.into(),
            other => Self::invalid_argument(other.to_string()),
        }
    }
}
