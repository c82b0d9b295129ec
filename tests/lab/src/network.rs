//! Further networks in a lab. Each has a loopback range of its own, which only its members reach.

use std::time::Duration;

use crate::{Lab, eventually};

pub struct Network {
    number: u16,
    /// The option that makes `nsenter` join it.
    pub(crate) option: String,
    /// Where the lab's own network reaches this one.
    pub address: String,
    /// Where this network reaches the lab's own.
    pub gateway: String,
}

impl Lab {
    /// A namespace joined to the lab's by a veth pair. The lab routes between such networks.
    pub fn network(&self) -> Network {
        let n = self.number();
        let [gateway, address] = [1, 2].map(|last| format!("10.{}.{}.{last}", n / 256, n % 256));
        self.sh(&format!(
            "ip netns add net{n}
             ip link add veth{n} type veth peer name eth0 netns net{n}
             ip address add {gateway}/24 dev veth{n}
             ip link set veth{n} up
             ip -n net{n} address add {address}/24 dev eth0
             ip -n net{n} link set eth0 up
             ip -n net{n} link set lo up
             ip -n net{n} route add default via {gateway}"
        ));
        Network {
            number: n,
            option: format!("--net=/run/netns/net{n}"),
            address,
            gateway,
        }
    }
}

impl Lab {
    /// Drops every packet between `network` and the others, until `heal`.
    pub fn partition(&self, network: &Network) {
        let chains = "chain i { type filter hook input priority 0; iif eth0 drop; }; chain o { type filter hook output priority 0; oif eth0 drop; }";
        self.sh(&format!(
            "nsenter {} nft 'table inet cut {{ {chains}; }}'",
            network.option
        ));
    }

    /// From now on these networks are `round_trip` from each other, with up to a tenth more of jitter, and lose that
    /// share of their packets each way. All else stays near to each.
    pub fn separate(&self, networks: &[&Network], round_trip: Duration, loss: f64) {
        self.append("distance.pl", include_str!("distance.pl"));
        let delay = round_trip.as_secs_f64() / 2.0;
        let ends = String::from_iter(
            networks
                .iter()
                .map(|it| format!(" far{}={}", it.number, it.address)),
        );
        self.sh(&format!(
            "perl distance.pl {delay} {} {loss}{ends} >distance.log 2>&1 &",
            delay / 10.0
        ));
        eventually("the long links are there", || {
            self.sh("ip -o link").matches(": far").count() == networks.len()
        });
        for Network {
            number: n, address, ..
        } in networks
        {
            self.sh(&format!(
                "ip link set far{n} netns net{n}; ip -n net{n} link set far{n} up"
            ));
            for other in networks.iter().filter(|other| other.number != *n) {
                self.sh(&format!(
                    "ip -n net{n} route add {} dev far{n} src {address}",
                    other.address
                ));
            }
        }
    }

    /// Limits the link of `network` both ways, with a queue of that length.
    pub fn throttle(&self, network: &Network, rate: &str, queue: &str) {
        let limit = format!("root tbf rate {rate} burst 16k latency {queue}");
        let n = network.number;
        self.sh(&format!(
            "tc qdisc add dev veth{n} {limit}; tc -n net{n} qdisc add dev eth0 {limit}"
        ));
    }

    pub fn heal(&self, network: &Network) {
        self.sh(&format!("nsenter {} nft flush ruleset", network.option));
    }
}

impl Network {
    /// A wrapper that runs a program inside this network.
    pub fn wrapper(&self) -> [&str; 2] {
        ["nsenter", &self.option]
    }
}
