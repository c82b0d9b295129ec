//! `conn3x_patch`: whether a patch is applied, by dry runs of `patch`.

use crate::kinds::shared::{Findings, Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::files::Want;
use crate::probe::{Facts, Read, Stop, command, files, on_path};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_patch",
    attributes: &[
        "basedir",
        "binary",
        "content",
        "dest",
        "ignore_whitespace",
        "in_sync",
        "src",
        "state",
        "status",
        "strip",
    ],
    reads: "Whether the patch can be reversed or applied, in dry runs",
    tested: Tested::Real("GNU patch"),
    read,
    ..Kind::DEFAULT
};

/// `patch` also ends with status 2 for a missing target, so one that does not work is told by its version.
const DRY_RUNS: &str = r#"
    text=$1
    shift
    for outcome in applied not_applied; do
      reverse=--reverse
      [ "$outcome" = applied ] || reverse=
      printf %s "$text" | patch --dry-run --batch --forward --get=0 --reject-file=- $reverse "$@" >/dev/null 2>&1
      case $? in 0) echo "$outcome" && exit ;; 1 | 2) ;; *) exit ;; esac
    done
    quietly patch --version >/dev/null && echo conflict"#;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let expected = if stored.is_absent()? {
        "not_applied"
    } else {
        "applied"
    };
    let status = match stored.optional_path("src")? {
        None => status(stored, facts, stored.required("content")?)?,
        Some(source) => match files::file_or_nothing(facts, source, Want::Content)? {
            None => "conflict".to_owned(),
            Some(file) => {
                let text = str::from_utf8(file.whole_content(facts)?)
                    .ok()
                    .filter(|it| !it.contains('\0'));
                status(
                    stored,
                    facts,
                    text.ok_or_else(|| Stop::failed(format!("{source} is not UTF-8 text")))?,
                )?
            }
        },
    };
    let mut findings = Findings::default();
    if status != expected {
        findings.push("patch", expected, &status, status == "conflict");
    }
    let mut observed = Observed::default();
    observed.set("status", status);
    findings.conclude_with(stored, observed)
}

fn status(stored: Stored<'_>, facts: &Facts, text: &str) -> Read<String> {
    let strip = format!("--strip={}", stored.integer("strip")?.unwrap_or(0));
    let mut arguments = vec![text, &strip];
    arguments.extend(
        stored
            .is_on("ignore_whitespace")?
            .then_some("--ignore-whitespace"),
    );
    arguments.extend(stored.is_on("binary")?.then_some("--binary"));
    let dry_runs = |target: [&str; 2]| {
        command::probe(
            None,
            command::shell(&[DRY_RUNS], &[&arguments[..], &target].concat()),
        )
    };
    let answer = match stored.optional_path("basedir")? {
        Some(folder) => on_path::enter(facts, folder, dry_runs(["--directory", folder])),
        None => {
            let dest = stored.required_path("dest")?;
            let answer = on_path::open(facts, dest, dry_runs(["--", dest]));
            // To `patch`, a file that it may not read is a conflict.
            if let Some(file) = files::file_or_nothing(facts, dest, Want::Hash)? {
                file.hash(facts)?;
            }
            answer
        }
    };
    Ok(command::text("patch", answer)?.trim().to_owned())
}
