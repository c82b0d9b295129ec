//! What needs no host: reading states, selection, usage errors and `explain`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use muster_lab::state::{Step, guarded, write_only};
use muster_lab::{Host, Run, State};
use serde_json::{Value, json};

use crate::{MUSTER, hostname};

/// Runs muster in a folder that holds `state` as terraform.tfstate, which is its input too.
fn muster(state: impl AsRef<[u8]>, arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let [path, report] = ["terraform.tfstate", "report.json"].map(|name| folder.path().join(name));
    fs::write(&path, &state).unwrap();
    let mut command = Command::new(MUSTER);
    command
        .args(arguments)
        .current_dir(&folder)
        .env_clear()
        .env("HOME", folder.path());
    let output = command
        .stdin(Stdio::from(fs::File::open(&path).unwrap()))
        .output()
        .unwrap();
    assert_eq!(
        fs::read(&path).unwrap(),
        state.as_ref(),
        "the state was changed"
    );
    assert!(
        report
            .metadata()
            .ok()
            .is_none_or(|it| it.permissions().mode() & 0o777 == 0o600)
    );
    Run::new(output, &report)
}

fn drift(state: impl AsRef<[u8]>, flags: &[&str]) -> Run {
    muster(
        state,
        &[&["drift", "--report", "report.json"], flags].concat(),
    )
}

/// Its key file does not exist, so nothing is ever dialled.
fn host(name: &str) -> Host {
    Host::new(name, "127.0.0.1", 1)
}

fn instance(key: Value, dependencies: &[&str]) -> Value {
    json!({"index_key": key, "dependencies": dependencies, "future_field": [1], "attributes": {"ssh": host("").ssh}})
}

/// Steps of a kind without a reader, so that each selected one is listed as unread.
fn fleet() -> Value {
    let resource = |module: Value, mode: &str, kind: &str, name: &str, instances: Value| json!({"module": module, "mode": mode, "type": kind, "name": name, "instances": instances});
    let step = |name, instances| {
        resource(
            Value::Null,
            "managed",
            "conn3x_windows_acl",
            name,
            instances,
        )
    };
    let mut deposed = instance(json!("web1"), &[]);
    deposed["deposed"] = "00000001".into();
    let after = |name: &str| instance(json!("web2/ü x"), &[name]);
    json!({"version": 4, "serial": 3, "lineage": "l", "resources": [
        step("c__first", json!([instance(json!("web1"), &[]), instance(json!("db1"), &[]), deposed])),
        resource(Value::Null, "managed", "aws_instance", "vm", json!([instance(Value::Null, &["conn3x_windows_acl.c__first"])])),
        step("c__second", json!([after("aws_instance.vm")])),
        resource(json!("module.m[\"eu\"]"), "managed", "conn3x_windows_acl", "by_hand", json!([instance(json!(0), &[])])),
        resource(Value::Null, "data", "conn3x_command", "c__probe", json!([instance(json!("web1"), &[])])),
    ]})
}

fn selected(flags: &[&str]) -> Vec<String> {
    let run = drift(fleet().to_string(), flags);
    run.findings()
        .iter()
        .map(|finding| finding.replace(" unread:unsupported", ""))
        .collect()
}

#[test]
fn selection_follows_dependencies_and_host_names() {
    let by_hand = "module.m@eu.conn3x_windows_acl.by_hand[0]";
    assert_eq!(
        selected(&[]),
        ["first@db1", "first@web1", by_hand, "second@web2/ü x"]
    );
    assert_eq!(
        selected(&["-target=conn3x_windows_acl.c__first[\"db1\"]"]),
        ["first@db1"]
    );
    assert_eq!(
        selected(&["--target", "conn3x_windows_acl.c__second"]),
        ["first@db1", "first@web1", "second@web2/ü x"]
    );
    assert_eq!(selected(&["-target", "module.m"]), [by_hand]);
    assert_eq!(
        selected(&["--exclude", "conn3x_windows_acl.c__first[\"db1\"]"]),
        ["first@web1", by_hand]
    );
    assert_eq!(selected(&["-limit=web*:!web1"]), ["second@web2/ü x"]);
    drift(fleet().to_string(), &["--limit", "db1,webservers"])
        .assert_says("--limit term webservers matches no host")
        .assert_says("Not checked: 3 steps outside the selection, 1 resource of other providers, 1 data source, 1 deposed object.");
}

#[test]
fn usage_errors_and_empty_selections_exit_1() {
    let cases: [(&[&str], &str); 9] = [
        (&["--limit", "mail*"], "matches no host"),
        (&["--target", "conn3x_windows_acl.typo"], "matches nothing"),
        (
            &["--target", "data.conn3x_command.c__probe"],
            "selects no host step",
        ),
        (
            &["--target", "conn3x_windows_acl.c__first[web1]"],
            "has your shell removed them?",
        ),
        (&["--limit", "a", "--target", "a.b"], "cannot be used with"),
        (&["-parallelism=0"], "invalid value"),
        (&["--allow-unreachable", "101%"], "from 0% to 100%"),
        (&["--frobnicate"], "unexpected argument"),
        (&["elsewhere.tfstate"], "elsewhere.tfstate: no such file"),
    ];
    for (flags, words) in cases {
        let run = drift(fleet().to_string(), flags);
        assert_eq!(
            (run.assert_says(words).code, run.stdout.as_str()),
            (1, ""),
            "{flags:?}"
        );
    }
    for state in ["terraform.tfstate", "-"] {
        muster("{}", &["drift", state, "--report", "./terraform.tfstate"])
            .assert_says("is the file that this command reads");
    }
}

