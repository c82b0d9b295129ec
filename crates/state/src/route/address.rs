//! `[user@]host[:port]`, as jump hosts are written.

use muster_proto::address::split_port;

pub(super) struct Address<'a> {
    pub user: Option<&'a str>,
    pub host: &'a str,
    pub port: Option<u32>,
}

impl<'a> Address<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, String> {
        let text = text.trim();
        let spec = match text.strip_prefix("ssh://") {
            Some(rest) => rest.trim_end_matches('/'),
            None => text,
        };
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
}

pub(super) fn parse_port(text: &str) -> Result<u32, String> {
    match text.parse() {
        Ok(port @ 1..=65535) => Ok(port),
        _ => Err(format!("port {text} is not a whole number from 1 to 65535")),
    }
}
