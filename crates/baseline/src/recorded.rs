//! A file as it was recorded, for someone who wants to put it back.

use anyhow::{Context, bail, ensure};
use muster_drift::{Sensitivity, SubjectPattern};
use muster_proto::RecordedFile;
use muster_state::{Selection, SshConfigs, StateFile};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::format::is_baseline;
use crate::model::Baseline;

/// From a state of either sort.
pub fn recorded_file(
    file: &StateFile,
    host: &str,
    subject: &str,
    shows_sensitive: bool,
) -> anyhow::Result<RecordedFile> {
    if is_baseline(file) {
        return Baseline::open(file)?.recorded_file(host, subject);
    }
    let subject = exact(subject)?;
    let manifest =
        muster_state::compile(file, &Selection::All, &[], SshConfigs::Only(None))?.manifest;
    let steps = Vec::from_iter(manifest.steps().filter(|step| step.host_name() == host));
    ensure!(
        !steps.is_empty(),
        "it has no host {host}. `muster explain` lists them"
    );
    let instances = file.instances()?;
    for step in steps.into_iter().filter(|step| step.kind == "conn3x_file") {
        let position = instances.binary_search_by_key(&step.address.as_str(), |it| it.address());
        let stored = Value::from(
            instances[position.expect("it was compiled from there")]
                .stored()
                .attributes,
        );
        if stored["path"].as_str() == subject.strip_prefix("file:") {
            ensure!(
                shows_sensitive || !Sensitivity::of(step).hides("content"),
                "the content of {subject} is sensitive. --show-sensitive prints it"
            );
            return file_of(&subject, &stored, "Conn3x did not store it");
        }
    }
    bail!("no file step of {host} has {subject}. `muster find` lists what it has")
}

/// The times of the first and the last entry of a baseline's log.
pub fn times_recorded(file: &StateFile) -> Option<(String, String)> {
    let log = Baseline::open(file).ok()?.log;
    Some((log.first()?.time.clone(), log.last()?.time.clone()))
}

impl Baseline {
    pub fn recorded_file(&self, host: &str, subject: &str) -> anyhow::Result<RecordedFile> {
        let subject = exact(subject)?;
        let (class, name) = subject.split_once(':').unwrap_or_default();
        let found = self.hosts.iter().find(|it| it.name == host);
        let found =
            found.with_context(|| format!("it has no host {host}. `muster find` lists them"))?;
        let records = found
            .records
            .iter()
            .filter(|it| it.entry.list.class() == class);
        let elements = records
            .map(|it| it.elements.get(name))
            .filter(Value::is_object);
        // Several entries may hold it, and not all with its content.
        let element = elements.max_by_key(|it| it["content"].is_string());
        let element = element.with_context(|| {
            format!("{subject} is not recorded for {host}: it was absent, or is not watched")
        })?;
        let why_not =
            "a baseline keeps that of small text files with `content = true` in the watch file";
        file_of(&subject, &element, why_not)
    }
}

/// A subject stands for itself, whatever characters it has.
fn exact(subject: &str) -> anyhow::Result<String> {
    let pattern: SubjectPattern = format!("={}", subject.trim_start_matches('='))
        .parse()
        .map_err(anyhow::Error::msg)?;
    Ok(pattern.exact().unwrap_or_default().to_owned())
}

fn file_of(subject: &str, fields: &Value, why_not: &str) -> anyhow::Result<RecordedFile> {
    let content = fields["content"].as_str();
    let content =
        content.with_context(|| format!("the content of {subject} is not kept: {why_not}"))?;
    let hash = hex::encode(digest(&SHA256, content.as_bytes()));
    ensure!(
        fields["sha256"]
            .as_str()
            .is_none_or(|recorded| recorded == hash),
        "the content that is kept of {subject} does not have the recorded hash, so it is not the file's"
    );
    let facts = ["mode", "owner", "group"].into_iter();
    let facts = facts.filter_map(|name| Some(format!("{name} {}", fields[name].as_str()?)));
    Ok(RecordedFile {
        content: content.to_owned(),
        description: Vec::from_iter(facts).join(", "),
    })
}
