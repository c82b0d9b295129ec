//! `muster explain`: what a run would do, from the state and local files alone.

use std::path::PathBuf;

use crate::render::{distinct, group_by};
use anyhow::bail;
use muster_agent::{Permission, Settings, permission_needed};
use muster_drift::REDACTED;
use muster_drift::{Redactor, Sensitivity};
use muster_files as files;
use muster_proto::{
    Attributes, Endpoint, Job, Login, Manifest, Placement, RunOptions, Step, Unread,
};
use serde_json::Value;

use crate::args::input::Input;
use crate::args::{Reading, Remote};
use crate::client;
use crate::render::report::left_out;
use crate::render::terminal::{BOLD, Brevity, DIM, PLAIN, Page, count};
use crate::run;

const MAX_HOSTS: usize = 30;

const HELP: &str = "\
Examples:
  muster explain prod.tfstate
  muster explain prod.tfstate --host web1";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    remote: Remote,

    /// Print the command and the script that this host would be sent
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    host: Option<String>,

    /// List every host and step
    #[arg(long, short, help_heading = "Output")]
    verbose: bool,
}

struct Explanation {
    manifest: Manifest,
    attribute_sets: Vec<Attributes>,
    redactor: Redactor,
    settings: Settings,
    options: RunOptions,
    brevity: Brevity,
    /// One for each host, if a cluster would read them.
    placements: Option<Vec<Placement>>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let manifest = arguments.input.compile(&arguments.remote.place)?;
    let placements = arguments.remote.credentials.as_deref().map(|path| {
        crate::runtime::block_on(async { run::placements(&client::open(path)?, &manifest).await })
    });
    let parse = |json: &String| serde_json::from_str(json).unwrap_or_default();
    let explanation = Explanation {
        attribute_sets: manifest.attribute_sets.iter().map(parse).collect(),
        placements: placements.transpose()?,
        redactor: Redactor::of(&manifest),
        manifest,
        settings: arguments.reading.agent_settings(),
        options: arguments.reading.run_options(&arguments.remote),
        brevity: Brevity {
            verbose: arguments.verbose,
        },
    };
    let mut page = Page::default();
    match &arguments.host {
        Some(name) => explanation.scripts(&mut page, name)?,
        None => explanation.overview(&mut page),
    }
    Ok(page.print()?)
}

impl Explanation {
    fn overview(&self, page: &mut Page) {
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
            "muster explain --host NAME prints the script that a host would be sent.",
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
                self.manifest.steps().map(|step| [step.address.clone()]),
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
                    .and(self.settings.permit(permission_needed(step, attributes))),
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
                let keys = self.settings.identity_files(endpoint);
                needs.extend(keys.is_empty().then_some(("key", None, host)));
                needs.extend(keys.into_iter().map(|path| ("key", Some(path), host)));
                needs.extend(
                    self.settings
                        .known_hosts_file(endpoint)
                        .map(|path| ("known_hosts", Some(path), host)),
                );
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
        let write_only = self.hosts_with("content_hmac");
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
                .filter(|(_, step, it)| permission_needed(step, it) == Some(permission));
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
                "requests to git remotes or URLs, from",
                needing(Permission::Network),
            ),
            ("proxy commands, for", proxied),
        ];
        let rows = rows.into_iter().filter(|(_, hosts)| !hosts.is_empty());
        let rows = rows.map(|(what, hosts)| [format!("{what} {}", self.brevity.names(&hosts))]);
        page.section("Code from the state that would run", rows);
    }

    /// The whole page is valid shell, so it can go to a pager or a linter.
    fn scripts(&self, page: &mut Page, name: &str) -> anyhow::Result<()> {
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

    fn route(&self, job: &Job) -> String {
        let is_masked = |word: &str| self.redactor.mask(word) != word;
        // Printed as a list, a command is not the text that is looked for.
        if is_masked(&login(job).proxy_command.join(" ")) {
            return REDACTED.into();
        }
        self.redactor.mask(&route(job)).into_owned()
    }
}

fn presence(is_there: bool) -> String {
    if is_there { "" } else { "MISSING" }.to_owned()
}

fn login(host: &Job) -> &Login {
    host.login.as_ref().expect("compiled hosts have a login")
}

fn is_secret(host: &Job) -> bool {
    host.steps
        .iter()
        .any(|step| Sensitivity::of(step).hides("ssh"))
}

fn route(host: &Job) -> String {
    let Login {
        target,
        jump_hosts,
        proxy_command,
    } = login(host);
    let describe = |endpoint: &Endpoint| format!("{}@{endpoint}", endpoint.user);
    let target = target.as_ref().map(describe).unwrap_or_default();
    if is_secret(host) {
        REDACTED.into()
    } else if !proxy_command.is_empty() {
        format!("{target} through the command {proxy_command:?}")
    } else if !jump_hosts.is_empty() {
        format!(
            "{target} through {}",
            jump_hosts
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join(", ")
        )
    } else {
        target
    }
}
