//! line, block, replace, ini and json_value.

use muster_lab::state::{Step, write_only};
use muster_lab::{Lab, Machine, State};
use serde_json::{Value, json};

use super::{Cases, synced};
use crate::lab;

/// What follows from a file's second content.
enum Then {
    Clean,
    Drift(&'static [&'static str]),
    Unread(&'static str),
}
use Then::{Clean, Drift, Unread};

/// In place of a content.
const NO_FILE: &str = "no file";

/// A kind, its attributes, a content that is in sync, another, and what follows from that.
type Edit = (&'static str, Value, &'static str, &'static str, Then);

#[rustfmt::skip]
fn lines() -> Vec<Edit> {
    let port = || json!({"regexp": r"^#?Port\s", "line": "Port 22"});
    let backrefs = || json!({"regexp": r"^(?P<1st>\w+)=(\d)", "line": "${1st}=$$${2}", "backrefs": true});
    vec![
        ("line", port(), "Port 1\nPort 22", "Port 22\nPort 2\nother\n", Drift(&["line: Port 22 -> Port 2"])),
        ("line", port(), "Port 22\n", "Port 22\r\n", Drift(&["line: Port 22 -> Port 22\r"])),
        ("line", port(), "Port 22\n", "Port 22\nPort\u{a0}2\nPort\x0b2\n", Clean),
        ("line", port(), "Port 22\n", "", Drift(&["line: Port 22 -> (none)"])),
        ("line", json!({"regexp": "^old", "line": "new"}), "new\n", "a\nnew\nnew", Clean),
        ("line", json!({"line": "it's $(a) *"}), "it's $(a) *\n", " it's $(a) *\n", Drift(&["line: it's $(a) * -> (none)"])),
        ("line", json!({"regexp": r"^\d{,2}", "state": "absent"}), "1\n٣{,2}\n", "1{,2}\n", Drift(&["line: (none) -> 1{,2}"])),
        ("line", json!({"line": "a", "state": "absent"}), "ab\n", "a\n", Drift(&["line: (none) -> a"])),
        ("line", json!({"line": "a", "state": "absent"}), "", NO_FILE, Drift(&["/srv/8: a file -> (none)"])),
        ("line", backrefs(), "a=$1\n", "b=7\n", Drift(&["line: b=$7 -> b=7"])),
        ("line", json!({"regexp": "^a=(.)", "line": "a=${1}", "backrefs": true}), "a=1\n", "a=2\n", Clean),
    ]
}

#[rustfmt::skip]
fn blocks_and_replacements() -> Vec<Edit> {
    let block = || json!({"content": "a\nb\n\n", "marker": "<{mark}>", "marker_begin": "(", "marker_end": ")"});
    let (whole, default) = ("<(>\na\nb\n<)>\n", "# BEGIN CONN3X MANAGED BLOCK\n\n# END CONN3X MANAGED BLOCK\n");
    let log = |after: Value, before: Value| json!({"regexp": "^log (off)$", "replace": "log on #$1", "after": after, "before": before});
    let replaced: &[&str] = &["match: log on #off -> log off"];
    vec![
        ("block", block(), whole, "private\n<(>\na\nc\n<)>\nprivate\n", Drift(&["block: a\nb\n -> a\nc\n"])),
        ("block", block(), whole, "x\n<(>\na\nb\n<)>\n<(>\nlater\n<)>\n", Clean),
        ("block", block(), whole, "<(>\na\nb\n<)>", Drift(&["end of the file: a newline -> (none)"])),
        ("block", block(), whole, "a\nb\n", Drift(&["block: <(> -> (none)"])),
        ("block", block(), whole, "<)>\n<(>\nprivate\n", Unread("no `<)>` after it")),
        ("block", json!({"content": ""}), default, default, Clean),
        ("block", json!({"state": "absent"}), "x", default, Drift(&["block: (none) -> # BEGIN CONN3X MANAGED BLOCK"])),
        ("replace", log(Value::Null, Value::Null), "", "private\nlog off\n", Drift(replaced)),
        ("replace", log(json!("(A).B"), json!("C")), "log off\nA\nB\nC\nlog off\nC", "A\nB\nlog off\nC", Drift(replaced)),
        ("replace", log(json!("A|B"), Value::Null), "log off\n", "B\nlog off", Drift(replaced)),
        ("replace", log(Value::Null, json!("C")), "C\nlog off\n", "C\nlog off\nC", Drift(replaced)),
        ("replace", json!({"regexp": "n=.*", "replace": "n=1"}), "n=1\n", "n=1\nn=1", Clean),
        ("replace", json!({"regexp": "(a)b", "replace": "$1"}), "a", "abb", Unread("would still match")),
    ]
}

#[rustfmt::skip]
fn options_and_values() -> Vec<Edit> {
    let option = || json!({"section": "s", "option": "o", "value": "1"});
    let tight = || json!({"option": "o", "value": "1", "no_extra_spaces": true, "uncomment": true});
    let value = || json!({"key": "a.b[1].c", "value": r#"{"x":1,"y":["é"]}"#});
    let document = r#"{"a": 0, "a": {"b": [0, {"c": {"y": ["\u00e9"], "x": 1.0e0}}]}}"#;
    let absent = || json!({"key": "a.b", "state": "absent"});
    vec![
        ("ini", option(), "o = 2\n[s]\no = 1\n[t]\no = 3\n[s]\no = 4\n", "[s]\nprivate = 1\no=1\n", Drift(&["option in [s]: o = 1 -> o=1"])),
        ("ini", option(), "[s]\no = 1\n", "\u{feff}[s] ; note\r\n#o = 2\r\no = 1\r\n", Clean),
        ("ini", option(), "[s]\no = 1\n", "[s]\no = 1\n o\n", Drift(&["option in [s], again: (none) ->  o"])),
        ("ini", option(), "[s]\no = 1\n", "[S]\no = 1\n", Drift(&["option in [s]: o = 1 -> (none)"])),
        ("ini", option(), "[s]\no = 1\n", "[s]\no = 1", Drift(&["end of the file: a newline -> (none)"])),
        ("ini", tight(), "o=1\n# o is one\n[s]\no=2\n", "o=1\n; o = 2\n", Drift(&["option, again: (none) -> ; o = 2"])),
        ("ini", json!({"option": "o", "state": "absent"}), NO_FILE, "o = 1\n", Drift(&["option: (none) -> o = 1"])),
        ("json_value", value(), document, r#"{"a": {"b": [0, {"c": 2, "private": 1}]}}"#, Drift(&[r#"a.b[1].c: {"x":1,"y":["é"]} -> 2"#])),
        ("json_value", value(), document, r#"{"a": {"b": [0]}}"#, Unread("array element that is not there")),
        ("json_value", value(), document, r#"{"a": "private"}"#, Unread("not an object")),
        ("json_value", value(), document, "{private", Unread("not valid JSON")),
        ("json_value", json!({"key": "a", "value": "null"}), r#"{"a": null}"#, " \n", Drift(&["a: null -> (none)"])),
        ("json_value", absent(), NO_FILE, r#"{"a": {"b": null}}"#, Drift(&["a.b: (none) -> null"])),
        ("json_value", absent(), "", r#"{"a": {"c": 1}}"#, Clean),
    ]
}

fn check_edits(lab: &Lab, machine: &Machine<'_>) {
    let write = |path: &str, content: &str| match content {
        NO_FILE => format!("rm -f {path}\n"),
        _ => format!("printf %s {} >{path}\n", shlex::try_quote(content).unwrap()),
    };
    let (mut cases, mut setup) = (Cases::new(lab, machine), String::new());
    let edits = [lines(), blocks_and_replacements(), options_and_values()]
        .into_iter()
        .flatten();
    for (number, (kind, attributes, first, second, then)) in edits.enumerate() {
        let (name, path) = (format!("{kind}{number}"), format!("/srv/{number}"));
        let (step, script) = (
            synced(kind, attributes).with("path", path.as_str()),
            write(&path, second),
        );
        setup += &write(&path, first);
        match then {
            Clean => _ = cases.survives(&name, step, &script),
            Drift(explanations) => cases.drifts(&name, step, &script, explanations),
            Unread(detail) => cases.fails(&name, step, &script, detail),
        }
    }
    machine.sh(&format!(
        "{setup} cd /srv; for name in owned binary large swapped; do echo a >$name; done"
    ));
    let line = |name: &str| synced("line", json!({"path": format!("/srv/{name}"), "line": "a"}));
    let owned = line("owned")
        .with("mode", "0644")
        .with("owner", "root")
        .with("group", "root");
    let metadata = [
        "mode: 0644 -> 0600",
        "owner: root -> app",
        "group: root -> app",
    ];
    cases.drifts(
        "owned",
        owned,
        "chmod 600 /srv/owned; chown app:app /srv/owned",
        &metadata,
    );
    let binary = line("binary").with("regexp", "^..b$");
    cases.drifts(
        "binary",
        binary,
        r"printf '\342\202b\n' >>/srv/binary",
        &["line: a -> \u{fffd}\u{fffd}b"],
    );
    cases.fails(
        "large",
        line("large"),
        "truncate -s 17M /srv/large",
        "past the limit",
    );
    cases.fails(
        "swapped",
        line("swapped"),
        "rm /srv/swapped; mkfifo /srv/swapped",
        "not a regular file",
    );
    cases
        .check()
        .assert_never_says("private")
        .assert_says("block:\n        @@ -1,2 +1,2 @@\n         a\n        -b\n        +c\n");

    machine.sh("cp /srv/0 /srv/8");
    cases.check_unread_without("head");
}

#[test]
#[ignore = "needs the lab"]
fn edits_with_gnu_tools_and_busybox() {
    let lab = lab();
    check_edits(&lab, &lab.machine().start());
    check_edits(&lab, &lab.machine().busybox().start());
}

#[test]
#[ignore = "needs the lab"]
fn twenty_edits_fetch_their_file_once_in_one_session() {
    let lab = lab();
    let count_fetches = r#"seq 20 >/srv/numbers; mkdir /real; cp -L /usr/bin/head /real; rm /usr/bin/head
        printf '#!/bin/sh\necho "$@" >>/tmp/fetched; exec /real/head "$@"\n' >/usr/bin/head; chmod 755 /usr/bin/head"#;
    let machine = lab
        .machine()
        .sshd("LogLevel VERBOSE")
        .setup(count_fetches)
        .start();
    let (host, mut state) = (machine.host("h").sudo(), State::default());
    for number in (1..=20).map(|number| number.to_string()) {
        state.add(
            &host,
            &number,
            synced("line", json!({"path": "/srv/numbers", "line": number})),
        );
    }
    state.add(
        &host,
        "group",
        Step::new("group", json!({"name": "root", "gid": 0})),
    );
    state.add(
        &host,
        "uri",
        Step::new("uri", json!({"url": "http://127.0.0.1:1/", "status": 200})),
    );
    lab.drift(&state, &["--strict"]).assert_clean(22);
    assert_eq!(
        machine
            .sh("cat /tmp/fetched")
            .matches("/srv/numbers")
            .count(),
        1
    );
    assert_eq!(
        machine.sh("grep -c 'Starting session' /var/log/sshd.log"),
        "1"
    );
}

#[test]
#[ignore = "needs the lab"]
fn findings_keep_secrets() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup(r"printf '<BEGIN>\ntoken=hunter2\n<END>\npassword=hunter3\n' >/srv/app")
        .start();
    let host = machine.host("h");
    let line = |regexp: &str, line: &str| {
        synced(
            "line",
            json!({"path": "/srv/app", "regexp": regexp, "line": line}),
        )
        .sensitive("line")
    };
    let mut state = State::of([&host], "changed", &line("^password", "password=hunter4"));
    state.add(&host, "inside", line("^token", "token=hunter2"));
    state.add(
        &host,
        "around",
        synced(
            "block",
            json!({"path": "/srv/app", "marker": "<{mark}>", "content": "a"}),
        ),
    );
    machine.write("/srv/key", "hunter5\n");
    state.add(&host, "whole", write_only("/srv/key", "hunter5\n"));
    state.add(
        &host,
        "part",
        synced(
            "line",
            json!({"path": "/srv/key", "regexp": ".", "state": "absent"}),
        ),
    );
    let run = lab.drift(&state, &["--verbose"]);
    run.assert_finds(&[
        "part@h in_sync=false",
        "around@h in_sync=false",
        "changed@h in_sync=false",
    ])
    .assert_never_says("hunter");
    // Sensitive lines make the whole file secret, since their values may have changed in it.
    assert_eq!(run.explanations("around@h"), [""; 0]);
}
