//! Which hosts a recheck can leave out: those whose last verdict still stands for the steps that they have now.

use std::collections::{HashMap, HashSet};

use muster_drift::{HostId, HostPattern};
use muster_link::sha256;
use muster_proto::{History, HostVerdict, Job, PackedManifest, Step};
use prost::Message;

/// For each host, a digest of its steps with all that they store and how they reach it.
pub(super) struct StepDigests(HashMap<Box<str>, u128>);

impl StepDigests {
    pub(super) fn of(manifest: &PackedManifest) -> Self {
        let sets = Vec::from_iter(
            manifest
                .rest
                .attribute_sets
                .iter()
                .map(|json| sha256(json.as_bytes())),
        );
        let mut digests = HashMap::new();
        let mut add = |step: &Step, parts: &[&[u8]]| {
            let digest = sha256(&[step.address.as_bytes(), &parts.concat()].concat());
            let sum: &mut u128 = digests.entry(HostId::of(step).0.into()).or_default();
            // A sum is the same in any order.
            *sum = sum.wrapping_add(u128::from_be_bytes(
                *digest.first_chunk().expect("a digest is longer"),
            ));
        };
        for Job { login, steps, .. } in manifest.jobs() {
            let login = login
                .as_ref()
                .map(Message::encode_to_vec)
                .unwrap_or_default();
            for step in &steps {
                let set = sets
                    .get(step.attributes as usize)
                    .map_or(&[][..], |digest| digest);
                add(
                    step,
                    &[
                        &login,
                        set,
                        step.patch.as_bytes(),
                        &[step.sudo.is_some().into()],
                    ],
                );
            }
        }
        for settled in &manifest.rest.settled {
            if let (Some(step), Some(result)) = (&settled.step, &settled.result) {
                add(step, &[&result.encode_to_vec()]);
            }
        }
        Self(digests)
    }

    pub(super) fn of_host(&self, id: HostId<'_>) -> Vec<u8> {
        self.0
            .get(id.0)
            .map(|sum| sum.to_be_bytes().to_vec())
            .unwrap_or_default()
    }
}

/// Leaves the hosts that have drift or unread steps, or whose steps are not those that were last read.
pub(crate) fn narrow(manifest: &mut PackedManifest, history: &History) {
    // Without its peers, a forged file would pass for a part of an upgrade.
    if super::evidence::needs_peers(history) {
        return;
    }
    let digests = StepDigests::of(manifest);
    let standing = history.hosts.iter().filter(|host| {
        matches!(
            host.verdict(),
            HostVerdict::Clean | HostVerdict::Waived | HostVerdict::Skipped
        ) && host.steps_digest == digests.of_host(HostId(host.key()))
    });
    let standing = HashSet::<&str>::from_iter(standing.map(|host| host.key()));
    retain_steps(manifest, |step| !standing.contains(HostId::of(step).0));
}

/// Leaves the hosts that `limit` chooses.
pub(crate) fn narrow_to(manifest: &mut PackedManifest, limit: &HostPattern) {
    let limit = limit.within(manifest.rest.groups.as_ref());
    retain_steps(manifest, |step| limit.matches(step.host_name()));
}

fn retain_steps(manifest: &mut PackedManifest, is_wanted: impl Fn(&Step) -> bool + Copy) {
    manifest.retain_jobs(|job| {
        job.steps.retain(is_wanted);
        !job.steps.is_empty()
    });
    manifest
        .rest
        .settled
        .retain(|settled| settled.step.as_ref().is_some_and(is_wanted));
}
