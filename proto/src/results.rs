//! Constructors for results.

use std::fmt::Display;
use std::path::Path;

use crate::{JobResult, Provenance, Reason, StepResult, Tie, Unread, Verdict};

impl Unread {
    pub fn new(reason: Reason, detail: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            detail: detail.into(),
            advice: advice.into(),
            ..Self::default()
        }
    }

    pub fn unsupported(detail: impl Into<String>) -> Self {
        Self::new(
            Reason::Unsupported,
            detail,
            "Check these steps with conn3x drift.",
        )
    }

    pub fn no_reader(kind: &str) -> Self {
        Self::unsupported(format!("muster has no reader for {kind}."))
    }

    /// A local file of the given `purpose`, such as "key", is missing or cannot be used.
    pub fn unusable_file(purpose: &str, path: &Path, problem: impl Display) -> Self {
        Self::new(
            Reason::Settings,
            format!(
                "The {purpose} file {} cannot be used: {problem}.",
                path.display()
            ),
            "Relative paths start in the current folder, so run muster where Conn3x runs. --identity and --known-hosts replace the paths in state.",
        )
    }

    /// The stored object is not one that Conn3x would have written.
    pub fn malformed(problem: impl Display) -> Self {
        Self::new(
            Reason::ReadFailed,
            format!("The stored step is malformed: {problem}."),
            "Apply the step again with Conn3x, or restore the state from a backup.",
        )
    }
}

impl From<Unread> for StepResult {
    fn from(unread: Unread) -> Self {
        Self {
            unread: Some(unread),
            ..Verdict::Unread.into()
        }
    }
}

impl From<Verdict> for StepResult {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict: verdict.into(),
            ..Self::default()
        }
    }
}

impl JobResult {
    /// The agent that failed where another did not, and why.
    pub fn agent_fault(&self) -> Option<(&str, Reason)> {
        let reason = self
            .failed_reason
            .map_or(Reason::Unreachable, |_| self.failed_reason());
        (!self.failed_agent.is_empty()).then_some((&self.failed_agent, reason))
    }

    /// The result of each of its job's steps. None unless there are just `count`.
    pub fn answers(&self, count: usize) -> Option<Vec<&StepResult>> {
        let answers = match &self.positions[..] {
            [] => self.steps.iter().collect(),
            positions => positions
                .iter()
                .map(|&it| self.steps.get(it as usize))
                .collect::<Option<Vec<_>>>()?,
        };
        (answers.len() == count).then_some(answers)
    }

    /// Keeps equal results once. After this, only `answers` tells which step has which.
    pub fn share_answers(&mut self) {
        /// Nearly always, a result is that of the step before or of one a little earlier.
        const COMPARED: usize = 8;
        let mut distinct: Vec<StepResult> = Vec::new();
        self.positions = Vec::with_capacity(self.steps.len());
        for step in std::mem::take(&mut self.steps) {
            let mut recent = (0..distinct.len()).rev().take(COMPARED);
            let position = recent
                .find(|&position| distinct[position] == step)
                .unwrap_or_else(|| {
                    distinct.push(step);
                    distinct.len() - 1
                });
            self.positions.push(position as u32);
        }
        distinct.shrink_to_fit();
        self.steps = distinct;
    }

    /// Shortens it if each of its job's `steps` is unchanged, with nothing else to tell.
    pub fn condense(&mut self, steps: usize) {
        let is_plain = |step: &StepResult| {
            *step
                == StepResult {
                    reader: step.reader,
                    is_public: step.is_public,
                    ..Verdict::Unchanged.into()
                }
        };
        if steps > 0
            && self.steps.len() == steps
            && self.failed_agent.is_empty()
            && self.steps.iter().all(is_plain)
        {
            self.steps = Vec::new();
            self.is_unchanged = true;
        }
    }
}

impl Provenance {
    pub fn new(package: &str, tie: Tie) -> Self {
        Self {
            package: package.to_owned(),
            tie: tie.into(),
            ..Self::default()
        }
    }

    /// The subject of the package, if that explains the change.
    pub fn explained_by(&self) -> Option<String> {
        self.tie()
            .explains()
            .then(|| format!("package:{}", self.package))
    }
}

impl Tie {
    pub fn explains(self) -> bool {
        matches!(self, Self::Explained | Self::Unconfirmed)
    }
}
