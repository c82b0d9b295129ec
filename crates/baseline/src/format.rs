//! A baseline as the text of a version 4 state, so that sources, locks and encryption serve it.
//!
//! The state has one resource, whose attributes are the baseline. A host's records are elements by the numbers of
//! their entries, and so shared like any others.

pub(crate) mod version1;

use std::borrow::Cow;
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
    groups: Option<Vec<Group<'a>>>,
    log: Cow<'a, [LogEntry]>,
    #[serde(borrow)]
    objects: BTreeMap<&'a str, &'a RawValue>,
}

#[derive(Deserialize, Serialize)]
struct StoredHost<'a> {
    name: Cow<'a, str>,
    #[serde(borrow)]
    ssh: Option<&'a RawValue>,
    has_gap: bool,
    #[serde(borrow)]
    records: Digests<&'a str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retired: Option<jiff::Timestamp>,
}

#[derive(Deserialize, Serialize)]
struct Group<'a> {
    name: Cow<'a, str>,
    hosts: Cow<'a, [String]>,
}

#[derive(Deserialize, Serialize)]
struct StoredRecord {
    elements: Digests<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_absent: bool,
}

/// That of a base, and that of a patch if there is one.
type Digests<Text> = Vec<Text>;

fn objects_of(elements: &Elements) -> impl Iterator<Item = &Arc<Object>> {
    [&elements.base].into_iter().chain(&elements.own)
}

pub fn is_baseline(file: &StateFile) -> bool {
    file.output(CIRCUIT).is_ok_and(|it| it.is_some())
}

fn damaged(file: &StateFile, problem: impl std::fmt::Display) -> StateError {
    file.refusal(format!(
        "is a damaged baseline: {problem}. Restore it from a backup, or record it again"
    ))
}

/// The entries in the order of their numbers, and each host's records by those numbers.
fn number_records<'a>(hosts: impl Iterator<Item = &'a Host>) -> (Vec<Arc<Entry>>, Vec<Elements>) {
    let mut entries = Vec::new();
    let mut numbers: HashMap<&Entry, usize> = HashMap::new();
    let mut store = Store::default();
    let mut roots = Vec::new();
    for host in hosts {
        let mut records = Attributes::new();
        for record in &host.records {
            let number = numbers.entry(&record.entry).or_insert_with(|| {
                entries.push(record.entry.clone());
                entries.len() - 1
            });
            let stored = StoredRecord {
                elements: objects_of(&record.elements)
                    .map(|it| it.digest.clone())
                    .collect(),
                unread: record.unread.clone(),
                was_absent: record.was_absent,
            };
            records.insert(number.to_string(), json!(stored));
        }
        roots.push(store.add((), records));
    }
    (entries, roots)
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
        let Some(output) = file.output(CIRCUIT)? else {
            return Err(file.refusal("is not a baseline. `muster baseline` records one"));
        };
        match output["format_version"].as_str() {
            None | Some("1") => version1::read(file, &output, &mut baseline)?,
            Some(VERSION) => {
                let text = file.text();
                let state: State<'_> =
                    serde_json::from_str(&text).map_err(|error| damaged(file, error))?;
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
        let mut shared = |digest: &str| match loaded.entry(digest.to_owned()) {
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
                    own: digests.get(1).map(|digest| shared(digest)).transpose()?,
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
                name: host.name.into_owned(),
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
        let group = |Group { name, hosts }| HostGroup {
            name: name.into_owned(),
            hosts: hosts.into_owned(),
        };
        self.groups = root
            .groups
            .map(|groups| groups.into_iter().map(group).collect());
        self.login = root.login;
        self.log = root.log.into_owned();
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
        let present = self.hosts.iter().map(|host| (None, host));
        let retired = self.retired.iter().map(|(time, host)| (Some(*time), host));
        let all = Vec::from_iter(present.chain(retired));
        let (entries, roots) = number_records(all.iter().map(|(_, host)| *host));
        let hosts = all
            .iter()
            .zip(&roots)
            .map(|((retired, host), root)| StoredHost {
                name: host.name.as_str().into(),
                ssh: serde_json::from_str(&host.ssh).ok(),
                has_gap: host.has_gap,
                records: objects_of(root).map(|it| it.digest.as_str()).collect(),
                retired: *retired,
            });

        let records = all.iter().flat_map(|(_, host)| &host.records);
        let mut objects = BTreeMap::new();
        for object in records
            .map(|it| &it.elements)
            .chain(&roots)
            .flat_map(objects_of)
        {
            objects
                .entry(object.digest.as_str())
                .or_insert_with(|| serde_json::from_str(&object.json).expect("an object is JSON"));
        }
        let groups = self.groups.as_ref().map(|groups| {
            Vec::from_iter(groups.iter().map(|it| Group {
                name: it.name.as_str().into(),
                hosts: it.hosts.as_slice().into(),
            }))
        });
        let root = Root {
            login: self.login.clone(),
            entries,
            hosts: hosts.collect(),
            groups,
            log: self.log.as_slice().into(),
            objects,
        };
        self.wrap(out, &root)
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
