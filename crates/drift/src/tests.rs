//! The model as a whole: from results to outcomes, causes and waivers.

mod why;

use std::sync::Arc;

use muster_proto::{
    Finding, Reason, Severity, StepResult, Unread, UnreadElement, Verdict, WaiverStatus,
};
use serde_json::{Value, json};

use crate::example::{Run, changed, file, hash};
use crate::kinds::GLOB;
use crate::waiver::{Offer, Waivers, accept};
use crate::{Conclusion, Counts, Excuses, secret_digest, variants, words};

fn cause_ids(run: &Run) -> Vec<String> {
    run.outcomes()
        .differences()
        .map(|difference| difference.delta.cause.to_string())
        .collect()
}

fn statuses(run: &Run, waivers: &str) -> Vec<Option<WaiverStatus>> {
    let mut outcomes = run.outcomes();
    outcomes.waive(&Waivers::parse(waivers).unwrap(), 0);
    outcomes
        .differences()
        .map(|difference| difference.waiver.as_ref().map(|note| note.status()))
        .collect()
}

fn waiver(target: &str, accept: &str) -> String {
    format!(
        "[[waiver]]\n{target}\nhosts = 'all'\nowner = 'o'\nreason = 'r'\nexpires = 2999-01-01\naccept = {accept}\n"
    )
}

fn glob(run: &mut Run, host: &str, before: Value, after: Value) {
    run.add(
        host,
        GLOB,
        json!({"pattern": "/etc/*", "entries": before}),
        changed(json!({"entries": after})),
    );
}

#[test]
fn only_an_explicit_verdict_is_unchanged_in_any_order() {
    let mut run = Run::default();
    let answers = [
        Verdict::Unchanged.into(),
        StepResult::default(),
        StepResult {
            verdict: 99,
            ..StepResult::default()
        },
        Verdict::Skipped.into(),
        Verdict::Unchanged.into(),
        Verdict::Unchanged.into(),
        Verdict::Unchanged.into(),
    ];
    for (number, answer) in answers.into_iter().enumerate() {
        run.add(&format!("h{number}"), "conn3x_file", json!({}), answer);
    }
    run.results[4].steps.clear();
    run.results[5].steps.push(Verdict::Unchanged.into());
    run.results[6].job = 70;
    let forwards = format!("{:?}", run.outcomes().steps);
    run.results.reverse();
    assert_eq!(
        run.outcomes().counts(),
        Counts {
            unchanged: 1,
            unread: 6,
            ..Counts::default()
        }
    );
    assert_eq!(format!("{:?}", run.outcomes().steps), forwards);
}

#[test]
fn a_run_that_read_nothing_is_not_clean() {
    assert_eq!(
        Run::default().outcomes().conclusion(Excuses::default()),
        Conclusion::Incomplete
    );
}

/// Alerts and histories hold ids, so the encoding must stay. This one was worked out apart from the code.
#[test]
fn a_cause_id_follows_the_documented_encoding() {
    let hash_of = |fields: &[&[u8]]| {
        let with_length = |field: &&[u8]| [&(field.len() as u64).to_be_bytes()[..], field].concat();
        ring::digest::digest(
            &ring::digest::SHA256,
            &Vec::from_iter(fields.iter().flat_map(with_length)),
        )
    };
    let change = hash_of(&[&[0; 4], b"mode", b"text", b"0644", b"0600"]);
    let expected = hex::encode(&hash_of(&[b"file:/etc/a", change.as_ref()]).as_ref()[..8]);
    let mut run = Run::default();
    run.add(
        "h",
        "conn3x_file",
        json!({"path": "/etc/a", "mode": "0644"}),
        changed(json!({"mode": "0600"})),
    );
    assert_eq!(cause_ids(&run), [expected]);
}

