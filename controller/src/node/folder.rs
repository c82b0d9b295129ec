//! A controller's data folder: founding a cluster in it, joining one, and opening it again.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use muster_files::{lock_folder, write_private};
use muster_link::{Application, Credentials, Token, random_bytes};
use muster_proto::{Enrolled, Role};
use rcgen::{KeyPair, PublicKeyData};

use super::{Settings, Start};
use crate::access::authority;
use crate::store::ledger::Ledger;
use crate::store::migrate::{self, FORMAT};
use crate::store::raft::backup;
use crate::store::raft::database::Database;
use crate::store::vault::Vault;
use crate::wire::Member;

/// Written last, so that a folder with it is whole.
const FORMAT_FILE: &str = "format";
const FORMAT_PREFIX: &str = "muster-controller ";
const DATABASE_FILE: &str = "ledger.redb";
const CREDENTIALS_FILE: &str = "controller.json";
const ADMIN_FILE: &str = "admin.json";

/// Agents and users may remember runs and members that a backup or a lagging survivor never had.
const ID_GAP: u64 = 100_000;

pub(super) struct Folder {
    pub database: Database,
    pub vault: Vault,
    pub credentials: Credentials,
    pub credentials_path: PathBuf,
    _lock: File,
}

struct Opener<'a> {
    settings: &'a Settings,
    address: &'a str,
    key_path: PathBuf,
}

type Contents = (Database, Vault, Credentials);

impl Folder {
    /// `address` is where the others reach this controller.
    pub(super) async fn open(settings: &Settings, address: &str) -> anyhow::Result<Self> {
        let lock = lock_folder(&settings.data_dir)?;
        let key_path = settings
            .cluster_key
            .clone()
            .unwrap_or_else(|| settings.data_dir.join("cluster.key"));
        let opener = Opener {
            settings,
            address,
            key_path,
        };
        let (database, vault, credentials) = if opener.path(FORMAT_FILE).exists() {
            opener.reopen()?
        } else {
            opener.fill().await?
        };
        let format = format!("{FORMAT_PREFIX}{FORMAT}\n");
        if !std::fs::read(opener.path(FORMAT_FILE)).is_ok_and(|found| found == format.as_bytes()) {
            write_private(&opener.path(FORMAT_FILE), format.as_bytes())?;
        }
        Ok(Self {
            database,
            vault,
            credentials,
            credentials_path: opener.path(CREDENTIALS_FILE),
            _lock: lock,
        })
    }
}

