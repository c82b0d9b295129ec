//! The page that `muster explain` prints for a whole state.

use std::path::PathBuf;

use muster_agent::{Need, Permission, permissions_needed};
use muster_drift::REDACTED;
use muster_files as files;
use muster_proto::{Attributes, Endpoint, Job, Placement, Step, Unread};
use serde_json::Value;

use super::{Explanation, is_secret, login};
use crate::render::report::left_out;
use crate::render::terminal::{BOLD, DIM, PLAIN, Page, count};
use crate::render::{distinct, group_by};

const MAX_HOSTS: usize = 30;

impl Explanation {
    pub(super) fn overview(&self, page: &mut Page) {
        let state = self.manifest.state.clone().unwrap_or_default();
        let steps = count(self.manifest.steps().count(), "step");
        let hosts = count(
            distinct(self.manifest.steps().map(Step::host_name)).len(),
            "host",
        );
        page.line(
            BOLD,
            format!(
                "{steps} on {hosts}, from serial {} of the state.",
                state.serial
            ),
        );
        if let Some(left_out) = left_out(&state) {
            page.line(DIM, left_out);
        }
        self.hosts(page);
        self.kinds(page);
        self.unreadable(page);
        match &self.placements {
            Some(placements) => self.zones(page, placements),
            None => self.local_files(page),
        }
        self.programs(page);
        page.gap();
        page.line(
            PLAIN,
            "Add a host's name to see how it is reached, or --host NAME for the script that it would be sent.",
        );
    }

    fn steps_to_read(&self) -> impl Iterator<Item = (&Job, &Step, &Attributes)> {
        let steps = self
            .manifest
            .jobs
            .iter()
            .flat_map(|host| host.steps.iter().map(move |step| (host, step)));
        steps.map(|(host, step)| (host, step, &self.attribute_sets[step.attributes as usize]))
    }

    fn hosts(&self, page: &mut Page) {
        let (shown, hidden) = self.brevity.cut(&self.manifest.jobs, MAX_HOSTS);
        let row = |host: &Job| {
            let names = self
                .brevity
                .names(&distinct(host.steps.iter().map(Step::host_name)));
            let sudo = if host.steps.iter().any(|step| step.sudo.is_some()) {
                "sudo"
            } else {
                ""
            };
            [
                names,
                count(host.steps.len(), "step"),
                sudo.to_owned(),
                self.route(host),
            ]
        };
        page.section("Hosts", shown.iter().map(row));
        if !hidden.is_empty() {
            page.line(
                DIM,
                format!("  and {} more; --verbose lists all", hidden.len()),
            );
        }
        if self.brevity.verbose {
            page.section(
                "Steps",
                self.manifest.steps().map(|step| [step.address.to_string()]),
            );
        }
    }

    fn zones(&self, page: &mut Page, placements: &[Placement]) {
        let groups = group_by(self.manifest.jobs.iter().zip(placements), |(_, it)| {
            (&it.zone, &it.reason)
        });
        let rows = groups.into_iter().map(|((zone, reason), hosts)| {
            let steps = Vec::from_iter(hosts.iter().flat_map(|(host, _)| &host.steps));
            let names = self
                .brevity
                .names(&distinct(steps.iter().map(|step| step.host_name())));
            let reason = if hosts.iter().any(|(host, _)| is_secret(host)) {
                REDACTED
            } else {
                reason
            };
            [
                if zone.is_empty() { "(none)" } else { zone }.to_owned(),
                names,
                self.redactor.mask(reason).into_owned(),
            ]
        });
        page.section("Zones", rows);
    }

    fn kinds(&self, page: &mut Page) {
        let kinds = group_by(self.manifest.steps(), |step| &step.kind);
        page.section(
            "Kinds",
            kinds
                .into_iter()
                .map(|(kind, steps)| [kind.clone(), count(steps.len(), "step")]),
        );
    }

    fn unreadable(&self, page: &mut Page) {
        let mut partly_read: Vec<(&Step, String)> = Vec::new();
        let mut unread: Vec<(&Step, String)> = Vec::new();
        let describe = |step: &Step, unread: &Unread| {
            let mut unread = unread.clone();
            self.redactor.redact_unread(step, &mut unread);
            format!("{}: {}", unread.reason(), unread.detail)
        };
        for (host, step, attributes) in self.steps_to_read() {
            let permitted = match self.placements {
                Some(_) => Ok(()),
                None => self
                    .settings
                    .admit(login(host))
                    .and(self.settings.permit(&permissions_needed(step, attributes))),
            };
            match muster_agent::check_step(step, attributes, self.options.strict)
                .and_then(|it| permitted.and(Ok(it)))
            {
                Ok(gaps) => {
                    for gap in gaps {
                        partly_read.push((step, self.redactor.mask(&gap).into_owned()));
                    }
                }
                Err(problem) => unread.push((step, describe(step, &problem))),
            }
        }
        for (step, result) in self
            .manifest
            .settled
            .iter()
            .filter_map(|it| it.step.as_ref().zip(it.result.as_ref()))
        {
            unread.push(match &result.unread {
                Some(problem) => (step, describe(step, problem)),
                None => (step, "skipped: The state says so.".into()),
            });
        }
        self.steps_by_reason(page, "Will not be read", &unread);
        self.steps_by_reason(
            page,
            "Will be unsupported unless they have drifted",
            &partly_read,
        );
    }

