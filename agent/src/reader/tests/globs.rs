//! Each match of a glob has a verdict of its own.

use std::os::unix::process::CommandExt;

use super::*;

/// A glob below `folder` that holds what is there now, with content.
pub(super) fn recorded(folder: &Path, pattern: &str) -> (&'static str, Value) {
    let mut step = json!({"pattern": folder.join(pattern), "entries": {}, "keep_content": true});
    let result = read(&[("glob", step.clone())]).0.remove(0);
    assert_eq!(result.verdict(), Verdict::Changed, "{result:?}");
    step["entries"] = entries(&result);
    ("glob", step)
}

/// The entries that changed. One that has gone is null.
pub(super) fn entries(result: &StepResult) -> Value {
    serde_json::from_str(result.changes[0].after.as_ref().unwrap()).unwrap()
}

pub(super) fn key(folder: &Path, name: &str) -> String {
    folder.join(name).display().to_string()
}

/// Checks that exactly `names` are unread, that the entries `kept` are as stored, and that the
/// edit of `edited` shows.
fn assert_partial(
    result: &StepResult,
    folder: &Path,
    stored: &Value,
    names: &[&str],
    kept: &[&str],
) {
    let unread = Vec::from_iter(
        result
            .unread_elements
            .iter()
            .map(|element| element.name.clone()),
    );
    assert_eq!(
        unread,
        Vec::from_iter(names.iter().map(|name| key(folder, name))),
        "{result:?}"
    );
    assert_eq!(result.verdict(), Verdict::Unread);
    assert_eq!(result.unread, result.unread_elements[0].unread);
    let entries = entries(result);
    assert_eq!(entries[key(folder, "edited")]["content"], "two\n");
    for path in kept.iter().map(|name| key(folder, name)) {
        assert!(stored["entries"][&path].is_object(), "{path} is not stored");
        assert_eq!(entries.get(&path), None, "{path} has changed");
    }
}

#[test]
fn what_is_denied_keeps_its_stored_entry_and_hides_nothing() {
    let folder = folder();
    let root = folder.path();
    sh(
        root,
        "umask 22; chmod 755 .; mkdir -p closed/sub; echo one | tee closed/sub/a closed2 edited removed >secret",
    );
    let step = recorded(root, "**");
    sh(
        root,
        "umask 22; echo two >edited; echo new >new; rm removed closed2; chmod 0 closed secret",
    );
    let mut shell = Command::new("/bin/sh");
    if rustix::process::geteuid().is_root() {
        shell.uid(65534).gid(65534).current_dir("/");
    }
    let file = (
        "file",
        json!({"path": key(root, "secret"), "content_hmac": hmac_key().unwrap().sign("", b"")}),
    );
    let (results, _) = read_in(shell, 60, &[step.clone(), file], |_| {});
    sh(root, "chmod 700 closed");

    assert_partial(
        &results[0],
        root,
        &step.1,
        &["closed", "secret"],
        &["closed/sub/a", "secret"],
    );
    assert!(
        results[0]
            .unread_elements
            .iter()
            .all(|element| element.unread.as_ref().unwrap().is_denied)
    );
    assert!(
        results[1].unread.as_ref().unwrap().is_denied,
        "{:?}",
        results[1]
    );
    let entries = entries(&results[0]);
    assert_eq!(entries[key(root, "closed")]["mode"], "0000");
    assert_eq!(entries[key(root, "new")]["content"], "new\n");
    for name in ["removed", "closed2"] {
        assert_eq!(entries.get(key(root, name)), Some(&Value::Null), "{name}");
    }
}

#[test]
fn odd_names_depth_and_crowded_directories_hide_nothing() {
    let folder = folder();
    let root = folder.path();
    sh(
        root,
        "umask 22; mkdir crowded; echo one | tee crowded/a >edited",
    );
    let step = recorded(root, "**");
    let deep = ["d"; 64].join("/");
    sh(
        root,
        &format!(r#"umask 22; echo two >edited; mkdir -p {deep}; touch "$(printf 'caf\351')""#),
    );
    sh(&root.join("crowded"), "seq -f %0250g 1700 | xargs touch");
    let result = read(std::slice::from_ref(&step)).0.remove(0);
    assert_partial(&result, root, &step.1, &[&deep], &["crowded/a"]);
    assert_eq!(
        entries(&result).as_object().unwrap().len(),
        1 + 64 + 1 + 1700
    );
    assert_eq!(entries(&result)[key(root, r"caf\xe9")]["type"], "file");
    assert!(!result.unread.unwrap().is_denied);
}

#[test]
fn a_hash_that_hangs_costs_only_its_own_path() {
    let folder = folder();
    let root = folder.path();
    sh(root, "echo one | tee edited hangs other >zz");
    let step = recorded(root, "*");
    sh(root, "echo two >edited");
    let (shell, _tools) = shell_with_wrapped(
        "sha256sum openssl",
        r#"case "$*" in */hangs*) sleep 600 ;; esac"#,
    );
    let result = read_in(shell, 3, std::slice::from_ref(&step), |_| {})
        .0
        .remove(0);
    assert_partial(&result, root, &step.1, &["hangs"], &["hangs"]);
    assert_eq!(result.unread.unwrap().reason(), Reason::TimedOut);
}

#[test]
fn content_that_cannot_be_fetched_is_still_a_change_by_hash() {
    let folder = folder();
    let root = folder.path();
    sh(root, "echo one >edited");
    let step = recorded(root, "*");
    sh(root, "echo two >edited");
    for fault in ["exit 1", "sleep 600"] {
        let (shell, _tools) = shell_with_wrapped("head", fault);
        let result = read_in(shell, 3, std::slice::from_ref(&step), |_| {})
            .0
            .remove(0);
        assert_eq!(result.verdict(), Verdict::Changed, "{result:?}");
        let entry = &entries(&result)[key(root, "edited")];
        assert_eq!(entry["sha256"], hex::encode(muster_link::sha256(b"two\n")));
        assert!(entry["content"].is_null());
    }
}
