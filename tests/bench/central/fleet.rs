//! A simulated fleet: its inventory, what its hosts answer, and what they did in the past.

use std::collections::HashMap;

use muster_controller::simulation::PastCheck;
use muster_drift::collection;
use muster_lab::state::sha256;
use muster_proto::{
    Assignment, Attributes, Change, Job, JobResult, Manifest, Reason, Shape, Step, StepResult,
    Unread, Verdict,
};
use serde_json::{Value, json};

use crate::simulated::{differing_by, enrol, work};

pub(super) const HOSTS: usize = 100_000;
pub(super) const ZONES: usize = 10;
pub(super) const WATCH: &str = "files = ['/etc/app/*']\npackages = ['*']\nservices = ['*']\n";
const DAYS: i64 = 400;
const CHANGES_IN_A_DAY: usize = HOSTS / 1000;
const OUTAGES_IN_A_DAY: usize = 10;
const HOUR_MS: i64 = 3600 * 1000;
/// The file `drifting` holds how many hosts have drifted. They are this far apart.
const STRIDE: usize = 97;

pub(super) fn name(host: usize) -> String {
    format!("host-{host:06}")
}

/// Neighbours are in different zones, and there are 20 roles.
pub(super) fn inventory(hosts: usize) -> String {
    let mut text = String::new();
    for host in 0..hosts {
        if host % (hosts / 20) == 0 {
            text += &format!("[role{}]\n", host / (hosts / 20));
        }
        let index = host / ZONES;
        text += &format!(
            "{} ansible_host=127.{}.{}.{}\n",
            name(host),
            10 + host % ZONES,
            index / 250,
            index % 250 + 1
        );
    }
    text
}

fn file(content: &str, mode: &str) -> Value {
    json!({"type": "file", "mode": mode, "owner": "root", "group": "root", "uid": 0, "gid": 0, "sha256": sha256(content)})
}

/// What all hosts have of one list.
fn shared(resource: &str) -> Attributes {
    let elements = |count: usize, element: &dyn Fn(usize) -> (String, Value)| {
        (0..count).map(element).collect()
    };
    match resource.rsplit("__").next() {
        Some("files") => elements(50, &|number| {
            (
                format!("/etc/app/{number}.conf"),
                file(&number.to_string(), "0644"),
            )
        }),
        Some("packages") => elements(400, &|number| {
            (
                format!("app{number}"),
                json!({"installed_version": "1.2.3-4", "architectures": ["amd64"]}),
            )
        }),
        _ => elements(40, &|number| {
            (
                format!("app{number}.service"),
                json!({"running": true, "is_enabled": true}),
            )
        }),
    }
}

/// The elements in which a host's files differ from those.
fn own_files(host: &str, drifting: usize) -> Attributes {
    let mut own = Attributes::from_iter([("/etc/app/host".to_owned(), file(host, "0644"))]);
    let number: usize = host.trim_start_matches("host-").parse().unwrap();
    if number.is_multiple_of(STRIDE) && number / STRIDE < drifting {
        let path = format!("/etc/app/{}.conf", number % 50);
        own.insert(
            path,
            file(
                &(number % 50).to_string(),
                ["0600", "0664", "4755"][number % 3],
            ),
        );
    }
    own
}

/// An agent for each token. It answers at once, and dials no host.
#[tokio::main]
pub(crate) async fn agents(tokens: &[&str]) {
    for (number, token) in tokens.iter().enumerate() {
        let link = enrol(number, token).await;
        tokio::spawn(async move {
            loop {
                _ = work(link.clone(), answerer()).await;
                link.forget_leader().await;
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            }
        });
    }
    std::future::pending().await
}

