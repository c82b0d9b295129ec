//! The byte stream under one SSH connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::sync::oneshot;

use super::descriptors::DescriptorPermit;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// russh moves its stream into a task that outlives a dropped handshake. A link can be cut from
/// outside, which ends that task.
pub(super) struct Link {
    stream: BufReader<Box<dyn Stream>>,
    greeted: Option<oneshot::Sender<String>>,
    cut: Option<oneshot::Receiver<()>>,
    _descriptors: DescriptorPermit,
}

/// Cuts the link when dropped.
pub(super) type AbortGuard = oneshot::Sender<()>;

impl Link {
    /// The receiver gets the first line of the server's first bytes, before they are handed on.
    pub(super) fn new(
        stream: Box<dyn Stream>,
        descriptors: DescriptorPermit,
    ) -> (Self, AbortGuard, oneshot::Receiver<String>) {
        let (abort_guard, cut) = oneshot::channel();
        let (greeted, greeting) = oneshot::channel();
        let link = Self {
            stream: BufReader::with_capacity(256, stream),
            greeted: Some(greeted),
            cut: Some(cut),
            _descriptors: descriptors,
        };
        (link, abort_guard, greeting)
    }

    fn check_uncut(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.cut
            .take_if(|cut| Pin::new(cut).poll(context).is_ready());
        self.cut
            .as_ref()
            .map(drop)
            .ok_or(io::ErrorKind::ConnectionAborted.into())
    }
}

impl AsyncRead for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check_uncut(context)?;
        if self.greeted.is_some()
            && !ready!(Pin::new(&mut self.stream).poll_fill_buf(context))?.is_empty()
        {
            if let Some(greeted) = self.greeted.take() {
                let first_bytes = String::from_utf8_lossy(self.stream.buffer());
                _ = greeted.send(first_bytes.lines().take(1).collect());
            }
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_uncut(context)?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.check_uncut(context)?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.check_uncut(context)?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
