//! Which proxy a request goes through, by Go's rules.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use url::{Host, Position, Url};

use super::address::login_in;
use super::{Address, Failure};
use crate::Environment;

const SOCKS_PORT: u16 = 1080;

#[derive(Clone, Default)]
pub(crate) struct Proxies {
    pub http: Option<String>,
    pub https: Option<String>,
    /// As in `NO_PROXY`.
    pub exceptions: Option<String>,
}

pub(super) struct Proxy {
    pub uri: Uri,
    pub is_socks: bool,
    pub login: Option<(Vec<u8>, Vec<u8>)>,
}

impl Proxies {
    pub(super) fn of(environment: &Environment) -> Self {
        Self {
            http: environment.first(&["HTTP_PROXY", "http_proxy"]),
            https: environment.first(&["HTTPS_PROXY", "https_proxy"]),
            exceptions: environment.first(&["NO_PROXY", "no_proxy"]),
        }
    }

    pub(super) fn choose(&self, address: &Address) -> Result<Option<Proxy>, Failure> {
        let (variable, proxy) = if address.is_https() {
            ("HTTPS_PROXY", &self.https)
        } else {
            ("HTTP_PROXY", &self.http)
        };
        match proxy {
            Some(proxy) if !self.is_excepted(address.url()) => Proxy::parse(proxy)
                .map(Some)
                .ok_or(Failure::BadProxy(variable)),
            _ => Ok(None),
        }
    }

    fn is_excepted(&self, url: &Url) -> bool {
        let ip = match url.host() {
            Some(Host::Ipv4(ip)) => Some(IpAddr::V4(ip)),
            Some(Host::Ipv6(ip)) => Some(ip.to_canonical()),
            _ => None,
        };
        if url.domain() == Some("localhost") || ip.is_some_and(|ip| ip.is_loopback()) {
            return true;
        }
        let exceptions = self.exceptions.as_deref().unwrap_or_default();
        exceptions
            .to_lowercase()
            .split(',')
            .any(|entry| covers(entry.trim(), url, ip))
    }
}

/// An entry is `*`, a network, or an address or a domain with an optional port.
fn covers(entry: &str, url: &Url, ip: Option<IpAddr>) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    let (host, port) = split_port(entry);
    if !port.is_empty() && port.parse().ok() != url.port_or_known_default() {
        return false;
    }
    if let Ok(excepted) = host.parse::<IpAddr>() {
        return ip == Some(excepted.to_canonical());
    }
    let (name, is_for_subdomains) = match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(name) => (name, true),
        None => (host, false),
    };
    let name = match Host::parse(name) {
        Ok(Host::Domain(ascii)) => ascii,
        _ => return false,
    };
    match url.domain().and_then(|domain| domain.strip_suffix(&name)) {
        Some("") => !is_for_subdomains,
        Some(prefix) => prefix.ends_with('.'),
        None => false,
    }
}

fn split_port(entry: &str) -> (&str, &str) {
    let bracketed = entry.strip_prefix('[').and_then(|it| it.split_once("]:"));
    let plain = entry.split_once(':').filter(|(_, it)| !it.contains(':'));
    bracketed.or(plain).unwrap_or((entry, ""))
}

impl Proxy {
    fn parse(text: &str) -> Option<Self> {
        let url = if text.contains("://") {
            Url::parse(text).ok()?
        } else {
            Url::parse(&format!("http://{text}")).ok()?
        };
        let (uri, is_socks) = match url.scheme() {
            scheme @ ("http" | "https") => {
                let authority = &url[Position::BeforeHost..Position::AfterPort];
                (format!("{scheme}://{authority}"), false)
            }
            "socks5" | "socks5h" => {
                let port = url.port().unwrap_or(SOCKS_PORT);
                (format!("socks5://{}:{port}", url.host_str()?), true)
            }
            _ => return None,
        };
        Some(Self {
            uri: uri.parse().ok()?,
            is_socks,
            login: login_in(&url),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_cover_names_addresses_networks_and_ports() {
        for (exceptions, address, is_direct) in [
            ("", "http://localhost", true),
            ("", "http://[::ffff:127.0.0.2]", true),
            (",, ", "http://a.test", false),
            ("x, *", "http://a.test", true),
            ("A.test", "http://b.a.test", true),
            ("a.test", "http://ba.test", false),
            ("*.a.test", "http://a.test", false),
            (".a.test", "http://b.a.test", true),
            ("a.test:80", "http://a.test", true),
            ("a.test:80", "http://a.test:81", false),
            ("é.test", "http://xn--9ca.test", true),
            ("10.1.2.3/8", "http://10.0.0.1", true),
            ("0.0.1", "http://10.0.0.1", false),
            ("fd00::1", "http://[fd00:0::1]:8", true),
            ("[fd00::1]:9", "http://[fd00::1]:8", false),
            ("fd00::/8", "http://10.0.0.1", false),
        ] {
            let proxies = Proxies {
                http: Some("proxy:3128".into()),
                https: None,
                exceptions: Some(exceptions.into()),
            };
            let chosen = proxies.choose(&address.parse().unwrap()).unwrap();
            assert_eq!(chosen.is_none(), is_direct, "{exceptions} {address}");
        }
    }
}