    fn steps_by_reason(&self, page: &mut Page, title: &str, steps: &[(&Step, String)]) {
        let rows = group_by(steps, |(_, reason)| reason)
            .into_iter()
            .map(|(reason, steps)| {
                let hosts = distinct(steps.iter().map(|(step, _)| step.host_name()));
                [
                    format!(
                        "{} on {}",
                        count(steps.len(), "step"),
                        self.brevity.names(&hosts)
                    ),
                    reason.clone(),
                ]
            });
        page.section(title, rows);
    }

    fn local_files(&self, page: &mut Page) {
        let mut needs: Vec<(&str, Option<PathBuf>, &Job)> = Vec::new();
        for host in &self.manifest.jobs {
            for endpoint in login(host).jump_hosts.iter().chain(&login(host).target) {
                let files = self.files_for(endpoint).into_iter();
                needs.extend(files.map(|(purpose, path)| (purpose, path, host)));
            }
            let passwords = distinct(
                host.steps
                    .iter()
                    .filter_map(|step| step.sudo.as_ref()?.password_file.as_ref()),
            );
            needs.extend(
                passwords
                    .into_iter()
                    .map(|path| ("sudo password", Some(files::expand_home(path)), host)),
            );
        }
        let grouped = group_by(&needs, |(purpose, path, host)| {
            (*purpose, is_secret(host), path)
        });
        let rows = grouped
            .into_iter()
            .map(|((purpose, is_secret, path), users)| {
                let hosts = distinct(
                    users
                        .iter()
                        .flat_map(|(_, _, host)| &host.steps)
                        .map(Step::host_name),
                );
                let (name, is_there) = match path {
                    Some(path) if is_secret => (REDACTED.into(), path.exists()),
                    Some(path) => (path.display().to_string(), path.exists()),
                    None => (
                        "the SSH agent".into(),
                        std::env::var_os("SSH_AUTH_SOCK").is_some(),
                    ),
                };
                [
                    purpose.to_owned(),
                    self.redactor.mask(&name).into_owned(),
                    count(hosts.len(), "host"),
                    presence(is_there),
                ]
            });
        let mut write_only = self.hosts_with("content_hmac");
        write_only.extend(self.hosts_with("value_hmac"));
        let write_only = distinct(write_only);
        let hmac_key = (!write_only.is_empty()).then(|| {
            let name = "CONN3X_HMAC_KEY or ~/.config/conn3x/hmac.key".into();
            [
                "HMAC key".into(),
                name,
                count(write_only.len(), "host"),
                presence(muster_agent::has_hmac_key()),
            ]
        });
        page.section("Needed on this machine", rows.chain(hmac_key));
    }

    fn hosts_with(&self, attribute: &str) -> Vec<&str> {
        let is_set = |attributes: &Attributes| {
            attributes
                .get(attribute)
                .and_then(Value::as_str)
                .is_some_and(|text| !text.is_empty())
        };
        distinct(
            self.steps_to_read()
                .filter(|(_, _, it)| is_set(it))
                .map(|(_, step, _)| step.host_name()),
        )
    }

    fn programs(&self, page: &mut Page) {
        let needing = |permission| {
            let steps = self
                .steps_to_read()
                .filter(|(_, step, it)| permissions_needed(step, it).contains(&permission));
            distinct(steps.map(|(_, step, _)| step.host_name()))
        };
        let proxied = self
            .manifest
            .jobs
            .iter()
            .filter(|host| !login(host).proxy_command.is_empty());
        let proxied = distinct(proxied.flat_map(|host| &host.steps).map(Step::host_name));
        let rows = [
            ("`unless` guards, on", needing(Permission::Guards)),
            ("script steps, on", needing(Permission::Scripts)),
            (
                "programs and configurations that steps point at, on",
                needing(Permission::Programs),
            ),
            (
                "requests to git remotes, URLs or package indexes, from",
                needing(Permission::Network),
            ),
            ("proxy commands, for", proxied),
        ];
        let rows = rows.into_iter().filter(|(_, hosts)| !hosts.is_empty());
        let rows = rows.map(|(what, hosts)| [format!("{what} {}", self.brevity.names(&hosts))]);
        page.section("Code from the state that would run", rows);
    }

    /// A key without a path is the SSH agent. Of the files that ssh passes over, only those that are there count.
    fn files_for(&self, endpoint: &Endpoint) -> Vec<(&'static str, Option<PathBuf>)> {
        let keys = self.settings.keys(endpoint);
        let mut key_files = keys.files;
        if keys.need != Need::Each {
            key_files.retain(|path| path.exists());
        }
        let mut needed = Vec::from_iter(key_files.is_empty().then_some(("key", None)));
        needed.extend(key_files.into_iter().map(|path| ("key", Some(path))));
        if let Some(mut known_hosts) = self.settings.known_hosts(endpoint) {
            match known_hosts.need {
                Need::Each => {}
                _ if known_hosts.files.iter().any(|path| path.exists()) => {
                    known_hosts.files.retain(|path| path.exists());
                }
                _ => known_hosts.files.truncate(1),
            }
            needed.extend(
                known_hosts
                    .files
                    .into_iter()
                    .map(|it| ("known_hosts", Some(it))),
            );
        }
        needed
    }
}

fn presence(is_there: bool) -> String {
    if is_there { "" } else { "MISSING" }.to_owned()
}
