//! Imports go one way: between crates, and between the top-level modules of each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each crate's folder, and the crates that it may use.
const CRATES: [(&str, &str); 9] = [
    ("proto", ""),
    ("crates/files", ""),
    ("crates/drift", "proto files"),
    ("crates/link", "proto files"),
    ("crates/state", "proto files drift"),
    ("crates/baseline", "proto files drift state"),
    ("agent", "proto files drift link"),
    ("controller", "proto files drift link state baseline"),
    (
        ".",
        "proto files drift link state baseline agent controller",
    ),
];

/// The crates whose top-level modules are held to have no cycle.
const ACYCLIC: [&str; 9] = [
    "crates/state/src/lib.rs",
    "proto/src/lib.rs",
    "crates/files/src/lib.rs",
    "crates/drift/src/lib.rs",
    "crates/link/src/lib.rs",
    "crates/baseline/src/lib.rs",
    "agent/src/lib.rs",
    "controller/src/lib.rs",
    "cli/main.rs",
];

/// Lowest first. `wire` is the generated messages.
const CONTROLLER_LAYERS: [&[&str]; 6] = [
    &["wire"],
    &["store"],
    &["runs", "history", "access"],
    &["projects"],
    &["api"],
    &["node"],
];

/// All that `ssh` may import from the rest of the agent.
const BELOW_SSH: [&str; 4] = ["excerpt", "policy", "settings", "slot"];

