//! Gathers steps into a manifest's hosts.

use std::collections::HashMap;

use muster_drift::{REDACTED, Sensitivity};
use muster_proto::{
    Job, Login, Manifest, SettledStep, Step, StepResult, Unread, Verdict, ZoneRule,
};
use rayon::prelude::*;
use serde_json::Value;

use super::SshConfigs;
use super::body::{AttributeSet, Body, Fingerprint};
use crate::route::{Route, Routes};
use crate::{Instance, Rule, baseline};

/// Kinds that rightly have no `ssh` block.
const HOSTLESS_KINDS: [&str; 1] = ["conn3x_test_container"];
/// Bounds the memory that parsed steps take while they wait.
const STEPS_AT_ONCE: usize = 4096;

#[derive(Default)]
pub(super) struct Builder<'a> {
    manifest: Manifest,
    routes: Routes,
    /// By the text of the block.
    blocks: HashMap<&'a str, SshBlock>,
    /// Two zones may each have a host with the very same login.
    hosts: HashMap<(Login, Option<String>), usize>,
    bodies: HashMap<Vec<u8>, Result<Body, Unread>>,
}

struct SshBlock {
    address: String,
    /// None if it is no object.
    route: Option<Result<Route, Unread>>,
    /// The zone and the host of the last step that had it.
    last_host: Option<(Option<String>, usize)>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(ssh_configs: SshConfigs<'_>) -> Self {
        Self {
            routes: Routes::new(ssh_configs),
            ..Self::default()
        }
    }

    /// Parsing is most of the work, and is done on all cores. The order of the steps is kept.
    pub(super) fn build(mut self, steps: &[(&Instance<'a>, Option<&Rule>)]) -> Manifest {
        for chunk in steps.chunks(STEPS_AT_ONCE) {
            let fingerprints: Vec<_> = chunk
                .par_iter()
                .map(|(instance, _)| Fingerprint::of(instance))
                .collect();
            for (&(instance, rule), fingerprint) in chunk.iter().zip(fingerprints) {
                self.add(instance, fingerprint, rule.map(Rule::zone_rule));
            }
        }
        self.manifest
    }

    fn add(
        &mut self,
        instance: &Instance<'a>,
        fingerprint: Result<Fingerprint<'a>, Unread>,
        zone_rule: Option<ZoneRule>,
    ) {
        let host_key = instance.candidate().host_key;
        let (host, item) = host_key
            .map(|key| key.split_once('/').unwrap_or((key, "")))
            .unwrap_or_default();
        let mut step = Step {
            address: instance.address().to_owned(),
            resource: instance.resource().to_owned(),
            kind: instance.resource.kind.clone(),
            host: host.to_owned(),
            in_inventory: host_key.is_some(),
            item: item.to_owned(),
            ..Step::default()
        };
        let result = match self.describe(&mut step, instance, fingerprint, zone_rule) {
            Ok(Some(host)) => return self.manifest.jobs[host].steps.push(step),
            Ok(None) => StepResult::from(Verdict::Skipped),
            Err(unread) => unread.into(),
        };
        self.manifest.settled.push(SettledStep {
            step: Some(step),
            result: Some(result),
        });
    }

    /// Completes `step` from its stored object, and returns its host. A skipped step has none.
    fn describe(
        &mut self,
        step: &mut Step,
        instance: &Instance<'a>,
        fingerprint: Result<Fingerprint<'a>, Unread>,
        zone_rule: Option<ZoneRule>,
    ) -> Result<Option<usize>, Unread> {
        let Fingerprint { ssh, body } = fingerprint?;
        let body = self
            .bodies
            .entry(body)
            .or_insert_with(|| Body::of(instance));
        let body = body.as_mut().map_err(|unread| unread.clone())?;
        let block = self.blocks.entry(ssh).or_insert_with_key(|json| {
            let block: Value = json.parse().unwrap_or_default();
            let address = block["host"].as_str().unwrap_or_default().to_owned();
            SshBlock {
                address,
                route: block.as_object().map(|block| self.routes.resolve(block)),
                last_host: None,
            }
        });

        step.sensitive.clone_from(&body.sensitive);
        if !step.in_inventory {
            step.host = if Sensitivity::of(step).hides("ssh") {
                REDACTED
            } else {
                &block.address
            }
            .to_owned();
        }
        if body.is_skipped {
            return Ok(None);
        }
        // A baseline has no settings to disagree with.
        if !baseline::holds(instance.resource()) {
            step.out_of_sync = body.out_of_sync.to_owned();
        }
        let route = match &block.route {
            Some(route) => route.as_ref().map_err(Clone::clone)?,
            None if HOSTLESS_KINDS.contains(&step.kind.as_str()) => {
                return Err(Unread::no_reader(&step.kind));
            }
            None => return Err(Unread::malformed("it has no `ssh` block")),
        };
        step.sudo.clone_from(&route.sudo);
        step.attributes = match &mut body.attributes {
            AttributeSet::InManifest(index) => *index,
            AttributeSet::Unused(json) => {
                self.manifest.attribute_sets.push(std::mem::take(json));
                self.manifest.attribute_sets.len() as u32 - 1
            }
        };
        body.attributes = AttributeSet::InManifest(step.attributes);

        let (zone, hosts) = (
            zone_rule.as_ref().map(|zone_rule| zone_rule.zone.clone()),
            &mut self.manifest.jobs,
        );
        if let Some((_, host)) = block
            .last_host
            .as_ref()
            .filter(|(last_zone, _)| *last_zone == zone)
        {
            return Ok(Some(*host));
        }
        let host = *self
            .hosts
            .entry((route.login.clone(), zone.clone()))
            .or_insert_with(|| {
                hosts.push(Job {
                    login: Some(route.login.clone()),
                    zone_rule,
                    ..Job::default()
                });
                hosts.len() - 1
            });
        hosts[host].window_ms = hosts[host].window_ms.max(route.window.as_millis() as u32);
        block.last_host = Some((zone, host));
        Ok(Some(host))
    }
}
