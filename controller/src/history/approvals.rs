//! Host keys that a member has vouched for, where the agents' known_hosts has none or another.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use muster_drift::words::{shorten, some_of};
use muster_proto::{History, Job, KeyApproval};

const MAX_NAME_BYTES: usize = 255;
const MAX_AT_ONCE: usize = 10_000;

fn is_fingerprint(text: &str) -> bool {
    let digest = text
        .strip_prefix("SHA256:")
        .map(|it| BASE64_STANDARD_NO_PAD.decode(it));
    matches!(digest, Some(Ok(bytes)) if bytes.len() == 32)
}

/// `keys` has a fingerprint for each host, or an empty text to withdraw one. Gives the warnings.
pub(crate) fn approve(
    history: &mut History,
    keys: &BTreeMap<String, String>,
    now_ms: i64,
) -> Result<Vec<String>, String> {
    if !(1..=MAX_AT_ONCE).contains(&keys.len()) {
        return Err(format!("approve 1 to {MAX_AT_ONCE} keys at a time"));
    }
    let mut strangers = Vec::new();
    for (name, fingerprint) in keys {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(format!(
                "{:?} cannot be the name of a host",
                shorten(name, 64)
            ));
        }
        if fingerprint.is_empty() {
            let withdrawn = history.approved_keys.remove(name);
            withdrawn.ok_or_else(|| format!("{name} has no approved key"))?;
            continue;
        }
        if !is_fingerprint(fingerprint) {
            return Err(format!(
                "that of {name} is no fingerprint. Give it as `ssh-keygen -l` prints it, starting with SHA256:"
            ));
        }
        let host = history.host(name);
        match host.map(|it| it.refused_key()?.host_key.as_ref()) {
            Some(Some(shown)) if shown != fingerprint => {
                return Err(format!(
                    "{name} showed the key {shown}, and not {fingerprint}. Nothing was approved. A host has a key of each type, so compare that of the type which `muster project history` names"
                ));
            }
            Some(_) => {}
            None => strangers.push(name),
        }
        let approval = KeyApproval {
            fingerprint: fingerprint.clone(),
            time_ms: now_ms,
        };
        history.approved_keys.insert(name.clone(), approval);
    }
    let warning = format!(
        "Not in the project yet, and approved for when they come: {}.",
        some_of(&strangers, 5)
    );
    Ok(Vec::from_iter((!strangers.is_empty()).then_some(warning)))
}

/// Tells the job's agent of its host's approved key. The agent's policy decides whether that counts.
pub(crate) fn attach(history: &History, job: &mut Job) {
    // Hosts that share a login share a job, and a server.
    let approval = job
        .steps
        .iter()
        .find_map(|step| history.approved_keys.get(step.host_name()));
    if let Some(target) = job.login.as_mut().and_then(|login| login.target.as_mut()) {
        target.approved_host_key = approval.map(|it| it.fingerprint.clone());
    }
}
