//! `conn3x_git`: the commit that is checked out, against the one that `ref` names.

use crate::kinds::shared::{Findings, Kind, Observed, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::script::Script;
use crate::probe::{Facts, Read, Stop, command, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_git",
    attributes: &[
        "commit",
        "depth",
        "dest",
        "in_sync",
        "key_file",
        "ref",
        "repo",
        "submodules",
    ],
    reads: "The commit checked out and its submodules. Unless `ref` is a commit, the host lists the refs of `repo`",
    tested: Tested::Real("git, over file, SSH and git://"),
    read,
    needs: |stored| {
        let is_pinned = matches!(stored.text("ref"), Ok(Some(name)) if is_commit(name));
        Vec::from_iter((!is_pinned).then_some(Permission::Network))
    },
    ..Kind::DEFAULT
};

/// git takes no lock that it can do without, asks nothing, and runs no helper that a URL names.
const GIT: &str = "quietly env GIT_OPTIONAL_LOCKS=0 GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL=https:http:ssh:git:file";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let dest = stored.required_path("dest")?;
    let reference = stored.argument("ref")?.unwrap_or("HEAD");
    let wanted = if is_commit(reference) {
        Ok(reference.to_owned())
    } else {
        resolve(stored, facts, reference)
    };
    // git runs programs that a checkout's configuration names.
    let user = files::controlling_user(facts, &format!("{dest}/.git/config"))?;
    let in_checkout = |arguments: &str| {
        let mut code = Script::default();
        code.code("[ ! -d ")
            .quoted(dest)
            .code("/.git ] || ")
            .code(GIT)
            .code(" git -C ")
            .quoted(dest)
            .code(arguments);
        command::ask_output(facts, user.as_deref(), "git", code.finish())
            .map(String::from_utf8_lossy)
    };
    let submodules = stored
        .is_on("submodules")?
        .then(|| in_checkout(" submodule status --recursive"));
    let head = in_checkout(" rev-parse HEAD")?;

    let mut findings = Findings::default();
    let mut observed = Observed::default();
    observed.set("commit", head.trim());
    let head = Some(head.trim()).filter(|it| !it.is_empty());
    findings.compare(&format!("commit of {reference}"), &wanted?, head);
    for line in submodules.transpose()?.unwrap_or_default().lines() {
        let (found, is_partial) = match line.chars().next() {
            Some('-') => ("not initialised", false),
            Some('+') => ("at another commit", true),
            Some('U') => ("in conflict", true),
            _ => continue,
        };
        let label = format!("submodule {}", line.split(' ').nth(1).unwrap_or_default());
        findings.push(&label, "at its pinned commit", found, is_partial);
        findings.trace.add(
            &label,
            line.split(' ').next().unwrap_or_default().as_bytes(),
        );
    }
    findings.conclude_with(stored, observed)
}

fn is_commit(reference: &str) -> bool {
    reference.len() == 40
        && reference
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The commit behind an annotated tag wins, and otherwise the first that the remote lists.
fn resolve(stored: Stored<'_>, facts: &Facts, reference: &str) -> Read<String> {
    let mut code = Script::default();
    code.code(GIT);
    if let Some(key_file) = stored.optional_path("key_file")? {
        let mut ssh = Script::default();
        ssh.code("GIT_SSH_COMMAND=ssh -o IdentitiesOnly=yes -o BatchMode=yes -i ")
            .quoted(key_file);
        code.arguments([ssh.finish()]);
    }
    code.code(" git ls-remote --").arguments([
        stored.required("repo")?,
        reference,
        &format!("{reference}^{{}}"),
    ]);
    let listing = String::from_utf8_lossy(command::ask_output(facts, None, "git", code.finish())?);
    let first_of = |names: &[String]| {
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        refs.find(|(_, name)| names.iter().any(|it| it == name))
            .map(|(commit, _)| commit.to_owned())
    };
    first_of(&[format!("refs/tags/{reference}^{{}}")])
        .or_else(|| {
            first_of(
                &["", "refs/heads/", "refs/tags/"].map(|prefix| format!("{prefix}{reference}")),
            )
        })
        .ok_or_else(|| Stop::failed(format!("the remote has no branch or tag {reference}")))
}
