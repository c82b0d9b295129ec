//! Which hosts there are, their groups, and how to log in to each.

mod ansible;
mod config;
mod connection;
mod document;
mod ini;
mod pattern;
mod source;
mod template;
mod tree;
mod variable_files;
mod variables;
mod vault;
mod yaml;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use muster_proto::{HostGroups, Reason, Unread};
use muster_state::{BaselineBlock, SshConfigs, openssh};

use ansible::Ansible;
pub use config::AnsibleConfig;
use connection::Connection;
pub use connection::{Defaults, Detached};
pub use source::InventorySource;
use template::Fleet;
use variable_files::VariableFiles;
use vault::Vault;

pub struct Inventory {
    fleet: Arc<Fleet>,
    defaults: Defaults,
    own_name: Option<String>,
    /// It runs no `Match exec`.
    resolver: openssh::Resolver,
    pub table: HostGroups,
    pub warnings: Vec<String>,
}

impl Inventory {
    /// Each path is a file, a folder of them, or `-` for standard input. A later one wins.
    pub fn open(paths: &[PathBuf], defaults: Defaults) -> anyhow::Result<Self> {
        let sources = Vec::from_iter(paths.iter().cloned().map(InventorySource::Path));
        let inventory = Self::of_sources(&sources, defaults)?;
        if inventory.table.hosts.is_empty() {
            let skipped = String::from_iter(inventory.warnings.first().map(|it| format!(". {it}")));
            let skipped = skipped.trim_end_matches('.');
            bail!("{}: it names no hosts{skipped}", unusable(&sources));
        }
        Ok(inventory)
    }

    /// The same, but it may have no hosts.
    pub fn of_sources(sources: &[InventorySource], defaults: Defaults) -> anyhow::Result<Self> {
        let configured = defaults.ansible.vault_password_files();
        let detached = defaults.detached.as_ref();
        let mut vault = Vault::new(&defaults.vault_password_files, &configured)?;
        if let Some(password) = detached.and_then(|it| it.vault_password.as_ref()) {
            vault.learn(password.trim().as_bytes());
        }
        let mut ansible = Ansible::new();
        let mut folders = Vec::new();
        for source in sources {
            let folder = source::read(&mut ansible, source, &vault);
            folders.extend(folder.with_context(|| unusable(std::slice::from_ref(source)))?);
        }
        ansible.adopt_orphans();
        let table = ansible.table();
        let mut files = VariableFiles {
            folders,
            vault: &vault,
            skips_vaulted: defaults.skips_vaulted,
            warnings: std::mem::take(&mut ansible.warnings),
            miscased: ansible.miscased_variables().cloned().collect(),
        };
        let hosts = ansible
            .resolve(&mut files)
            .with_context(|| unusable(sources))?;
        let mut warnings = files.warnings;
        warnings.extend(files.miscased.iter().map(|name| {
            format!("{name} has no effect: as in Ansible, connection variables are in lower case.")
        }));
        let environment = detached.map(|it| it.environment.clone());
        let ssh_configs = detached.map_or(SshConfigs::LOCAL, |it| {
            SshConfigs::Only(it.ssh_config.as_deref())
        });
        Ok(Self {
            fleet: Fleet::new(
                hosts,
                &table,
                vault,
                defaults.ansible.merges_maps(),
                environment,
            ),
            own_name: openssh::own_name().filter(|_| detached.is_none()),
            resolver: openssh::Resolver::new(ssh_configs),
            defaults,
            table,
            warnings,
        })
    }

    /// With their parents. `position` is that of a host in `table`.
    pub(crate) fn groups_of(&self, position: usize) -> &BTreeSet<String> {
        &self.fleet.hosts[position].groups
    }

    /// The `ssh` block of the host at `position` in `table`, or why it can have none.
    pub fn ssh_block(&self, position: usize) -> Result<BaselineBlock, Unread> {
        let connection = Connection {
            fleet: &self.fleet,
            position,
            defaults: &self.defaults,
        };
        let login = connection.login(self.own_name.as_ref())?;
        let mut block = login.block;
        if let Some(variable) = login.vaulted_command
            && !block.itinerary(&self.resolver)?.proxy_command.is_empty()
        {
            return Err(Unread::new(
                Reason::Unsupported,
                format!(
                    "{variable} has a proxy command with text from a vault, which a state would show."
                ),
                "Put that command in ssh_config, or in a script.",
            ));
        }
        if self.defaults.detached.is_none() {
            block.openssh.required_config = self.resolver.required_config(&block.openssh);
        }
        Ok(block)
    }
}

fn unusable(sources: &[InventorySource]) -> String {
    let names = Vec::from_iter(sources.iter().map(InventorySource::name));
    format!("the inventory {} cannot be used", names.join(", "))
}

#[cfg(test)]
mod tests;
