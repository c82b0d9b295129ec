//! A rule as Conn3x passes it to iptables, and as `iptables-save` prints it.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::kinds::shared::Stored;
use crate::probe::Read;

/// Each attribute with the words before its value, in Conn3x's order.
const OPTIONS: [(&str, &[&str]); 11] = [
    ("protocol", &["-p"]),
    ("source", &["-s"]),
    ("destination", &["-d"]),
    ("in_interface", &["-i"]),
    ("out_interface", &["-o"]),
    ("source_port", &["--sport"]),
    ("destination_port", &["--dport"]),
    ("destination_ports", &["-m", "multiport", "--dports"]),
    ("ctstate", &["-m", "conntrack", "--ctstate"]),
    ("comment", &["-m", "comment", "--comment"]),
    ("jump", &["-j"]),
];

/// In the order in which they are printed.
const STATES: [&str; 7] = [
    "INVALID",
    "NEW",
    "RELATED",
    "ESTABLISHED",
    "UNTRACKED",
    "SNAT",
    "DNAT",
];

/// Targets that are printed without options of their own.
const BARE_TARGETS: [&str; 5] = ["ACCEPT", "DROP", "LOG", "MASQUERADE", "RETURN"];

/// A value for each of `OPTIONS`.
pub(super) struct Rule([Option<String>; 11]);

impl Rule {
    pub(super) fn of(stored: Stored<'_>) -> Read<Self> {
        let mut values = [const { None }; 11];
        for (value, (attribute, _)) in values.iter_mut().zip(OPTIONS) {
            *value = match attribute {
                "destination_ports" | "ctstate" => {
                    Some(stored.list(attribute)?.join(",")).filter(|it| !it.is_empty())
                }
                "comment" => stored.argument(attribute)?.map(str::to_owned),
                _ => stored.operand(attribute)?.map(str::to_owned),
            };
        }
        Ok(Self(values))
    }

    pub(super) fn arguments(&self) -> Vec<&str> {
        let mut arguments = Vec::new();
        for (value, (_, option)) in self.0.iter().zip(OPTIONS) {
            if let Some(value) = value {
                arguments.extend(option);
                arguments.push(value.as_str());
            }
        }
        arguments
    }

    /// None where only the tool knows how it spells a part, such as the name of a service.
    pub(super) fn as_listed(&self, is_ipv6: bool) -> Option<Vec<String>> {
        let [
            protocol,
            source,
            destination,
            input,
            output,
            source_port,
            port,
            ports,
            states,
            comment,
            jump,
        ] = self.0.each_ref().map(Option::as_deref);
        let mut text = String::new();
        for (option, address) in [("-s", source), ("-d", destination)] {
            if let Some(address) = address {
                let network = network(address)?.trunc();
                if network.addr().is_ipv6() != is_ipv6 || may_print_with_dots(network.addr()) {
                    return None;
                }
                if network.prefix_len() > 0 {
                    text += &format!(" {option} {network}");
                }
            }
        }
        for (option, interface) in [("-i", input), ("-o", output)] {
            if let Some(interface) = interface {
                text += &format!(" {option} {}", plain(interface).filter(|it| *it != "+")?);
            }
        }
        match protocol {
            None | Some("all") => {}
            Some(name @ ("tcp" | "udp" | "icmp")) => text += &format!(" -p {name}"),
            Some(_) => return None,
        }
        if source_port.or(port).is_some() {
            text += &format!(" -m {}", protocol?);
        }
        for (option, range) in [("--sport", source_port), ("--dport", port)] {
            if let Some(range) = range {
                text += &format!(" {option} {}", numeric_ports(range)?);
            }
        }
        if let Some(ports) = ports {
            let ranges: Vec<_> = ports.split(',').map(numeric_ports).collect::<Option<_>>()?;
            text += &format!(" -m multiport --dports {}", ranges.join(","));
        }
        if let Some(states) = states {
            let wanted = Vec::from_iter(states.split(','));
            let known = Vec::from_iter(STATES.into_iter().filter(|state| wanted.contains(state)));
            if known.len() != wanted.len() {
                return None;
            }
            text += &format!(" -m conntrack --ctstate {}", known.join(","));
        }
        let mut words = Vec::from_iter(text.split_whitespace());
        if let Some(comment) = comment {
            if comment.len() > 255 || comment.contains(['\'', '\n']) {
                return None;
            }
            words.extend(["-m", "comment", "--comment", comment]);
        }
        match jump {
            None => {}
            Some("REJECT") if is_ipv6 => {
                words.extend(["-j", "REJECT", "--reject-with", "icmp6-port-unreachable"])
            }
            Some("REJECT") => {
                words.extend(["-j", "REJECT", "--reject-with", "icmp-port-unreachable"])
            }
            // The names of other targets are capitals only, so this is a chain.
            Some(target)
                if BARE_TARGETS.contains(&target)
                    || target.contains(|c: char| c.is_lowercase() || "-_".contains(c)) =>
            {
                words.extend(["-j", plain(target)?]);
            }
            Some(_) => return None,
        }
        Some(words.into_iter().map(str::to_owned).collect())
    }
}

pub(super) fn names_a_host(addresses: &str) -> bool {
    let is_numeric = |address: &str| {
        address
            .split('/')
            .next()
            .is_some_and(|it| it.parse::<IpAddr>().is_ok())
    };
    !addresses.split(',').all(is_numeric)
}

fn network(address: &str) -> Option<IpNet> {
    address
        .parse()
        .ok()
        .or_else(|| Some(address.parse::<IpAddr>().ok()?.into()))
}

/// As the C library does with an IPv6 address that could hold an IPv4 one.
fn may_print_with_dots(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if (1 << 16..1 << 48).contains(&address.to_bits()))
}

fn plain(name: &str) -> Option<&str> {
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c))
        .then_some(name)
}

/// A port, or a range that is neither one port nor all.
fn numeric_ports(range: &str) -> Option<&str> {
    let number = |text: &str| {
        text.parse::<u16>()
            .ok()
            .filter(|port| *port > 0 && port.to_string() == text)
    };
    match range.split_once(':') {
        Some((first, last)) => (number(first)? < number(last)?).then_some(range),
        None => number(range).map(|_| range),
    }
}
