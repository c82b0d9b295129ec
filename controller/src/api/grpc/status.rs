//! The gRPC code of each error from below.

use tonic::{Code, Status};

use crate::runs::dispatcher::Hangup;
use crate::runs::submission;
use crate::store::{Error, Refusal};

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let code = match refusal {
            UnknownToken | UsedToken | ExpiredToken => Code::PermissionDenied,
            TokenForOtherRole(_) => Code::InvalidArgument,
            KeyTaken | AddressTaken { .. } | NameTaken(_) => Code::AlreadyExists,
            NoMember(_) | NoRun(_) | NoProject(_) => Code::NotFound,
            LastOfRole { .. } | NeededForQuorum(_) | NotRenewed(_) => Code::FailedPrecondition,
            TooManyRuns { .. } | TooManyProjects { .. } => Code::ResourceExhausted,
            MissingChunks | Overtaken => Code::Unavailable,
            SecondResult | CheckNotUnderWay(_) | RunUnderWay { .. } => Code::Aborted,
        };
        Self::new(code, refusal.to_string())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::NotLeading => Self::unavailable(error.to_string()),
            Error::CannotUnseal => Self::data_loss(error.to_string()),
            Error::Panicked(_) => Self::internal(error.to_string()),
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
