//! Starts throwaway hosts on loopback, records them, changes them, and accepts one of the changes.
//!
//! Each host is an SSH server in this process, and the hosts of a group share a temporary folder.
//! It needs Linux, and no root. An argument names a `muster` binary to run instead of this checkout's.

mod server;

use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use russh::keys::ssh_key::LineEnding;
use serde_json::Value;
use tokio::process::Command;

const NGINX_CONF: &str = "user www-data;\nworker_processes 4;\nkeepalive_timeout 65;\n";
const CLEAN: i32 = 0;
const DRIFT: i32 = 2;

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
        "--bin",
        "muster",
        "--example",
        "demo",
        "--message-format=json-render-diagnostics",
    ]);
    cargo
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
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
        .into_iter::<Value>()
        .flatten();
    let mut binaries = messages.filter(|message| message["target"]["name"] == "muster");
    binaries
        .find_map(|message| Some(message["executable"].as_str()?.into()))
        .context("muster did not build")
}

async fn demonstrate(muster: &Path, folder: &Path) -> anyhow::Result<()> {
    let run = async |arguments: &str, expected: i32| {
        println!("\n$ muster {arguments}");
        let status = Command::new(muster)
            .args(shlex::Shlex::new(arguments))
            .current_dir(folder)
            // Your own ssh_config and Ansible settings are not for these hosts.
            .env_clear()
            .env("HOME", folder)
            .kill_on_drop(true)
            .status()
            .await?;
        ensure!(
            status.code() == Some(expected),
            "muster should have exited {expected}, but it ended with {status}"
        );
        Ok(())
    };

    let (nginx_conf, data) = (folder.join("web/nginx.conf"), folder.join("db/data"));
    fs::create_dir(folder.join("web"))?;
    fs::write(&nginx_conf, NGINX_CONF)?;
    fs::create_dir_all(&data)?;
    fs::set_permissions(&data, Permissions::from_mode(0o750))?;
    let watch = format!(
        "[groups.web]\nfiles = [{{ path = {nginx_conf:?}, content = true }}]\n\n[groups.db]\ndirectories = [{data:?}]\n"
    );
    fs::write(folder.join("watch.toml"), &watch)?;
    let inventory = start_hosts(folder).await?;
    fs::write(folder.join("hosts.ini"), &inventory)?;

    println!("# Four throwaway hosts run on loopback, and db1 is behind a bastion.");
    print!("\n$ cat hosts.ini\n{inventory}\n$ cat watch.toml\n{watch}");
    run(
        "baseline --inventory hosts.ini --watch watch.toml --out baseline.tfstate --identity id --known-hosts known_hosts",
        CLEAN,
    )
    .await?;

    println!("\n# Someone tunes nginx on the web hosts, and someone opens up a folder on db1.");
    fs::write(&nginx_conf, NGINX_CONF.replace('4', "16"))?;
    fs::set_permissions(&data, Permissions::from_mode(0o777))?;
    run(
        "plan baseline.tfstate --out changes --report report.json",
        CLEAN,
    )
    .await?;

    println!("\n# The same change on three hosts is one cause. That one was intended.");
    let cause = cause_on_web_hosts(&fs::read(folder.join("report.json"))?)?;
    run(
        &format!("accept changes --cause {cause} --reason 'CHG-1042: more workers'"),
        CLEAN,
    )
    .await?;

    println!("\n# What nobody accepted is still drift, so muster exits 2.");
    run("drift baseline.tfstate", DRIFT).await
}

/// Writes the key to log in with and the hosts' own keys. Returns the inventory.
async fn start_hosts(folder: &Path) -> anyhow::Result<String> {
    let key = server::new_key();
    fs::write(folder.join("id"), key.to_openssh(LineEnding::LF)?)?;
    fs::set_permissions(folder.join("id"), Permissions::from_mode(0o600))?;
    let (mut ports, mut known_hosts) = ([0; 5], String::new());
    for port in &mut ports {
        let host_key;
        (*port, host_key) = server::start(Ipv4Addr::LOCALHOST, key.public_key().clone()).await?;
        known_hosts += &format!("[127.0.0.1]:{port} {}\n", host_key.to_openssh()?);
    }
    fs::write(folder.join("known_hosts"), known_hosts)?;
    let [web1, web2, web3, db1, bastion] = ports;
    Ok(format!(
        "[web]
web1 ansible_port={web1}
web2 ansible_port={web2}
web3 ansible_port={web3}
[db]
db1 ansible_port={db1} ansible_ssh_common_args='-J demo@127.0.0.1:{bastion}'
[all:vars]
ansible_host=127.0.0.1
ansible_user=demo
"
    ))
}

fn cause_on_web_hosts(report: &[u8]) -> anyhow::Result<String> {
    let report: Value = serde_json::from_slice(report)?;
    let mut differences = report["differences"].as_array().into_iter().flatten();
    let difference = differences.find(|difference| difference["host"] == "web1");
    let cause = difference.and_then(|difference| difference["cause"].as_str());
    Ok(cause
        .context("the report has no cause for web1")?
        .to_owned())
}
