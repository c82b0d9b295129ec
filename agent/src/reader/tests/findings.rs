//! A finding is partial exactly when another value on the host could give the same one.

use super::*;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

fn is_partial(result: &StepResult) -> bool {
    assert_eq!(result.verdict(), Verdict::Changed, "{result:?}");
    result.findings.iter().any(|finding| finding.is_partial)
}

#[test]
fn what_a_path_holds_is_pinned_or_partial() {
    let no_x = json!({"regexp": "^x", "state": "absent"});
    let swap = json!({"regexp": "x", "replace": "y"});
    let block = json!({"marker": "{mark}", "content": "a"});
    let no_block = json!({"marker": "{mark}", "state": "absent"});
    let hash = json!({"sha256": "0"});
    let cases = [
        ("line", &no_x, "echo x1 >f", false),
        ("line", &no_x, r"printf 'x\377\n' >f", true),
        ("line", &no_x, "printf 'x%070000d' 0 >f", true),
        ("replace", &swap, "yes x | head -20 >f", false),
        ("replace", &swap, "yes x | head -21 >f", true),
        ("block", &block, r"printf 'BEGIN\nb\nEND\n' >f", false),
        ("block", &no_block, r"printf 'BEGIN\nb\nEND\n' >f", true),
        ("download", &hash, "true", false),
        ("download", &hash, "echo >f", false),
        ("download", &hash, "mkdir f", true),
        ("wait_for", &json!({"contains": "x"}), "true", false),
        ("wait_for", &json!({"contains": "x"}), "echo >f", true),
        ("link", &json!({"target": "a"}), "ln -s b f", false),
        (
            "link",
            &json!({"target": "a"}),
            r"ln -s $(printf '\377') f",
            true,
        ),
        ("file", &json!({"content": "a"}), "echo b >f", false),
        ("file", &json!({"content": "a"}), r"printf '\377' >f", true),
        (
            "file",
            &json!({"content": "a"}),
            r"printf 'e\314\201' >f",
            true,
        ),
    ];
    for (kind, attributes, setup, expected) in cases {
        let folder = folder();
        sh(folder.path(), setup);
        let mut attributes = attributes.clone();
        let name = if kind == "download" { "dest" } else { "path" };
        attributes[name] = json!(folder.path().join("f"));
        attributes["in_sync"] = true.into();
        let (results, _) = read(&[(kind, attributes)]);
        assert_eq!(is_partial(&results[0]), expected, "{kind}: {setup}");
    }
}

#[test]
fn content_that_only_looks_the_same_is_changed() {
    let folder = folder();
    sh(folder.path(), r"printf 'e\314\201' >f");
    let bare = json!({"path": folder.path().join("f"), "content": "é"});
    let mut hashed = bare.clone();
    hashed["sha256"] = hex::encode(muster_link::sha256("é".as_bytes())).into();
    let (results, _) = read(&[("file", bare), ("file", hashed)]);
    assert_eq!(results[0].changes[0].after, None);
    assert_eq!(results[1].changes[0].attribute, "sha256");
}

#[test]
fn one_rule_of_several_is_partial() {
    let step = json!({"action": "deny", "port": "22", "in_sync": true});
    for (rules, expected) in [("allow 22", false), ("allow 22\nlimit 22/tcp", true)] {
        let (shell, _tools) = shell_with_wrapped("ufw", &format!("echo '{rules}'; exit"));
        let (results, _) = read_in(shell, 60, &[("ufw_rule", step.clone())], |_| {});
        assert_eq!(is_partial(&results[0]), expected, "{rules}");
    }
}

#[test]
fn a_key_shown_without_its_options_is_partial() {
    let home = folder();
    let entry = format!("echo root:x:0:0::{}:/bin/sh; exit", home.path().display());
    let step = json!({"user": "root", "key": KEY, "state": "absent", "in_sync": true});
    for (options, expected) in [("", false), ("restrict", true)] {
        let write = format!("mkdir -p .ssh; echo {options} {KEY} >.ssh/authorized_keys");
        sh(home.path(), &write);
        let (shell, _tools) = shell_with_wrapped("getent", &entry);
        let (results, _) = read_in(shell, 60, &[("authorized_key", step.clone())], |_| {});
        assert_eq!(is_partial(&results[0]), expected, "{options}");
    }
}