fn answerer() -> impl FnMut(Assignment) -> Vec<StepResult> {
    let (mut run, mut drifting) = (0, 0);
    let mut sets = HashMap::new();
    // For each set: what it stores, what all hosts have, and the patch between these.
    let mut compared: HashMap<u32, [Attributes; 3]> = HashMap::new();
    move |assignment| {
        if std::mem::replace(&mut run, assignment.attempt.unwrap().run) != run {
            drifting = std::fs::read_to_string("drifting")
                .unwrap()
                .parse()
                .unwrap();
            compared.clear();
        }
        sets.extend(
            assignment
                .shared_sets
                .into_iter()
                .chain(assignment.own_sets),
        );
        let result = |step: Step| {
            let entries = |json: &str| {
                serde_json::from_str::<Value>(json)
                    .ok()
                    .and_then(|it| it["entries"].as_object().cloned())
                    .unwrap_or_default()
            };
            let [stored, shared, patch] = &*compared.entry(step.attributes).or_insert_with(|| {
                let (stored, shared) = (entries(&sets[&step.attributes]), shared(&step.resource));
                let patch = collection::patch(&stored, &shared);
                [stored, shared, patch]
            });
            let mut patch = patch.clone();
            if step.resource.ends_with("files") {
                let (stored_own, own) = (entries(&step.patch), own_files(&step.host, drifting));
                for name in stored_own.keys().chain(own.keys()) {
                    let found = own.get(name).or(shared.get(name));
                    patch.remove(name);
                    if found != stored_own.get(name).or(stored.get(name)) {
                        patch.insert(name.clone(), found.cloned().unwrap_or_default());
                    }
                }
            }
            differing_by(patch)
        };
        assignment
            .host
            .unwrap()
            .steps
            .into_iter()
            .map(result)
            .collect()
    }
}

/// What happens to a host at one check.
#[derive(Clone, Copy)]
enum Turn {
    Edited(usize),
    PutBack,
    Accepted(usize),
    Down,
}

/// Hourly checks up to an hour ago. Each edit is a cause of its own, and is put back or accepted within three days.
pub(super) fn past() -> impl Iterator<Item = PastCheck> {
    let hours = DAYS as usize * 24;
    let mut random = fastrand::Rng::with_seed(18);
    let mut hosts = Vec::from_iter(0..HOSTS);
    random.shuffle(&mut hosts);
    let mut turns = vec![Vec::new(); hours];
    hosts.truncate(DAYS as usize * (CHANGES_IN_A_DAY + OUTAGES_IN_A_DAY));
    for (edit, host) in hosts.into_iter().enumerate() {
        let start = random.usize(..hours - 1);
        let end = (start + random.usize(1..72)).min(hours - 1);
        let (first, last) = match edit % (CHANGES_IN_A_DAY + OUTAGES_IN_A_DAY) {
            CHANGES_IN_A_DAY.. => (Turn::Down, Turn::PutBack),
            _ if random.bool() => (Turn::Edited(edit), Turn::PutBack),
            _ => (Turn::Edited(edit), Turn::Accepted(edit)),
        };
        turns[start].push((host, first));
        turns[end].push((host, last));
    }
    let first_ms = jiff::Timestamp::now().as_millisecond() - hours as i64 * HOUR_MS;
    (0..)
        .zip(turns)
        .map(move |(hour, turns)| past_check(first_ms + hour * HOUR_MS, &turns))
}

fn past_check(time_ms: i64, turns: &[(usize, Turn)]) -> PastCheck {
    let content = |workers: &str| format!("listen = 443\nworkers = {workers}\ntimeout = 30\n");
    let mut check = PastCheck {
        time_ms,
        manifest: Manifest::default(),
        results: Vec::new(),
        notes: Vec::new(),
    };
    for (job, &(host, turn)) in (0..).zip(turns) {
        let (stored, result) = match turn {
            Turn::Edited(edit) => {
                let change = Change {
                    attribute: "content".into(),
                    after: Some(json!(content(&edit.to_string())).to_string()),
                    is_patch: false,
                };
                (
                    content("auto"),
                    StepResult {
                        changes: vec![change],
                        is_public: true,
                        ..Verdict::Changed.into()
                    },
                )
            }
            Turn::PutBack => (content("auto"), Verdict::Unchanged.into()),
            Turn::Accepted(edit) => {
                check.notes.push(format!(
                    "prod: /etc/app/app.conf changed on 1 host ({}): CHG-{edit}",
                    name(host)
                ));
                (content(&edit.to_string()), Verdict::Unchanged.into())
            }
            Turn::Down => (
                content("auto"),
                Unread::new(Reason::Unreachable, "No answer in 10 s.", "Check the host.").into(),
            ),
        };
        let resource = "conn3x_file.site__app".to_owned();
        let step = Step {
            address: format!("{resource}[{:?}]", name(host)).into(),
            host: name(host).into(),
            attributes: job,
            shape: Shape {
                resource,
                kind: "conn3x_file".into(),
                ..Shape::default()
            }
            .into(),
        };
        check
            .manifest
            .attribute_sets
            .push(json!({"path": "/etc/app/app.conf", "content": stored}).to_string());
        check.manifest.jobs.push(Job {
            steps: vec![step],
            ..Job::default()
        });
        check.results.push(JobResult {
            job,
            steps: vec![result],
            ..JobResult::default()
        });
    }
    check
}
