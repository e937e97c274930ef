//! Reading frames, within the node's memory for requests.

use std::{io::ErrorKind, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flotilla_base::Transport;
use flotilla_memory::{Hold, Pool, STALL_LIMIT, step_bytes};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    time,
};
use tokio_util::sync::CancellationToken;

/// The API key, its version and the correlation id.
const MIN_FRAME_BYTES: usize = 8;

/// The start of a frame, which is enough to decide when to read the rest.
#[derive(Debug, Clone, Copy)]
pub struct Prefix {
    length: usize,
    pub api_key: i16,
}

impl Prefix {
    pub async fn read(input: &mut (impl AsyncRead + Unpin), transport: &Transport) -> Result<Self> {
        let reading = async {
            let (length, max) = (input.read_u32().await.map_err(cut_short)? as usize, transport.max_request_bytes);
            ensure!(
                (MIN_FRAME_BYTES..=max).contains(&length),
                "a frame declares {length} bytes, and must have {MIN_FRAME_BYTES} to {max}; is the client using TLS?"
            );
            Ok(Self { length, api_key: input.read_i16().await.map_err(cut_short)? })
        };
        within_receive_timeout(reading, transport).await
    }
}

/// The memory for large frames, over all of a node's connections.
pub struct FrameBudget {
    pool: Arc<Pool>,
    small_frame_bytes: usize,
    transport: Transport,
}

impl FrameBudget {
    pub fn new(pool: Arc<Pool>, transport: Transport, small_frame_bytes: usize) -> Self {
        Self { pool, small_frame_bytes, transport }
    }

    /// Returns the frame from its API key on, and its room unless it is small. The wait for room has no time limit.
    pub async fn read(&self, input: &mut (impl AsyncRead + Unpin), prefix: Prefix) -> Result<(Bytes, Option<Hold>)> {
        // A client must send this much before it gets any room, so a length that is only declared costs others nothing.
        let start = prefix.length.min(self.small_frame_bytes.max(MIN_FRAME_BYTES));
        let mut frame = Vec::with_capacity(start);
        frame.extend(prefix.api_key.to_be_bytes());
        within_receive_timeout(fill(input, &mut frame, start), &self.transport).await?;
        if start == prefix.length {
            return Ok((frame.into(), None));
        }
        let (hold, evicted) = (self.pool.take(prefix.length, None).await, CancellationToken::new());
        frame.reserve_exact(prefix.length - start);
        let reading = async {
            while frame.len() < prefix.length {
                hold.expect_progress(STALL_LIMIT, &evicted);
                let end = prefix.length.min(frame.len() + step_bytes(prefix.length));
                let filled = evicted.run_until_cancelled(fill(input, &mut frame, end)).await;
                filled.context("a frame was arriving too slowly while others waited for the node's memory")??;
            }
            Ok(())
        };
        within_receive_timeout(reading, &self.transport).await?;
        hold.expect_nothing();
        Ok((frame.into(), Some(hold)))
    }
}

async fn fill(input: &mut (impl AsyncRead + Unpin), frame: &mut Vec<u8>, end: usize) -> Result<()> {
    while frame.len() < end {
        let read = (&mut *input).take((end - frame.len()) as u64).read_buf(frame).await?;
        ensure!(read > 0, cut_short(ErrorKind::UnexpectedEof.into()));
    }
    Ok(())
}

async fn within_receive_timeout<T>(reading: impl Future<Output = Result<T>>, transport: &Transport) -> Result<T> {
    let timeout = transport.receive_timeout;
    time::timeout(timeout, reading).await.ok().with_context(|| format!("a frame took over {timeout:?} to arrive"))?
}

fn cut_short(cause: std::io::Error) -> anyhow::Error {
    anyhow::Error::new(cause).context("a frame was cut short")
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, time::Duration};

    use futures::{future::join_all, poll};
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    fn budget(receive_timeout: Duration) -> FrameBudget {
        FrameBudget::new(Pool::new(1000), Transport { receive_timeout, ..Transport::default() }, 100)
    }

    /// Reads a frame of which `sent` bytes arrive, `step` at a time, on a connection that stays open.
    async fn read(budget: &FrameBudget, declared: u32, sent: usize, step: usize) -> Result<usize> {
        let ((mut client, mut input), bytes) = (duplex(step), [&declared.to_be_bytes()[..], &vec![7; sent]].concat());
        let reading = async {
            let prefix = Prefix::read(&mut input, &budget.transport).await?;
            Ok(budget.read(&mut input, prefix).await?.0.len())
        };
        futures::join!(client.write_all(&bytes), reading).1
    }

    #[tokio::test]
    async fn frames_that_together_pass_the_budget_all_get_through() {
        let budget = budget(Duration::from_secs(60));
        for length in join_all((0..20).map(|_| read(&budget, 900, 900, 50))).await {
            assert_eq!(length.unwrap(), 900);
        }
        assert_eq!(budget.pool.used_bytes(), 0);
    }

    #[tokio::test]
    async fn a_declared_length_takes_nothing_from_the_budget() {
        let budget = budget(Duration::from_secs(60));
        let mut waiting = pin!(read(&budget, 30_000_000, 20, 1000));
        assert!(poll!(&mut waiting).is_pending());
        assert_eq!(budget.pool.used_bytes(), 0);
    }

    #[tokio::test]
    async fn stalled_frames_time_out_and_never_hold_up_small_ones() {
        let budget = budget(Duration::from_millis(500));
        let mut stalled = join_all((0..3).map(|_| read(&budget, 900, 800, 1000)));
        let _ = poll!(&mut stalled);
        assert_eq!(budget.pool.used_bytes(), 900);

        assert_eq!(read(&budget, 100, 100, 1000).await.unwrap(), 100);
        assert!(stalled.await.into_iter().all(|result| result.unwrap_err().to_string().contains("to arrive")));
        assert_eq!(budget.pool.used_bytes(), 0);
    }
}
