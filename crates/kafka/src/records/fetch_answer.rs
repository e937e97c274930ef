//! The answer to a fetch. It has an encoder of its own so that each batch is copied once, straight into the frame.

use anyhow::Result;
use bytes::BufMut;
use flotilla_base::Offset;
use flotilla_partition::Extent;
use flotilla_record::Batch;
use kafka_protocol::{
    ResponseError,
    messages::FetchResponse,
    protocol::{Encodable, HeaderVersion, buf::ByteBufMut},
};

use crate::targets::ByTopic;

const FLEXIBLE_VERSION: i16 = 12;
const TOPIC_ID_VERSION: i16 = 13;
/// More than the fixed fields of the answer, of a topic or of a partition take.
const FIELDS_BYTES: usize = 48;

pub struct FetchAnswer {
    pub error: Option<ResponseError>,
    pub topics: ByTopic<PartitionAnswer>,
}

pub struct PartitionAnswer {
    pub number: i32,
    pub outcome: Result<(Extent, Vec<PlacedBatch>), ResponseError>,
}

pub struct PlacedBatch {
    pub base_offset: Offset,
    pub leader_epoch: u32,
    pub batch: Batch,
}

impl Encodable for FetchAnswer {
    fn encode<B: ByteBufMut>(&self, out: &mut B, version: i16) -> Result<()> {
        out.put_i32(0); // throttle_time_ms
        if version >= 7 {
            out.put_i16(self.error.map_or(0, |error| error.code()));
            out.put_i32(0); // session_id
        }
        put_length(out, self.topics.len(), version);
        for (key, partitions) in &self.topics {
            let name = key.name();
            match version {
                TOPIC_ID_VERSION.. => out.put_slice(key.id().as_bytes()),
                FLEXIBLE_VERSION => put_length(out, name.len(), version),
                _ => out.put_i16(name.len() as i16),
            }
            out.put_slice(name.as_bytes());
            put_length(out, partitions.len(), version);
            partitions.iter().for_each(|partition| partition.encode(out, version));
            put_no_tags(out, version);
        }
        put_no_tags(out, version);
        Ok(())
    }

    /// A little over the true size. It only decides how much room is reserved.
    fn compute_size(&self, _: i16) -> Result<usize> {
        let topic_bytes = self.topics.iter().map(|(key, _)| FIELDS_BYTES + key.name().len());
        let partitions = self.topics.iter().flat_map(|(_, partitions)| partitions);
        Ok(FIELDS_BYTES + topic_bytes.chain(partitions.map(|it| FIELDS_BYTES + it.record_bytes())).sum::<usize>())
    }
}

impl HeaderVersion for FetchAnswer {
    fn header_version(version: i16) -> i16 {
        FetchResponse::header_version(version)
    }
}

impl PartitionAnswer {
    fn encode(&self, out: &mut impl BufMut, version: i16) {
        let (code, start, end) = match &self.outcome {
            Ok((extent, _)) => (0, extent.log_start_offset.0 as i64, extent.high_watermark.0 as i64),
            Err(error) => (error.code(), -1, -1),
        };
        out.put_i32(self.number);
        out.put_i16(code);
        out.put_i64(end); // high_watermark
        out.put_i64(end); // last_stable_offset, since no transaction is ever open
        if version >= 5 {
            out.put_i64(start);
        }
        put_length(out, 0, version); // aborted_transactions
        if version >= 11 {
            out.put_i32(-1); // preferred_read_replica
        }
        put_length(out, self.record_bytes(), version);
        for PlacedBatch { base_offset, leader_epoch, batch } in self.batches() {
            batch.write_stamped(base_offset.0, *leader_epoch as i32, out);
        }
        put_no_tags(out, version);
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
