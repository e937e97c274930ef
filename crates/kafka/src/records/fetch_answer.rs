//! The answer to a fetch. It has an encoder of its own so that a batch is copied once at most.

use anyhow::Result;
use bytes::{BufMut, Bytes};
use flotilla_base::Offset;
use flotilla_memory::Hold;
use flotilla_partition::{Aborted, Extent};
use flotilla_record::Batch;
use kafka_protocol::{
    ResponseError,
    messages::{FetchResponse, ResponseHeader},
    protocol::{Encodable, HeaderVersion},
};

use crate::targets::ByTopic;

const FLEXIBLE_VERSION: i16 = 12;
const TOPIC_ID_VERSION: i16 = 13;
/// A smaller batch is cheaper to copy than to write by itself.
const MIN_SHARED_BYTES: usize = 32 << 10;
/// What is copied goes into buffers of about this size, which the allocator reuses. Larger ones would be fresh pages.
const PIECE_BYTES: usize = 256 << 10;

pub struct FetchAnswer {
    pub error: Option<ResponseError>,
    pub topics: ByTopic<PartitionAnswer>,
    /// The memory of its records.
    pub _room: Vec<Hold>,
}

pub struct PartitionAnswer {
    pub number: i32,
    pub outcome: Result<(Extent, Vec<PlacedBatch>), ResponseError>,
    pub aborted: Vec<Aborted>,
}

pub struct PlacedBatch {
    pub base_offset: Offset,
    pub leader_epoch: u32,
    pub batch: Batch,
}

/// A frame that is being written.
#[derive(Default)]
struct Pieces {
    closed: Vec<Bytes>,
    open: Vec<u8>,
}

impl Pieces {
    /// A batch from the disk has a buffer of its own, and is sent from there. One from the cache may be a small part of the
    /// request that brought it, all of which it would keep alive until a slow client had read it.
    fn put(&mut self, PlacedBatch { base_offset, leader_epoch, batch }: &PlacedBatch) {
        let is_shared = batch.size() >= MIN_SHARED_BYTES && batch.as_bytes().is_unique();
        let rest = batch.write_stamp(base_offset.0, *leader_epoch as i32, &mut self.open);
        if is_shared || self.open.len() + rest.len() > PIECE_BYTES {
            let rest = if is_shared { rest } else { Bytes::copy_from_slice(&rest) };
            self.closed.extend([std::mem::take(&mut self.open).into(), rest]);
        } else {
            self.open.put_slice(&rest);
        }
    }
}

impl FetchAnswer {
    /// The whole frame, from its length on.
    pub fn frame(&self, correlation_id: i32, version: i16) -> Result<Vec<Bytes>> {
        let (mut frame, header) = (Pieces::default(), ResponseHeader::default().with_correlation_id(correlation_id));
        header.encode(&mut frame.open, FetchResponse::header_version(version))?;
        self.encode(&mut frame, version);
        frame.closed.push(frame.open.into());
        let length = i32::try_from(frame.closed.iter().map(Bytes::len).sum::<usize>())?;
        frame.closed.insert(0, Bytes::copy_from_slice(&length.to_be_bytes()));
        Ok(frame.closed)
    }

    fn encode(&self, frame: &mut Pieces, version: i16) {
        let out = &mut frame.open;
        out.put_i32(0); // throttle_time_ms
        if version >= 7 {
            out.put_i16(self.error.map_or(0, |error| error.code()));
            out.put_i32(0); // session_id
        }
        put_length(out, self.topics.len(), version);
        for (key, partitions) in &self.topics {
            let (name, out) = (key.name(), &mut frame.open);
            match version {
                TOPIC_ID_VERSION.. => out.put_slice(key.id().as_bytes()),
                FLEXIBLE_VERSION => put_length(out, name.len(), version),
                _ => out.put_i16(name.len() as i16),
            }
            out.put_slice(name.as_bytes());
            put_length(out, partitions.len(), version);
            partitions.iter().for_each(|partition| partition.encode(frame, version));
            put_no_tags(&mut frame.open, version);
        }
        put_no_tags(&mut frame.open, version);
    }
}

impl PartitionAnswer {
    fn encode(&self, frame: &mut Pieces, version: i16) {
        let out = &mut frame.open;
        let (code, [start, stable, end]) = match &self.outcome {
            Ok((it, _)) => (0, [it.log_start_offset, it.last_stable_offset(), it.high_watermark].map(|it| it.0 as i64)),
            Err(error) => (error.code(), [-1; 3]),
        };
        out.put_i32(self.number);
        out.put_i16(code);
        out.put_i64(end); // high_watermark
        out.put_i64(stable);
        if version >= 5 {
            out.put_i64(start);
        }
        put_length(out, self.aborted.len(), version);
        for aborted in &self.aborted {
            out.put_i64(aborted.producer);
            out.put_i64(aborted.first_offset.0 as i64);
            put_no_tags(out, version);
        }
        if version >= 11 {
            out.put_i32(-1); // preferred_read_replica
        }
        put_length(out, self.record_bytes(), version);
        self.batches().iter().for_each(|batch| frame.put(batch));
        put_no_tags(&mut frame.open, version);
    }

    fn batches(&self) -> &[PlacedBatch] {
        self.outcome.as_ref().map_or(&[], |(_, batches)| batches)
    }

    fn record_bytes(&self) -> usize {
        self.batches().iter().map(|placed| placed.batch.size()).sum()
    }
}

fn put_length(out: &mut impl BufMut, length: usize, version: i16) {
    if version < FLEXIBLE_VERSION {
        return out.put_i32(length as i32);
    }
    let mut rest = length + 1;
    while rest >= 0x80 {
        out.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.put_u8(rest as u8);
}

fn put_no_tags(out: &mut impl BufMut, version: i16) {
    if version >= FLEXIBLE_VERSION {
        out.put_u8(0);
    }
}
