//! Runs for tests, made up without hosts.

use muster_proto::{Change, Job, JobResult, Manifest, Shape, Step, StepResult, Verdict};
use serde_json::{Value, json};

use crate::{Outcomes, contents};

#[derive(Default)]
pub(crate) struct Run {
    pub manifest: Manifest,
    pub results: Vec<JobResult>,
}

impl Run {
    /// Adds a step, with its answer as an agent would send it.
    pub(crate) fn add(
        &mut self,
        host: &str,
        kind: &str,
        stored: Value,
        mut answer: StepResult,
    ) -> &mut Step {
        let index = self.manifest.jobs.len() as u32;
        let step = Step {
            address: format!("{kind}.site__a[{host:?}]").into(),
            host: host.into(),
            attributes: index,
            shape: Shape {
                resource: format!("{kind}.site__a"),
                kind: kind.into(),
                ..Shape::default()
            }
            .into(),
        };
        let mut result = JobResult {
            job: index,
            ..JobResult::default()
        };
        result
            .contents
            .extend(contents::extract(&step, &mut answer));
        result.steps.push(answer);
        self.results.push(result);
        self.manifest.attribute_sets.push(stored.to_string());
        self.manifest.jobs.push(Job {
            steps: vec![step],
            ..Job::default()
        });
        &mut self.manifest.jobs[index as usize].steps[0]
    }

    pub(crate) fn edit(&mut self, host: &str, before: &str, after: &str) -> &mut Step {
        let stored = json!({"path": "/etc/a", "content": before, "sha256": hash(before)});
        self.add(
            host,
            "conn3x_file",
            stored,
            changed(json!({"content": after, "sha256": hash(after)})),
        )
    }

    pub(crate) fn outcomes(&self) -> Outcomes<'_> {
        Outcomes::assemble(&self.manifest, &self.results)
    }
}

pub(crate) fn changed(values: Value) -> StepResult {
    let change = |(name, value): (&String, &Value)| Change {
        attribute: name.clone(),
        after: Some(value.to_string()),
        is_patch: false,
    };
    StepResult {
        changes: values.as_object().unwrap().iter().map(change).collect(),
        ..Verdict::Changed.into()
    }
}

pub(crate) fn hash(text: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
}

/// An element of a glob.
pub(crate) fn file(mode: &str, content: &str) -> Value {
    json!({"type": "file", "mode": mode, "owner": "root", "group": "root", "sha256": hash(content), "content": content})
}
