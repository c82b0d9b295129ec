//! Which files make up a configuration.

use std::path::Path;

use anyhow::Context;
use muster_files as files;

use super::Body;

/// The files that Conn3x loads, in its order: overrides come last, and a `.tofu` file hides its `.tf`.
pub fn configuration_files(folder: &Path) -> std::io::Result<Vec<String>> {
    let mut all = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.path().is_file() {
            all.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    let mut loaded = Vec::new();
    for name in all.iter().filter(|name| !name.starts_with('.')) {
        let is_hidden = |ending: &str, stem: &str| {
            ending.starts_with(".tf")
                && all.contains(&format!("{stem}{}", ending.replace(".tf", ".tofu")))
        };
        for ending in [".tf", ".tf.json", ".tofu", ".tofu.json", ".circuit.hcl"] {
            if let Some(stem) = name.strip_suffix(ending)
                && !is_hidden(ending, stem)
            {
                let is_override = stem == "override" || stem.ends_with("_override");
                loaded.push((is_override, name.clone()));
            }
        }
    }
    loaded.sort();
    Ok(loaded.into_iter().map(|(_, name)| name).collect())
}

/// The `terraform` blocks of those files in the current folder that mention one of `words`.
pub(crate) fn terraform_blocks(words: &[&str]) -> anyhow::Result<Vec<Body>> {
    let files = read_where(|text| {
        text.contains("terraform") && words.iter().any(|word| text.contains(word))
    })?;
    Ok(files.iter().flat_map(|it| it.blocks("terraform")).collect())
}

/// Files that play no part are not parsed, so they cost no time and cannot fail.
pub(super) fn read_where(plays_a_part: impl Fn(&str) -> bool) -> anyhow::Result<Vec<Body>> {
    let names = configuration_files(Path::new(".")).context("this folder cannot be listed")?;
    let mut bodies = Vec::new();
    for name in names {
        let text = read(&name)?;
        if plays_a_part(&text) {
            bodies.push(parse(&name, &text)?);
        }
    }
    Ok(bodies)
}

/// The files of values that Conn3x loads by itself. A later one wins.
pub(super) fn variable_files() -> anyhow::Result<Vec<Body>> {
    let mut bodies = Vec::new();
    for pattern in ["terraform.tfvars*", "*.auto.tfvars*"] {
        for path in glob::glob(pattern)?.flatten() {
            let name = path.to_string_lossy();
            let stem = name.strip_suffix(".json").unwrap_or(&name);
            if stem == "terraform.tfvars" || stem.ends_with(".auto.tfvars") {
                bodies.push(parse(&name, &read(&name)?)?);
            }
        }
    }
    Ok(bodies)
}

fn read(name: &str) -> anyhow::Result<String> {
    files::read_settings(Path::new(name)).with_context(|| format!("{name} cannot be read"))
}

fn parse(name: &str, text: &str) -> anyhow::Result<Body> {
    let body = if name.ends_with(".json") {
        Body::from_json(text)
    } else {
        Body::from_hcl(text)
    };
    body.with_context(|| format!("{name} cannot be read"))
}
