//! Further networks in a lab. Each has a loopback range of its own, which only its members reach.

use crate::Lab;

pub struct Network {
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
