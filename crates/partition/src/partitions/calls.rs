//! What a partition's leader is asked.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use flotilla_base::{LogId, Offset, Result};
use flotilla_memory::{Hold, Reader};
use flotilla_metadata::{data_model::Spans, processor::ProcessorId};
use flotilla_replication::rpc::{Call, Observe, Registry, encode_answer};
use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};

use super::Partitions;
use crate::{
    Appended, Extent, Fetched, Isolation, Located, Marker, OpenTransaction, Position, Prepared, Retention, WriteFence,
    checkpoints::OutputSequence,
};

/// How long a read for a peer waits for memory. The peer holds room of its own meanwhile, and its client may be gone.
const PEER_READ_PATIENCE: Duration = Duration::from_secs(5);

pub fn list(partitions: &Arc<Partitions>, calls: &mut impl Registry) {
    calls.add::<Append>(partitions);
    calls.add::<Fetch>(partitions);
    calls.add::<AwaitRecords>(partitions);
    calls.add::<Locate>(partitions);
    calls.add::<Trim>(partitions);
    calls.add::<RetentionCut>(partitions);
    calls.add::<SetFence>(partitions);
    calls.add::<LastSequence>(partitions);
    calls.add::<ModelSpans>(partitions);
    calls.add::<Mark>(partitions);
    calls.add::<OpenTransactions>(partitions);
    calls.add::<Observe<Extents>>(partitions);
}

/// Stores a batch. Use [`Partitions::append`], which keeps the order of batches that are in flight together.
#[derive(Serialize, Deserialize)]
pub struct Append {
    pub log: LogId,
    pub batch: Prepared,
}

impl Call for Append {
    const NAME: &'static str = "Append";
    const IS_WRITE: bool = true;
    type Part = Partitions;
    type Answer = Appended;

    async fn answer(self, partitions: &Partitions) -> Result<Appended> {
        partitions.replica(self.log)?.append(self.batch, None)?.await
    }

    /// The batch is queued now, and not when the future is polled, which keeps a producer's batches in order.
    fn answer_peer(self, partitions: Arc<Partitions>) -> BoxFuture<'static, Bytes> {
        let queued = partitions.replica(self.log).and_then(|replica| replica.append(self.batch, None));
        async { queued?.await }.map(|answer| encode_answer::<Self>(&answer)).boxed()
    }
}

/// Whole batches from `offset` on. The caller has taken the memory for them on its own node.
#[derive(Serialize, Deserialize)]
pub struct Fetch {
    pub log: LogId,
    pub offset: Offset,
    pub max_bytes: usize,
    /// The largest first batch that the caller has memory for. Release 0.1.0 ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<usize>,
    #[serde(default)]
    pub isolation: Isolation,
}

impl Call for Fetch {
    const NAME: &'static str = "Fetch";
    type Part = Partitions;
    type Answer = Fetched;

    async fn answer(self, partitions: &Partitions) -> Result<Fetched> {
        let room = self.room.unwrap_or(usize::MAX);
        partitions.replica(self.log)?.fetch_within(self.offset, self.isolation, self.max_bytes, room).await
    }

    /// The encoded answer keeps its room in this node's memory until it has been sent.
    fn answer_peer(self, partitions: Arc<Partitions>) -> BoxFuture<'static, Bytes> {
        Box::pin(async move {
            let max_batch_bytes = self.room.unwrap_or(usize::MAX);
            let reader =
                Reader { pool: &partitions.forwarded, account: None, patience: PEER_READ_PATIENCE, max_batch_bytes };
            let fetch = |max_bytes, room| Self { max_bytes, room: Some(room), ..self }.answer(&partitions);
            let found = Fetched::within_memory(reader, self.max_bytes, fetch).await;
            match found.and_then(|found| found.ok_or_else(flotilla_memory::no_room)) {
                Ok((fetched, hold)) => Hold::keeping(&Arc::new(hold), encode_answer::<Self>(&Ok(fetched))),
                Err(error) => encode_answer::<Self>(&Err(error)),
            }
        })
    }
}

/// Waits until there is something to fetch at `offset`, or for `max_wait`.
#[derive(Serialize, Deserialize)]
pub struct AwaitRecords {
    pub log: LogId,
    pub offset: Offset,
    pub max_wait: Duration,
    #[serde(default)]
    pub isolation: Isolation,
}

impl Call for AwaitRecords {
    const NAME: &'static str = "AwaitRecords";
    type Part = Partitions;
    type Answer = Extent;

    async fn answer(self, partitions: &Partitions) -> Result<Extent> {
        partitions.replica(self.log)?.await_records(self.offset, self.isolation, self.max_wait).await
    }
}

