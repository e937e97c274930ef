//! Cuts the body of a call into messages.

use std::task::Poll;

use bytes::{Buf, Bytes};
use flotilla_base::{ErrorKind, units::format_duration};
use flotilla_host::{self as host, Task};
use flotilla_memory::{Hold, STALL_LIMIT, step_bytes};
use futures::{Stream, TryStreamExt, stream};
use http_body_util::{BodyDataStream, BodyExt};
use hyper::body::Incoming;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{Jam, Received, RequestMemory, Share, budget::FREE_BYTES, malformed, weight::Weigh};
use crate::status::IntoStatus;

/// Whether the message is compressed, and its size.
pub const PREFIX_BYTES: usize = 5;

/// What a call's messages may be like.
pub struct Rule {
    pub max_bytes: usize,
    pub weigh: Weigh,
}

pub struct Reader {
    frames: BodyDataStream<Incoming>,
    /// The rest of the latest frame.
    unread: Bytes,
    rule: Rule,
    request_memory: RequestMemory,
    hang_up: CancellationToken,
    jam: Jam,
}

impl Reader {
    pub fn new(
        body: Incoming,
        rule: Rule,
        request_memory: RequestMemory,
        hang_up: CancellationToken,
        jam: Jam,
    ) -> Self {
        Self { frames: body.into_data_stream(), unread: Bytes::new(), rule, request_memory, hang_up, jam }
    }

    pub fn all(self) -> impl Stream<Item = Result<Received<Bytes>, Status>> {
        stream::try_unfold(self, |mut reader| async { Ok(reader.next().await?.map(|message| (message, reader))) })
    }

    pub async fn only(mut self) -> Result<Received<Bytes>, Status> {
        let message = self.next().await?.ok_or_else(|| malformed("it has no message"))?;
        match in_time(&self.request_memory.clone(), self.has_more()).await? {
            true => Err(malformed("it has more than one message")),
            false => Ok(message),
        }
    }

    async fn next(&mut self) -> Result<Option<Received<Bytes>>, Status> {
        if !self.has_more().await? {
            return Ok(None);
        }
        let request_memory = self.request_memory.clone();
        let size = in_time(&request_memory, self.read_prefix()).await?;
        let (mut share, watchdog) = match size > FREE_BYTES {
            true => self.await_room(size).await.map(|(share, watchdog)| (share, Some(watchdog)))?,
            false => (Share::default(), None),
        };
        let message = match share.holds.first() {
            Some(hold) => in_time(&request_memory, self.read_into_room(hold)).await?,
            None => in_time(&request_memory, self.read(size)).await?,
        };
        let weight = (self.rule.weigh)(&message)?;
        let _watchdog =
            watchdog.or_else(|| (weight > FREE_BYTES).then(|| watchdog_of(&request_memory, self.hang_up.clone())));
        request_memory.0.budget.decode(weight, &mut share).await?;
        Ok(Some(Received { message, share }))
    }

    /// The wait goes on in a task of its own, so that the watchdog starts even if the stream is no longer polled.
    async fn await_room(&mut self, size: usize) -> Result<(Share, Task), Status> {
        let (request_memory, jam, hang_up) = (self.request_memory.clone(), self.jam.clone(), self.hang_up.clone());
        let mut waiting = Box::pin(async move {
            let share = request_memory.0.budget.receive(size, &jam).await?;
            Ok((share, watchdog_of(&request_memory, hang_up)))
        });
        if let Poll::Ready(at_once) = futures::poll!(&mut waiting) {
            return at_once;
        }
        host::spawn(waiting).await.map_err(|_| Status::unavailable("the node is stopping"))?
    }

    /// Like [`Self::read`], but fails if the client stalls while other requests wait for the room.
    async fn read_into_room(&mut self, hold: &Hold) -> Result<Bytes, Status> {
        let (size, jam) = (hold.bytes(), self.jam.clone());
        let (mut bytes, mut next_step, mut evicted) = (Vec::with_capacity(size), 0, CancellationToken::new());
        while bytes.len() < size {
            // If data has come although the hold was evicted, it was the node that was busy.
            if bytes.len() >= next_step || evicted.is_cancelled() {
                (next_step, evicted) = (bytes.len() + step_bytes(size), CancellationToken::new());
                hold.expect_progress(STALL_LIMIT, &evicted);
            }
            tokio::select! {
                biased;
                read = self.read_more(&mut bytes, size) => read?,
                () = evicted.cancelled() => {
                    let why = "the request was arriving too slowly while others waited for the node's memory";
                    return Err(ErrorKind::Unavailable.with(why).into_status());
                }
                () = jam.mark_after_silence() => {}
            }
        }
        hold.expect_nothing();
        Ok(bytes.into())
    }

    /// Returns the size of the message.
    async fn read_prefix(&mut self) -> Result<usize, Status> {
        let (mut prefix, limit) = (self.read(PREFIX_BYTES).await?, self.rule.max_bytes);
        match (prefix.get_u8(), prefix.get_u32() as usize) {
            (1.., _) => Err(Status::unimplemented("gRPC compression is not supported: turn it off")),
            (_, size) if size > limit => Err(ErrorKind::TooLarge
                .with(format!("the request has {size} bytes, and this call takes up to {limit}: send less at a time"))
                .into_status()),
            (_, size) => Ok(size),
        }
    }

    /// Into a buffer of just that size, so that whoever keeps the bytes keeps nothing else alive.
    async fn read(&mut self, size: usize) -> Result<Bytes, Status> {
        let mut bytes = Vec::with_capacity(size);
        while bytes.len() < size {
            self.read_more(&mut bytes, size).await?;
        }
        Ok(bytes.into())
    }

    async fn read_more(&mut self, bytes: &mut Vec<u8>, size: usize) -> Result<(), Status> {
        if !self.has_more().await? {
            return Err(malformed("it ends in the middle of a message"));
        }
        bytes.extend_from_slice(&self.unread.split_to(self.unread.len().min(size - bytes.len())));
        Ok(())
    }

    async fn has_more(&mut self) -> Result<bool, Status> {
        while self.unread.is_empty() {
            match self.frames.try_next().await.map_err(|error| Status::from_error(error.into()))? {
                Some(frame) => self.unread = frame,
                None => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// A timeout works only while it is polled, and a stream is not while its client reads no answers. This closes the
/// connection of a message that has outlasted all of its timeouts, unless it is dropped first.
fn watchdog_of(request_memory: &RequestMemory, hang_up: CancellationToken) -> Task {
    let limit = request_memory.transport().receive_timeout * 2;
    host::spawn(async move {
        sleep(limit).await;
        hang_up.cancel();
    })
}

async fn in_time<T>(
    request_memory: &RequestMemory,
    reading: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let limit = request_memory.transport().receive_timeout;
    timeout(limit, reading).await.unwrap_or_else(|_| {
        let why = format!("the request did not arrive within {}, the node's receive-timeout", format_duration(limit));
        Err(ErrorKind::Unavailable.with(why).into_status())
    })
}
