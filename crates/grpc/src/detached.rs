//! Keeps a client that stops reading from holding up others.

use std::pin::pin;

use flotilla_host as host;
use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

/// Runs a stream on a task of its own, at most `ahead` items ahead of its reader.
///
/// A response stream is polled only while its client reads. Left in the middle of an item, it could keep its turn at one
/// of the node's shared budgets for ever. Here an item is begun only when there is room for it, and then always finished.
pub fn detached<T: Send + 'static>(items: impl Stream<Item = T> + Send + 'static, ahead: usize) -> ReceiverStream<T> {
    let (sender, receiver) = mpsc::channel(ahead);
    host::spawn_detached(async move {
        let mut items = pin!(items.take_until(sender.closed()));
        while let Ok(room) = sender.reserve().await
            && let Some(item) = items.next().await
        {
            room.send(item);
        }
    });
    ReceiverStream::new(receiver)
}
