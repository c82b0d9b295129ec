//! A baseline as the text of a version 4 state, so that sources, locks and encryption serve it.
//!
//! The state has one resource, whose attributes are the baseline. A host's records are elements by the numbers of
//! their entries, and so shared like any others.

pub(crate) mod version1;

use std::collections::{BTreeMap, HashMap, hash_map};
use std::io::{self, Write};
use std::sync::Arc;

use muster_proto::{Attributes, HostGroup};
use muster_state::{Identity, StateError, StateFile};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use crate::entry::{CIRCUIT, Entry};
use crate::log::LogEntry;
use crate::model::{Baseline, Host, LoginFlags, Record};
use crate::objects::{Elements, Object, Store};

const VERSION: &str = "2";

#[derive(Deserialize)]
struct State<'a> {
    #[serde(borrow)]
    resources: (Resource<'a>,),
}

#[derive(Deserialize)]
struct Resource<'a> {
    #[serde(borrow)]
    instances: (Instance<'a>,),
}

#[derive(Deserialize)]
struct Instance<'a> {
    #[serde(borrow)]
    attributes: Root<'a>,
}

#[derive(Deserialize, Serialize)]
struct Root<'a> {
    login: LoginFlags,
    entries: Vec<Arc<Entry>>,
    #[serde(borrow)]
    hosts: Vec<StoredHost<'a>>,
    groups: Option<Vec<Group>>,
    log: Vec<LogEntry>,
    #[serde(borrow)]
    objects: BTreeMap<&'a str, &'a RawValue>,
}

#[derive(Deserialize, Serialize)]
struct StoredHost<'a> {
    name: String,
    #[serde(borrow)]
    ssh: Option<&'a RawValue>,
    has_gap: bool,
    records: Digests,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retired: Option<jiff::Timestamp>,
}

#[derive(Deserialize, Serialize)]
struct Group {
    name: String,
    hosts: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct StoredRecord {
    elements: Digests,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_absent: bool,
}

/// That of a base, and that of a patch if there is one.
type Digests = Vec<String>;

pub fn is_baseline(file: &StateFile) -> bool {
    file.outputs().is_ok_and(|it| it[CIRCUIT].is_object())
}

fn damaged(file: &StateFile, problem: impl std::fmt::Display) -> StateError {
    file.refusal(format!(
        "is a damaged baseline: {problem}. Restore it from a backup, or record it again"
    ))
}

impl Baseline {
    /// Reads any released format, and changes nothing.
    pub fn open(file: &StateFile) -> Result<Self, StateError> {
        let Identity { lineage, serial } = file.identity()?;
        let mut baseline = Self {
            lineage,
            serial,
            ..Self::empty()
        };
        match file.outputs()?[CIRCUIT]["value"]["format_version"].as_str() {
            _ if !is_baseline(file) => {
                return Err(file.refusal("is not a baseline. `muster baseline` records one"));
            }
            None | Some("1") => version1::read(file, &mut baseline)?,
            Some(VERSION) => {
                let state: State<'_> =
                    serde_json::from_str(file.text()).map_err(|error| damaged(file, error))?;
                let root = state.resources.0.instances.0.attributes;
                baseline
                    .read(root)
                    .map_err(|problem| damaged(file, problem))?;
            }
            Some(later) => {
                return Err(file.refusal(format!(
                    "is a baseline of format {later}, and this muster reads up to {VERSION}. Upgrade muster"
                )));
            }
        }
        if baseline.positions().len() != baseline.hosts.len() {
            return Err(damaged(file, "it has a host twice"));
        }
        Ok(baseline)
    }

    fn read(&mut self, root: Root<'_>) -> Result<(), String> {
        let load = |digest: &str| {
            let json = root
                .objects
                .get(digest)
                .ok_or_else(|| format!("it lacks the object {digest}"))?;
            let mut object = Object::of_json(json.get().to_owned());
            if object.digest != digest {
                // OpenTofu indents a state that it stores.
                object = Object::new(object.parse());
            }
            if object.digest != digest {
                return Err(format!("the object {digest} has been altered"));
            }
            Ok(Arc::new(object))
        };
        let mut loaded: HashMap<String, Arc<Object>> = HashMap::new();
        let mut shared = |digest: &String| match loaded.entry(digest.clone()) {
            hash_map::Entry::Occupied(known) => Ok::<_, String>(known.get().clone()),
            hash_map::Entry::Vacant(new) => Ok(new.insert(load(digest)?).clone()),
        };
        let no_object = "a record names no object";

        for entry in &root.entries {
            entry.scope()?;
        }
        for host in root.hosts {
            let mut records = Vec::new();
            // No other host has its patch, so that is not kept.
            let stored = Elements {
                base: shared(host.records.first().ok_or(no_object)?)?,
                own: host.records.get(1).map(|digest| load(digest)).transpose()?,
            };
            for (number, record) in stored.to_map() {
                let entry = number
                    .parse()
                    .ok()
                    .and_then(|number: usize| root.entries.get(number));
                let entry = entry
                    .ok_or_else(|| format!("it lacks the entry {number}"))?
                    .clone();
                let StoredRecord {
                    elements: digests,
                    unread,
                    was_absent,
                } = serde_json::from_value(record).map_err(|error| error.to_string())?;
                let elements = Elements {
                    base: shared(digests.first().ok_or(no_object)?)?,
                    own: digests.get(1).map(&mut shared).transpose()?,
                };
                self.store.prefer(entry.key(), &elements.base);
                records.push(Record {
                    entry,
                    elements,
                    unread,
                    was_absent,
                });
            }
            records.shrink_to_fit();
            let read = Host {
                name: host.name,
                ssh: host
                    .ssh
                    .map(|json| json.get().to_owned())
                    .unwrap_or_default(),
                has_gap: host.has_gap,
                records,
            };
            match host.retired {
                Some(time) => self.retired.push((time, read)),
                None => self.hosts.push(read),
            }
        }
        let group = |Group { name, hosts }| HostGroup { name, hosts };
        self.groups = root
            .groups
            .map(|groups| groups.into_iter().map(group).collect());
        self.login = root.login;
        self.log = root.log;
        Ok(())
    }

