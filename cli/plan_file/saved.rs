//! A plan as its file holds it, and the reasons for which it may no longer be applied.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp};
use muster_drift::{HostAllowance, Outcome, Tolerance};
use muster_files as files;
use muster_proto::{JobResult, Manifest, Step, StepResult, Verdict};
use muster_state::{Cipher, Environment, Selection, Source, StateFile};
use prost::Message;

use crate::plan_file::container::{self, DAMAGED, Pieces};
use crate::plan_file::graph::{self, Graph};
use crate::plan_file::{Change, Desired, Refresh, Snapshot, wire};

pub(crate) struct SavedPlan {
    pub muster_version: String,
    /// The prior state, and where it is kept.
    pub state: StateFile,
    pub source: Source,
    /// The key of the plan's file: the state's own, or one from the passphrase.
    pub cipher: Option<Cipher>,
    /// The flags that made the plan partial; empty if it covers every step.
    pub selection: String,
    pub started: Timestamp,
    pub finished: Timestamp,
    pub is_refreshed: bool,
    pub excuses_unsupported: bool,
    pub manifest: Manifest,
    pub(crate) results: Vec<JobResult>,
    pub(crate) graph: Graph,
    pub configuration: Option<Snapshot>,
    /// What the configuration would change, in the order of an apply; none if none was given.
    pub changes: Option<Vec<Change>>,
    /// How many stored steps the configuration's plan says nothing of, as a targeted one does.
    pub unplanned: usize,
    /// The steps that a false `only_if` keeps from changing their hosts.
    pub held_back: Vec<String>,
}

impl SavedPlan {
    /// A plan that has read nothing yet.
    pub(crate) fn new(
        state: StateFile,
        source: &Source,
        selection: &Selection,
        manifest: Manifest,
    ) -> anyhow::Result<Self> {
        let now = Timestamp::now();
        Ok(Self {
            muster_version: env!("CARGO_PKG_VERSION").into(),
            cipher: state.cipher().cloned(),
            graph: graph::of_state(&state.instances()?),
            state,
            source: source.lasting(),
            selection: selection.to_string(),
            started: now,
            finished: now,
            is_refreshed: false,
            excuses_unsupported: false,
            manifest,
            results: Vec::new(),
            configuration: None,
            changes: None,
            unplanned: 0,
            held_back: Vec::new(),
        })
    }

    /// Takes results in any order. Of two for one job, the first counts.
    pub(crate) fn record(&mut self, mut results: Vec<JobResult>) {
        // Which result brought a text is a matter of timing.
        let contents = results
            .iter_mut()
            .flat_map(|result| std::mem::take(&mut result.contents))
            .collect();
        results.sort_by_key(|result| result.job);
        results.dedup_by_key(|result| result.job);
        if let Some(first) = results.first_mut() {
            first.contents = contents;
        }
        self.results = results;
        self.is_refreshed = true;
        self.finished = Timestamp::now();
    }

