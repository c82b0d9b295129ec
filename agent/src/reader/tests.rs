//! The reader against this machine's own `/bin/sh` and tools, with no SSH in between.
#![cfg(target_os = "linux")]

mod audience;
mod digests;
mod findings;
mod globs;
mod kinds;
mod listings;
mod races;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use muster_proto::{Attributes, DigestKey, Reason, Shape, Step, Verdict};
use proptest::prelude::*;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::*;
use crate::probe::script::Script;
use crate::secrets::HmacKey;

fn hmac_key() -> Result<HmacKey, Unread> {
    HmacKey::new(&[7; 32], "test")
}

/// The results of `steps`, and how many rounds they took. `tamper` may change each round's output.
fn read_with(
    steps: &[(&str, Value)],
    tamper: impl FnMut(&mut Vec<u8>),
) -> (Vec<StepResult>, usize) {
    read_in(Command::new("/bin/sh"), 60, steps, tamper)
}

fn read_in(
    shell: Command,
    timeout_seconds: u32,
    steps: &[(&str, Value)],
    tamper: impl FnMut(&mut Vec<u8>),
) -> (Vec<StepResult>, usize) {
    read_as(&Run::default(), shell, timeout_seconds, steps, tamper)
}

/// What the agent and the run add to the steps.
#[derive(Default)]
struct Run {
    hashes_only: bool,
    digest_key: Option<DigestKey>,
    sensitive: &'static [&'static str],
}

fn read_as(
    run: &Run,
    mut shell: Command,
    timeout_seconds: u32,
    steps: &[(&str, Value)],
    mut tamper: impl FnMut(&mut Vec<u8>),
) -> (Vec<StepResult>, usize) {
    let stored = |(kind, attributes): &(&str, Value)| {
        let maker = if attributes.get("pattern").is_some() {
            "muster"
        } else {
            "conn3x"
        };
        let step = Step {
            shape: Shape {
                kind: format!("{maker}_{kind}"),
                sensitive: run.sensitive.iter().map(|name| name.to_string()).collect(),
                ..Shape::default()
            }
            .into(),
            ..Step::default()
        };
        (step, attributes.as_object().unwrap().clone())
    };
    let stored: Vec<(Step, Attributes)> = steps.iter().map(stored).collect();
    let steps: Vec<_> = stored
        .iter()
        .map(|(step, attributes)| Readable::new(step, attributes, true).unwrap())
        .collect();
    let key = hmac_key();
    let mut facts = Facts::new("test", &key);
    facts.hashes_only = run.hashes_only;
    facts.digest_key = run.digest_key;
    let mut reader = Reader::new(&steps, facts, timeout_seconds);

    converse(&mut shell, &mut reader, |reader, round, mut output| {
        tamper(&mut output);
        reader.absorb(round, &output);
    });
    let rounds = reader.rounds;
    (reader.finish(None), rounds)
}

/// Runs the reader's rounds in `shell`, and gives `absorb` the output of each.
fn converse<'a>(
    shell: &mut Command,
    reader: &mut Reader<'a>,
    mut absorb: impl FnMut(&mut Reader<'a>, &Round, Vec<u8>),
) {
    let mut shell = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut printed = BufReader::new(shell.stdout.take().unwrap());
    while let Some(round) = reader.next_round() {
        shell
            .stdin
            .as_ref()
            .unwrap()
            .write_all(&round.script)
            .unwrap();
        let mut output = Vec::new();
        let mut line_start = 0;
        while !output[line_start..].starts_with(round.end_marker.as_bytes()) {
            line_start = output.len();
            assert_ne!(
                printed.read_until(b'\n', &mut output).unwrap(),
                0,
                "the shell ended"
            );
        }
        absorb(reader, &round, output);
    }
    shell.wait().unwrap();
}

fn read(steps: &[(&str, Value)]) -> (Vec<StepResult>, usize) {
    read_with(steps, |_| {})
}

/// A folder that passes the path check, whatever the umask.
fn folder() -> tempfile::TempDir {
    tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()
        .unwrap()
}