#[test]
fn crates_use_only_those_below_them() {
    let manifest = |folder: &str| -> toml::Table {
        read_to_string(in_project(folder).join("Cargo.toml"))
            .unwrap()
            .parse()
            .unwrap()
    };
    for member in manifest(".")["workspace"]["members"].as_array().unwrap() {
        let member = member.as_str().unwrap();
        let is_listed = CRATES.iter().any(|(folder, _)| *folder == member);
        assert!(
            is_listed || member.starts_with("tests/"),
            "add {member} to CRATES"
        );
    }
    for (folder, allowed) in CRATES {
        let manifest = manifest(folder);
        let names = manifest["dependencies"].as_table().unwrap().keys();
        for used in names.filter_map(|name| name.strip_prefix("muster-")) {
            assert!(
                allowed.split(' ').any(|name| name == used),
                "{folder} must not use muster-{used}"
            );
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    let mut cycles = Vec::new();
    for root in ACYCLIC {
        let imports = imports(root);
        let mut cleared = BTreeSet::new();
        let cycle = imports
            .keys()
            .find_map(|module| find_cycle(&imports, vec![module], &mut cleared));
        cycles.extend(cycle.map(|cycle| format!("{root}: {}", cycle.join(" -> "))));
    }
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn no_layer_of_the_controller_imports_one_above_it() {
    let layer = |module: &str| {
        let position = CONTROLLER_LAYERS.iter().position(|it| it.contains(&module));
        position.unwrap_or_else(|| panic!("add {module} to CONTROLLER_LAYERS"))
    };
    let imports = imports("controller/src/lib.rs");
    assert!(imports["projects"].contains("runs"), "the scan is blind");
    for (module, used) in &imports {
        for used in used {
            assert!(layer(used) <= layer(module), "{module} imports {used}");
        }
    }
}

#[test]
fn ssh_knows_nothing_of_sessions_probes_or_kinds() {
    for used in &imports("agent/src/lib.rs")["ssh"] {
        assert!(BELOW_SSH.contains(&used.as_str()), "ssh imports {used}");
    }
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// For each top-level module, the others that it names outside its tests.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// Extends `path` until it meets itself. No cycle can be reached from the modules in `cleared`.
fn find_cycle<'a>(
    imports: &'a Imports,
    path: Vec<&'a str>,
    cleared: &mut BTreeSet<&'a str>,
) -> Option<Vec<&'a str>> {
    let (&last, earlier) = path.split_last()?;
    if let Some(start) = earlier.iter().position(|module| *module == last) {
        return Some(path[start..].to_vec());
    }
    if cleared.contains(last) {
        return None;
    }
    let cycle = imports[last]
        .iter()
        .find_map(|next| find_cycle(imports, [&path[..], &[next]].concat(), cleared));
    cleared.insert(last);
    cycle
}

fn imports(root: &str) -> Imports {
    let root = in_project(root);
    let tokens = read_tokens(&root);
    let mut names = Imports::new();
    scan(&tokens, root.parent().unwrap(), &[], &mut names);

    // A name that the root imports from a module stands for that module.
    let mut homes = BTreeMap::from_iter(names.keys().map(|it| (it.clone(), it.clone())));
    for statement in tokens.split(|token| is(token, ";")) {
        let mut path = statement.iter().skip_while(|token| !is(token, "use"));
        let is_prefix =
            |token: &&TokenTree| ["use", "crate", "self", ":"].iter().any(|it| is(token, it));
        let module = path
            .find(|token| !is_prefix(token))
            .map(ToString::to_string);
        if let Some(module) = module.filter(|module| names.contains_key(module)) {
            let rest = String::from_iter(path.map(|token| format!("{token} ")));
            for name in rest.split(|c: char| !c.is_alphanumeric() && c != '_') {
                homes.entry(name.to_owned()).or_insert(module.clone());
            }
        }
    }
    for (module, used) in &mut names {
        let modules = used.iter().filter_map(|name| homes.get(name));
        *used = modules.filter(|home| *home != module).cloned().collect();
    }
    names
}

/// Notes, under the top-level module, each name that `module` and its children take from the crate's root.
fn scan(tokens: &[TokenTree], folder: &Path, module: &[String], names: &mut Imports) {
    let mut rest = tokens;
    let mut is_test = false;
    while let [first, tail @ ..] = rest {
        rest = tail;
        match (first, tail) {
            (_, [TokenTree::Ident(name), body, after @ ..]) if is(first, "mod") => {
                rest = after;
                if std::mem::take(&mut is_test) {
                    continue;
                }
                let child = [module, &[name.to_string()]].concat();
                names.entry(child[0].clone()).or_default();
                let body = match body {
                    TokenTree::Group(body) => Vec::from_iter(body.stream()),
                    _ => read_tokens(&folder.join(child.join("/")).with_extension("rs")),
                };
                scan(&body, folder, &child, names);
            }
            (TokenTree::Group(group), _)
                if group.delimiter() == Delimiter::Bracket && is(first, "[cfg(test)]") =>
            {
                is_test = true
            }
            (TokenTree::Group(group), _) => {
                is_test &= group.delimiter() != Delimiter::Brace;
                scan(&Vec::from_iter(group.stream()), folder, module, names);
            }
            _ if is(first, ";") => is_test = false,
            _ if !module.is_empty() && (is(first, "crate") || is(first, "super")) => {
                let mut levels_up = if is(first, "crate") { module.len() } else { 1 };
                while let [_, _, next, after @ ..] = rest
                    && is(next, "super")
                {
                    levels_up += 1;
                    rest = after;
                }
                if let [colon, _, next, ..] = rest
                    && is(colon, ":")
                    && levels_up == module.len()
                {
                    names
                        .get_mut(&module[0])
                        .unwrap()
                        .extend(first_segments(next));
                }
            }
            _ => {}
        }
    }
}

/// `a` for `a`, and both `a` and `c` for `{a::b, c}`.
fn first_segments(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else {
        assert!(
            !is(token, "*"),
            "a glob of the crate's root hides what is imported"
        );
        return vec![token.to_string()];
    };
    let tokens = Vec::from_iter(group.stream());
    let paths = tokens.split(|token| is(token, ","));
    paths
        .filter_map(<[_]>::first)
        .flat_map(first_segments)
        .collect()
}

fn read_tokens(path: &Path) -> Vec<TokenTree> {
    let text = read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    Vec::from_iter(text.parse::<TokenStream>().unwrap())
}

fn is(token: &TokenTree, text: &str) -> bool {
    token.to_string().replace(' ', "") == text
}
