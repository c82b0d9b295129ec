//! A direct connection.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use dns_lookup::{AddrInfoHints, LookupErrorKind, SockType};
use muster_proto::{AddressFamily, Endpoint, Reason, Unread};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpSocket, TcpStream};

use crate::policy::Policy;
use crate::ssh::Failure;
use crate::ssh::descriptors::DescriptorPermit;
use crate::ssh::link::Stream;

/// How long one of a name's addresses may keep the next waiting.
const TURN: Duration = Duration::from_secs(3);

/// The socket, and for a name the resolver's own.
pub(in crate::ssh) fn descriptors(endpoint: &Endpoint) -> u32 {
    if endpoint.host.parse::<IpAddr>().is_ok() {
        1
    } else {
        3
    }
}

/// The stream, and which of the server's addresses took it.
pub(in crate::ssh) async fn open(
    endpoint: &Endpoint,
    permit: &DescriptorPermit,
    policy: Option<&Policy>,
) -> Result<(Box<dyn Stream>, IpAddr), Failure> {
    let options = endpoint.openssh.as_deref();
    let mut addresses = resolve(&endpoint.host, permit).await?;
    match options.map(|it| it.address_family()) {
        None | Some(AddressFamily::Any) => {}
        Some(AddressFamily::Inet) => addresses.retain(SocketAddr::is_ipv4),
        Some(AddressFamily::Inet6) => addresses.retain(SocketAddr::is_ipv6),
    }
    let sources = match options.and_then(|it| it.bind_address.as_ref()) {
        Some(source) => Some(resolve(source, permit).await?),
        None => None,
    };
    let source_for = |address: &SocketAddr| {
        let mut sources = sources.iter().flatten().copied();
        sources.find(|source| source.is_ipv4() == address.is_ipv4())
    };
    addresses.retain(|address| sources.is_none() || source_for(address).is_some());
    if addresses.is_empty() {
        return Err(super::unknown_name(format!(
            "{} has no address of the kind that AddressFamily or BindAddress asks for.",
            endpoint.host
        )));
    }
    if let Some(policy) = policy {
        addresses = policy
            .permit_addresses(endpoint, addresses)
            .map_err(Failure::Refused)?;
    }
    let mut outcome: io::Result<(TcpStream, IpAddr)> = Err(io::ErrorKind::NotFound.into());
    for (position, &address) in addresses.iter().enumerate() {
        let turn = if position + 1 < addresses.len() {
            TURN
        } else {
            Duration::MAX
        };
        let socket = match socket(address, source_for(&address)) {
            // This machine lacks the address family.
            Err(Failure::NoAnswer(_)) if position + 1 < addresses.len() => continue,
            socket => socket?,
        };
        let mut with_port = address;
        with_port.set_port(endpoint.port as u16);
        let connect = tokio::time::timeout(turn, socket.connect(with_port));
        let connected = connect.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        outcome = connected.map(|stream| (stream, address.ip()));
        if outcome.is_ok() {
            break;
        }
    }
    let (stream, address) = outcome?;
    stream.set_nodelay(true)?;
    let (read, write) = stream.into_split();
    Ok((Box::new(tokio::io::join(QuickAck(read), write)), address))
}

fn socket(address: SocketAddr, source: Option<SocketAddr>) -> Result<TcpSocket, Failure> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    if let Some(source) = source {
        socket.bind(source).map_err(|error| {
            Failure::Refused(Unread::new(
                Reason::Settings,
                format!("BindAddress {} cannot be used: {error}.", source.ip()),
                "Name an address of the machine that dials these hosts.",
            ))
        })?;
    }
    Ok(socket)
}

/// Socket addresses, since only they keep the interface of `fe80::1%eth0`. Their port is 0.
pub(in crate::ssh) async fn resolve(
    name: &str,
    permit: &DescriptorPermit,
) -> Result<Vec<SocketAddr>, Failure> {
    if let Ok(address) = name.parse::<IpAddr>() {
        return Ok(vec![(address, 0).into()]);
    }
    let name = name.to_owned();
    let permit = permit.clone();
    let look_up = move || {
        // A look-up cannot be stopped, so it keeps its descriptors past any time-out.
        let _permit = permit;
        let hints = AddrInfoHints {
            socktype: SockType::Stream.into(),
            ..AddrInfoHints::default()
        };
        let error = match dns_lookup::getaddrinfo(Some(&name), None, Some(hints)) {
            Ok(found) => return Ok(found.flatten().map(|it| it.sockaddr).collect()),
            Err(error) => error,
        };
        // With no descriptor to read its settings by, a resolver says that the name is unknown.
        std::fs::File::open("/dev/null")?;
        Err(match error.kind() {
            LookupErrorKind::Again | LookupErrorKind::Fail => {
                Failure::NoAnswer("DNS did not answer".into())
            }
            LookupErrorKind::System | LookupErrorKind::Memory => Failure::Local(error.to_string()),
            _ => super::unknown_name(format!("The name {name} does not exist.")),
        })
    };
    tokio::task::spawn_blocking(look_up)
        .await
        .map_err(|error| Failure::Local(error.to_string()))?
}

/// Acknowledges at once. A jump host waits for that before it sends more, 40 ms each time.
struct QuickAck(OwnedReadHalf);

impl AsyncRead for QuickAck {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.0).poll_read(context, buffer);
        // The kernel forgets the setting, so it is renewed after each read.
        #[cfg(target_os = "linux")]
        if outcome.is_ready() {
            _ = rustix::net::sockopt::set_tcp_quickack(self.0.as_ref(), true);
        }
        outcome
    }
}
