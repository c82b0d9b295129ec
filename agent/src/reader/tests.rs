//! The reader against this machine's own `/bin/sh` and tools, with no SSH in between.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use muster_proto::{Attributes, Step, Verdict};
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
fn read_with(steps: &[(&str, Value)], mut tamper: impl FnMut(&mut Vec<u8>)) -> (Vec<StepResult>, usize) {
    let stored = |(kind, attributes): &(&str, Value)| {
        let step = Step { kind: format!("conn3x_{kind}"), ..Step::default() };
        (step, attributes.as_object().unwrap().clone())
    };
    let stored: Vec<(Step, Attributes)> = steps.iter().map(stored).collect();
    let steps: Vec<_> =
        stored.iter().map(|(step, attributes)| Readable::new(step, attributes, true).unwrap()).collect();
    let key = hmac_key();
    let mut reader = Reader::new(&steps, Facts::new("test", &key), 60);

    let mut shell = Command::new("/bin/sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(shell.stdout.take().unwrap());
    while let Some(round) = reader.next_round() {
        shell.stdin.as_ref().unwrap().write_all(&round.script).unwrap();
        let (mut output, mut line_start) = (Vec::new(), 0);
        while !output[line_start..].starts_with(round.end_marker.as_bytes()) {
            line_start = output.len();
            assert_ne!(printed.read_until(b'\n', &mut output).unwrap(), 0, "the shell ended");
        }
        tamper(&mut output);
        reader.absorb(&round, &output);
    }
    shell.wait().unwrap();
    let rounds = reader.rounds;
    (reader.finish(None), rounds)
}

fn read(steps: &[(&str, Value)]) -> (Vec<StepResult>, usize) {
    read_with(steps, |_| {})
}

/// A folder that passes the path check, whatever the umask.
fn folder() -> tempfile::TempDir {
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir().unwrap()
}

#[test]
fn a_clean_host_takes_one_round() {
    let passwd = fs::read("/etc/passwd").unwrap();
    let (results, rounds) = read(&[
        ("file", json!({"path": "/etc/passwd", "content": String::from_utf8(passwd.clone()).unwrap()})),
        ("file", json!({"path": "/etc/passwd", "content_hmac": hmac_key().unwrap().sign("/etc/passwd", &passwd)})),
        ("file", json!({"path": "/etc/no/such/file", "state": "absent", "in_sync": true})),
        ("directory", json!({"path": "/etc", "owner": "root"})),
        ("command", json!({"creates": "/etc", "unless": "true", "satisfied": true})),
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
        ("package", json!({"name": "bash*", "installed_version": null})),
        ("service", json!({"name": "ssh"})),
        ("command", json!({"unless": "false"})),
        ("command", json!({"unless": "true", "satisfied": true, "environment": {"A B": ""}})),
    ]);
    assert!(results.iter().all(|result| result.unread.as_ref().unwrap().detail.contains("malformed")));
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
        let (mut steps, mut expected) = (Vec::new(), Vec::new());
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
            prop_assert!(*result == right || result.verdict() == Verdict::Unread, "{result:?}");
        }
    }
}
