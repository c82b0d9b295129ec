//! Jump host chains, from `jump_hosts` or from ProxyJump.

use muster_proto::Endpoint;
use muster_proto::address::split_port;

use super::parse_port;
use crate::ssh_config::{SshConfig, unquote};

const MAX_NESTING: usize = 8;
const MAX_HOPS: usize = 16;

/// `[user@]host[:port]`
struct Hop<'a> {
    user: Option<&'a str>,
    host: &'a str,
    port: Option<u32>,
}

impl<'a> Hop<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let text = text.trim();
        let spec = text.strip_prefix("ssh://").unwrap_or(text);
        let (user, address) = match spec.rsplit_once('@') {
            Some((user, address)) => (Some(user), address),
            None => (None, spec),
        };
        let (host, port) = split_port(address);
        if user == Some("") || host.is_empty() || host.contains(['[', ']', ' ', ',']) {
            return Err(format!(
                "jump host `{text}` is not of the form [user@]host[:port]"
            ));
        }
        Ok(Self {
            user,
            host,
            port: port.map(parse_port).transpose()?,
        })
    }

    /// A hop borrows the target's user, key and known_hosts, but not its pin or old algorithms.
    fn endpoint(&self, target: &Endpoint) -> Endpoint {
        Endpoint {
            host: self.host.to_owned(),
            port: self.port.unwrap_or(22),
            user: self.user.unwrap_or(&target.user).to_owned(),
            pinned_host_key: None,
            legacy_algorithms: false,
            ..target.clone()
        }
    }
}

/// Entries of `jump_hosts` are never looked up in ssh_config.
pub(super) fn literal(hops: &[&str], target: &Endpoint) -> Result<Vec<Endpoint>, String> {
    if hops.len() > MAX_HOPS {
        return Err(format!("there are more than {MAX_HOPS} jump hosts"));
    }
    hops.iter()
        .map(|hop| Ok(Hop::parse(hop)?.endpoint(target)))
        .collect()
}

pub fn configured(
    list: &str,
    target: &Endpoint,
    config: &SshConfig,
) -> Result<Vec<Endpoint>, String> {
    let mut chain = Vec::new();
    extend(&mut chain, list, target, config, 0)?;
    Ok(chain)
}

fn extend(
    chain: &mut Vec<Endpoint>,
    list: &str,
    target: &Endpoint,
    config: &SshConfig,
    nesting: usize,
) -> Result<(), String> {
    for text in unquote(list).split(',') {
        if nesting > MAX_NESTING || chain.len() >= MAX_HOPS {
            return Err(format!(
                "ProxyJump nests more than {MAX_NESTING} deep or gives more than {MAX_HOPS} hops; does `{text}` jump through itself?"
            ));
        }
        let hop = Hop::parse(text)?;
        let settings = config.settings(hop.host);
        let configured = |keyword| settings.get(keyword).map(|value| unquote(value));
        if let Some(own) = configured("proxyjump").filter(|own| !own.eq_ignore_ascii_case("none")) {
            extend(chain, own, target, config, nesting + 1)?;
        }
        let resolved = Hop {
            user: hop.user.or(configured("user")),
            host: configured("hostname").unwrap_or(hop.host),
            port: hop.port.or(configured("port").map(parse_port).transpose()?),
        };
        let mut endpoint = resolved.endpoint(target);
        if let Some(identity_file) = configured("identityfile") {
            endpoint.identity_file = Some(identity_file.to_owned());
        }
        chain.push(endpoint);
    }
    Ok(())
}
