//! Gathers steps into a manifest's jobs.

use std::collections::HashMap;

use muster_drift::SubjectFilter;
use muster_proto::{
    Job, Login, Manifest, SettledStep, Step, StepResult, Unread, Verdict, ZoneRule,
};
use rayon::prelude::*;

use super::blocks::{SshBlock, SshBlocks};
use super::body::{Body, fingerprint};
use super::hosts::Host;
use super::secret_files::SecretFiles;
use crate::route::Route;
use crate::{Instance, Rule};

/// Kinds that rightly have no `ssh` block.
const HOSTLESS_KINDS: [&str; 1] = ["conn3x_test_container"];
/// Bounds the memory that parsed steps take while they wait.
const STEPS_AT_ONCE: usize = 4096;

/// A step that the selection covers, unless its subject is left out.
pub(super) struct Selected<'a, 'b> {
    pub instance: &'b Instance<'a>,
    pub host: &'b Host<'a>,
    pub rule: Option<&'b Rule>,
}

pub(super) struct Builder<'a> {
    manifest: Manifest,
    blocks: SshBlocks<'a>,
    secret_files: SecretFiles,
    subjects: Option<&'a SubjectFilter>,
    /// Two zones may each have a host with the very same login.
    jobs: HashMap<(Login, Option<String>), usize>,
    /// By the number of an `ssh` block, the job of the last step that had it.
    last_jobs: Vec<Option<usize>>,
    bodies: HashMap<Vec<u8>, Result<Body, Unread>>,
}

enum Handling {
    Job(usize),
    Skipped,
    Unselected,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        blocks: SshBlocks<'a>,
        secret_files: SecretFiles,
        subjects: Option<&'a SubjectFilter>,
    ) -> Self {
        Self {
            manifest: Manifest::default(),
            blocks,
            secret_files,
            subjects,
            jobs: HashMap::new(),
            last_jobs: Vec::new(),
            bodies: HashMap::new(),
        }
    }

    /// Parsing is most of the work, and is done on all cores. The order of the steps is kept.
    pub(super) fn build(mut self, steps: &[Selected<'a, '_>]) -> Manifest {
        for chunk in steps.chunks(STEPS_AT_ONCE) {
            let parsed: Vec<_> = chunk
                .par_iter()
                .map(|it| (it.step(), fingerprint(it.instance)))
                .collect();
            for (selected, (step, fingerprint)) in chunk.iter().zip(parsed) {
                self.add(step, selected, fingerprint);
            }
        }
        self.manifest
    }

    fn add(
        &mut self,
        mut step: Step,
        selected: &Selected<'a, '_>,
        fingerprint: Result<Vec<u8>, Unread>,
    ) {
        let result = match fingerprint.and_then(|it| self.describe(&mut step, selected, it)) {
            Ok(Handling::Job(job)) => return self.manifest.jobs[job].steps.push(step),
            Ok(Handling::Unselected) => return,
            Ok(Handling::Skipped) => StepResult::from(Verdict::Skipped),
            Err(unread) => unread.into(),
        };
        self.manifest.settled.push(SettledStep {
            step: Some(step),
            result: Some(result),
        });
    }

    /// Completes `step` from its stored object.
    fn describe(
        &mut self,
        step: &mut Step,
        selected: &Selected<'a, '_>,
        fingerprint: Vec<u8>,
    ) -> Result<Handling, Unread> {
        let Selected {
            instance,
            host,
            rule,
        } = selected;
        let block = self.blocks.of(instance);
        let parse = || Body::of(instance, &self.secret_files, self.subjects.is_some());
        let body = self.bodies.entry(fingerprint).or_insert_with(parse);
        let mut body = body.as_mut().map_err(|unread| unread.clone())?;
        if body
            .secret_files
            .iter()
            .any(|path| self.secret_files.is_secret(path, host, &block))
        {
            body = body.with_secret_content(&step.kind);
        }

        step.sensitive.clone_from(&body.sensitive);
        if let Some((subjects, stored)) = self.subjects.zip(body.stored.as_ref())
            && !subjects.selects(step, stored)
        {
            return Ok(Handling::Unselected);
        }
        if body.is_skipped {
            return Ok(Handling::Skipped);
        }
        step.out_of_sync = body.out_of_sync.to_owned();
        let route = match &block.route {
            Some(route) => route.as_ref().map_err(Clone::clone)?,
            None if HOSTLESS_KINDS.contains(&step.kind.as_str()) => {
                return Err(Unread::no_reader(&step.kind));
            }
            None => return Err(Unread::malformed("it has no `ssh` block")),
        };
        step.sudo.clone_from(&route.sudo);
        step.attributes = body.place_in(&mut self.manifest.attribute_sets);
        Ok(Handling::Job(self.job(
            &block,
            route,
            rule.map(Rule::zone_rule),
        )))
    }

    fn job(&mut self, block: &SshBlock, route: &Route, zone_rule: Option<ZoneRule>) -> usize {
        let zone = |rule: &Option<ZoneRule>| rule.as_ref().map(|rule| rule.zone.clone());
        let jobs = &mut self.manifest.jobs;
        if self.last_jobs.len() <= block.number {
            self.last_jobs.resize(block.number + 1, None);
        }
        if let Some(job) = self.last_jobs[block.number]
            && zone(&jobs[job].zone_rule) == zone(&zone_rule)
        {
            return job;
        }
        let job = *self
            .jobs
            .entry((route.login.clone(), zone(&zone_rule)))
            .or_insert_with(|| {
                jobs.push(Job {
                    login: Some(route.login.clone()),
                    zone_rule,
                    ..Job::default()
                });
                jobs.len() - 1
            });
        jobs[job].window_ms = jobs[job].window_ms.max(route.window.as_millis() as u32);
        self.last_jobs[block.number] = Some(job);
        job
    }
}

impl Selected<'_, '_> {
    fn step(&self) -> Step {
        Step {
            address: self.instance.address().to_owned(),
            resource: self.instance.resource().to_owned(),
            kind: self.instance.resource.kind.clone(),
            ..self.host.step()
        }
    }
}
