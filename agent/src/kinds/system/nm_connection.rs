//! `conn3x_nm_connection`: a NetworkManager profile, and whether it is up.

use std::collections::BTreeMap;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested, sha256};
use crate::probe::files::Want;
use crate::probe::{Facts, Read, command, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_nm_connection",
    attributes: &[
        "autoconnect",
        "bond_mode",
        "bond_options",
        "confirm_after",
        "controller",
        "dns4",
        "dns6",
        "dns_search",
        "gw4",
        "gw6",
        "ifname",
        "in_sync",
        "ip4",
        "ip6",
        "mtu",
        "name",
        "type",
        "vlan_id",
        "vlan_parent",
    ],
    reads: "Its profile; with `autoconnect`, whether it is active",
    tested: Tested::Real("NetworkManager"),
    read,
    ..Kind::DEFAULT
};

const HEADING: &str =
    "# Written by Conn3x. Changes made here or with nmcli are put back on the next apply.";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.-+@: ")?;
    let autoconnects = stored.flag("autoconnect")? != Some(false);
    let expected = profile(stored, name, autoconnects)?;
    let active = command::ask_program(
        facts,
        &[
            "nmcli",
            "-t",
            "-e",
            "no",
            "-f",
            "NAME",
            "connection",
            "show",
            "--active",
        ],
    );

    // The profile is never fetched: NetworkManager keeps passwords in it.
    let path = format!("/etc/NetworkManager/system-connections/{name}.nmconnection");
    let mut findings = Findings::default();
    match files::file_or_nothing(facts, &path, Want::Hash)? {
        None => findings.add(&path, "a file", NONE),
        Some(file) => {
            let hash = file.hash(facts)?;
            if hash != sha256(expected.as_bytes()) {
                findings.add(
                    &path,
                    "the profile that Conn3x writes",
                    &format!("another, with the SHA-256 {hash}"),
                );
            }
        }
    }
    if !active?.lines().any(|line| line == name) && autoconnects {
        findings.add("connection", "active", "not active");
    }
    findings.conclude(stored)
}

fn profile(stored: Stored<'_>, name: &str, autoconnects: bool) -> Read<String> {
    let kind = stored.required("type")?;
    let interface = stored.required("ifname")?;
    let controller = stored.argument("controller")?;
    let mut text = format!(
        "{HEADING}\n[connection]\nid={name}\ntype={kind}\ninterface-name={interface}\nautoconnect={autoconnects}\n"
    );
    if let Some(controller) = controller {
        text += &format!("master={controller}\nslave-type=bond\n");
    }
    if let Some(mtu) = stored.integer("mtu")? {
        text += &format!("\n[ethernet]\nmtu={mtu}\n");
    }
    if kind == "vlan" {
        let id = stored.integer("vlan_id")?.unwrap_or_default();
        text += &format!(
            "\n[vlan]\nid={id}\nparent={}\n",
            stored.required("vlan_parent")?
        );
    }
    if kind == "bond" {
        text += &format!(
            "\n[bond]\nmode={}\n",
            stored.argument("bond_mode")?.unwrap_or("balance-rr")
        );
        for (key, value) in BTreeMap::from_iter(stored.map("bond_options")?) {
            text += &format!("{key}={value}\n");
        }
    }
    if controller.is_none() {
        text += &addressing(stored, 4)?;
        text += &list_setting("dns-search", &stored.list("dns_search")?);
        text += &addressing(stored, 6)?;
    }
    Ok(text)
}

fn addressing(stored: Stored<'_>, version: u8) -> Read<String> {
    let mut text = format!("\n[ipv{version}]\n");
    match &stored.list(&format!("ip{version}"))?[..] {
        [] | ["auto"] => text += "method=auto\n",
        ["disabled"] => text += "method=disabled\n",
        addresses => {
            text += "method=manual\n";
            for (number, address) in (1..).zip(addresses) {
                text += &format!("address{number}={address}\n");
            }
        }
    }
    if let Some(gateway) = stored.argument(&format!("gw{version}"))? {
        text += &format!("gateway={gateway}\n");
    }
    Ok(text + &list_setting("dns", &stored.list(&format!("dns{version}"))?))
}

fn list_setting(key: &str, items: &[&str]) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!("{key}={};\n", items.join(";"))
}