#[test]
fn the_same_lines_added_and_removed_are_one_cause() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut run = Run::default();
        for host in ["a", "b", "c"] {
            let own = Vec::from_iter(
                (0..random.usize(..80)).map(|_| format!("line {}\n", random.u8(..9))),
            );
            let mut with = |line: &str| {
                let mut lines = own.clone();
                lines.insert(random.usize(..=own.len()), line.to_owned());
                lines.concat()
            };
            run.edit(
                host,
                &with("old\n"),
                &with(if host == "c" { "new\nnew\n" } else { "new\n" }),
            );
        }
        let ids = cause_ids(&run);
        assert!(ids[0] == ids[1] && ids[1] != ids[2], "seed {seed}");
    }
}

#[test]
fn a_cause_is_the_same_whatever_step_finds_it_and_whatever_else_changed() {
    let mut run = Run::default();
    let old = || json!({"/etc/a": file("0644", "old\n"), "/etc/b": file("0644", "")});
    glob(
        &mut run,
        "a",
        old(),
        json!({"/etc/a": file("0644", "new\n"), "/etc/b": file("0644", "")}),
    );
    glob(
        &mut run,
        "b",
        old(),
        json!({"/etc/a": file("0644", "new\n"), "/etc/c": file("4755", "")}),
    );
    run.edit("c", "old\n", "new\n");
    let outcomes = run.outcomes();
    let summary = |cause: &crate::Cause<'_>| {
        let first = cause.differences[0];
        (
            format!("{} {}", first.subject(), first.delta.change),
            first.severity(),
            cause.differences.len(),
        )
    };
    assert_eq!(
        Vec::from_iter(outcomes.causes().iter().map(summary)),
        [
            ("file:/etc/c added".into(), Severity::High, 1),
            ("file:/etc/a changed".into(), Severity::Medium, 3),
            ("file:/etc/b removed".into(), Severity::Medium, 1),
        ]
    );
}

#[test]
fn contents_that_are_known_by_hash_are_one_cause_that_names_the_rare_ones() {
    let mut run = Run::default();
    for (host, content) in [("a", "usual"), ("b", "odd"), ("c", "usual")] {
        let stored = json!({"path": "/bin/a", "sha256": hash(host)});
        run.add(
            host,
            "conn3x_file",
            stored,
            changed(json!({"sha256": hash(content)})),
        );
    }
    let outcomes = run.outcomes();
    let [cause] = &outcomes.causes()[..] else {
        panic!("not one cause")
    };
    let values = cause
        .differences
        .iter()
        .map(|it| (&it.delta.variant, it.step.host_name()));
    assert_eq!(
        words::rare_values(&variants(values)).unwrap(),
        "2 distinct contents; the rare ones are on b"
    );
    let [a, b, c] = [0, 1, 2].map(|host| cause.differences[host].delta.fingerprint());
    assert!(a.is_unchanged_since(c) && !a.is_unchanged_since(b));
}

#[test]
fn an_element_that_was_not_read_hides_no_other() {
    let mut run = Run::default();
    let unread = Some(Unread::new(Reason::ReadFailed, "", ""));
    let answer = StepResult {
        unread_elements: vec![UnreadElement {
            name: "/etc/d".into(),
            unread: unread.clone(),
        }],
        unread,
        verdict: Verdict::Unread.into(),
        ..changed(json!({"entries": {"/etc/a": file("0644", "new\n")}}))
    };
    run.add(
        "h",
        GLOB,
        json!({"pattern": "/etc/**", "entries": {}}),
        answer,
    );
    let outcomes = run.outcomes();
    let outcome = &outcomes.steps[0];
    assert_eq!(
        (outcome.verdict, outcome.differences[0].subject()),
        (Verdict::Unread, "file:/etc/a")
    );
    assert_eq!(
        ["file:/etc/d", "file:/etc/d/x", "file:/etc/dd"].map(|it| outcome.misses(it)),
        [true, true, false]
    );
    drop(outcomes);

    for (pattern, verdict) in [
        ("/etc/a", Verdict::Changed),
        ("/etc/b", Verdict::Unchanged),
        ("*x", Verdict::Unread),
    ] {
        run.manifest.state.get_or_insert_default().subjects = vec![pattern.into()];
        assert_eq!(run.outcomes().steps[0].verdict, verdict, "{pattern}");
    }
}

