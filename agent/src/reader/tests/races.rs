//! Paths that go, or are replaced, in the middle of a read.

use super::globs::{entries, key, recorded};
use super::*;

/// Runs `change` after each round in turn, on a new folder each time. A read that overlaps a change
/// must give the result of a read before it, or of one after it.
fn assert_before_or_after(
    setup: &str,
    change: &str,
    step: impl Fn(&Path) -> (&'static str, Value),
) {
    for moment in 1.. {
        let folder = folder();
        sh(folder.path(), &format!("umask 22; {setup}"));
        let steps = [step(folder.path())];
        let before = read(&steps).0;
        let mut round = 0;
        let (during, rounds) = read_with(&steps, |_| {
            round += 1;
            if round == moment {
                sh(folder.path(), &format!("umask 22; {change}"));
            }
        });
        if rounds < moment {
            return;
        }
        let after = read(&steps).0;
        assert_ne!(
            during[0].verdict(),
            Verdict::Unread,
            "`{change}` after round {moment}: {during:?}"
        );
        assert!(
            during == before || during == after,
            "`{change}` after round {moment}: {during:?}"
        );
    }
}

#[test]
fn a_match_that_goes_between_two_rounds_is_absent() {
    let glob = |folder: &Path| {
        (
            "glob",
            json!({"pattern": folder.join("tree/**"), "entries": {}, "keep_content": true}),
        )
    };
    assert_before_or_after(
        "mkdir tree; echo a >tree/a; echo b >tree/b",
        "rm tree/a",
        glob,
    );
    assert_before_or_after("mkdir -p tree/a; echo b >tree/b", "rmdir tree/a", glob);
    assert_before_or_after(
        "mkdir tree; echo a >a; ln -s ../a tree/link; echo b >tree/b",
        "rm tree/link a",
        glob,
    );
    assert_before_or_after("mkdir tree; echo a >tree/a", "echo b >b; mv b tree/a", glob);
}

#[test]
fn a_step_whose_path_changes_between_two_rounds_is_read_again() {
    let file = |folder: &Path| {
        (
            "file",
            json!({"path": folder.join("current/conf"), "content": "a\n"}),
        )
    };
    assert_before_or_after("mkdir current; echo b >current/conf", "rm -r current", file);
    let releases = "mkdir 1 2; echo a | tee 1/conf >2/conf; ln -s 1 current";
    assert_before_or_after(releases, "ln -sfn 2 current; rm -r 1", file);

    let directory = |folder: &Path| {
        (
            "directory",
            json!({"path": folder.join("a/b"), "mode": "0755", "recurse": true, "changes_under": 1}),
        )
    };
    assert_before_or_after("mkdir -p a/b; touch a/b/c", "rm -r a", directory);
}

#[test]
fn a_file_that_goes_just_before_its_hash_or_fetch_is_absent() {
    let folder = folder();
    let root = folder.path();
    sh(root, "echo one >conf");
    let scratch = key(root, "scratch");
    let steps = [
        ("sha256sum openssl", recorded(root, "*")),
        (
            "sha256sum",
            ("file", json!({"path": scratch, "content": ""})),
        ),
        (
            "head",
            (
                "file",
                json!({"path": scratch, "content_hmac": hmac_key().unwrap().sign(&scratch, b"")}),
            ),
        ),
    ];
    for (tool, step) in steps {
        sh(root, "echo two >conf; echo x >scratch");
        let (shell, _tools) = shell_with_wrapped(
            tool,
            &format!(r#"case "$*" in *scratch*) rm -f {scratch} ;; esac"#),
        );
        let result = read_in(shell, 60, std::slice::from_ref(&step), |_| {})
            .0
            .remove(0);
        if step.0 == "glob" {
            assert_eq!(result.verdict(), Verdict::Changed, "{result:?}");
            assert_eq!(
                Vec::from_iter(entries(&result).as_object().unwrap().keys()),
                [&key(root, "conf")]
            );
        } else {
            assert_eq!(result, gone());
        }
    }
}

#[test]
fn a_link_that_goes_just_before_readlink_is_gone() {
    let folder = folder();
    let link = key(folder.path(), "link");
    symlink("target", &link).unwrap();
    // A stat that quotes in its own way leaves the target to readlink.
    let (shell, _tools) = shell_with_wrapped("stat", r#"QUOTING_STYLE=c; export QUOTING_STYLE"#);
    let steps = [("link", json!({"path": link, "target": "target"}))];
    let (results, _) = read_in(shell, 60, &steps, |_| _ = fs::remove_file(&link));
    assert_eq!(results, [gone()]);
}

fn gone() -> StepResult {
    StepResult {
        is_public: true,
        ..Verdict::Gone.into()
    }
}