#[test]
fn a_state_reads_the_same_however_it_was_saved() {
    let expected = drift(fleet().to_string(), &[]).stdout;
    assert!(expected.contains("\nRead "), "{expected}");
    let windows = format!("\u{feff}{:#}\n\n", fleet()).replace('\n', "\r\n");
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for saved in [
        windows.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert_eq!(drift(&saved, &[]).stdout, expected);
        assert_eq!(drift(&saved, &["-"]).stdout, expected);
    }
}

#[test]
fn a_bad_state_gets_one_error_that_names_it() {
    let whole = fleet().to_string();
    let deep = format!(
        r#"{{"version":4,"resources":[],"outputs":{}}}"#,
        "[".repeat(1_000_000)
    );
    let cases: [(&[u8], &str); 11] = [
        (b" \r\n", "is empty"),
        (&whole.as_bytes()[..200], "is cut off"),
        (deep.as_bytes(), "more than 100 levels deep"),
        (br#"{"version":3,"modules":[]}"#, "has state version 3"),
        (br#"{"version":3,"backend":{}}"#, "a backend's settings"),
        (
            br#"{"serial":1,"encrypted_data":"","encryption_version":"v0"}"#,
            "is encrypted",
        ),
        (br#"{"format_version":"1.0","values":{}}"#, "`show -json`"),
        (br#"{"version":4}"#, "it has no `resources`"),
        (br#"{"version":4,"resources":[]} {}"#, "not valid JSON"),
        (b"resource \"a\" \"b\" {}", "not a state file"),
        (b"PK\x03\x04\xff", "not UTF-8"),
    ];
    for (state, words) in cases {
        let run = drift(state, &[]);
        assert!(
            run.assert_says(words)
                .stderr
                .starts_with("Error: terraform.tfstate: "),
            "{}",
            run.stderr
        );
        assert_eq!(
            (run.code, run.stderr.lines().count(), run.stdout.as_str()),
            (1, 1, "")
        );
        assert_eq!(
            (&run.report["success"], &run.report["errors"][0]),
            (&json!(false), &json!(run.stderr.trim_end()))
        );
    }
}

#[test]
fn a_malformed_instance_is_unread_by_itself() {
    let names = ["fine", "no_attributes", "no_ssh", "newer", "bad_marks"];
    let mut state = State::of(&names.map(host), "f", &hostname().with("skipped", true)).to_json();
    let instances = &mut state["resources"][0]["instances"];
    instances[1]["attributes"] = "hunter2".into();
    instances[2]["attributes"] = json!({});
    instances[3]["schema_version"] = 1.into();
    instances[4]["sensitive_attributes"] = json!(["content"]);
    instances.as_array_mut().unwrap().push(json!(7));
    let run = drift(state.to_string(), &[]);
    let mut expected = ["f", "f@bad_marks", "f@no_attributes", "f@no_ssh"]
        .map(|it| format!("{it} unread:read_failed"))
        .to_vec();
    expected.push("f@newer unread:unsupported".into());
    assert_eq!(
        run.assert_finds(&expected)
            .assert_never_says("hunter2")
            .report["counts"]["skipped"],
        1
    );
}

#[test]
fn the_json_report_starts_with_the_fields_of_conn3x() {
    let run = muster(
        State::of([&host("h")], "f", &hostname().with("skipped", true))
            .to_json()
            .to_string(),
        &["drift", "--report", "/dev/stderr"],
    );
    assert_eq!(
        (run.code, run.stdout.lines().next()),
        (
            1,
            Some("Nothing was read: the state skips every selected step.")
        )
    );
    let fields: Vec<&str> = run
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("  \"")?.split('"').next())
        .collect();
    assert_eq!(
        fields.join(" "),
        "format_version conn3x_version command started finished success hosts cloud drift errors \
         differences unread warnings out_of_sync agent_faults counts waived state partial muster_version"
    );
}

#[test]
fn explain_shows_routes_files_and_the_script() {
    let web = host("web1").sudo().via(&["jump@127.0.0.2"]);
    let proxied = host("db1")
        .with("proxy_command", ["relay", "%h"])
        .with("private_key_file", ());
    let mut state = State::of([&web, &proxied], "f", &hostname());
    state
        .add(&web, "swap", Step::new("windows_acl", json!({})))
        .add(&web, "token", write_only("/etc/token", ""));
    state.add(
        &web,
        "guard",
        guarded("unless", "test -d '/a b'")
            .with("environment", json!({"KEY": "hunter2"}))
            .sensitive("environment"),
    );
    let state = state.to_json().to_string();
    assert_eq!(
        muster(&state, &["explain"]).stdout,
        include_str!("explain.txt")
    );

    let script = muster(&state, &["explain", "--host", "web1"]);
    script
        .assert_says("exec sudo -n -u root /bin/sh")
        .assert_says("f0='/etc/hostname'")
        .assert_says(r"'test -d '\''/a b'\'''");
    script
        .assert_says("export 'KEY=(sensitive)'")
        .assert_never_says("hunter2");
    muster_lab::output_of(Command::new("sh").args(["-n", "-c", &script.stdout]));
    assert_eq!(
        muster(&state, &["explain", "--host", "web2"])
            .assert_says("no host named web2")
            .code,
        1
    );
}

#[test]
fn help_and_completions_go_to_standard_output() {
    for (arguments, words) in [
        (["drift", "-help"], "Exit codes:"),
        (["completions", "fish"], "allow-unreachable"),
    ] {
        let run = muster("", &arguments);
        assert!(run.code == 0 && run.stdout.contains(words), "{run:?}");
    }
}