    /// The state that follows the one it was read from. Objects that nothing refers to any more are left out.
    pub fn to_text(&self) -> String {
        let mut text = Vec::new();
        self.write_text(&mut text).expect("writing to memory works");
        String::from_utf8(text).expect("JSON is text")
    }

    /// That of `to_text`.
    pub fn next_identity(&self) -> Identity {
        Identity {
            lineage: self.lineage.clone(),
            serial: self.next_serial(),
        }
    }

    /// Writes `to_text`, in many small pieces.
    pub fn write_text(&self, out: impl Write) -> io::Result<()> {
        let mut entries = Vec::new();
        let mut numbers: HashMap<&Entry, usize> = HashMap::new();
        let mut objects: Vec<Arc<Object>> = Vec::new();
        let mut digests = |elements: &Elements| {
            let used = [&elements.base].into_iter().chain(&elements.own);
            objects.extend(used.clone().cloned());
            Vec::from_iter(used.map(|object| object.digest.clone()))
        };
        let mut roots = Store::default();
        let mut hosts = Vec::new();
        let present = self.hosts.iter().map(|host| (None, host));
        let retired = self.retired.iter().map(|(time, host)| (Some(*time), host));
        for (retired, host) in present.chain(retired) {
            let mut records = Attributes::new();
            for record in &host.records {
                let number = numbers.entry(&record.entry).or_insert_with(|| {
                    entries.push(record.entry.clone());
                    entries.len() - 1
                });
                let stored = StoredRecord {
                    elements: digests(&record.elements),
                    unread: record.unread.clone(),
                    was_absent: record.was_absent,
                };
                records.insert(number.to_string(), json!(stored));
            }
            hosts.push(StoredHost {
                name: host.name.clone(),
                ssh: serde_json::from_str(&host.ssh).ok(),
                has_gap: host.has_gap,
                records: digests(&roots.add((), records)),
                retired,
            });
        }
        let group = |it: &HostGroup| Group {
            name: it.name.clone(),
            hosts: it.hosts.clone(),
        };
        drop(roots);
        objects.sort_unstable_by(|a, b| a.digest.cmp(&b.digest));
        objects.dedup_by(|a, b| a.digest == b.digest);
        let raw = objects.iter().map(|object| {
            (
                object.digest.as_str(),
                serde_json::from_str(&object.json).expect("an object is JSON"),
            )
        });
        self.wrap(
            out,
            &Root {
                login: self.login.clone(),
                entries,
                hosts,
                groups: self
                    .groups
                    .as_ref()
                    .map(|groups| groups.iter().map(group).collect()),
                log: self.log.clone(),
                objects: raw.collect(),
            },
        )
    }

    pub(crate) fn next_serial(&self) -> u64 {
        self.serial.saturating_add(1)
    }

    fn wrap(&self, mut out: impl Write, root: &Root<'_>) -> io::Result<()> {
        let left_out = Vec::from_iter(
            self.hosts
                .iter()
                .filter(|host| host.has_gap)
                .map(|host| &host.name),
        );
        let outputs = json!({CIRCUIT: {
            "value": {"format_version": VERSION, "left_out": left_out},
            "type": ["object", {"format_version": "string", "left_out": ["list", "string"]}],
        }});
        // The oldest OpenTofu is named as its writer, so that any can read it.
        write!(
            out,
            r#"{{
  "version": 4,
  "terraform_version": "1.6.0",
  "serial": {serial},
  "lineage": {lineage},
  "outputs": {outputs},
  "resources": [{{
    "mode": "managed", "type": "{CIRCUIT}", "name": "this", "provider": "provider[\"terraform.io/builtin/muster\"]",
    "instances": [{{"schema_version": 0, "sensitive_attributes": [], "attributes": "#,
            serial = self.next_serial(),
            lineage = json!(self.lineage),
        )?;
        serde_json::to_writer(&mut out, root)?;
        out.write_all(b"}]\n  }]\n}\n")
    }
}
