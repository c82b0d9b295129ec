//! The byte stream between two members, and telling a slow peer from a lost one.
//!
//! HTTP/2's pings keep an idle connection talking. Their own time limit is of no use, since a ping
//! waits behind the data before it. So any sign of life counts instead.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep};

use crate::simulator::SIMULATOR;
pub use crate::stream::Stream;

pub const PING_INTERVAL: Duration = Duration::from_secs(2);
/// HTTP/2 needs one.
pub const PING_TIMEOUT: Duration = Duration::from_secs(3600);
/// Large enough that a long round trip does not limit throughput.
pub const WINDOW_BYTES: u32 = 4 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_SILENCE: Duration = Duration::from_secs(6);
/// The longest that what was sent is taken to be on its way.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(20);
/// With little waiting in the kernel, a write ends when the link has taken what came before.
const UNSENT_BYTES: u32 = 32 << 10;

/// Where a controller's connections come from.
pub trait Socket: Send + Sync + 'static {
    fn local_address(&self) -> io::Result<SocketAddr>;
    fn next(&self) -> impl Future<Output = io::Result<(Box<dyn Stream>, SocketAddr)>> + Send;
}

impl Socket for TcpListener {
    fn local_address(&self) -> io::Result<SocketAddr> {
        self.local_addr()
    }

    async fn next(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (stream, peer) = self.accept().await?;
        Ok((tuned(stream)?, peer))
    }
}

pub(crate) async fn connect(address: &str) -> io::Result<Watched> {
    let connecting = async {
        match SIMULATOR.get() {
            Some(simulator) => simulator.connect(address).await,
            None => tuned(TcpStream::connect(address).await?),
        }
    };
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
    Ok(Watched::new(stream))
}

fn tuned(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    // Sandboxed kernels lack it, and only slow links need it.
    _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
    Ok(Box::new(stream))
}

/// A stream that fails once its peer has neither sent nor taken anything for too long.
pub struct Watched {
    stream: Box<dyn Stream>,
    last_heard: Instant,
    blocked_since: Option<Instant>,
    /// When all that was written should have arrived. A queue on the way takes no longer to drain
    /// than it kept us waiting while it filled.
    drained: Instant,
    alarm: Pin<Box<Sleep>>,
}

impl Watched {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        let now = Instant::now();
        Self {
            stream,
            last_heard: now,
            blocked_since: None,
            drained: now,
            alarm: Box::pin(tokio::time::sleep_until(now + MAX_SILENCE)),
        }
    }

    /// For a read or a write that has to wait.
    fn poll_loss<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        while self.alarm.as_mut().poll(context).is_ready() {
            let deadline = self.last_heard.max(self.drained) + MAX_SILENCE;
            if deadline <= Instant::now() {
                let silence = io::Error::new(io::ErrorKind::TimedOut, "it has fallen silent");
                return Poll::Ready(Err(silence));
            }
            self.alarm.as_mut().reset(deadline);
        }
        Poll::Pending
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_pending() {
            return self.poll_loss(context);
        }
        self.last_heard = Instant::now();
        read
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_pending() {
            self.blocked_since.get_or_insert_with(Instant::now);
            return self.poll_loss(context);
        }
        if let Some(since) = self.blocked_since.take() {
            let drained = self.drained.max(since) + 2 * since.elapsed();
            self.drained = drained.min(Instant::now() + MAX_QUEUE_TIME);
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// How many seconds it waits for an answer in all, if the peer takes a byte a second for `taking` seconds.
    async fn patience(taking: u64) -> u64 {
        let (near, mut far) = tokio::io::duplex(1);
        let mut near = Watched::new(Box::new(near));
        let started = Instant::now();
        let peer = async {
            for _ in 0..taking {
                tokio::time::sleep(Duration::from_secs(1)).await;
                far.read_u8().await.unwrap();
            }
        };
        let exchange = async {
            near.write_all(&vec![0; taking as usize + 1]).await.unwrap();
            near.read_u8().await.unwrap_err().kind()
        };
        assert_eq!(tokio::join!(peer, exchange).1, io::ErrorKind::TimedOut);
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_takes_data_slowly_gets_time_and_a_silent_one_does_not() {
        assert_eq!(patience(0).await, 6);
        assert_eq!(patience(10).await, 10 + 10 + 6);
        assert_eq!(patience(100).await, 100 + 20 + 6);
    }
}
