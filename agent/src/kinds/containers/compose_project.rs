//! `conn3x_compose_project`: a Compose project: its files, and the containers of its services.

mod project;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested, listed, sha256};
use crate::policy::Permission;
use crate::probe::files::Want;
use crate::probe::{Facts, Read, Stop, files};
use project::{Container, Project};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_compose_project",
    attributes: &[
        "config_hash",
        "content",
        "engine",
        "env_files",
        "files",
        "in_sync",
        "profiles",
        "project_dir",
        "project_name",
        "pull",
        "remove_orphans",
        "services",
        "state",
        "wait",
    ],
    reads: "The hash of its files; the services that they define; the state of their containers",
    tested: Tested::Partly {
        real: "Docker Compose",
        stand_in: "podman-compose",
    },
    read,
    needs: |_| vec![Permission::Programs],
    ..Kind::DEFAULT
};

const USUAL_FILES: [&str; 8] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
    "compose.override.yaml",
    "compose.override.yml",
    "docker-compose.override.yaml",
    "docker-compose.override.yml",
];

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let folder = stored.required_path("project_dir")?;
    let state = stored.choice("state", &["present", "stopped", "absent"])?;
    let project = project::ask(stored, facts, folder);
    let compose_files = hashes(facts, folder, stored.list("files")?, &USUAL_FILES);
    let env_files = hashes(facts, folder, stored.list("env_files")?, &[".env"]);

    let mut findings = Findings::default();
    let compose_files = compose_files?;
    if compose_files.is_empty() {
        if state != "absent" {
            findings.add(folder, "a Compose file", NONE);
        }
        return findings.conclude(stored);
    }
    if state != "absent" {
        let hash = sha256((compose_files + &env_files?).as_bytes());
        findings.compare_if_set("hash of its files", stored.argument("config_hash")?, &hash);
    }
    let named = stored.list("services")?;
    match (project?, state) {
        (None, "absent") => {
            return Err(Stop::failed(format!(
                "Compose does not accept the files in {folder}"
            )));
        }
        (None, _) => findings.add_partial("files", "ones that Compose accepts", "others"),
        (Some(project), "absent") => {
            let is_meant =
                |it: &&Container| named.is_empty() || named.contains(&it.service.as_str());
            for container in project.containers.iter().filter(is_meant) {
                findings.add(
                    &format!("service {}", container.service),
                    NONE,
                    &container.state,
                );
            }
        }
        (Some(project), _) => {
            compare_services(&project, &named, state == "present", &mut findings);
            if state == "present" && stored.is_on("remove_orphans")? {
                for orphan in project
                    .containers
                    .iter()
                    .filter(|it| !project.services.contains(&it.service))
                {
                    findings.add("orphan", NONE, &orphan.service);
                }
            }
        }
    }
    findings.conclude(stored)
}

fn compare_services(project: &Project, named: &[&str], should_run: bool, findings: &mut Findings) {
    let defined = Vec::from_iter(project.services.iter().map(String::as_str));
    for service in if named.is_empty() { &defined } else { named } {
        let label = format!("service {service}");
        let own = || {
            project
                .containers
                .iter()
                .filter(|it| it.service == *service)
        };
        let is_running = own().any(|it| it.state == "running");
        if !defined.contains(service) {
            findings.add(&label, "defined", NONE);
        } else if should_run && !is_running && !own().any(|it| it.is_done) {
            findings.add(&label, "running", &listed(own().map(|it| &it.state)));
        } else if !should_run && is_running {
            findings.add(&label, "stopped", "running");
        }
    }
}

/// The lines that `sha256sum` prints for those of `names`, or else of `usual`, that exist.
fn hashes(facts: &Facts, folder: &str, names: Vec<&str>, usual: &[&str]) -> Read<String> {
    let line = |name: &&str| {
        let path = if name.starts_with('/') {
            (*name).to_owned()
        } else {
            format!("{folder}/{name}")
        };
        match files::file_or_other(facts, &path, Want::Hash)? {
            Ok(file) => Ok(format!("{}  {name}\n", file.hash(facts)?)),
            Err(_) => Ok(String::new()),
        }
    };
    let names = if names.is_empty() { usual } else { &names };
    Vec::from_iter(names.iter().map(line)).into_iter().collect()
}