impl Opener<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.settings.data_dir.join(name)
    }

    async fn fill(&self) -> anyhow::Result<Contents> {
        let folder = self.settings.data_dir.display();
        if let Some(name) = [DATABASE_FILE, CREDENTIALS_FILE, ADMIN_FILE, "agent.json"]
            .iter()
            .find(|it| self.path(it).exists())
        {
            bail!("{folder} holds {name} but is no controller's data folder. Use an empty folder");
        }
        Ok(match &self.settings.start {
            Start::Recover => bail!(
                "{folder} holds nothing to recover. Name a surviving controller's data folder"
            ),
            Start::Join(token) => self.join(token).await?,
            Start::Restore(path) => {
                self.found(Vault::load(&self.key_path)?, backup::read(path)?, None)?
            }
            Start::Plain => {
                let vault = if self.key_path.exists() {
                    Vault::load(&self.key_path)?
                } else {
                    Vault::new(random_bytes())
                };
                let mut ledger = Ledger::default();
                ledger
                    .records
                    .authorities
                    .push(authority::create(&vault, None)?);
                self.found(vault, ledger, None)?
            }
        })
    }

    fn keep_key(&self, vault: &Vault) -> anyhow::Result<()> {
        if !self.key_path.exists() {
            return vault.save(&self.key_path);
        }
        ensure!(
            Vault::load(&self.key_path)?.key() == vault.key(),
            "{} holds another cluster's key",
            self.key_path.display()
        );
        Ok(())
    }

    async fn join(&self, token: &Token) -> anyhow::Result<Contents> {
        let application = Application {
            roles: &[Role::Controller],
            name: self.settings.name.as_deref(),
            default_name: "controller",
            address: self.address,
            more_addresses: &[],
        };
        let (credentials, key) = muster_link::enrol(token, application).await?;
        let vault = Vault::new(
            key.try_into()
                .ok()
                .context("the leader sent no cluster key")?,
        );
        self.keep_key(&vault)?;
        credentials.save(&self.path(CREDENTIALS_FILE))?;
        Ok((
            Database::create(&self.path(DATABASE_FILE))?,
            vault,
            credentials,
        ))
    }

    fn reopen(&self) -> anyhow::Result<Contents> {
        let folder = self.settings.data_dir.display();
        let format = std::fs::read_to_string(self.path(FORMAT_FILE))
            .with_context(|| format!("{folder} cannot be read"))?;
        let format = format.trim();
        ensure!(
            format
                .strip_prefix(FORMAT_PREFIX)
                .is_some_and(migrate::is_readable),
            "{folder} has the format {format:?}, and this muster reads \"{FORMAT_PREFIX}{FORMAT}\". Run a newer muster"
        );
        ensure!(
            !matches!(self.settings.start, Start::Restore(_)),
            "{folder} is in use already. Restore into an empty folder"
        );

        let vault = Vault::load(&self.key_path)?;
        let mut credentials = Credentials::load(&self.path(CREDENTIALS_FILE))?;
        let database = Database::open(&self.path(DATABASE_FILE))?;
        let ledger = database.replay()?;
        let own = ledger.records.members.get(&credentials.id).cloned();
        let has_moved = own.as_ref().is_some_and(|own| own.address != self.address);
        let is_alone = ledger
            .members_in(Role::Controller)
            .map(|member| member.id)
            .eq([credentials.id]);
        if matches!(self.settings.start, Start::Recover) || (has_moved && is_alone) {
            ensure!(
                own.is_some(),
                "{folder} never caught up with its cluster. Recover from another controller's folder"
            );
            return self.found(vault, ledger, Some(database));
        }
        if let Some(own) = own {
            ensure!(
                !has_moved,
                "this controller is enrolled at {}, not {}. To move it, replace it",
                own.address,
                self.address
            );
            // This also proves the cluster key. And after a long stop there may be no leader to renew from.
            let certificates = authority::certify(
                &vault,
                &ledger,
                &own,
                self.settings.certificate_lifetime_seconds,
            )?;
            if credentials
                .certificate()
                .is_none_or(|certificate| certificate.is_due_for_renewal())
            {
                credentials.certificates = certificates;
            }
        }
        Ok((database, vault, credentials))
    }

    /// Starts a group of one from `ledger`. Its earlier controllers are revoked, so that none can
    /// come back with another history.
    fn found(
        &self,
        vault: Vault,
        mut ledger: Ledger,
        database: Option<Database>,
    ) -> anyhow::Result<Contents> {
        let records = &mut ledger.records;
        if !records.members.is_empty() {
            records.last_member += ID_GAP;
            records.last_run += ID_GAP;
            records.last_check += ID_GAP;
        }
        for member in records.members.values_mut() {
            if member.role() == Role::Controller {
                member.revoked = true;
            }
        }

        let mut enrol = |name: &str, role: Role, address: &str| {
            let key = KeyPair::generate()?;
            let name = ledger.free_name(name);

            let id = ledger.add_member(Member {
                name: name.clone(),
                role: role.into(),
                public_key: key.subject_public_key_info(),
                address: address.to_owned(),
                ..Member::default()
            });
            let lifetime = self.settings.certificate_lifetime_seconds;
            let certificates = Some(authority::certify(
                &vault,
                &ledger,
                &ledger.records.members[&id],
                lifetime,
            )?);
            let enrolled = Enrolled {
                id,
                name,
                role: role.into(),
                certificates,
                ..Enrolled::default()
            };
            anyhow::Ok(Credentials::new(
                enrolled,
                &key,
                vec![self.address.to_owned()],
            ))
        };
        let own = enrol(
            self.settings.name.as_deref().unwrap_or("controller"),
            Role::Controller,
            self.address,
        )?;
        let admin = enrol("admin", Role::Admin, "")?;

        self.keep_key(&vault)?;
        let database = database.map_or_else(|| Database::create(&self.path(DATABASE_FILE)), Ok)?;
        database.start_group(own.id, self.address, &ledger)?;
        own.save(&self.path(CREDENTIALS_FILE))?;
        admin.save(&self.path(ADMIN_FILE))?;
        tracing::info!(admin = %self.path(ADMIN_FILE).display(), "founded a group of one");
        Ok((database, vault, own))
    }
}
