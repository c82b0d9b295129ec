//! `conn3x_npm`: a package of Node.js, global or in a project.

use serde_json::Value;

use super::language;
use crate::kinds::shared::{Kind, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::stat::FileType;
use crate::probe::{Facts, Read, Stop, command, on_path, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_npm",
    attributes: &["global", "path"],
    shared_attributes: language::ATTRIBUTES,
    reads: "The version that npm lists; for `latest`, the registry's",
    tested: Tested::Real("npm, with a local registry"),
    read,
    needs,
    ..Kind::DEFAULT
};

/// It answers in JSON on standard output even when it fails.
const RUN: &str = r#"
    cd -- "$1" || exit
    shift
    npm --cache "$scratch" --no-fund --no-audit --no-update-notifier --json "$@" 2>/dev/null"#;

/// npm's code for a tree with other packages than its package.json asks for.
const TREE_HAS_PROBLEMS: &str = "ELSPROBLEMS";

fn needs(stored: Stored<'_>) -> Vec<Permission> {
    let mut needs = Vec::from_iter(stored.has("path").then_some(Permission::Programs));
    needs.extend(language::is_latest(stored).then_some(Permission::Network));
    needs
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("@/._~-")?;
    let installed = npm(stored, facts, &["ls", "--depth=0"])
        .map(|tree| version(&tree["dependencies"][name]["version"]));
    language::conclude(stored, installed, || {
        Ok(version(&npm(
            stored,
            facts,
            &["view", "--", name, "version"],
        )?))
    })
}

fn version(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
}

fn npm(stored: Stored<'_>, facts: &Facts, arguments: &[&str]) -> Read<Value> {
    let run =
        |place: &[&str]| command::shell(&[command::SCRATCH, RUN], &[place, arguments].concat());
    let (status, output) = if stored.is_on("global")? {
        command::ask(facts, None, run(&["/", "--global"]))?
    } else {
        let folder = stored.required_path("path")?;
        let answer = on_path::enter(facts, folder, command::probe(None, run(&[folder])));
        if stat::ask_target(facts, None, folder.as_bytes())?
            .is_none_or(|it| it.file_type() != FileType::Directory)
        {
            return Err(Stop::failed(format!("{folder} is not a directory")));
        }
        answer?
    };
    let Ok(answer) = serde_json::from_slice::<Value>(output) else {
        return Err(command::failure("npm", status, b"it printed no JSON"));
    };
    // Its other words may quote a registry's address, with a password in it.
    match &answer["error"] {
        Value::Null => Ok(answer),
        error if error["code"] == TREE_HAS_PROBLEMS => Ok(answer),
        error => Err(command::failure(
            "npm",
            status,
            error["code"].to_string().as_bytes(),
        )),
    }
}
