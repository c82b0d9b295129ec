//! Settings of controllers and agents from the environment and from a TOML file.
//!
//! Both only feed the flags, so that each setting has one parser and one help text.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Command;
use muster_files as files;
use muster_files::toml::Document;
use toml::Value;

const SERVICES: [&str; 2] = ["controller", "agent"];
/// They must not come back by themselves at the next start.
const FLAGS_ONLY: [&str; 2] = ["recover", "restore"];

/// Gives the flags of the service in `arguments` their variables, and the file's values as defaults.
pub(crate) fn apply(mut command: Command, arguments: &[OsString]) -> anyhow::Result<Command> {
    for service in SERVICES {
        command = command.mut_subcommand(service, |service| {
            service.mut_args(|flag| {
                match flag.get_long().filter(|name| !FLAGS_ONLY.contains(name)) {
                    Some(name) => {
                        let variable = format!("MUSTER_{}", name.to_uppercase().replace('-', "_"));
                        flag.env(variable).hide_env(true)
                    }
                    None => flag,
                }
            })
        });
    }
    let matches = command
        .clone()
        .ignore_errors(true)
        .try_get_matches_from(arguments)
        .ok();
    let service = matches
        .as_ref()
        .and_then(|matches| matches.subcommand())
        .filter(|(name, _)| SERVICES.contains(name));
    let Some((service, path)) =
        service.and_then(|(name, flags)| Some((name, flags.get_one::<PathBuf>("config")?)))
    else {
        return Ok(command);
    };
    with_file(command, service, path)
        .with_context(|| format!("the settings file {} cannot be used", path.display()))
}

fn with_file(mut command: Command, service: &str, path: &Path) -> anyhow::Result<Command> {
    let text = files::read_settings(path)?;
    let table: toml::Table = Document(&text).parse()?;
    for (key, value) in table {
        let flags = command
            .find_subcommand(service)
            .into_iter()
            .flat_map(Command::get_arguments);
        let settable = Vec::from_iter(
            flags.filter(|flag| flag.get_env().is_some() && flag.get_id() != "config"),
        );
        let Some(flag) = settable
            .into_iter()
            .find(|flag| flag.get_long() == Some(&key))
            .cloned()
        else {
            bail!(
                "`{key}` is no setting of `muster {service}`. The keys are its flags' names, such as data-dir"
            );
        };
        let values = match value {
            Value::Array(values) if matches!(flag.get_action(), clap::ArgAction::Append) => values,
            value => vec![value],
        };
        let texts: Vec<String> = values
            .into_iter()
            .map(|value| as_text(&flag, value))
            .collect::<anyhow::Result<_>>()
            .context(key)?;
        // Hidden from --help, since it may be a token.
        let is_hidden = flag.get_action().takes_values();
        let with_default = |flag: clap::Arg| {
            flag.required(false)
                .default_values(texts)
                .hide_default_value(is_hidden)
        };
        command = command.mut_subcommand(service, |service| {
            service.mut_arg(flag.get_id().as_str(), with_default)
        });
    }
    Ok(command)
}

fn as_text(flag: &clap::Arg, value: Value) -> anyhow::Result<String> {
    let text = match value {
        Value::String(text) => text,
        Value::Integer(number) => number.to_string(),
        Value::Boolean(switch) => switch.to_string(),
        other => bail!("it cannot be of the type {}", other.type_str()),
    };
    // clap takes it for a bug in the program if a default is invalid.
    let probe = clap::Arg::new("value")
        .allow_hyphen_values(true)
        .value_parser(match flag.get_action() {
            clap::ArgAction::SetTrue => clap::value_parser!(bool),
            _ => flag.get_value_parser().clone(),
        });
    if let Err(error) = Command::new("")
        .no_binary_name(true)
        .arg(probe)
        .try_get_matches_from([&text])
    {
        let message = error.to_string().replace(" for '[value]'", "");
        bail!(
            "{}",
            Vec::from_iter(
                message
                    .trim_start_matches("error: ")
                    .lines()
                    .take_while(|it| !it.is_empty())
            )
            .concat()
        );
    }
    Ok(text)
}