/// Finds a position. The answer takes in every write that was acknowledged before the call.
#[derive(Serialize, Deserialize)]
pub struct Locate {
    pub log: LogId,
    pub position: Position,
    #[serde(default)]
    pub isolation: Isolation,
}

impl Call for Locate {
    const NAME: &'static str = "Locate";
    type Part = Partitions;
    type Answer = Located;

    async fn answer(self, partitions: &Partitions) -> Result<Located> {
        partitions.replica(self.log)?.locate(self.position, self.isolation).await
    }
}

/// Deletes the records before a position, and returns the log start offset.
#[derive(Serialize, Deserialize)]
pub struct Trim {
    pub log: LogId,
    pub before: Position,
}

impl Call for Trim {
    const NAME: &'static str = "Trim";
    const IS_WRITE: bool = true;
    type Part = Partitions;
    type Answer = Offset;

    async fn answer(self, partitions: &Partitions) -> Result<Offset> {
        partitions.replica(self.log)?.trim(self.before).await
    }
}

/// Where the log would start under these limits. It deletes nothing, and needs feature level 2.
#[derive(Serialize, Deserialize)]
pub struct RetentionCut {
    pub log: LogId,
    pub retention: Retention,
}

impl Call for RetentionCut {
    const NAME: &'static str = "RetentionCut";
    type Part = Partitions;
    type Answer = Offset;

    async fn answer(self, partitions: &Partitions) -> Result<Offset> {
        partitions.replica(self.log)?.retention_cut(self.retention).await
    }
}

/// Closes the log to writes or reopens it, and returns its end. It is safe to repeat.
#[derive(Serialize, Deserialize)]
pub struct SetFence {
    pub log: LogId,
    #[serde(rename = "latch")]
    pub fence: WriteFence,
}

impl Call for SetFence {
    const NAME: &'static str = "Latch";
    type Part = Partitions;
    type Answer = Offset;

    async fn answer(self, partitions: &Partitions) -> Result<Offset> {
        partitions.replica(self.log)?.set_fence(self.fence).await
    }
}

/// The last output that the log has taken from a processor's source log.
#[derive(Serialize, Deserialize)]
pub struct LastSequence {
    pub log: LogId,
    pub processor: ProcessorId,
    pub source: LogId,
}

impl Call for LastSequence {
    const NAME: &'static str = "Mark";
    type Part = Partitions;
    type Answer = Option<OutputSequence>;

    async fn answer(self, partitions: &Partitions) -> Result<Option<OutputSequence>> {
        partitions.replica(self.log)?.sequence(self.processor, self.source).await
    }
}

/// Which version of the data model checked which records, up to the offset that comes with it.
#[derive(Serialize, Deserialize)]
pub struct ModelSpans {
    pub log: LogId,
}

impl Call for ModelSpans {
    const NAME: &'static str = "ModelSpans";
    type Part = Partitions;
    type Answer = (Spans, Offset);

    async fn answer(self, partitions: &Partitions) -> Result<(Spans, Offset)> {
        partitions.replica(self.log)?.model_spans()
    }
}

/// Ends a transaction in the log. It is safe to repeat, and needs feature level 2.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    pub log: LogId,
    pub marker: Marker,
}

impl Call for Mark {
    const NAME: &'static str = "WriteMarker";
    const IS_WRITE: bool = true;
    type Part = Partitions;
    type Answer = ();

    async fn answer(self, partitions: &Partitions) -> Result<()> {
        partitions.replica(self.log)?.mark(self.marker).await
    }
}

/// The transactions that hold the log's last stable offset back, oldest first. It needs feature level 2.
#[derive(Serialize, Deserialize)]
pub struct OpenTransactions {
    pub log: LogId,
}

impl Call for OpenTransactions {
    const NAME: &'static str = "OpenTransactions";
    type Part = Partitions;
    type Answer = Vec<OpenTransaction>;

    async fn answer(self, partitions: &Partitions) -> Result<Vec<OpenTransaction>> {
        partitions.replica(self.log)?.open_transactions()
    }
}

/// What those of these logs hold that the node leads.
#[derive(Serialize, Deserialize)]
pub struct Extents(pub Vec<LogId>);

impl Call for Extents {
    const NAME: &'static str = "Extents";
    type Part = Partitions;
    type Answer = Vec<(LogId, Extent)>;

    async fn answer(self, partitions: &Partitions) -> Result<Vec<(LogId, Extent)>> {
        let extent = |log| Some((log, partitions.replica(log).ok()?.acknowledged_extent().ok()?));
        Ok(self.0.into_iter().filter_map(extent).collect())
    }
}
