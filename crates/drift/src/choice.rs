//! Which differences are accepted, of a plan or of a project.

use std::collections::HashSet;

use crate::difference::Difference;
use crate::host_pattern::HostPattern;
use crate::subject::SubjectPattern;
use crate::words::count;

/// Each field is as the flag of its name. They narrow each other, and with none set all is chosen.
#[derive(Default)]
pub struct Choice {
    pub upgrades: bool,
    pub package: Vec<SubjectPattern>,
    pub cause: Vec<String>,
    pub subject: Vec<SubjectPattern>,
    pub except: Vec<SubjectPattern>,
    pub limit: Option<HostPattern>,
}

/// What a choice looks at in one difference.
pub struct Candidate<'a> {
    pub host: &'a str,
    pub subject: &'a str,
    pub cause: String,
    pub is_of_upgrade: bool,
    /// The packages whose changes it is a part of.
    pub packages: Vec<&'a str>,
    /// That of the change to the package that explains it.
    pub package_cause: Option<String>,
    /// That cause stands for it too.
    pub goes_with_package: bool,
}

impl<'a> Candidate<'a> {
    pub fn of(difference: &'a Difference<'_>) -> Self {
        Self {
            host: &difference.step.host,
            subject: difference.subject(),
            cause: difference.delta.cause.to_string(),
            is_of_upgrade: difference.is_of_upgrade(),
            packages: difference.packages().collect(),
            package_cause: difference.package_cause().map(|cause| cause.to_string()),
            goes_with_package: false,
        }
    }

    /// Whether `pattern` names its subject, or a package that it came with.
    fn goes_with(&self, pattern: &SubjectPattern) -> bool {
        let is_named = |name: &&str| pattern.matches(&format!("package:{name}"));
        pattern.matches(self.subject) || self.packages.iter().any(is_named)
    }

    fn has_cause(&self, id: &str) -> bool {
        let of_package = self.package_cause.iter().filter(|_| self.goes_with_package);
        of_package
            .chain([&self.cause])
            .any(|cause| cause.eq_ignore_ascii_case(id.trim()))
    }
}

impl Choice {
    pub fn has(&self, candidate: &Candidate<'_>) -> bool {
        let matches = |pattern: &SubjectPattern| pattern.matches(candidate.subject);
        let is_named = |pattern: &SubjectPattern| candidate.goes_with(pattern);
        (self.cause.is_empty() || self.cause.iter().any(|id| candidate.has_cause(id)))
            && (self.subject.is_empty() || self.subject.iter().any(matches))
            && (!self.upgrades || candidate.is_of_upgrade)
            && (self.package.is_empty() || self.package.iter().any(is_named))
            && !self.except.iter().any(is_named)
            && self
                .limit
                .as_ref()
                .is_none_or(|it| it.matches(candidate.host))
    }

    /// A mistyped flag would accept less than was meant. An `--except` in a script may rightly match nothing, and is
    /// among the warnings that this gives.
    pub fn check(&self, all: &[Candidate<'_>]) -> Result<Vec<String>, String> {
        if let Some(id) = self
            .cause
            .iter()
            .find(|id| !all.iter().any(|it| it.has_cause(id)))
        {
            return Err(format!("--cause {id} is none of its causes"));
        }
        let is_idle = |pattern: &&SubjectPattern| !all.iter().any(|it| pattern.matches(it.subject));
        if let Some(pattern) = self.subject.iter().find(is_idle) {
            return Err(format!(
                "--subject {pattern} matches none of its differences"
            ));
        }
        if let Some(pattern) = self.package.iter().find(is_idle) {
            return Err(format!(
                "--package: {pattern} matches none of its differences"
            ));
        }
        // A script runs this after every patch day, whether or not there was anything to upgrade.
        if all.is_empty() || (self.upgrades && !all.iter().any(|it| it.is_of_upgrade)) {
            return Ok(Vec::new());
        }
        if !all.iter().any(|it| self.has(it)) {
            return Err("the flags together leave none of its differences".into());
        }
        let idle = self.except.iter().filter(is_idle);
        let idle =
            idle.map(|pattern| format!("--except {pattern} matches none of the differences."));
        Ok(idle.chain(self.orphans(all)).collect())
    }

    /// Once a package's version is in the baseline, it explains nothing more.
    fn orphans(&self, all: &[Candidate<'_>]) -> Option<String> {
        let (chosen, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| self.has(it));
        let chosen = HashSet::<_>::from_iter(chosen.iter().map(|it| (it.host, &it.cause)));
        let is_orphan = |it: &&&Candidate<'_>| {
            it.package_cause
                .as_ref()
                .is_some_and(|cause| chosen.contains(&(it.host, cause)))
        };
        let number = others.iter().filter(is_orphan).count();
        (number > 0).then(|| {
            let left = count(number, "difference");
            format!("This accepts packages without {left} that they explain, which will show as unexplained. --upgrades and --package take both.")
        })
    }
}