#[test]
fn only_the_selected_elements_are_recorded() {
    let mut run = Run::default();
    let [old, new] = ["old", "new"].map(|content| file("0644", &content.repeat(200)));
    glob(
        &mut run,
        "h",
        json!({"/etc/a": old, "/etc/b": old}),
        json!({"/etc/a": new, "/etc/c": new}),
    );
    run.manifest.state.get_or_insert_default().subjects = vec!["/etc/a".into()];
    let outcomes = run.outcomes();
    assert_eq!(
        outcomes.refreshed(&outcomes.steps[0])["entries"],
        Some(json!({"/etc/a": new}))
    );
}

#[test]
fn a_steps_own_elements_are_compared_and_stay_private() {
    let mut run = Run::default();
    let stored = json!({"/etc/a": file("0600", "shared"), "/etc/b": file("0600", "gone")});
    glob(
        &mut run,
        "h",
        stored,
        json!({"/etc/a": file("0600", "found")}),
    );
    let own = json!({"entries": {"/etc/a": file("0600", "hunter2"), "/etc/b": null}});
    run.manifest.jobs[0].steps[0].patch = own.to_string();
    let outcomes = run.outcomes();
    let content = outcomes.steps[0].differences[0]
        .delta
        .attribute("content")
        .unwrap();
    assert_eq!(content.before.as_text(), Some("hunter2"));
    let public = crate::public_manifest(run.manifest.clone(), &run.results);
    assert!(!format!("{public:?}").contains("hunter2"), "{public:?}");
}

#[test]
fn equal_contents_are_held_once_and_no_host_can_forge_one() {
    let content = "line\n".repeat(1000);
    let mut run = Run::default();
    run.edit("a", "a", &content);
    run.edit("b", "b", &content);
    run.results[1].contents.clear();
    run.edit("c", "c", &crate::contents::reference(&content));
    let outcomes = run.outcomes();
    let found = Vec::from_iter(
        outcomes
            .differences()
            .map(|it| it.delta.attributes[0].after.clone()),
    );
    let [
        crate::Value::Text(a),
        crate::Value::Text(b),
        crate::Value::Text(c),
    ] = &found[..]
    else {
        panic!("{found:?}")
    };
    assert!(Arc::ptr_eq(a, b) && **a == content && **c != content);
    drop(outcomes);

    run.results[0].contents.clear();
    assert_eq!(
        run.outcomes().steps[0].differences[0].delta.attributes[0].after,
        crate::Value::Withheld
    );
}

#[test]
fn secrets_stay_out_even_if_an_agent_sends_them() {
    let mut run = Run::default();
    run.edit("a", "hunter1", "hunter2").sensitive = vec!["content".into()];
    let failed = Unread::new(Reason::ReadFailed, "/hunter3 cannot be read", "");
    run.add(
        "b",
        "conn3x_file",
        json!({"path": "/hunter3"}),
        failed.into(),
    )
    .sensitive = vec!["path".into()];
    run.edit("c", "", &"password hunter4\n".repeat(50));
    run.manifest.secrets.extend(secret_digest("", "hunter4"));

    let redactor = crate::Redactor::of(&run.manifest);
    let mut relayed = Run {
        manifest: redactor.redact_manifest(run.manifest.clone()),
        results: run.results.clone(),
    };
    for result in &mut relayed.results {
        redactor.redact_result(&run.manifest, result);
    }
    let outcomes = run.outcomes();
    let gaps = Vec::from_iter(outcomes.gaps().zip(outcomes.gap_subjects()));
    let shown = format!(
        "{:?}",
        (
            Vec::from_iter(outcomes.differences()),
            gaps,
            &relayed.manifest,
            &relayed.results
        )
    );
    assert!(
        !shown.contains("hunter") && !shown.contains(&hash("hunter2")),
        "{shown}"
    );
    assert!(shown.contains("password (sensitive)"));
    assert_eq!(cause_ids(&relayed), cause_ids(&run));
}

