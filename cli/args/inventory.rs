//! How an inventory is read.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use muster_baseline::{AnsibleConfig, Defaults, Inventory, LoginFlags};
use muster_proto::HostGroups;
use muster_state::{BaselineBlock, openssh};

use super::Reading;

#[derive(Args)]
#[command(next_help_heading = "Inventory")]
pub(crate) struct InventoryFlags {
    /// Log in as this user where neither the inventory nor ssh_config names one [default: your own name]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,

    /// Read as root, through sudo, where the inventory does not set ansible_become
    #[arg(long = "become")]
    sudo: bool,

    /// A file with the sudo password; a baseline names it, and does not hold it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    become_password_file: Option<String>,

    /// A file with a password of Ansible Vault, or a program that prints one; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    vault_password_file: Vec<PathBuf>,

    /// Do without the vaulted group_vars and host_vars that no password opens
    #[arg(long)]
    skip_vaulted: bool,
}

impl InventoryFlags {
    /// A baseline gets what the flags say, so that a later check needs none.
    pub(crate) fn login(&self, reading: &Reading) -> LoginFlags {
        let settings = reading.agent_settings();
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        LoginFlags {
            user: self.user.clone(),
            sudo: self.sudo,
            become_password_file: self.become_password_file.clone(),
            identity: settings.identities.first().map(text),
            known_hosts: settings.known_hosts.as_ref().map(text),
        }
    }

    pub(crate) fn open(&self, paths: &[PathBuf], login: &LoginFlags) -> anyhow::Result<Inventory> {
        let defaults = Defaults {
            user: login.user.clone(),
            key: login.identity.clone(),
            known_hosts: login.known_hosts.clone(),
            sudo: login.sudo,
            sudo_password_file: login.become_password_file.clone(),
            vault_password_files: self.vault_password_file.clone(),
            skips_vaulted: self.skip_vaulted,
            ansible: AnsibleConfig::discover()?,
            detached: None,
        };
        Inventory::open(paths, defaults)
    }

    /// For a host that only the command line names.
    pub(crate) fn block_of(&self, destination: &str) -> BaselineBlock {
        BaselineBlock {
            openssh: openssh::Invocation {
                destination: destination.to_owned(),
                destination_origin: "the command line".into(),
                default_user: self.user.clone().or_else(openssh::own_name),
                ..openssh::Invocation::default()
            },
            sudo: self.sudo,
            become_password_file: self.become_password_file.clone(),
        }
    }

    /// The files that these flags name, which no output may replace.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let mut files = self.vault_password_file.clone();
        files.extend(self.become_password_file.iter().map(PathBuf::from));
        files
    }
}

/// The hosts that a check must cover.
#[derive(Args)]
pub(crate) struct Expected {
    /// Fail for each host of this inventory that the baseline lacks; repeatable
    #[arg(long, short, value_name = "FILE", help_heading = "Selection", value_hint = ValueHint::AnyPath)]
    pub inventory: Vec<PathBuf>,
}

impl Expected {
    /// Only names and groups count, so vaulted variables need no password.
    pub(crate) fn hosts(&self) -> anyhow::Result<Option<HostGroups>> {
        if self.inventory.is_empty() {
            return Ok(None);
        }
        let defaults = Defaults {
            skips_vaulted: true,
            ansible: AnsibleConfig::discover()?,
            ..Defaults::default()
        };
        Ok(Some(Inventory::open(&self.inventory, defaults)?.table))
    }
}
