//! A connection's incoming bytes, and what can be told from them about when a request was sent.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::BytesMut;
use flotilla_groups::Arrival;
use flotilla_host::{self as host, Instant};
use futures::FutureExt;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader, ReadBuf},
    task::{self, coop::unconstrained},
};

/// Enough for some thousands of commits.
const MAX_READ_AHEAD_BYTES: usize = 256 << 10;

pub struct Input<R> {
    socket: BufReader<R>,
    /// Taken from the socket by [`Self::read_ahead`], and not yet read.
    ahead: BytesMut,
    /// Of the request that is being read.
    pub arrival: Arrival,
}

impl<R: AsyncRead + Unpin> Input<R> {
    pub fn new(socket: R, accepted: Instant) -> Self {
        let arrival = Arrival { accepted, queued_since: host::now(), place_in_run: 0, is_closed: false };
        Self { socket: BufReader::new(socket), ahead: BytesMut::new(), arrival }
    }

    /// Waits for the next request to begin. False if the client has gone.
    pub async fn has_more(&mut self) -> bool {
        self.arrival.place_in_run += 1;
        if !self.ahead.is_empty() {
            return true;
        }
        self.ahead = BytesMut::new();
        let is_queued = peek(&mut self.socket).is_some();
        let has_more = self.socket.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty());
        if !is_queued {
            (self.arrival.queued_since, self.arrival.place_in_run) = (host::now(), 1);
        }
        has_more
    }

    /// Takes in what has been sent, without waiting for more, to see whether the end of the connection lies behind it.
    pub async fn read_ahead(&mut self) {
        let before = self.ahead.len();
        self.take_arrived();
        if self.ahead.len() > before && !self.arrival.is_closed {
            // Reading lets in what a full TCP window has held back, which the runtime learns only between tasks.
            task::yield_now().await;
            self.take_arrived();
        }
    }

    fn take_arrived(&mut self) {
        while !self.arrival.is_closed && self.ahead.len() < MAX_READ_AHEAD_BYTES {
            let Some(bytes) = peek(&mut self.socket) else { return };
            let length = bytes.len();
            self.ahead.extend_from_slice(bytes);
            self.socket.consume(length);
            self.arrival.is_closed = length == 0;
        }
    }
}

/// `None` if nothing has arrived, and empty at the end. Tokio's budget for a task would make a busy socket look empty.
fn peek<R: AsyncRead + Unpin>(socket: &mut BufReader<R>) -> Option<&[u8]> {
    unconstrained(socket.fill_buf()).now_or_never().map(Result::unwrap_or_default)
}

impl<R: AsyncRead + Unpin> AsyncRead for Input<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.socket).poll_read(context, buffer);
        }
        let length = self.ahead.len().min(buffer.remaining());
        buffer.put_slice(&self.ahead.split_to(length));
        Poll::Ready(Ok(()))
    }
}
