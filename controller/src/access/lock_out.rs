//! The leader replaces the cluster key and the authority that a revoked controller knows.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Context;
use muster_link::random_bytes;
use muster_proto::{Role, RotateRequest};

use super::authority;
use crate::store::vault::Vault;
use crate::store::{Store, envelope, raft};
use crate::wire::command::Change;
use crate::wire::{LockOut, NewKey};

const INTERVAL: Duration = Duration::from_millis(100);

pub(crate) async fn lead(store: &Store, certificate_lifetime_seconds: u32) -> Infallible {
    loop {
        tokio::time::sleep(INTERVAL).await;
        catch_up(store).await;
        if may_forget_exposed(store, certificate_lifetime_seconds) {
            // If it fails, it is still due at the next turn.
            _ = store
                .commit(Change::FinishRotation(RotateRequest::default()))
                .await;
        }
    }
}

/// Locks out revoked controllers once all have left the group. Until then one of them may be the
/// leader, who makes the key.
pub(crate) async fn catch_up(store: &Store) {
    let revoked = Vec::from_iter(store.ledger.get().to_lock_out().map(|member| member.id));
    let is_in_group = |&id: &u64| {
        store
            .raft
            .as_ref()
            .is_some_and(|raft| raft.id() == id || raft::is_in_group(raft, id))
    };
    if revoked.is_empty() || revoked.iter().any(is_in_group) {
        return;
    }
    match replace_keys(store).await {
        Ok(()) => tracing::warn!(
            "replaced the cluster key and the authority. Earlier backups no longer fit the members, and later ones need the new key: run `muster backup --out FILE --key-out FILE`"
        ),
        Err(error) => tracing::warn!("the cluster key is not replaced yet: {error:#}"),
    }
}

async fn replace_keys(store: &Store) -> anyhow::Result<()> {
    let (controllers, earlier) = {
        let ledger = store.ledger.get();
        let controllers = Vec::from_iter(ledger.members_in(Role::Controller).cloned());
        (controllers, ledger.records.authorities.clone())
    };
    let own_id = store.raft.as_ref().map(|raft| raft.id());
    anyhow::ensure!(
        controllers.iter().any(|it| Some(it.id) == own_id),
        "this controller has been revoked"
    );

    let key = random_bytes();
    let mut new_key = NewKey::default();
    for controller in controllers {
        let envelope = envelope::wrap(&store.vault, key, &controller.public_key)
            .with_context(|| format!("it cannot be sealed for {}", controller.name))?;
        new_key.envelopes.insert(controller.id, envelope);
    }
    let next = Vault::new(key);
    next.learn(&store.vault.keys());
    let lock_out = LockOut {
        key: Some(new_key),
        authority: Some(authority::create(&next, &earlier)?),
    };
    store.commit(Change::LockOut(lock_out)).await?;
    Ok(())
}

/// That a member has renewed does not show that it kept the result: CI starts each time from a
/// stored copy of its file. So an exposed authority stays until its certificates have expired.
fn may_forget_exposed(store: &Store, certificate_lifetime_seconds: u32) -> bool {
    let ledger = store.ledger.get();
    let lifetime_ms = i64::from(certificate_lifetime_seconds) * 1000;
    let latest = ledger.records.authorities.get(1);
    latest.is_some_and(|it| it.exposed_ms + lifetime_ms < store.clock.now_ms())
        && !ledger.is_rotating()
}