fn sh(folder: &Path, script: &str) {
    assert!(
        Command::new("/bin/sh")
            .args(["-ec", script])
            .current_dir(folder)
            .status()
            .unwrap()
            .success(),
        "{script}"
    );
}

/// A shell in which each of the tools in `names` first runs `before`. The folder holds the wrappers.
fn shell_with_wrapped(names: &str, before: &str) -> (Command, tempfile::TempDir) {
    let tools = folder();
    let path = std::env::var("PATH").unwrap();
    for tool in names.split(' ') {
        // Written by another process: a file that this one has open for writing cannot be run.
        sh(
            tools.path(),
            &format!(
                "cat >{tool} <<'END'\n#!/bin/sh\nPATH='{path}'\n{before}\nexec $(command -v {tool}) \"$@\"\nEND\nchmod +x {tool}"
            ),
        );
    }
    let mut shell = Command::new("/bin/sh");
    shell.env("PATH", format!("{}:{path}", tools.path().display()));
    (shell, tools)
}

#[test]
fn a_guard_that_is_killed_or_cannot_fork_has_no_verdict() {
    let cases = [
        ("kill -9 $$", Verdict::Unread),
        ("echo 'sh: 1: Cannot fork' >&2; exit 2", Verdict::Unread),
        ("printf 'grep: no such file' >&2; exit 2", Verdict::Changed),
        ("exit 255", Verdict::Changed),
    ];
    let (results, _) =
        read(&cases.map(|(guard, _)| ("command", json!({"unless": guard, "satisfied": true}))));
    assert_eq!(
        Vec::from_iter(results.iter().map(StepResult::verdict)),
        cases.map(|(_, verdict)| verdict)
    );
}

#[test]
fn guards_that_fail_beside_each_other_are_judged_in_turn() {
    let folder = folder();
    let lock = folder.path().join("lock").display().to_string();
    let guard = |text: String| ("command", json!({"unless": text, "satisfied": true}));
    // Guards run in the order of their text, so the stuck ones come first.
    let mut steps = Vec::from_iter((0..4).map(|n| guard(format!("a={n}; sleep 600"))));
    steps
        .extend((0..4).map(|n| guard(format!("b={n}; mkdir {lock} && sleep 0.2 && rmdir {lock}"))));
    // These hold only if another has the lock, which is no verdict either.
    steps.extend((0..2).map(|n| {
        guard(format!(
            "c={n}; ! (mkdir {lock}2 && sleep 0.2 && rmdir {lock}2)"
        ))
    }));
    let (results, _) = read_in(Command::new("/bin/sh"), 3, &steps, |_| {});
    for stuck in &results[..4] {
        assert_eq!(stuck.unread.as_ref().unwrap().reason(), Reason::TimedOut);
    }
    assert_eq!(results[4..8], vec![Verdict::Unchanged.into(); 4]);
    assert_eq!(
        [results[8].verdict(), results[9].verdict()],
        [Verdict::Changed; 2]
    );
}

#[test]
fn a_clean_host_takes_one_round() {
    let passwd = fs::read("/etc/passwd").unwrap();
    let (results, rounds) = read(&[
        (
            "file",
            json!({"path": "/etc/passwd", "content": String::from_utf8(passwd.clone()).unwrap()}),
        ),
        (
            "file",
            json!({"path": "/etc/passwd", "content_hmac": hmac_key().unwrap().sign("/etc/passwd", &passwd)}),
        ),
        (
            "file",
            json!({"path": "/etc/no/such/file", "state": "absent", "in_sync": true}),
        ),
        ("directory", json!({"path": "/etc", "owner": "root"})),
        (
            "command",
            json!({"creates": "/etc", "unless": "true", "satisfied": true}),
        ),
    ]);
    assert_eq!(results, vec![Verdict::Unchanged.into(); 5]);
    assert_eq!(rounds, 1);
}

