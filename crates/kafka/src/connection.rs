//! One connection: a reader that starts each request, and a writer that sends the answers in the same order.

mod input;

use std::{io, sync::Arc};

use anyhow::{Context, Result, bail};
use flotilla_base::Transport;
use flotilla_host::Instant;
use flotilla_memory::{Account, Unsent};
use kafka_protocol::messages::ApiKey;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::{Semaphore, SemaphorePermit, mpsc},
    time,
};
use tokio_util::sync::CancellationToken;

use self::input::Input;
use crate::{
    apis,
    call::Client,
    limits::MAX_REQUEST_FIELDS,
    reply::{Answer, Reply},
    wire::{FrameBudget, Prefix},
};

/// A commit or a write counts as one request in flight for each this many bytes.
const BYTES_PER_SLOT: usize = 4 << 10;
/// Large writes must still overlap.
const MAX_SLOTS_PER_WRITE: usize = 8;

/// A reply, with its share of the connection's requests in flight.
type Queued<'a> = (Reply, SemaphorePermit<'a>);

pub async fn serve(
    accepted: Instant,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    client: Arc<Client>,
    frames: &FrameBudget,
    closing: &CancellationToken,
) -> Result<()> {
    let transport = client.config.transport;
    let in_flight = Semaphore::new(transport.max_kafka_requests_in_flight as usize);
    let (queue, queued) = mpsc::unbounded_channel();
    let account = client.account.clone();
    let input = Input::new(input, accepted);
    let reader = Reader { input, client, frames, in_flight: &in_flight, queue, transport, previous: None };
    let mut writing = std::pin::pin!(async {
        tokio::select! {
            written = write_replies(output, queued, &account, transport) => written,
            () = account.client.hang_up.cancelled() => bail!("the node holds too many answers that clients have not read"),
        }
    });
    tokio::select! {
        // Whatever ended the reading, the requests before it are still answered.
        read = reader.run(closing) => writing.await.and(read),
        written = &mut writing => written,
    }
}

struct Reader<'a, R> {
    input: Input<R>,
    client: Arc<Client>,
    frames: &'a FrameBudget,
    in_flight: &'a Semaphore,
    queue: mpsc::UnboundedSender<Queued<'a>>,
    transport: Transport,
    /// The kind of the last request.
    previous: Option<ApiKey>,
}

impl<R: AsyncRead + Unpin> Reader<'_, R> {
    async fn run(mut self, closing: &CancellationToken) -> Result<()> {
        while closing.run_until_cancelled(self.has_request()).await == Some(true) {
            let prefix = Prefix::read(&mut self.input, &self.transport).await?;
            self.start(prefix).await?;
        }
        Ok(())
    }

    /// False if the client has gone, or has been idle for too long. One that awaits an answer is not idle.
    async fn has_request(&mut self) -> bool {
        let idle = async {
            drop(self.in_flight.acquire_many(self.transport.max_kafka_requests_in_flight).await);
            time::sleep(self.transport.idle_timeout).await;
        };
        tokio::select! {
            biased;
            has_more = self.input.has_more() => has_more,
            () = idle => false,
        }
    }

    /// Both waits for the writer, which a client can stall, come while no part of the node's frame budget is held.
    async fn start(&mut self, prefix: Prefix) -> Result<()> {
        let api = apis::find(prefix.api_key)?;
        let slots = self.transport.max_kafka_requests_in_flight;
        let is_commit = api.key == ApiKey::OffsetCommit;
        // A commit overlaps only other commits. It must not be stored ahead of records that were sent before it.
        let follows_its_kind = self.previous.replace(api.key) == Some(api.key);
        let overlaps = api.key == ApiKey::Produce || (is_commit && follows_its_kind);
        if !overlaps {
            drop(self.in_flight.acquire_many(slots).await?);
        }
        let (frame, room) = self.frames.read(&mut self.input, prefix).await?;
        if is_commit || api.key == ApiKey::ConsumerGroupHeartbeat {
            self.input.read_ahead().await;
        }
        let by_size = match api.key {
            // This bounds what a connection's commits hold.
            ApiKey::OffsetCommit => frame.len().div_ceil(BYTES_PER_SLOT),
            // Records that wait at the client gather into fewer and larger batches, which cost less.
            ApiKey::Produce => (frame.len() / BYTES_PER_SLOT).min(MAX_SLOTS_PER_WRITE),
            _ => 0,
        };
        let (reply, fields) = api.start(self.client.clone(), self.input.arrival, frame, room).await?;
        let by_fields = (u64::from(fields) * u64::from(slots)).div_ceil(MAX_REQUEST_FIELDS.into());
        let weight = by_fields.max(by_size as u64).clamp(1, slots.into());
        let share = self.in_flight.acquire_many(weight as u32).await?;
        self.queue.send((reply, share)).ok().context("the writer has stopped")
    }
}

async fn write_replies(
    output: impl AsyncWrite + Unpin,
    mut queued: mpsc::UnboundedReceiver<Queued<'_>>,
    account: &Arc<Account>,
    transport: Transport,
) -> Result<()> {
    let mut output = Output { socket: BufWriter::new(output), transport };
    while let Some((reply, _share)) = output.flushing_before(queued.recv()).await? {
        match output.flushing_before(reply).await? {
            Ok(Answer::Plain(frame)) => output.write(account.charge(frame.into())).await?,
            Ok(Answer::Charged(frame)) => output.write(frame).await?,
            Err(cause) => return output.flush().await.and(Err(cause)),
        }
    }
    output.flush().await
}

/// Sends answers that are ready together in one write.
struct Output<W> {
    socket: BufWriter<W>,
    transport: Transport,
}

impl<W: AsyncWrite + Unpin> Output<W> {
    /// Awaits something, after sending what is buffered if that means waiting.
    async fn flushing_before<T>(&mut self, next: impl Future<Output = T>) -> Result<T> {
        let mut next = std::pin::pin!(next);
        if let std::task::Poll::Ready(ready) = futures::poll!(&mut next) {
            return Ok(ready);
        }
        self.flush().await?;
        Ok(next.await)
    }

    async fn write(&mut self, frame: Unsent) -> Result<()> {
        let writing = async {
            for piece in frame {
                self.socket.write_all(&piece).await?;
            }
            Ok(())
        };
        send(writing, &self.transport).await
    }

    async fn flush(&mut self) -> Result<()> {
        send(self.socket.flush(), &self.transport).await
    }
}

/// A failed write is no reason to stop: the client has gone, and what it sent with `acks=0` has yet to be read.
async fn send(writing: impl Future<Output = io::Result<()>>, transport: &Transport) -> Result<()> {
    time::timeout(transport.idle_timeout, writing).await.map(drop).ok().context("the client does not read its answers")
}
