//! The scripts that one host would be sent.

use anyhow::bail;
use muster_proto::{Job, RunOptions};

use super::Explanation;
use crate::render::terminal::{DIM, PLAIN, Page};

impl Explanation {
    /// The whole page is valid shell, so it can go to a pager or a linter.
    pub(super) fn scripts(&self, page: &mut Page, name: &str) -> anyhow::Result<()> {
        if !self.manifest.steps().any(|step| step.host == name) {
            bail!("the state has no host named {name}. `muster explain --verbose` lists its hosts");
        }
        let RunOptions {
            strict,
            read_timeout_seconds,
            ..
        } = self.options;
        let mut has_session = false;
        for host in self
            .manifest
            .jobs
            .iter()
            .filter(|host| host.steps.iter().any(|step| step.host == name))
        {
            for session in muster_agent::preview_sessions(
                &self.with_secrets_marked(host),
                &self.attribute_sets,
                strict,
                read_timeout_seconds,
                &self.settings,
            ) {
                has_session = true;
                page.heading(format!("# {name}: {}", self.route(host)));
                page.line(DIM, format!("# The session runs: {}", session.command));
                page.line(DIM, "# This script goes to its standard input. The random tokens differ in each run.");
                page.line(DIM, "# More batches of the same form follow only where an answer calls for another read.");
                for line in session.script.split_terminator('\n') {
                    page.line(PLAIN, line);
                }
            }
        }
        if !has_session {
            page.line(PLAIN, format!("# {name} has no step that needs a script."));
        }
        Ok(())
    }

    /// A script quotes values, so a secret that another step marks must be replaced before the script is written.
    fn with_secrets_marked(&self, job: &Job) -> Job {
        let mut job = job.clone();
        for step in &mut job.steps {
            for (name, value) in &self.attribute_sets[step.attributes as usize] {
                if self.redactor.finds_in(value) {
                    step.sensitive.push(name.clone());
                }
            }
        }
        job
    }
}
