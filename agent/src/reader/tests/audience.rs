//! Drift is public only if every user of the host could read what it quotes.

use super::*;

/// In `/tmp`, since `TMPDIR` may be private.
fn open_folder(setup: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    sh(
        folder.path(),
        &format!("umask 22; chmod 755 .; mkdir d e; {setup}"),
    );
    folder
}

fn is_public(kind: &str, mut attributes: Value, setup: &str) -> bool {
    let folder = open_folder(setup);
    let name = if kind == "download" { "dest" } else { "path" };
    attributes[name] = json!(folder.path().join("d/f"));
    attributes["in_sync"] = true.into();
    let (results, _) = read(&[(kind, attributes)]);
    assert_eq!(results[0].verdict(), Verdict::Changed, "{setup}");
    results[0].is_public
}

#[test]
fn content_is_public_if_all_may_open_it() {
    let cases = [
        ("echo x >d/f", true),
        ("echo x >d/f; chmod 711 d", true),
        ("echo x >d/f; chmod 640 d/f", false),
        ("echo x >d/f; chmod 604 d/f", false),
        ("echo x >d/f; chmod 750 d", false),
        ("echo x >d/f; chmod 744 .", false),
        ("echo x >e/f; ln -s ../e/f d/f", true),
        ("echo x >e/f; ln -s ../e/f d/f; chmod 600 e/f", false),
        ("echo x >e/f; ln -s ../e/f d/f; chmod 700 e", false),
        ("echo x >e/f; ln -s $PWD/e/f d/f; chmod 700 d", false),
        ("echo x >f; ln -s ../e/../f d/f; chmod 700 e", false),
        ("mkdir e/g; echo x >e/g/f; rmdir d; ln -s e/g d", true),
        (
            "mkdir e/g; echo x >e/g/f; rmdir d; ln -s e/g d; chmod 700 e",
            false,
        ),
    ];
    for (setup, expected) in cases {
        for (kind, attributes) in [
            ("file", json!({"content": "a"})),
            ("line", json!({"regexp": "x", "line": "a"})),
            ("replace", json!({"regexp": "x", "replace": "a"})),
            ("download", json!({"sha256": "0"})),
        ] {
            assert_eq!(
                is_public(kind, attributes, setup),
                expected,
                "{kind}: {setup}"
            );
        }
    }
}

#[test]
#[ignore = "needs setfacl"]
fn an_acl_may_shut_a_user_out() {
    for path in ["d", "d/f"] {
        let setup = format!("echo x >d/f; setfacl -m u:nobody:- {path}");
        assert!(
            !is_public("file", json!({"content": "a"}), &setup),
            "{path}"
        );
    }
}

#[test]
fn a_mode_needs_only_the_way_there_and_old_lines_keep_theirs() {
    let closed = "printf a >d/f; chmod 600 d/f";
    let open = json!({"content": "a", "mode": "0644"});
    assert!(is_public("file", open.clone(), closed));
    assert!(!is_public("file", open, &format!("{closed}; chmod 700 d")));
    let private = json!({"content": "a", "mode": "0600"});
    assert!(!is_public("file", private, "echo x >d/f"));
}

#[test]
fn a_verdict_alone_is_public_and_a_privileged_answer_is_not() {
    let (shell, _tools) = shell_with_wrapped("ufw", "echo allow 22; exit");
    let steps = [
        ("command", json!({"unless": "false", "satisfied": true})),
        ("group", json!({"name": "root", "gid": 7})),
        (
            "sysctl",
            json!({"name": "kernel.ostype", "value": "x", "in_sync": true}),
        ),
        (
            "ufw_rule",
            json!({"action": "deny", "port": "22", "in_sync": true}),
        ),
    ];
    let (results, _) = read_in(shell, 60, &steps, |_| {});
    let audiences = Vec::from_iter(results.iter().map(|it| (it.verdict(), it.is_public)));
    assert_eq!(
        audiences,
        [true, true, true, false].map(|it| (Verdict::Changed, it))
    );
}

#[test]
fn each_match_of_a_glob_has_its_own_audience() {
    let folder =
        open_folder("cd d; touch same edited gone was_closed gone_closed; chmod 600 *closed");
    let mut step =
        json!({"pattern": folder.path().join("d/*"), "entries": {}, "keep_content": true});
    let change = &read(&[("glob", step.clone())]).0[0].changes[0];
    step["entries"] = serde_json::from_str(change.after()).unwrap();
    sh(
        folder.path(),
        "umask 22; cd d; rm gone*; echo x | tee edited new closed >was_closed; chmod 600 closed; chmod 644 was_closed",
    );
    let (results, _) = read(&[("glob", step)]);
    let names = results[0]
        .public_elements
        .iter()
        .map(|path| path.rsplit('/').next().unwrap());
    assert_eq!(BTreeSet::from_iter(names), ["edited", "gone", "new"].into());
    assert!(!results[0].is_public);
}

#[test]
fn the_proof_shares_the_round_that_fetches_a_diff() {
    let (results, rounds) = read(&[("file", json!({"path": "/etc/passwd", "content": ""}))]);
    assert!(results[0].is_public);
    assert_eq!(rounds, 2);
}
