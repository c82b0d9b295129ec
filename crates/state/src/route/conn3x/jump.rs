//! Jump host chains, from `jump_hosts` or from ProxyJump.

use muster_proto::Endpoint;

use super::ssh_config::{Configured, Settings, SshConfig};
use super::{BLOCK, choose};
use crate::route::address::{Address, parse_port};
use crate::route::itinerary::{DEFAULT, Hop, Origin};

const MAX_NESTING: usize = 8;
const MAX_HOPS: usize = 16;
const BORROWED: &str = "as for the host";

/// Entries of `jump_hosts` are never looked up in ssh_config.
pub(super) fn literal(hops: &[&str], target: &Endpoint) -> Result<Vec<Hop>, String> {
    if hops.len() > MAX_HOPS {
        return Err(format!("there are more than {MAX_HOPS} jump hosts"));
    }
    let (origin, settings) = (Origin::from(BLOCK), Settings::new());
    hops.iter()
        .map(|text| hop(&Address::parse(text)?, &origin, &settings, target))
        .collect()
}

pub(super) fn configured(
    list: &Configured,
    target: &Endpoint,
    config: &SshConfig,
) -> Result<Vec<Hop>, String> {
    let mut chain = Vec::new();
    extend(&mut chain, list, target, config, 0)?;
    Ok(chain)
}

fn extend(
    chain: &mut Vec<Hop>,
    list: &Configured,
    target: &Endpoint,
    config: &SshConfig,
    nesting: usize,
) -> Result<(), String> {
    for text in list.value().split(',') {
        if nesting > MAX_NESTING || chain.len() >= MAX_HOPS {
            return Err(format!(
                "ProxyJump nests more than {MAX_NESTING} deep or gives more than {MAX_HOPS} hops; does `{text}` jump through itself?"
            ));
        }
        let address = Address::parse(text)?;
        let settings = config.settings(address.host);
        if let Some(own) = settings.get("ProxyJump").filter(|own| !own.is_none()) {
            extend(chain, own, target, config, nesting + 1)?;
        }
        chain.push(hop(&address, &list.origin, &settings, target)?);
    }
    Ok(())
}

/// A hop borrows the target's user, key and known_hosts, but not its pin or old algorithms.
fn hop(
    address: &Address<'_>,
    origin: &Origin,
    settings: &Settings<'_>,
    target: &Endpoint,
) -> Result<Hop, String> {
    let mut hop = Hop::default();
    let port = address.port.map(|port| port.to_string());
    hop.note("Host", address.host, origin);
    let host = choose(&mut hop, "HostName", None, origin, settings);
    let port = choose(&mut hop, "Port", port.as_deref(), origin, settings);
    let port = port.unwrap_or_else(|| hop.note("Port", "22", DEFAULT));
    let user = choose(&mut hop, "User", address.user, origin, settings);
    let user = user.unwrap_or_else(|| hop.note("User", target.user.as_str(), BORROWED));
    let key = choose(&mut hop, "IdentityFile", None, origin, settings);
    let key =
        key.or_else(|| Some(hop.note("IdentityFile", target.identity_file.as_deref()?, BORROWED)));
    hop.endpoint = Endpoint {
        host: host.unwrap_or(address.host).to_owned(),
        port: parse_port(port)?,
        user: user.to_owned(),
        identity_file: key.map(str::to_owned),
        known_hosts_file: hop.note(
            "UserKnownHostsFile",
            target.known_hosts_file.clone(),
            BORROWED,
        ),
        ..Endpoint::default()
    };
    Ok(hop)
}
