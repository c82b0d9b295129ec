//! A direct connection.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use dns_lookup::LookupErrorKind;
use muster_proto::Endpoint;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;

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
    let mut addresses = match endpoint.host.parse() {
        Ok(address) => vec![address],
        Err(_) => resolve(endpoint.host.clone(), permit.clone()).await?,
    };
    if let Some(policy) = policy {
        addresses = policy
            .permit_addresses(endpoint, addresses)
            .map_err(Failure::Refused)?;
    }
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for (position, &address) in addresses.iter().enumerate() {
        let turn = if position + 1 < addresses.len() {
            TURN
        } else {
            Duration::MAX
        };
        let connect =
            tokio::time::timeout(turn, TcpStream::connect((address, endpoint.port as u16)));
        let connected = connect.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        outcome = connected.map(|stream| (stream, address));
        if outcome.is_ok() {
            break;
        }
    }
    let (stream, address) = outcome?;
    stream.set_nodelay(true)?;
    let (read, write) = stream.into_split();
    Ok((Box::new(tokio::io::join(QuickAck(read), write)), address))
}

pub(in crate::ssh) async fn resolve(
    name: String,
    permit: DescriptorPermit,
) -> Result<Vec<IpAddr>, Failure> {
    let look_up = move || {
        // A look-up cannot be stopped, so it keeps its descriptors past any time-out.
        let _permit = permit;
        let error = match dns_lookup::lookup_host(&name) {
            Ok(addresses) => return Ok(addresses.collect()),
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
