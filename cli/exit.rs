//! Exit codes.

use muster_drift::Conclusion;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    Clean = 0,
    Failed = 1,
    Drift = 2,
}

impl From<Conclusion> for Exit {
    fn from(conclusion: Conclusion) -> Self {
        match conclusion {
            Conclusion::Incomplete => Self::Failed,
            Conclusion::Drifted => Self::Drift,
            Conclusion::Clean => Self::Clean,
        }
    }
}
