//! Starting a run, for a user or for a project's check.

use muster_proto::{Job, MAX_MESSAGE_BYTES, Manifest, PackedManifest};
use prost::Message;

use super::dispatcher::sets_of;
use super::placement::Zones;
use crate::store::{self, Store, spawn_blocking};
use crate::wire::Run;

const MAX_JUMP_HOSTS: usize = 16;

/// A job that could not be sent to an agent is named by its host.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the host {0:?} refers to attributes that the manifest lacks")]
    MissingAttributes(String),
    #[error("the host {0:?} has more than 128 MiB of steps")]
    TooLarge(String),
    #[error("the host {0:?} has no address, or too many jump hosts")]
    NoRoute(String),
    #[error("only a project's host keys can be approved")]
    ClaimedApproval,
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// Checks `manifest`, completes the summary of `run` from it, and commits both.
pub(crate) async fn start_run(
    store: &Store,
    manifest: impl Into<PackedManifest> + Send + 'static,
    mut run: Run,
) -> Result<u64, Error> {
    let zones = Zones::of(&store.ledger.get(), run.reach.as_ref());
    let (manifest, run) = spawn_blocking(move || {
        let manifest: PackedManifest = manifest.into();
        let summary = run.summary.get_or_insert_default();
        summary.hosts = manifest.job_count() as u32;
        for job in manifest.jobs() {
            check(&manifest.rest, &job)?;
            if run.check == 0 && claims_approval(&job) {
                return Err(Error::ClaimedApproval);
            }
            let zone = zones.place(&job).map_or("", |placed| placed.zone);
            *summary.zones.entry(zone.to_owned()).or_default() += 1;
        }
        Ok::<_, Error>((manifest, run))
    })
    .await??;
    Ok(store.commit_run(manifest, run).await?)
}

fn claims_approval(job: &Job) -> bool {
    let mut servers = job
        .login
        .iter()
        .flat_map(|it| it.jump_hosts.iter().chain(&it.target));
    servers.any(|server| server.approved_host_key.is_some())
}

fn check(manifest: &Manifest, job: &Job) -> Result<(), Error> {
    let host = || job.steps.first().map_or("", |step| &step.host).to_owned();
    let sizes = sets_of(job).map(|set| Some(manifest.attribute_sets.get(set as usize)?.len() + 16));
    let Some(bytes) = sizes.sum::<Option<usize>>() else {
        return Err(Error::MissingAttributes(host()));
    };
    if bytes + job.encoded_len() > MAX_MESSAGE_BYTES / 2 {
        return Err(Error::TooLarge(host()));
    }
    match &job.login {
        Some(login) if login.target.is_some() && login.jump_hosts.len() <= MAX_JUMP_HOSTS => Ok(()),
        _ => Err(Error::NoRoute(host())),
    }
}