    pub(crate) fn has_desired_changes(&self) -> bool {
        self.changes.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// In a plan, any number of hosts may be silent.
    pub(crate) fn tolerance(&self) -> Tolerance {
        Tolerance {
            unreachable: Some(HostAllowance::Percent(100.0)),
            unsupported: self.excuses_unsupported,
            milder_than: None,
        }
    }

    /// Works out what `desired` would change after what was read. `folder` has its configuration.
    pub(crate) fn compare(
        &mut self,
        desired: Desired,
        selection: &Selection,
        folder: &Path,
    ) -> anyhow::Result<()> {
        for (resource, dependencies) in desired.graph() {
            self.graph.entry(resource).or_default().extend(dependencies);
        }
        self.unplanned = desired.unplanned;
        let mut changes = desired.changes(&Refresh::of(self)?, selection, &self.graph, folder);
        let held_back = changes.iter().filter(|change| change.is_held_back);
        self.held_back = held_back.map(|it| it.name.address.clone()).collect();
        changes.retain(Change::does_something);
        self.changes = Some(changes);
        Ok(())
    }

    pub(crate) fn answers(&self) -> impl Iterator<Item = (&Step, &StepResult)> {
        let hosts = self
            .results
            .iter()
            .filter_map(|result| Some((self.manifest.jobs.get(result.job as usize)?, result)));
        hosts.flat_map(|(host, result)| {
            host.steps
                .iter()
                .zip(result.answers(host.steps.len()).unwrap_or_default())
        })
    }

    /// Each kind of step that was read, with the revision of its reader.
    pub(crate) fn readers(&self) -> BTreeSet<(&str, u32)> {
        let read = self.answers().filter(|(_, answer)| {
            answer.verdict() != Verdict::Unread || !answer.changes.is_empty()
        });
        read.map(|(step, answer)| (step.kind.as_str(), answer.reader))
            .collect()
    }

    /// Refuses reads that other readers made, or that are older than `--max-age`.
    pub(crate) fn check_reads(&self, max_age_seconds: Option<u32>) -> anyhow::Result<()> {
        self.check_readers(|kind| muster_drift::kinds::of(kind).reader_revision)?;
        match max_age_seconds {
            Some(seconds) => {
                self.check_age(SignedDuration::from_secs(seconds.into()), Timestamp::now())
            }
            None => Ok(()),
        }
    }

    fn check_readers(&self, revision: fn(&str) -> u32) -> anyhow::Result<()> {
        match self
            .readers()
            .into_iter()
            .find(|&(kind, used)| used != revision(kind))
        {
            Some((kind, used)) => bail!(
                "its {kind} steps were read by reader version {used}, and this muster has {}. Plan again, with agents of this release",
                revision(kind)
            ),
            None => Ok(()),
        }
    }

    fn check_age(&self, most: SignedDuration, now: Timestamp) -> anyhow::Result<()> {
        let age = now.duration_since(self.started);
        if age > most {
            let age = SignedDuration::from_secs(age.as_secs_f64().ceil() as i64);
            bail!("it is {age:#} old, and --max-age is {most:#}. Plan again");
        }
        Ok(())
    }

    /// `folder` is where the configuration is now, if it has moved.
    pub(crate) fn check_configuration(&self, folder: Option<&Path>) -> anyhow::Result<()> {
        let snapshot = match (&self.configuration, folder) {
            (None, None) => return Ok(()),
            (None, Some(_)) => {
                bail!(
                    "it holds no configuration to compare --config-dir with. Plan again with that flag"
                )
            }
            (Some(snapshot), _) => snapshot,
        };
        let differences =
            snapshot.differences(&Snapshot::take(folder.unwrap_or(&snapshot.folder))?);
        if !differences.is_empty() {
            let (shown, more) = differences.split_at(differences.len().min(5));
            let more = if more.is_empty() {
                String::new()
            } else {
                format!(" and {} more", more.len())
            };
            bail!(
                "the configuration has changed since it was made: {}{more}. Plan again",
                shown.join(", ")
            );
        }
        Ok(())
    }

    /// Refuses a state that is not the one that `refresh` was made from.
    pub(crate) fn check_state(
        &self,
        refresh: &Refresh<'_>,
        current: &StateFile,
    ) -> anyhow::Result<()> {
        let then = self.state.identity()?;
        let now = current.identity()?;
        if then.lineage != now.lineage {
            bail!(
                "it is for another state: its lineage is {}, and the state's is {}. Name the right one with --state",
                then.lineage,
                now.lineage
            );
        }
        if then.serial != now.serial {
            bail!(
                "it is stale: the state has moved from serial {} to {}. Plan again",
                then.serial,
                now.serial
            );
        }
        if current.has_text_of(&self.state) {
            return Ok(());
        }
        for instance in current.instances()? {
            let address = instance.address();
            if refresh
                .outcomes
                .of_step(address)
                .is_some_and(Outcome::has_drift)
                && refresh.instance(address).map(|it| it.stored()) != Some(instance.stored())
            {
                bail!(
                    "it is stale: {address} was edited in the state, although the serial is the same. Plan again"
                );
            }
        }
        Ok(())
    }

    pub(crate) fn to_bytes(&self) -> anyhow::Result<Pieces<'_>> {
        let dependencies = |resources: &BTreeSet<String>| wire::Dependencies {
            resources: resources.iter().cloned().collect(),
        };
        let changes = self
            .changes
            .as_ref()
            .map(|changes| changes.iter().map(serde_json::to_string).collect());
        let record = wire::Record {
            muster_version: self.muster_version.clone(),
            source: serde_json::to_string(&self.source)?,
            selection: self.selection.clone(),
            started_ms: self.started.as_millisecond(),
            finished_ms: self.finished.as_millisecond(),
            is_refreshed: self.is_refreshed,
            excuses_unsupported: self.excuses_unsupported,
            manifest: None,
            results: Vec::new(),
            graph: self
                .graph
                .iter()
                .map(|(resource, needs)| (resource.clone(), dependencies(needs)))
                .collect(),
            configuration: self.configuration.clone().map(|it| wire::Snapshot {
                folder: it.folder.to_string_lossy().into(),
                files: it.files,
            }),
            changes: Option::<Result<_, _>>::transpose(changes)?.map(|changes| wire::Changes {
                changes,
                unplanned: self.unplanned as u64,
                held_back: self.held_back.clone(),
            }),
        };
        // Messages that follow each other decode as one, so the large fields need not be copied whole.
        let manifest = self.manifest.parts().map(|part| wire::Record {
            manifest: Some(part),
            ..Default::default()
        });
        let results = self.results.chunks(100).map(|some| wire::Record {
            results: some.into(),
            ..Default::default()
        });
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        let mut length = 0;
        for part in [record].into_iter().chain(manifest).chain(results) {
            let encoded = part.encode_to_vec();
            length += encoded.len();
            encoder.write_all(&encoded)?;
        }
        container::check_size(length)?;
        let mut delimiter = Vec::new();
        prost::encode_length_delimiter(length, &mut delimiter)?;
        let body = vec![
            zstd::bulk::compress(&delimiter, 1)?.into(),
            encoder.finish()?.into(),
            self.state.compressed(),
        ];
        container::pack(body, self.cipher.as_ref())
    }

