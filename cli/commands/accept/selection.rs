//! Which differences of a plan are accepted.

use std::collections::HashSet;

use anyhow::{bail, ensure};
use clap::{ArgGroup, Args};
use muster_drift::{Difference, HostPattern, Outcomes, SubjectPattern};

use crate::args::input::parse_limit;
use crate::render::terminal::{count, warning};

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("selection").args(["all", "upgrades", "package", "cause", "subject", "except", "limit"]).required(true).multiple(true))]
pub(super) struct Selection {
    /// Every difference of the plan
    #[arg(long, help_heading = "Selection", conflicts_with_all = ["upgrades", "package", "cause", "subject"])]
    all: bool,

    /// Upgraded packages, the new ones that they need, and all that these explain
    #[arg(long, help_heading = "Selection")]
    upgrades: bool,
    /// Any change to a package whose name matches, and all that it explains; repeatable
    #[arg(long, value_name = "GLOB", value_parser = parse_package, help_heading = "Selection")]
    package: Vec<SubjectPattern>,
    /// The differences of this cause, whose id reports and plans show; repeatable
    #[arg(long, value_name = "ID", help_heading = "Selection")]
    cause: Vec<String>,

    /// Those whose subject matches, such as 'file:/etc/ssh/*' or package:nginx; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    subject: Vec<SubjectPattern>,

    /// Not those whose subject matches, nor what such a package explains; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    except: Vec<SubjectPattern>,

    /// Those on these hosts: groups, globs, =name, ~regex or @file, with & to narrow and ! to remove
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit, help_heading = "Selection")]
    pub limit: Option<HostPattern>,
}

fn parse_package(glob: &str) -> Result<SubjectPattern, String> {
    format!("package:{}", glob.trim().trim_start_matches("package:")).parse()
}

/// Whether `pattern` names its subject, or a package that it came with.
fn goes_with(difference: &Difference<'_>, pattern: &SubjectPattern) -> bool {
    let mut packages = difference.packages();
    pattern.matches(difference.subject())
        || packages.any(|name| pattern.matches(&format!("package:{name}")))
}

fn has_cause(difference: &Difference<'_>, id: &str) -> bool {
    difference
        .delta
        .cause
        .to_string()
        .eq_ignore_ascii_case(id.trim())
}

impl Selection {
    /// By all but its host.
    pub(super) fn has(&self, difference: &Difference<'_>) -> bool {
        let matches = |pattern: &SubjectPattern| pattern.matches(difference.subject());
        let is_named = |pattern: &SubjectPattern| goes_with(difference, pattern);
        (self.cause.is_empty() || self.cause.iter().any(|id| has_cause(difference, id)))
            && (self.subject.is_empty() || self.subject.iter().any(matches))
            && (!self.upgrades || difference.is_of_upgrade())
            && (self.package.is_empty() || self.package.iter().any(is_named))
            && !self.except.iter().any(is_named)
    }

    /// A mistyped flag would accept less than was meant. An `--except` in a script may rightly match nothing.
    pub(super) fn check(
        &self,
        outcomes: &Outcomes<'_>,
        is_selected: impl Fn(&Difference<'_>) -> bool,
    ) -> anyhow::Result<()> {
        const SHOW: &str = "`muster show PLAN --verbose` lists them";
        if self.all && outcomes.differences().next().is_none() {
            return Ok(());
        }
        for id in &self.cause {
            ensure!(
                outcomes.differences().any(|it| has_cause(it, id)),
                "--cause {id} is none of its causes. {SHOW}"
            );
        }
        let is_idle = |pattern: &&SubjectPattern| {
            !outcomes
                .differences()
                .any(|it| pattern.matches(it.subject()))
        };
        if let Some(pattern) = self.subject.iter().find(is_idle) {
            bail!("--subject {pattern} matches none of its differences. {SHOW}");
        }
        if let Some(pattern) = self.package.iter().find(is_idle) {
            bail!("--package: {pattern} matches none of its differences. {SHOW}");
        }
        // A script runs this after every patch day, whether or not there was anything to upgrade.
        if self.upgrades && !outcomes.differences().any(Difference::is_of_upgrade) {
            return Ok(());
        }
        for pattern in self.except.iter().filter(is_idle) {
            warning(&format!(
                "--except {pattern} matches none of the plan's differences."
            ));
        }
        ensure!(
            outcomes.differences().any(&is_selected),
            "the flags together leave none of its differences. {SHOW}"
        );
        warn_of_orphans(outcomes, is_selected);
        Ok(())
    }
}

/// Once a package's version is in the baseline, it explains nothing more.
fn warn_of_orphans(outcomes: &Outcomes<'_>, is_selected: impl Fn(&Difference<'_>) -> bool) {
    let packages = outcomes
        .differences()
        .filter(|it| it.package().is_some() && is_selected(it));
    let packages = HashSet::<_>::from_iter(packages.map(|it| (&it.step.host, it.delta.cause)));
    let orphans = outcomes.differences().filter(|it| {
        !is_selected(it)
            && it
                .package_cause()
                .is_some_and(|cause| packages.contains(&(&it.step.host, cause)))
    });
    if let number @ 1.. = orphans.count() {
        let left = count(number, "difference");
        warning(&format!(
            "This accepts packages without {left} that they explain, which will show as unexplained. --upgrades and --package take both."
        ));
    }
}
