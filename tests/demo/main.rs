//! Starts throwaway hosts on loopback, changes some of their files, and runs `muster drift`.
//!
//! Each host is an SSH server in this process and a temporary folder. It needs Linux, and no root.
//! An argument names a `muster` binary to run instead of this checkout's.

mod server;

use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use muster_lab::state::{directory, file, guarded, link};
use muster_lab::{Host, State};
use russh::keys::PublicKey;
use russh::keys::ssh_key::LineEnding;
use tokio::net::TcpSocket;
use tokio::process::Command;

const NGINX_CONF: &str = "user www-data;\nworker_processes 4;\nkeepalive_timeout 65;\n";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "the demo's hosts run on this machine, and muster reads Linux hosts"
    );
    let muster = match std::env::args_os().nth(1) {
        Some(installed) => fs::canonicalize(installed)?,
        None => build_muster().await?,
    };
    let folder = tempfile::Builder::new()
        .prefix("muster-demo-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    tokio::select! {
        biased;
        // Returning, instead of dying of the signal, is what removes the folder.
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
        outcome = demonstrate(&muster, folder.path()) => outcome,
    }
}

/// Builds the binary beside this example, whose dependencies it then shares.
async fn build_muster() -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--quiet",
        "--bin",
        "muster",
        "--example",
        "demo",
        "--message-format=json-render-diagnostics",
    ]);
    cargo
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    // `cargo run` sets these, and build scripts that watch them would start over.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    let messages = cargo
        .stdout(Stdio::piped())
        .spawn()?
        .wait_with_output()
        .await?
        .stdout;
    let messages = serde_json::Deserializer::from_slice(&messages)
        .into_iter::<serde_json::Value>()
        .flatten();
    let mut binaries = messages.filter(|message| message["target"]["name"] == "muster");
    binaries
        .find_map(|message| Some(message["executable"].as_str()?.into()))
        .context("muster did not build")
}

async fn demonstrate(muster: &Path, folder: &Path) -> anyhow::Result<()> {
    let key = server::new_key();
    fs::write(folder.join("id"), key.to_openssh(LineEnding::LF)?)?;
    let mut known_hosts = String::new();
    let mut start = async |name: &str, key: &PublicKey| {
        let (port, host_key) = server::start(std::net::Ipv4Addr::LOCALHOST, key.clone()).await?;
        known_hosts += &format!("[127.0.0.1]:{port} {}\n", host_key.to_openssh()?);
        anyhow::Ok(Host::new(name, "127.0.0.1", port))
    };

    let bastion = format!(
        "127.0.0.1:{}",
        start("bastion", key.public_key()).await?.ssh["port"]
    );
    let mut hosts = vec![start("db1", key.public_key()).await?.via(&[&bastion])];
    for name in ["web1", "web2", "web3", "web4"] {
        hosts.push(start(name, key.public_key()).await?);
    }
    // Bound and not listening: the port refuses connections, and nothing else can take it.
    let dead = TcpSocket::new_v4()?;
    dead.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    hosts.push(Host::new("web5", "127.0.0.1", dead.local_addr()?.port()).with("timeout", "1s"));
    fs::write(folder.join("known_hosts"), known_hosts)?;

    let mut state = State::default();
    for host in &hosts {
        provision(&mut state, host, &folder.join(&host.name))?;
    }
    fs::write(
        folder.join("terraform.tfstate"),
        state.to_json().to_string(),
    )?;
    println!("Six throwaway hosts on loopback: db1 is behind a bastion, and web5 is down.");

    for name in ["web1", "web2", "web3"] {
        fs::write(
            folder.join(name).join("nginx.conf"),
            NGINX_CONF.replace('4', "16"),
        )?;
    }
    fs::set_permissions(folder.join("db1/data"), Permissions::from_mode(0o777))?;
    fs::remove_file(folder.join("web2/current"))?;
    println!("Three have an edited nginx.conf, one an opened-up folder, and one has lost a link.");

    println!("\n$ muster drift terraform.tfstate\n");
    let mut drift = Command::new(muster);
    let status = drift
        .args(["drift", "terraform.tfstate"])
        .current_dir(folder)
        .kill_on_drop(true)
        .status()
        .await?;
    ensure!(
        status.code() == Some(1),
        "with a host down muster should exit 1, but it ended with {status}"
    );
    println!("\nmuster exited 1 because web5 was not read. With every host read, drift is exit 2.");
    Ok(())
}

/// Does what `conn3x apply` would: sets up the host's files, and records them.
fn provision(state: &mut State, host: &Host, root: &Path) -> anyhow::Result<()> {
    let path = |name: &str| root.join(name).display().to_string();
    fs::create_dir_all(path("data"))?;
    fs::write(path("nginx.conf"), NGINX_CONF)?;
    symlink("releases/42", path("current"))?;
    for (name, mode) in [("", 0o755), ("data", 0o750), ("nginx.conf", 0o644)] {
        fs::set_permissions(path(name), Permissions::from_mode(mode))?;
    }
    state.add(host, "nginx_conf", file(&path("nginx.conf"), NGINX_CONF));
    state.add(host, "data", directory(&path("data")).with("mode", "0750"));
    state.add(host, "current", link(&path("current"), "releases/42"));
    state.add(host, "initialise", guarded("creates", &path("data")));
    Ok(())
}