#[test]
fn a_step_with_nothing_to_compare_is_not_unchanged() {
    let (results, rounds) = read(&[
        ("file", json!({"path": "/etc/passwd"})),
        ("file", json!({"path": "/etc/passwd", "state": "absent"})),
        ("file", json!({"path": "etc/passwd", "content": ""})),
        ("file", json!({"path": "/etc/passwd\0x", "content": ""})),
        ("link", json!({"path": "/proc/self"})),
        ("package", json!({"name": "bash"})),
        (
            "package",
            json!({"name": "bash*", "installed_version": null}),
        ),
        ("service", json!({"name": "ssh"})),
        ("command", json!({"unless": "false"})),
        (
            "command",
            json!({"unless": "true", "satisfied": true, "environment": {"A B": ""}}),
        ),
    ]);
    assert!(
        results
            .iter()
            .all(|result| result.unread.as_ref().unwrap().detail.contains("malformed"))
    );
    assert_eq!(rounds, 0);
}

fn file_names() -> impl Strategy<Value = String> {
    r#"([\n\r\t '"\\$`!*?\[\]:;&|<>=%-]|[\x01-\x1f]|[a-zé\u{81}]|stat: |==> | <==| -> ){1,12}"#
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn the_shell_takes_any_bytes_literally(value in prop::collection::vec(prop_oneof![1..=255u8, Just(b'\''), Just(b'\\')], 0..200)) {
        let mut shell = Command::new("/bin/sh").env("LC_ALL", "C").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        shell.stdin.take().unwrap().write_all(&Script::default().code("printf %s ").quoted(&value).finish()).unwrap();
        prop_assert_eq!(shell.wait_with_output().unwrap().stdout, value);
    }

    #[test]
    fn any_name_and_content_are_read_exactly(
        files in prop::collection::btree_map(file_names(), (file_names(), prop::collection::vec(any::<u8>(), 0..60)), 1..5),
    ) {
        let folder = folder();
        let mut steps = Vec::new();
let mut expected = Vec::new();
        for (name, (text, bytes)) in &files {
            let path = |ending: &str| format!("{}/{name}{ending}", folder.path().display());
            let content = [text.as_bytes(), bytes].concat();
            fs::write(path("F"), &content).unwrap();
            symlink(text, path("L")).unwrap();
            steps.extend([
                ("file", json!({"path": path("F"), "content_hmac": hmac_key().unwrap().sign(&path("F"), &content)})),
                ("file", json!({"path": path("F"), "content": ""})),
                ("file", json!({"path": path("M"), "content": ""})),
                ("link", json!({"path": path("L"), "target": ""})),
            ]);
            let content: String = String::from_utf8_lossy(&content).nfc().collect();
            expected.extend([
                (Verdict::Unchanged, None),
                (Verdict::Changed, Some(json!(content).to_string())),
                (Verdict::Gone, None),
                (Verdict::Changed, Some(json!(text).to_string())),
            ]);
        }
        let after = |result: &StepResult| (result.verdict(), result.changes.first().and_then(|change| change.after.clone()));
        prop_assert_eq!(read(&steps).0.iter().map(after).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn cut_output_gives_the_right_verdict_or_none(shares in prop::collection::vec(0.0..1.2f64, 8)) {
        let steps = [
            ("file", json!({"path": "/etc/passwd", "sha256": "0"})),
            ("file", json!({"path": "/etc/group", "content_hmac": hmac_key().unwrap().sign("/etc/group", &fs::read("/etc/group").unwrap())})),
            ("file", json!({"path": "/etc/no such file", "content": ""})),
            ("command", json!({"unless": "exit 10", "satisfied": true})),
        ];
        let mut shares = shares.into_iter();
        let (results, _) = read_with(&steps, |output| output.truncate((output.len() as f64 * shares.next().unwrap_or(1.0)) as usize));
        for (result, right) in results.iter().zip(read(&steps).0) {
            prop_assert!(right.is_public || !result.is_public);
            let right = StepResult { is_public: result.is_public, ..right };
            prop_assert!(*result == right || result.verdict() == Verdict::Unread, "{result:?}");
        }
    }
}
