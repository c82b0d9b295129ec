//! The digest of hidden drift follows what is on the host, and nothing else.

use super::*;

const KEY: DigestKey = DigestKey { high: 1, low: 2 };

fn digest(run: &Run, kind: &str, attributes: &Value) -> Vec<u8> {
    let steps = [(kind, attributes.clone())];
    let (results, _) = read_as(run, Command::new("/bin/sh"), 60, &steps, |_| {});
    assert_eq!(results[0].verdict(), Verdict::Changed, "{results:?}");
    results[0].hidden_digest().to_vec()
}

fn run(sensitive: &'static [&'static str], hashes_only: bool) -> Run {
    Run {
        hashes_only,
        digest_key: Some(KEY),
        sensitive,
    }
}

#[test]
fn it_changes_with_the_hidden_value_on_any_agent() {
    let hmac = hmac_key().unwrap().sign("", b"");
    let line = json!({"regexp": "^x", "line": "x0"});
    let no_block = json!({"marker": "{mark}", "state": "absent"});
    // The marks, the step, a content, one with the same drift, and one with another.
    let cases: [(&[&str], _, _, [&str; 3]); 8] = [
        (
            &["content"],
            "file",
            json!({"content": "a"}),
            ["b", "b", "c"],
        ),
        (
            &["content"],
            "file",
            json!({"content": "a", "sha256": hex::encode(muster_link::sha256(b"a"))}),
            ["b", "b", "c"],
        ),
        (
            &[],
            "file",
            json!({"content": "a"}),
            [r"\376", r"\376", r"\377"],
        ),
        (&[], "file", json!({"content_hmac": hmac}), ["b", "b", "c"]),
        (
            &["line"],
            "line",
            line.clone(),
            [r"x1\n", r"other\nx1\n", r"x2\n"],
        ),
        (
            &[],
            "line",
            line,
            [r"x\376\n", r"other\nx\376\n", r"x\377\n"],
        ),
        (
            &[],
            "block",
            no_block,
            [
                r"BEGIN\na\nEND\n",
                r"BEGIN\na\nEND\nb\n",
                r"BEGIN\nb\nEND\n",
            ],
        ),
        (
            &["value"],
            "json_value",
            json!({"key": "k", "value": "0"}),
            [r#"{"k":1}"#, r#"{"j":0, "k":1}"#, r#"{"k":2}"#],
        ),
    ];
    for (marks, kind, mut attributes, contents) in cases {
        let folder = folder();
        attributes["path"] = json!(folder.path().join("f"));
        attributes["in_sync"] = true.into();
        let [first, same, other] = contents.map(|content| {
            sh(folder.path(), &format!("printf '{content}' >f"));
            let found = digest(&run(marks, false), kind, &attributes);
            assert_eq!(found.len(), 32, "{attributes}");
            assert_eq!(
                found,
                digest(&run(marks, true), kind, &attributes),
                "{attributes}"
            );
            found
        });
        assert_eq!(first, same, "{attributes}");
        assert_ne!(first, other, "{attributes}");
    }
}

#[test]
fn it_depends_on_the_key_and_not_on_what_is_expected() {
    let step = |content| json!({"path": "/etc/passwd", "content": content});
    let hidden = digest(&run(&[], true), "file", &step("a"));
    assert_eq!(hidden, digest(&run(&[], true), "file", &step("b")));
    let mut other = run(&[], true);
    other.digest_key = Some(DigestKey { low: 3, ..KEY });
    assert_ne!(hidden, digest(&other, "file", &step("a")));
    other.digest_key = None;
    assert_eq!(digest(&other, "file", &step("a")), [0; 0]);
    assert_eq!(digest(&run(&[], false), "file", &step("a")), [0; 0]);
}

#[test]
fn it_covers_a_sensitive_script() {
    let folder = folder();
    let program = format!(
        "#!/bin/sh\necho \"{{\\\"state\\\": $(cat {}/f), \\\"in_sync\\\": false}}\"",
        folder.path().display()
    );
    let step =
        json!({"program": program, "args": "{}", "state": "0", "changes": "[]", "in_sync": true});
    let [first, same, other] = [1, 1, 2].map(|state| {
        sh(folder.path(), &format!("echo {state} >f"));
        digest(&run(&["args"], false), "script", &step)
    });
    assert_eq!(first, same);
    assert_ne!(first, other);
}

#[test]
fn it_covers_the_variables_that_a_container_step_sets() {
    let step =
        json!({"name": "c", "engine": "docker", "image": "i", "env": {"A": "0"}, "in_sync": true});
    let [first, same, other] = [["A=1", "B=1"], ["A=1", "B=2"], ["A=2", "B=1"]].map(|variables| {
        let answer =
            json!([{"State": {"Running": true}, "Config": {"Image": "i", "Env": variables}}]);
        let (shell, _tools) = shell_with_wrapped("docker", &format!("echo '{answer}'; exit"));
        let steps = [("container", step.clone())];
        let (results, _) = read_as(&run(&[], false), shell, 60, &steps, |_| {});
        results[0].hidden_digest().to_vec()
    });
    assert_eq!(first, same);
    assert_ne!(first, other);
}

#[test]
#[ignore = "needs root"]
fn it_covers_a_generated_file_that_is_not_fetched() {
    let step = json!({"name": "job", "schedule": "@daily", "command": "true", "in_sync": true});
    let digest_of = |content: &str, run: &Run| {
        let mut shell = Command::new("unshare");
        let setup = format!(
            "mount -t tmpfs -o mode=755 etc /etc; mkdir /etc/cron.d; printf '{content}' >/etc/cron.d/job; exec /bin/sh"
        );
        shell.args(["--mount", "/bin/sh", "-ec", &setup]);
        let (results, _) = read_as(run, shell, 60, &[("cron", step.clone())], |_| {});
        results[0].hidden_digest().to_vec()
    };
    let first = digest_of(r"\376", &run(&[], true));
    assert_eq!(first, digest_of(r"\376", &run(&[], false)));
    assert_ne!(first, digest_of(r"\377", &run(&[], true)));
}