    pub(crate) fn open(path: &Path, environment: &Environment) -> anyhow::Result<Self> {
        let bytes = files::read(path, container::MAX_BYTES);
        let plan = bytes
            .map_err(anyhow::Error::from)
            .and_then(|bytes| Self::from_bytes(&bytes, environment));
        plan.with_context(|| format!("the plan {} cannot be read", path.display()))
    }

    fn from_bytes(bytes: &[u8], environment: &Environment) -> anyhow::Result<Self> {
        let (frames, cipher) = container::unpack(bytes, environment)?;
        let mut body = zstd::Decoder::new(&*frames)?;
        let record = read_record(&mut body)?;
        let unplanned = record
            .changes
            .as_ref()
            .map_or(0, |changes| changes.unplanned as usize);
        let held_back = record
            .changes
            .iter()
            .flat_map(|it| it.held_back.clone())
            .collect();
        let changes = record.changes.map(|it| {
            it.changes
                .iter()
                .map(|json| serde_json::from_str(json))
                .collect()
        });
        Ok(Self {
            muster_version: record.muster_version,
            state: StateFile::read("the plan's state", body)?,
            source: serde_json::from_str(&record.source).context(DAMAGED)?,
            cipher,
            selection: record.selection,
            started: Timestamp::from_millisecond(record.started_ms).context(DAMAGED)?,
            finished: Timestamp::from_millisecond(record.finished_ms).context(DAMAGED)?,
            is_refreshed: record.is_refreshed,
            excuses_unsupported: record.excuses_unsupported,
            unplanned,
            held_back,
            manifest: record.manifest.unwrap_or_default(),
            results: record.results,
            graph: record
                .graph
                .into_iter()
                .map(|(resource, it)| (resource, it.resources.into_iter().collect()))
                .collect(),
            configuration: record.configuration.map(|it| Snapshot {
                folder: it.folder.into(),
                files: it.files,
            }),
            changes: Option::<Result<_, _>>::transpose(changes).context(DAMAGED)?,
        })
    }
}

/// It starts with its length.
fn read_record(body: &mut impl Read) -> anyhow::Result<wire::Record> {
    const MAX_DELIMITER_BYTES: usize = 10;
    let mut delimiter = Vec::new();
    let length = loop {
        let mut byte = [0];
        body.read_exact(&mut byte).context(DAMAGED)?;
        delimiter.extend(byte);
        match prost::decode_length_delimiter(delimiter.as_slice()) {
            Err(_) if delimiter.len() < MAX_DELIMITER_BYTES => {}
            length => break length.context(DAMAGED)? as u64,
        }
    };
    if length > container::MAX_BYTES {
        return Err(files::too_large(container::MAX_BYTES).into());
    }
    let encoded = files::read_at_most(body.take(length), length)?;
    let mut record = wire::Record::decode(encoded.as_slice()).context(DAMAGED)?;
    record.manifest.get_or_insert_default().compact();
    Ok(record)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(order: [u32; 3]) -> SavedPlan {
        let instance = |port: u32| json!({"index_key": port, "attributes": {"ssh": {"host": "localhost", "user": "u", "port": port}}});
        let state = json!({"version": 4, "serial": 1, "resources": [
            {"mode": "managed", "type": "conn3x_file", "name": "a", "instances": [instance(1), instance(2), instance(3)]}]});
        let state = StateFile::read("state", state.to_string().as_bytes()).unwrap();
        let manifest = muster_state::compile(
            &state,
            &Selection::All,
            &[],
            muster_state::SshConfigs::LOCAL,
        )
        .unwrap()
        .manifest;
        let mut plan =
            SavedPlan::new(state, &Source::StandardInput, &Selection::All, manifest).unwrap();
        let steps = |host| {
            vec![StepResult {
                reader: host / 2,
                ..Verdict::Unchanged.into()
            }]
        };
        plan.record(
            order
                .map(|host| JobResult {
                    job: host,
                    steps: steps(host),
                    ..JobResult::default()
                })
                .into(),
        );
        (plan.started, plan.finished) = Default::default();
        plan
    }

    #[test]
    fn the_file_is_the_same_in_any_order_of_arrival_and_after_reading_it() {
        let bytes = plan([0, 1, 2]).to_bytes().unwrap().concat();
        assert_eq!(plan([2, 0, 1]).to_bytes().unwrap().concat(), bytes);
        assert_eq!(
            SavedPlan::from_bytes(&bytes, &Environment::default())
                .unwrap()
                .to_bytes()
                .unwrap()
                .concat(),
            bytes
        );
    }

    #[test]
    fn one_agent_with_another_reader_is_enough_to_refuse() {
        assert!(plan([0, 1, 1]).check_readers(|_| 0).is_ok());
        let error = plan([0, 1, 2])
            .check_readers(|_| 0)
            .unwrap_err()
            .to_string();
        assert!(
            error
                .contains("conn3x_file steps were read by reader version 1, and this muster has 0"),
            "{error}"
        );
    }
}
