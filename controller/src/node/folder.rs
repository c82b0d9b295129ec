//! A controller's data folder: founding a cluster in it, joining one, and opening it again.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use muster_files::{ensure_writable, lock_folder, write_private};
use muster_link::{Application, Credentials, Token, random_bytes};
use muster_proto::{Enrolled, Role};
use rcgen::{KeyPair, PublicKeyData};

use super::key_file::KeyFile;
use super::{Settings, Start};
use crate::access::authority;
use crate::store::envelope::Recipient;
use crate::store::ledger::Ledger;
use crate::store::migrate::{self, FORMAT};
use crate::store::raft::backup;
use crate::store::raft::database::Database;
use crate::store::vault::Vault;
use crate::wire::Member;

/// Written last, so that a folder with it is whole.
const FORMAT_FILE: &str = "format";
/// It is there while a folder is filled, so that what a signal or a full disk left half done is done again.
const UNFINISHED_FILE: &str = "unfinished";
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
    key_file: KeyFile,
}

type Contents = (Database, Vault, Credentials);

impl Folder {
    /// `address` is where the others reach this controller.
    pub(super) async fn open(settings: &Settings, address: &str) -> anyhow::Result<Self> {
        let lock = lock_folder(&settings.data_dir)?;
        let opener = Opener {
            settings,
            address,
            key_file: KeyFile::of(settings),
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
        _ = std::fs::remove_file(opener.path(UNFINISHED_FILE));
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
        if self.path(UNFINISHED_FILE).exists() {
            for name in [DATABASE_FILE, CREDENTIALS_FILE, ADMIN_FILE] {
                _ = std::fs::remove_file(self.path(name));
            }
        }
        if let Some(name) = [DATABASE_FILE, CREDENTIALS_FILE, ADMIN_FILE, "agent.json"]
            .iter()
            .find(|it| self.path(it).exists())
        {
            bail!("{folder} holds {name} but is no controller's data folder. Use an empty folder");
        }
        write_private(&self.path(UNFINISHED_FILE), b"")?;
        Ok(match &self.settings.start {
            Start::Recover => bail!(
                "{folder} holds nothing to recover. Name a surviving controller's data folder"
            ),
            Start::Join(token) => self.join(token).await?,
            Start::Restore(path) => {
                let vault = self.key_file.load()?;
                let mut ledger = backup::read(&vault, path)?;
                ledger.suspend_members();
                self.found(vault, ledger, None)?
            }
            Start::Plain => {
                let vault = if self.key_file.exists() {
                    self.key_file.load()?
                } else {
                    Vault::new(random_bytes())
                };
                let mut ledger = Ledger::default();
                ledger
                    .records
                    .authorities
                    .push(authority::create(&vault, &[])?);
                self.found(vault, ledger, None)?
            }
        })
    }

    async fn join(&self, token: &Token) -> anyhow::Result<Contents> {
        let application = Application {
            roles: &[Role::Controller],
            name: self.settings.name.as_deref(),
            default_name: "controller",
            address: self.address,
            more_addresses: &[],
        };
        // A token works once, so find out first whether there is room for its result.
        let database = self.create_database()?;
        ensure_writable(&self.path(CREDENTIALS_FILE))?;
        let (credentials, keys) = muster_link::enrol(token, application).await?;
        let vault = Vault::of(keys.as_chunks().0).context("the leader sent no cluster key")?;
        self.key_file.keep(&vault)?;
        credentials.save(&self.path(CREDENTIALS_FILE))?;
        Ok((database, vault, credentials))
    }

    fn create_database(&self) -> anyhow::Result<Database> {
        Database::create(&self.path(DATABASE_FILE)).with_context(|| self.cannot_write_database())
    }

    fn cannot_write_database(&self) -> String {
        format!("{} cannot be written", self.path(DATABASE_FILE).display())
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

        let vault = self.key_file.load()?;
        let mut credentials = Credentials::load(&self.path(CREDENTIALS_FILE))?;
        let database = Database::open(&self.path(DATABASE_FILE))?;
        let mut ledger = database.replay().with_context(|| {
            format!(
                "the database in {folder} failed. If the disk is full, make room and start again"
            )
        })?;
        Recipient::new(&vault, &credentials).follow(&ledger.records);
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
            if matches!(self.settings.start, Start::Recover) {
                ledger.suspend_members();
            } else if let Some(own) = ledger.records.members.get_mut(&credentials.id) {
                // It only moves, so its keys stay in the same hands.
                own.is_locked_out = true;
            }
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
    /// come back with another history, and the leader then locks them out.
    fn found(
        &self,
        vault: Vault,
        mut ledger: Ledger,
        database: Option<Database>,
    ) -> anyhow::Result<Contents> {
        if let Some(signer) = ledger.records.authorities.first() {
            vault.seal_like(&signer.sealed_key);
        }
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

        self.key_file.keep(&vault)?;
        let database = database.map_or_else(|| self.create_database(), Ok)?;
        database
            .start_group(own.id, self.address, &ledger)
            .with_context(|| self.cannot_write_database())?;
        own.save(&self.path(CREDENTIALS_FILE))?;
        admin.save(&self.path(ADMIN_FILE))?;
        tracing::info!(admin = %self.path(ADMIN_FILE).display(), "founded a group of one");
        if ledger.members().any(|member| member.is_waiting) {
            tracing::warn!("agents and users wait until that admin runs `muster readmit`");
        }
        Ok((database, vault, own))
    }
}
