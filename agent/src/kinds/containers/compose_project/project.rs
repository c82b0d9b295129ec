//! What Compose says of a project.

use serde_json::Value;

use crate::kinds::containers::engine::{self, Answer, items, text};
use crate::kinds::shared::Stored;
use crate::probe::{Facts, Read, command};

/// Prints the services, an empty line and the containers. A complaint about the files is dropped, since it may quote a secret.
const ASK: &str = r#"
    cd -- "$1" || exit
    shift
    if [ "$engine" = docker ]; then
      compose='docker compose' all=--all
    else
      compose=podman-compose all=
    fi
    if ! services=$($compose "$@" config --services 2>/dev/null); then
      quietly $compose version >/dev/null || exit 127
      exit 100
    fi
    printf '%s\n\n' "$services"
    quietly $compose "$@" ps $all --format json"#;

const FILES_ARE_REFUSED: u8 = 100;

pub(super) struct Project {
    pub services: Vec<String>,
    pub containers: Vec<Container>,
}

pub(super) struct Container {
    pub service: String,
    pub state: String,
    /// It has ended well.
    pub is_done: bool,
}

/// None if Compose does not accept its files.
pub(super) fn ask(stored: Stored<'_>, facts: &Facts, folder: &str) -> Read<Option<Project>> {
    let mut arguments = vec![folder];
    arguments.extend(
        stored
            .operand("project_name")?
            .into_iter()
            .flat_map(|name| ["-p", name]),
    );
    for (option, attribute) in [
        ("-f", "files"),
        ("--env-file", "env_files"),
        ("--profile", "profiles"),
    ] {
        arguments.extend(
            stored
                .list(attribute)?
                .into_iter()
                .flat_map(|item| [option, item]),
        );
    }
    let Answer {
        engine,
        status,
        output,
    } = engine::ask(stored, facts, ASK, &arguments)?;
    let tool = if engine == "docker" {
        "docker compose"
    } else {
        "podman-compose"
    };
    let (services, listing) = output.split_once("\n\n").unwrap_or(("", &output));
    match status {
        0 => {}
        FILES_ARE_REFUSED => return Ok(None),
        _ => return Err(command::failure(tool, status, listing.as_bytes())),
    }
    let mut containers = Vec::new();
    // An array, or an object on each line.
    for value in serde_json::Deserializer::from_str(listing).into_iter::<Value>() {
        let value = value.map_err(|_| command::nonsense(tool))?;
        containers.extend(items(&value).chain([&value]).filter_map(Container::of));
    }
    containers.sort_by(|a, b| (&a.service, &a.state).cmp(&(&b.service, &b.state)));
    let mut services = Vec::from_iter(services.lines().map(str::to_owned));
    services.sort_unstable();
    Ok(Some(Project {
        services,
        containers,
    }))
}

impl Container {
    fn of(value: &Value) -> Option<Self> {
        let service = value["Service"]
            .as_str()
            .or(value["Labels"]["com.docker.compose.service"].as_str())?;
        let state = text(&value["State"]).to_lowercase();
        Some(Self {
            service: service.to_owned(),
            is_done: state == "exited" && value["ExitCode"] == 0,
            state,
        })
    }
}
