//! How an inventory is read.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use muster_baseline::{AnsibleConfig, Defaults, Inventory};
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
    pub(crate) fn open(&self, paths: &[PathBuf], reading: &Reading) -> anyhow::Result<Inventory> {
        let settings = reading.agent_settings();
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let defaults = Defaults {
            user: self.user.clone(),
            key: settings.identities.first().map(text),
            known_hosts: settings.known_hosts.as_ref().map(text),
            sudo: self.sudo,
            sudo_password_file: self.become_password_file.clone(),
            vault_password_files: self.vault_password_file.clone(),
            skips_vaulted: self.skip_vaulted,
            ansible: AnsibleConfig::discover()?,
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
