//! `HOST[:PORT]`, as people write it.

/// The host without its brackets, and the port if there is one. A bare IPv6 address has none.
pub fn split_port(address: &str) -> (&str, Option<&str>) {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (unbracket(host), Some(port))
        }
        _ => (unbracket(address), None),
    }
}

pub fn unbracket(host: &str) -> &str {
    host.strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_address_has_a_port_only_after_brackets() {
        assert_eq!(
            ["gate", "gate:22"].map(split_port),
            [("gate", None), ("gate", Some("22"))]
        );
        assert_eq!(
            ["::1", "[::1]", "[::1]:22"].map(split_port),
            [("::1", None), ("::1", None), ("::1", Some("22"))]
        );
    }
}
