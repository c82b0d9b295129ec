//! The host's listing: it finds what the scope covers, sends little, and never takes a failure for an answer.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use muster_drift::name;
use muster_drift::scope::{Scope, Settings};

use super::globs::{entries, key};
use super::*;

const NAMES: [&[u8]; 12] = [
    b"a",
    b"b",
    b".a",
    b"a.b",
    b"*",
    b"[a]",
    b"a b'",
    b"a\nb",
    b"a\\b",
    b"\xc3\xa9",
    b"\xe9",
    b"$(a)",
];
const COMPONENTS: [&str; 14] = [
    "a", "*", "**", "?", "??", "*.b", "[ab]", "[!a]*", ".*", "[[]a]", "a b'", "a\\b", "é", "$(a)",
];

fn some<T: Copy + std::fmt::Debug>(of: &'static [T], most: usize) -> impl Strategy<Value = Vec<T>> {
    prop::collection::vec(prop::sample::select(of), 1..=most)
}

/// Each step with the entries that it has now.
fn recorded(steps: &[(&'static str, Value)]) -> Vec<(&'static str, Value)> {
    let mut steps = steps.to_vec();
    let results = read(&steps).0;
    for ((_, step), result) in steps.iter_mut().zip(&results) {
        assert_eq!(result.verdict(), Verdict::Changed, "{result:?}");
        step["entries"] = entries(result);
    }
    steps
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: prop::test_runner::RngSeed::Fixed(16),
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_shell_finds_all_that_a_scope_covers(
        paths in prop::collection::vec(some(&NAMES, 3), 30),
        scopes in prop::collection::vec((some(&COMPONENTS, 3), some(&COMPONENTS, 2), any::<bool>()), 8),
        shell in prop::sample::select(&["/bin/sh", "/bin/bash"][..]),
    ) {
        let folder = folder();
        let mut all = BTreeSet::new();
        for components in paths {
            let mut path = folder.path().to_owned();
            for component in components {
                path.push(OsStr::from_bytes(component));
                all.insert(name::encode(path.as_os_str().as_bytes()));
            }
            fs::create_dir_all(path).unwrap();
        }
        let settings = Vec::from_iter(scopes.iter().map(|(pattern, exclude, is_subject)| Settings {
            pattern: key(folder.path(), &pattern.join("/")),
            exclude: vec![format!("{}{}", if *is_subject { "file:" } else { "" }, key(folder.path(), &exclude.join("/")))],
            ..Settings::default()
        }));
        let step = |it: &Settings| ("glob", json!({"pattern": it.pattern, "exclude": it.exclude, "entries": {}}));
        let (results, _) = read_in(Command::new(shell), 60, &Vec::from_iter(settings.iter().map(step)), |_| {});
        for (settings, result) in settings.into_iter().zip(results) {
            prop_assert_ne!(result.verdict(), Verdict::Unread, "{:?}", result);
            let found = if result.changes.is_empty() { json!({}) } else { entries(&result) };
            let scope = Scope::new("muster_glob", settings).unwrap();
            let covered = Vec::from_iter(all.iter().filter(|name| scope.covers(name)));
            prop_assert_eq!(Vec::from_iter(found.as_object().unwrap().keys()), covered, "{:?}", scope.settings);
        }
    }
}

#[test]
fn a_clean_host_sends_no_row_and_a_changed_one_a_part() {
    let folder = folder();
    let root = folder.path();
    sh(
        root,
        "mkdir sub; seq 2000 | xargs touch; mkfifo fifo; echo a >é; ln é hard; install -m 4755 é su",
    );
    let collection = |kind, pattern: &str| (kind, json!({"pattern": pattern, "entries": {}}));
    let steps = recorded(&[
        collection("glob", &key(root, "**")),
        collection("glob", "/dev/nul*"),
        collection("glob", "/usr/bin/*awk"),
        collection("setuid", &key(root, "")),
        collection("packages", "*"),
        collection("users", "*"),
        collection("user_groups", "*"),
        collection("sysctls", "fs.protected_*"),
        collection("mounts", "/"),
    ]);
    let printed = || {
        let mut bytes = 0;
        let (results, rounds) = read_with(&steps, |output| bytes += output.len());
        (
            results
                .iter()
                .filter(|it| it.verdict() != Verdict::Unchanged)
                .count(),
            rounds,
            bytes,
        )
    };
    let (changed, rounds, bytes) = printed();
    assert!(
        (changed, rounds) == (0, 1) && bytes < 400,
        "{changed} changed, {rounds} rounds, {bytes} bytes"
    );
    sh(root, "echo x >1000");
    let (changed, rounds, bytes) = printed();
    assert!(
        (changed, rounds) == (1, 1) && bytes < 20_000,
        "{changed} changed, {rounds} rounds, {bytes} bytes"
    );
}

#[test]
fn no_tool_that_fails_hides_a_change_or_makes_one_up() {
    let folder = folder();
    let root = folder.path();
    sh(root, "echo one | tee same >edited; ln -s same link");
    let steps = recorded(&[
        ("glob", json!({"pattern": key(root, "*"), "entries": {}})),
        ("users", json!({"pattern": "*", "entries": {}})),
        ("packages", json!({"pattern": "*", "entries": {}})),
    ]);
    let sweep = ("setuid", json!({"pattern": key(root, ""), "entries": {}}));
    let steps = [steps, vec![sweep]].concat();
    sh(root, "echo two >edited; install -m 4755 same new");
    let right = read(&steps).0;
    for tool in [
        "awk",
        "dpkg-query",
        "find",
        "openssl",
        "perl",
        "sha256sum",
        "sort",
        "stat",
        "tr",
        "xargs",
    ] {
        for fault in ["exit 1", "kill -9 $$"] {
            let (shell, _tools) = shell_with_wrapped(tool, fault);
            for (result, right) in read_in(shell, 60, &steps, |_| {}).0.iter().zip(&right) {
                let is_unread = result.verdict() == Verdict::Unread
                    && (result.changes.is_empty() || result.changes == right.changes);
                assert!(
                    is_unread || result == right,
                    "{tool} with `{fault}`: {result:.300?}"
                );
            }
        }
    }
}
