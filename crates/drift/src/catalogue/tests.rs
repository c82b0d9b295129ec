use std::collections::{BTreeMap, BTreeSet};

use muster_proto::{Job, Manifest, Shape, Step};
use serde_json::{Value, json};

use super::{Answer, Catalogue, Found, Obstacle, Question, Room, Update};

/// Each host has the shared packages, but for its own patch.
fn fleet(shared: &Value, own: &[Value]) -> Catalogue {
    let job = |(number, patch): (usize, &Value)| {
        let shape = Shape {
            kind: "muster_packages".into(),
            patch: json!({"entries": patch}).to_string(),
            ..Shape::default()
        };
        Job {
            steps: vec![Step::new("", format!("h{number}"), shape)],
            ..Job::default()
        }
    };
    let manifest = Manifest {
        attribute_sets: vec![json!({"pattern": "p*", "entries": shared}).to_string()],
        ..Manifest::default()
    };
    Catalogue::of(&manifest, own.iter().enumerate().map(job))
}

fn ask(catalogue: &Catalogue, subject: &str, value: &str, updates: Vec<Update<'_>>) -> Answer {
    let question = Question::new(&[subject.into()], value, "").unwrap();
    catalogue.search(&question, updates, &[], Room::ALL)
}

#[test]
fn an_answer_is_what_a_look_at_each_host_would_give() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut version = move || match random.u8(0..4) {
            0 => Value::Null,
            number => json!({"installed_version": format!("V{number}")}),
        };
        let shared = json!({"p0": {"installed_version": "V1"}, "p1": {"installed_version": "V2"}});
        let own = Vec::from_iter((0..6).map(|host| json!({format!("p{}", host % 3): version()})));
        let mut truth = BTreeMap::new();
        for (host, patch) in own.iter().enumerate() {
            for (name, fields) in shared
                .as_object()
                .unwrap()
                .iter()
                .chain(patch.as_object().unwrap())
            {
                truth.insert(
                    (format!("h{host}"), format!("package:{name}")),
                    fields.clone(),
                );
            }
        }
        let changes = [
            ("h0", "package:p0", false),
            ("h0", "package:p0", true),
            ("h1", "package:p9", true),
            ("h2", "package:p1", false),
        ];
        let updates = changes.map(|(host, subject, is_drift)| {
            let fields = version();
            truth.insert((host.into(), subject.into()), fields.clone());
            Update {
                subject,
                hosts: vec![host],
                found: Found::Whole(fields),
                is_drift,
            }
        });

        let answer = ask(&fleet(&shared, &own), "package:*", "v2", updates.into());
        let found = answer.matches.iter().flat_map(|it| {
            it.hosts
                .iter()
                .map(|host| (host.clone(), it.subject.clone()))
        });
        let mut found = Vec::from_iter(found);
        found.sort();
        truth.retain(|_, fields| fields["installed_version"] == "V2");
        assert_eq!(found, Vec::from_iter(truth.into_keys()), "seed {seed}");
    }
}

#[test]
fn a_host_that_is_not_watched_for_a_subject_is_not_said_to_lack_it() {
    let catalogue = fleet(&json!({}), &[json!({})]);
    for (subject, is_watched) in [
        ("package:perl", true),
        ("package:*", true),
        ("package:vim", false),
        ("user:*", false),
    ] {
        let gaps = ask(&catalogue, subject, "", Vec::new()).not_covered;
        let reasons = Vec::from_iter(gaps.iter().map(|it| it.reason));
        assert_eq!(
            reasons,
            Vec::from_iter((!is_watched).then_some(Obstacle::NotWatched)),
            "{subject}"
        );
    }
}

#[test]
fn of_a_step_only_facts_that_are_not_sensitive_can_be_found() {
    let stored = json!({"path": "/a", "content": "hunter2", "sha256": "abc", "mode": "0600", "owner": "ana"});
    let shape = Shape {
        kind: "conn3x_file".into(),
        sensitive: vec!["owner".into()],
        ..Shape::default()
    };
    let manifest = Manifest {
        attribute_sets: vec![stored.to_string()],
        ..Manifest::default()
    };
    let job = Job {
        steps: vec![Step::new("a", "h", shape)],
        ..Job::default()
    };
    let catalogue = Catalogue::of(&manifest, [job].into_iter());
    let all = ask(&catalogue, "/a", "", Vec::new());
    let names = BTreeSet::from_iter(all.matches[0].values.keys().map(String::as_str));
    assert_eq!(names, ["mode", "sha256"].into());

    let edit = Update {
        subject: "file:/a",
        hosts: vec!["h"],
        found: Found::Changes(vec![("content".into(), None)]),
        is_drift: true,
    };
    let after_edit = ask(&catalogue, "/a", "abc", vec![edit]);
    assert!(after_edit.matches.is_empty());
    assert_eq!(after_edit.not_covered[0].reason, Obstacle::ValueUnknown);
}
