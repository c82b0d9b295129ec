//! Gathers steps into a manifest's jobs.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet, HashTable};
use muster_drift::SubjectFilter;
use muster_proto::{
    ArcStr, Job, Manifest, SettledStep, Shape, Shapes, Step, StepResult, Unread, Verdict, ZoneRule,
};
use rayon::prelude::*;

use super::blocks::{SshBlock, SshBlocks};
use super::body::{AttributeSets, Body};
use super::hosts::Host;
use super::secret_files::SecretFiles;
use crate::outline::object::{IndexKey, Traits};
use crate::route::Route;
use crate::{Instance, Rule};

/// Kinds that rightly have no `ssh` block.
const HOSTLESS_KINDS: [&str; 1] = ["conn3x_test_container"];
/// Bounds the memory that parsed steps take while they wait.
const STEPS_AT_ONCE: usize = 4096;

/// A step that the selection covers, unless its subject is left out.
pub(super) struct Selected<'a> {
    pub instance: &'a Instance<'a>,
    pub host: &'a Host<'a>,
    pub rule: Option<&'a Rule>,
}

pub(super) struct Builder<'a> {
    manifest: Manifest,
    sets: AttributeSets,
    blocks: SshBlocks,
    secret_files: SecretFiles,
    subjects: Option<&'a SubjectFilter>,
    waiting: Vec<Selected<'a>>,
    /// Positions in the manifest, by login and zone: two zones may each have a host with the very same login.
    jobs: HashTable<usize>,
    hasher: DefaultHashBuilder,
    /// By the number of an `ssh` block, the job of the last step that had it.
    last_jobs: Vec<Option<usize>>,
    /// Those of the resource at hand, by the traits that its like objects share.
    bodies: HashMap<*const Traits, Result<Body, Unread>>,
    resource_at_hand: &'a str,
    shapes: Shapes,
    host_names: HashSet<ArcStr>,
}

enum Handling {
    Job(usize),
    Skipped,
    Unselected,
}

fn zone(rule: &Option<ZoneRule>) -> Option<&str> {
    rule.as_ref().map(|rule| rule.zone.as_str())
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        blocks: SshBlocks,
        secret_files: SecretFiles,
        subjects: Option<&'a SubjectFilter>,
    ) -> Self {
        Self {
            manifest: Manifest::default(),
            sets: AttributeSets::default(),
            blocks,
            secret_files,
            subjects,
            waiting: Vec::new(),
            jobs: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            last_jobs: Vec::new(),
            bodies: HashMap::new(),
            resource_at_hand: "",
            shapes: Shapes::default(),
            host_names: HashSet::new(),
        }
    }

    /// The order of the steps is kept.
    pub(super) fn push(&mut self, selected: Selected<'a>) {
        self.waiting.push(selected);
        if self.waiting.len() == STEPS_AT_ONCE {
            self.add_waiting();
        }
    }

    pub(super) fn finish(mut self) -> Manifest {
        self.add_waiting();
        for job in &mut self.manifest.jobs {
            job.steps.shrink_to_fit();
        }
        Manifest {
            attribute_sets: self.sets.0.into_iter().collect(),
            ..self.manifest
        }
    }

    /// Only the first of like objects is parsed, and those on all cores.
    fn add_waiting(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        let resource = waiting.first().map_or("", |it| it.instance.resource());
        if std::mem::replace(&mut self.resource_at_hand, resource) != resource {
            self.bodies = HashMap::new();
        }
        let mut seen = HashSet::new();
        let is_new = |it: &&Selected<'_>| {
            !self.bodies.contains_key(&it.traits()) && seen.insert(it.traits())
        };
        let unparsed = Vec::from_iter(waiting.iter().filter(is_new));
        let (secret_files, keeps_stored) = (&self.secret_files, self.subjects.is_some());
        let bodies: Vec<_> = unparsed
            .par_iter()
            .map(|it| Body::of(it.instance, secret_files, keeps_stored))
            .collect();
        self.bodies
            .extend(unparsed.into_iter().map(Selected::traits).zip(bodies));
        for selected in &waiting {
            self.add(selected);
        }
    }

    fn add(&mut self, selected: &Selected<'_>) {
        let mut step = self.step(selected);
        let handling = self.describe(&mut step, selected);
        self.shapes.share(&mut step);
        let result = match handling {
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

    fn step(&mut self, Selected { instance, host, .. }: &Selected<'_>) -> Step {
        let (name, _) = host.name_and_item();
        let name = match &instance.object.key {
            IndexKey::Text(key) if key == name => key,
            _ => self.host_names.get_or_insert_with(name, |name| name.into()),
        };
        let shape = Shape {
            resource: instance.resource().to_owned(),
            kind: instance.resource.kind.clone(),
            ..host.shape()
        };
        Step::new(instance.object.address.clone(), name.clone(), shape)
    }

    /// Completes `step` from its stored object.
    fn describe(&mut self, step: &mut Step, selected: &Selected<'_>) -> Result<Handling, Unread> {
        let Selected {
            instance,
            host,
            rule,
        } = selected;
        if let IndexKey::Malformed(_) = instance.object.key {
            return Err(Unread::malformed(
                "`index_key` is neither a string nor a whole number",
            ));
        }
        let block = self.blocks.of(instance);
        let body = self
            .bodies
            .get_mut(&selected.traits())
            .expect("it has just been parsed");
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
        step.attributes = body.place_in(&mut self.sets);
        Ok(Handling::Job(self.job(
            &block,
            route,
            rule.map(Rule::zone_rule),
        )))
    }

    fn job(&mut self, block: &SshBlock, route: &Route, zone_rule: Option<ZoneRule>) -> usize {
        let jobs = &mut self.manifest.jobs;
        if self.last_jobs.len() <= block.number {
            self.last_jobs.resize(block.number + 1, None);
        }
        if let Some(job) = self.last_jobs[block.number]
            && zone(&jobs[job].zone_rule) == zone(&zone_rule)
        {
            return job;
        }
        let login = Some(&route.login);
        let is_it = |&job: &usize| {
            jobs[job].login.as_ref() == login && zone(&jobs[job].zone_rule) == zone(&zone_rule)
        };
        let hash_of = |&job: &usize| self.hasher.hash_one(jobs[job].login.as_ref());
        let job = *self
            .jobs
            .entry(self.hasher.hash_one(login), is_it, hash_of)
            .or_insert(jobs.len())
            .get();
        if job == jobs.len() {
            jobs.push(Job {
                login: login.cloned(),
                zone_rule,
                ..Job::default()
            });
        }
        jobs[job].window_ms = jobs[job].window_ms.max(route.window.as_millis() as u32);
        self.last_jobs[block.number] = Some(job);
        job
    }
}

impl Selected<'_> {
    fn traits(&self) -> *const Traits {
        Arc::as_ptr(&self.instance.object.traits)
    }
}
