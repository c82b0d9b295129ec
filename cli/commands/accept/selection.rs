//! The flags that choose which differences are accepted.

use clap::{ArgGroup, Args};
use muster_drift::{Choice, HostPattern, SubjectPattern};

use crate::args::input::parse_limit;

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("selection").args(["all", "upgrades", "package", "cause", "subject", "except", "limit"]).required(true).multiple(true))]
pub(crate) struct Selection {
    /// Every difference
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
    limit: Option<HostPattern>,
}

fn parse_package(glob: &str) -> Result<SubjectPattern, String> {
    format!("package:{}", glob.trim().trim_start_matches("package:")).parse()
}

impl Selection {
    pub(crate) fn choice(&self) -> Choice {
        Choice {
            upgrades: self.upgrades,
            package: self.package.clone(),
            cause: self.cause.clone(),
            subject: self.subject.clone(),
            except: self.except.clone(),
            limit: self.limit.clone(),
        }
    }

    /// As a cluster takes it.
    pub(crate) fn message(&self) -> muster_proto::Choice {
        let texts =
            |patterns: &[SubjectPattern]| patterns.iter().map(ToString::to_string).collect();
        muster_proto::Choice {
            upgrades: self.upgrades,
            packages: texts(&self.package),
            causes: self.cause.clone(),
            subjects: texts(&self.subject),
            except: texts(&self.except),
            limit: self.limit.as_ref().map(HostPattern::to_limit),
            window: 0,
            hosts: Vec::new(),
        }
    }
}
