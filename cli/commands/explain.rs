//! `muster explain`: what a run would do, from the state and local files alone.

mod host;
mod overview;
mod scripts;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueHint;
use clap::builder::Resettable;
use muster_agent::Settings;
use muster_baseline::Inventory;
use muster_drift::{REDACTED, Redactor, Sensitivity};
use muster_proto::{Attributes, Job, Login, Manifest, Placement, RunOptions, Step};
use muster_state::{Selection, Source, SshConfigs, openssh};

use crate::args::input::Input;
use crate::args::{InventoryFlags, Reading, Remote};
use crate::client;
use crate::render::terminal::{self, Brevity, DIM, PLAIN, Page};
use crate::run;
use host::HostPage;

const HELP: &str = "\
Examples:
  muster explain prod.tfstate                what a check would do
  muster explain prod.tfstate web1           how web1 is reached, and which line decided each setting
  muster explain web1 --inventory hosts.ini  the same, before a baseline is recorded
  muster explain prod.tfstate --host web1    the script that web1 is sent";

#[derive(clap::Args)]
#[command(after_help = HELP)]
// The one operand beside it is then a host.
#[command(mut_arg("state_command", |it| it.conflicts_with(Resettable::Reset)))]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: Input,

    /// Say how this host is reached. It may stand alone, if no file has its name
    #[arg(value_name = "HOST", conflicts_with = "host")]
    reached: Option<String>,

    /// Look HOST up in this inventory, and not in a state; repeatable
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::AnyPath, help_heading = "Inventory", conflicts_with_all = ["host", "reached", "state_command"])]
    inventory: Vec<PathBuf>,

    #[command(flatten)]
    inventory_flags: InventoryFlags,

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

pub(crate) fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    let is_host = |operand: &mut PathBuf| {
        let is_file = operand.exists() || operand.extension().is_some_and(|it| it == "tfstate");
        let is_location = operand == Path::new("-") || operand.components().count() > 1;
        !arguments.inventory.is_empty() || !(is_file || is_location)
    };
    if arguments.reached.is_none() && arguments.host.is_none() {
        let lone_host = arguments.input.state.take_if(is_host);
        arguments.reached = lone_host.map(|it| it.to_string_lossy().into_owned());
    }
    ensure!(
        arguments.input.state.is_none() || arguments.input.state_command.is_none(),
        "both a state and --state-command are named. Leave one out"
    );
    let mut page = Page::default();
    match &arguments.reached {
        Some(name) => arguments.write_route(&mut page, name)?,
        None if !arguments.inventory.is_empty() => {
            bail!("--inventory needs a host: muster explain HOST --inventory FILE")
        }
        None => {
            let explanation = arguments.explanation()?;
            match &arguments.host {
                Some(name) => explanation.scripts(&mut page, name)?,
                None => explanation.overview(&mut page),
            }
        }
    }
    Ok(page.print()?)
}

impl Arguments {
    fn explanation(&self) -> anyhow::Result<Explanation> {
        let state = self.input.origin()?.fetch()?;
        let (rules, ssh_configs) = (&self.remote.place, self.reading.ssh_configs());
        let manifest = self.input.compile(&state, rules, ssh_configs, None)?;
        let placements = self.remote.credentials.as_deref().map(|path| {
            crate::runtime::block_on(async {
                run::placements(&client::open(path)?, &manifest).await
            })
        });
        let parse = |json: &String| serde_json::from_str(json).unwrap_or_default();
        Ok(Explanation {
            attribute_sets: manifest.attribute_sets.iter().map(parse).collect(),
            placements: placements.transpose()?,
            redactor: Redactor::of(&manifest),
            manifest,
            settings: self.reading.agent_settings(),
            options: self.reading.run_options(&self.remote),
            brevity: Brevity {
                verbose: self.verbose,
            },
        })
    }

    fn write_route(&self, page: &mut Page, name: &str) -> anyhow::Result<()> {
        let settings = self.reading.agent_settings();
        let host_page = HostPage {
            name,
            settings: self.remote.credentials.is_none().then_some(&settings),
            mask: &str::to_owned,
        };
        if !self.inventory.is_empty() {
            let inventory = self
                .inventory_flags
                .open(&self.inventory, &self.inventory_flags.login(&self.reading))?;
            return self.write_from_inventory(page, &host_page, &inventory);
        }
        let origin = self.input.origin()?;
        let has_no_state = matches!(&origin.source, Source::File(path) if !path.exists());
        if has_no_state && self.input.state.is_none() {
            return self.write_from_ssh_config(page, &host_page);
        }

        let state = origin.fetch()?;
        let manifest =
            muster_baseline::compile(&state, &Selection::All, &[], SshConfigs::LOCAL, None)?
                .manifest;
        let steps = Vec::from_iter(manifest.steps().filter(|step| step.host_name() == name));
        if steps.is_empty() {
            bail!(
                "{name} is neither a file nor a host of the state. `muster explain --verbose` lists its hosts"
            );
        }
        if steps.iter().copied().any(hides_login) {
            page.line(PLAIN, format!("{name} is reached as {REDACTED}."));
            return Ok(());
        }
        let redactor = Redactor::of(&manifest);
        let host_page = HostPage {
            mask: &|text| redactor.mask(text).into_owned(),
            ..host_page
        };
        for itinerary in muster_baseline::itineraries(&state, name, self.reading.ssh_configs())? {
            host_page.write(page, &itinerary);
        }
        Ok(())
    }

    fn write_from_inventory(
        &self,
        page: &mut Page,
        host_page: &HostPage<'_>,
        inventory: &Inventory,
    ) -> anyhow::Result<()> {
        for warning in &inventory.warnings {
            terminal::warning(warning);
        }
        let name = host_page.name;
        let position = inventory.table.hosts.iter().position(|host| host == name);
        let position =
            position.with_context(|| format!("the inventory has no host named {name}. Use the name that it has there, not its address or group"))?;
        let resolver = openssh::Resolver::new(self.reading.ssh_configs());
        let block = inventory.ssh_block(position);
        host_page.write(page, &block.and_then(|it| it.itinerary(&resolver)));
        Ok(())
    }

    fn write_from_ssh_config(
        &self,
        page: &mut Page,
        host_page: &HostPage<'_>,
    ) -> anyhow::Result<()> {
        let name = host_page.name;
        let block = self.inventory_flags.block_of(name);
        let resolver = openssh::Resolver::new(self.reading.ssh_configs());
        // Any word is a host to ssh, a state's mistyped name too.
        ensure!(
            resolver.required_config(&block.openssh).is_some(),
            "{name} is no file, and there is no state here. For a host, name its state or its inventory: \
             muster explain STATE {name}, or muster explain {name} --inventory FILE"
        );
        page.line(
            DIM,
            "No state or inventory is named, so this follows ssh_config alone.",
        );
        host_page.write(page, &block.itinerary(&resolver));
        Ok(())
    }
}

impl Explanation {
    fn route(&self, job: &Job) -> String {
        if is_secret(job) {
            return REDACTED.into();
        }
        host::masked_route(login(job), &|text| self.redactor.mask(text).into_owned())
    }
}

fn login(job: &Job) -> &Login {
    job.login.as_ref().expect("compiled jobs have a login")
}

fn is_secret(job: &Job) -> bool {
    job.steps.iter().any(hides_login)
}

fn hides_login(step: &Step) -> bool {
    Sensitivity::of(step).hides("ssh")
}
