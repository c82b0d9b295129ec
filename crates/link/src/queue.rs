//! Sends what is queued for a stream in batches, so that a busy one takes few messages and an idle one no delay.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use muster_proto::batches;
use tokio::sync::mpsc::UnboundedReceiver;
use tonic::codegen::tokio_stream::Stream;

/// Each batch is what waits in the queue when the stream is ready for more.
pub struct Batches<T> {
    queue: UnboundedReceiver<T>,
    size: fn(&T) -> usize,
}

impl<T> Batches<T> {
    pub fn new(queue: UnboundedReceiver<T>, size: fn(&T) -> usize) -> Self {
        Self { queue, size }
    }
}

impl<T> Stream for Batches<T> {
    type Item = Vec<T>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Vec<T>>> {
        let Self { queue, size } = self.get_mut();
        let first = ready!(queue.poll_recv(context));
        let waiting = std::iter::from_fn(|| queue.try_recv().ok());
        Poll::Ready(batches(first.into_iter().chain(waiting), *size).next())
    }
}
