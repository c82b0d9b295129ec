//! Whether the name that a kept connection was made for still leads to the same machine.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_proto::Login;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use super::descriptors::DescriptorPermit;
use super::transport::tcp;

/// Past this the connection is dialled anew, which reports what is wrong with DNS.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// How a connection found its server.
pub(super) enum Destination {
    Literal,
    Resolved {
        name: String,
        address: IpAddr,
        /// The connection's own, which have room for a look-up.
        descriptors: DescriptorPermit,
    },
    /// A jump host or a proxy command chose the machine, and does not say which.
    Hidden,
}

impl Destination {
    /// Of the target of `login`. `address` is the one that this machine connected to, if it did.
    pub(super) fn of(
        login: &Login,
        address: Option<IpAddr>,
        descriptors: &DescriptorPermit,
    ) -> Self {
        let name = login.target.as_ref().map_or("", |target| &target.host);
        match address {
            _ if !login.proxy_command.is_empty() => Self::Hidden,
            _ if name.parse::<IpAddr>().is_ok() => Self::Literal,
            Some(address) => Self::Resolved {
                name: name.to_owned(),
                address,
                descriptors: descriptors.clone(),
            },
            None => Self::Hidden,
        }
    }
}

/// Where names lead in one run. Each is looked up once, however many hosts lie behind it.
pub(super) struct Names {
    run_started: Instant,
    addresses: Mutex<HashMap<String, Arc<OnceCell<Vec<IpAddr>>>>>,
}

impl Names {
    pub(super) fn new() -> Self {
        Self {
            run_started: Instant::now(),
            addresses: Mutex::default(),
        }
    }

    pub(super) async fn still_lead_to(&self, destination: &Destination, dialled: Instant) -> bool {
        match destination {
            _ if dialled >= self.run_started => true,
            Destination::Literal => true,
            Destination::Hidden => false,
            Destination::Resolved {
                name,
                address,
                descriptors,
            } => {
                let look_up = || async {
                    let resolving = tcp::resolve(name, descriptors);
                    match timeout(LOOKUP_TIMEOUT, resolving).await {
                        Ok(Ok(addresses)) => addresses.iter().map(SocketAddr::ip).collect(),
                        Ok(Err(_)) | Err(_) => Vec::new(),
                    }
                };
                self.of(name).get_or_init(look_up).await.contains(address)
            }
        }
    }

    fn of(&self, name: &str) -> Arc<OnceCell<Vec<IpAddr>>> {
        let mut addresses = self
            .addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        addresses.entry(name.to_owned()).or_default().clone()
    }
}
