//! A project's inventory: from files on the controller, from servers, and from a command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper::Method;
use muster_baseline::{Defaults, Detached, Inventory, InventorySource, LoginFlags};
use muster_proto::{BaselineSpec, ProjectSpec};
use muster_state::http::{Address, Client, Request, secret_headers};
use muster_state::{Environment, command_output};

const TIMEOUT: Duration = Duration::from_secs(5 * 60);

pub(super) fn is_url(location: &str) -> bool {
    location.contains("://")
}

/// An error quotes no URL, which may hold a secret.
pub(super) fn check(settings: &BaselineSpec) -> Result<(), String> {
    let (urls, paths): (Vec<_>, Vec<_>) = settings.inventory.iter().partition(|it| is_url(it));
    if settings.inventory.is_empty() && settings.inventory_command.is_empty() {
        return Err("name an `inventory`, or an `inventory-command`".into());
    }
    if urls.iter().any(|url| url.parse::<Address>().is_err()) {
        return Err("an inventory's URL must start with http:// or https://".into());
    }
    if !paths.iter().all(|path| Path::new(path).is_absolute()) {
        return Err("controllers read the inventory, so it must be a path on each of them".into());
    }
    if urls.is_empty() && !settings.inventory_headers.is_empty() {
        return Err("`inventory-headers` are for an inventory that is a URL".into());
    }
    secret_headers(&settings.inventory_headers).map(drop)
}

/// It may take long, and may have no hosts. `login` is how they are logged in to, where it does not say.
pub(super) fn fetch(
    spec: &ProjectSpec,
    environment: &Environment,
    allows_command: bool,
    login: &LoginFlags,
) -> Result<Inventory, String> {
    let settings = spec
        .baseline
        .as_ref()
        .ok_or("the project has no inventory")?;
    let mut sources = Vec::new();
    for location in &settings.inventory {
        sources.push(match is_url(location) {
            true => download(location, settings, environment)
                .map_err(|it| format!("the inventory's URL: {it}"))?,
            false => file(location)?,
        });
    }
    if !settings.inventory_command.is_empty() {
        if !allows_command {
            return Err("the leading controller runs no `inventory-command`. Start each with --allow-state-command".into());
        }
        let output = command_output(
            &settings.inventory_command,
            environment,
            InventorySource::MAX_BYTES,
        );
        sources.push(InventorySource::Fetched {
            name: "from the command".into(),
            bytes: output.map_err(|it| {
                format!(
                    "the output of the inventory command: {}",
                    it.without_quotes()
                )
            })?,
        });
    }
    let defaults = Defaults {
        user: login.user.clone(),
        sudo: login.sudo,
        sudo_password_file: login.become_password_file.clone(),
        key: login.identity.clone(),
        known_hosts: login.known_hosts.clone(),
        skips_vaulted: settings.skips_vaulted,
        detached: Some(Detached {
            ssh_config: spec.ssh_config.clone(),
            environment: spec.environment.clone(),
            vault_password: settings.vault_password.clone(),
        }),
        ..Defaults::default()
    };
    Inventory::of_sources(&sources, defaults).map_err(|error| format!("{error:#}"))
}

fn file(location: &str) -> Result<InventorySource, String> {
    let path = PathBuf::from(location);
    if path.try_exists().is_ok_and(|exists| !exists) {
        return Err(format!(
            "`inventory`: the leading controller has no {location}. Put it on each of them"
        ));
    }
    Ok(InventorySource::Path(path))
}

fn download(
    url: &str,
    settings: &BaselineSpec,
    environment: &Environment,
) -> Result<InventorySource, String> {
    let address: Address = url.parse().map_err(|_| "it cannot be used")?;
    let request =
        Request::new(Method::GET, &address).headers(secret_headers(&settings.inventory_headers)?);
    let client = Client::new(environment, TIMEOUT).reading_up_to(InventorySource::MAX_BYTES);
    let response = client
        .send(&request)
        .map_err(|failure| failure.to_string())?;
    // Any other success, such as a part of it, would retire hosts.
    if response.status() != 200 {
        return Err(format!(
            "it answered {}. Check the URL and `inventory-headers`",
            response.status()
        ));
    }
    Ok(InventorySource::Fetched {
        name: "from the URL".into(),
        bytes: response.into_body(),
    })
}
