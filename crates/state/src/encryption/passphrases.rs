//! Where passphrases come from: muster's own variable, `TF_ENCRYPTION`, or the configuration.

use anyhow::{Context, anyhow};

use crate::Environment;
use crate::configuration::{self, Body, Scope};

const VARIABLE: &str = "TF_ENCRYPTION";
const MAX_PASSPHRASES: usize = 4;

/// An error says why there is none although OpenTofu's settings have one. It quotes no value.
pub(super) fn find(environment: &Environment) -> anyhow::Result<Vec<String>> {
    if let Some(passphrase) = environment.get(Environment::PASSPHRASE) {
        // White space around it may be part of it, or an editor's. Only the right one opens the state.
        let trimmed = Some(passphrase.trim().to_owned()).filter(|trimmed| *trimmed != passphrase);
        return Ok([passphrase].into_iter().chain(trimmed).collect());
    }
    let mut scope = Scope::new(environment);
    let mut passphrases = Vec::new();
    let mut problem = None;
    for settings in [in_variable(environment), in_configuration(environment)] {
        let settings = settings.unwrap_or_else(|error| {
            problem.get_or_insert(error);
            Vec::new()
        });
        let providers = settings
            .iter()
            .flat_map(|it| it.labelled_blocks("key_provider", 2));
        let of_providers = providers.map(|(name, it)| {
            (
                format!("the key provider {name}"),
                it.attribute("passphrase"),
            )
        });
        let bare = settings
            .iter()
            .map(|it| ("the settings".to_owned(), it.attribute("passphrase")));
        for (owner, expression) in of_providers.chain(bare) {
            let Some(expression) = expression else {
                continue;
            };
            let unusable = || format!("the passphrase of {owner} is not known");
            match scope.evaluate(&expression).with_context(unusable) {
                Ok(value) => passphrases.extend(value.as_str().map(str::to_owned)),
                Err(error) => _ = problem.get_or_insert(error),
            }
        }
    }
    passphrases.retain(|passphrase| !passphrase.is_empty());
    passphrases.truncate(MAX_PASSPHRASES);
    if environment
        .get(VARIABLE)
        .is_some_and(|text| text.contains("passphrase"))
    {
        problem.get_or_insert_with(|| anyhow!("no `key_provider` of {VARIABLE} has a passphrase"));
    }
    match problem {
        Some(problem) if passphrases.is_empty() => Err(problem),
        _ => Ok(passphrases),
    }
}

fn in_variable(environment: &Environment) -> anyhow::Result<Vec<Body>> {
    let body = match environment.get(VARIABLE) {
        None => return Ok(Vec::new()),
        Some(text) if text.trim_start().starts_with('{') => Body::from_json(&text),
        Some(text) => Body::from_hcl(&text),
    };
    Ok(vec![body.context("TF_ENCRYPTION cannot be read")?])
}

/// An override comes first.
fn in_configuration(environment: &Environment) -> anyhow::Result<Vec<Body>> {
    if !environment.has_folder {
        return Ok(Vec::new());
    }
    let settings = configuration::terraform_blocks(&["key_provider"])?;
    let blocks = settings.iter().rev().flat_map(|it| it.blocks("encryption"));
    Ok(blocks.collect())
}