#[test]
fn each_element_is_waived_by_itself() {
    let mut run = Run::default();
    let [old, new] = ["0644", "0600"].map(|mode| file(mode, ""));
    let after = json!({"/etc/a": new, "/etc/b": new});
    glob(
        &mut run,
        "h",
        json!({"/etc/a": old, "/etc/b": old, "/etc/c": old}),
        after.clone(),
    );
    let active = Some(WaiverStatus::Active);
    let exceeded = Some(WaiverStatus::Exceeded);
    assert_eq!(
        statuses(
            &run,
            &waiver("subject = 'file:/etc/a'", "{ mode = '0600' }")
        ),
        [active, None, None]
    );
    assert_eq!(
        statuses(&run, &waiver("subject = '/etc/*'", "'gone'")),
        [exceeded, exceeded, active]
    );
    assert_eq!(
        statuses(&run, &waiver("step = '*'", "{ mode = '0600' }")),
        [active, active, exceeded]
    );
    assert_eq!(
        statuses(
            &run,
            &waiver("step = '*'", &format!("{{ entries = '{after}' }}"))
        ),
        [active; 3]
    );
}

#[test]
fn no_waiver_accepts_what_cannot_be_seen() {
    let partial = Finding {
        subject: "line".into(),
        expected: "0".into(),
        found: "1".into(),
        is_partial: true,
    };
    for (findings, accept) in [
        (vec![], "{ in_sync = false }"),
        (vec![partial], "{ line = 1 }"),
    ] {
        let mut run = Run::default();
        let answer = StepResult {
            findings,
            ..changed(json!({"in_sync": false}))
        };
        run.add(
            "h",
            "conn3x_line",
            json!({"path": "/etc/a", "in_sync": true}),
            answer,
        );
        assert_eq!(
            statuses(&run, &waiver("step = '*'", accept)),
            [Some(WaiverStatus::Unverifiable)]
        );
    }
}

#[test]
fn only_the_hash_pins_bytes_that_are_no_text() {
    let mut run = Run::default();
    run.edit("h", "a\n", "\u{fffd}\n");
    let status = |accept: &str| statuses(&run, &waiver("step = '*'", accept))[0];
    assert_eq!(
        status(r#"{ diff = "-a\n+\uFFFD" }"#),
        Some(WaiverStatus::Exceeded)
    );
    assert_eq!(
        status(&format!("{{ sha256 = '{}' }}", hash("\u{fffd}\n"))),
        Some(WaiverStatus::Active)
    );
}

#[test]
fn the_offered_waiver_accepts_just_that_after_a_page_has_escaped_it() {
    let alphabet = [
        'a', ' ', '\n', '\r', '\t', '"', '\'', '\\', '*', ',', ':', '\u{feff}', '\u{7f}',
        '\u{202e}', '🐈',
    ];
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = || {
            String::from_iter(
                (0..random.usize(1..12)).map(|_| alphabet[random.usize(..alphabet.len())]),
            )
        };
        let host = format!("h{}1", text());
        let path = format!("/etc/{}", text());
        let content = text();
        let run_with = |content: &str| {
            let mut run = Run::default();
            glob(
                &mut run,
                &host,
                json!({}),
                json!({&path: file("0644", content)}),
            );
            run
        };
        let run = run_with(&content);
        let outcomes = run.outcomes();
        let difference = &outcomes.steps[0].differences[0];
        let accept = &accept(&difference.delta).unwrap();
        let offer = Offer {
            subject: difference.subject(),
            step: "",
            hosts: &[&host],
            accept,
            expires_ms: 0,
        };
        let pasted = Vec::from_iter(offer.to_toml().lines().map(words::escape))
            .join("\n")
            .replace("= \"\"", "= 'x'");
        assert_eq!(
            statuses(&run, &pasted),
            [Some(WaiverStatus::Active)],
            "seed {seed}: {pasted}"
        );
        assert_eq!(
            statuses(&run_with(&format!("x{content}")), &pasted),
            [Some(WaiverStatus::Exceeded)]
        );
    }
}
