//! An encoded batch: reading its header, checking its contents, and rewriting single fields.

use std::fmt;

use bytes::{BufMut, Bytes};

use crate::{Compression, Error, HEADER_BYTES, Producer, Records, layout, record::RecordView};

/// One batch of records. Cloning it copies no bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Batch {
    bytes: Bytes,
    compression: Compression,
}

/// What [`Batch::validate`] found in the records themselves, whatever the batch's header claims.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    pub min_timestamp_ms: i64,
    pub max_timestamp_ms: i64,
    /// The sum of [`Record::content_bytes`](crate::Record::content_bytes).
    pub content_bytes: usize,
    pub all_keyed: bool,
}

impl Batch {
    /// Takes exactly one batch. It looks only at the header, so its cost does not depend on the size.
    pub fn parse(bytes: Bytes) -> Result<Self, Error> {
        // Older formats have their magic byte in the same place, and may be shorter than this format's header.
        if bytes.len() > layout::MAGIC.start && layout::MAGIC.get(&bytes) != layout::FORMAT {
            return Err(Error::Magic(layout::MAGIC.get(&bytes)));
        }
        if bytes.len() < HEADER_BYTES {
            return Err(Error::Short(bytes.len()));
        }
        let declared = i64::from(layout::LENGTH.get(&bytes)) + layout::UNCOUNTED_BYTES as i64;
        if declared != bytes.len() as i64 {
            return Err(Error::Length { declared, actual: bytes.len() });
        }
        let compression = Compression::from_code((layout::ATTRIBUTES.get(&bytes) & layout::CODEC) as u8)?;
        Ok(Self { bytes, compression })
    }

    /// Completes a batch that lacks only its checksum.
    pub(crate) fn seal(mut bytes: Vec<u8>, compression: Compression) -> Self {
        let checksum = layout::checksum(&bytes);
        layout::CHECKSUM.set(&mut bytes, checksum);
        Self { bytes: bytes.into(), compression }
    }

    /// Checks everything that must hold of a batch from a producer.
    pub fn validate(&self, max_decompressed_bytes: usize) -> Result<Summary, Error> {
        self.verify_checksum()?;
        let count = layout::RECORD_COUNT.get(&self.bytes);
        if count < 1 {
            return Err(Error::Empty);
        }
        let summary = self.summarize(&self.body(max_decompressed_bytes)?, count)?;
        if layout::LAST_OFFSET_DELTA.get(&self.bytes) != count - 1 {
            return Err(Error::OffsetDeltas);
        }
        Ok(summary)
    }

    pub fn verify_checksum(&self) -> Result<(), Error> {
        let (declared, actual) = (layout::CHECKSUM.get(&self.bytes), layout::checksum(&self.bytes));
        if declared == actual { Ok(()) } else { Err(Error::Checksum { declared, actual }) }
    }

    fn summarize(&self, mut body: &[u8], count: i32) -> Result<Summary, Error> {
        let mut summary =
            Summary { min_timestamp_ms: i64::MAX, max_timestamp_ms: i64::MIN, content_bytes: 0, all_keyed: true };
        let base_timestamp_ms = self.base_timestamp_ms();
        let mut found = 0;
        while found < count && !body.is_empty() {
            let record = RecordView::read(&mut body, |_, _| ())?;
            if record.deltas.offset != found {
                return Err(Error::OffsetDeltas);
            }
            let timestamp_ms = base_timestamp_ms.wrapping_add(record.deltas.timestamp_ms);
            summary.min_timestamp_ms = summary.min_timestamp_ms.min(timestamp_ms);
            summary.max_timestamp_ms = summary.max_timestamp_ms.max(timestamp_ms);
            summary.content_bytes += record.content_bytes;
            summary.all_keyed &= record.key.is_some();
            found += 1;
        }
        if found == count && body.is_empty() { Ok(summary) } else { Err(Error::Count { declared: count }) }
    }

    /// Decompresses the batch, and decodes its records one at a time. It does not look at the checksum.
    pub fn records(&self, max_decompressed_bytes: usize) -> Result<Records, Error> {
        Ok(self.records_in(self.body(max_decompressed_bytes)?))
    }

    fn body(&self, max_decompressed_bytes: usize) -> Result<Bytes, Error> {
        self.compression.decompress(self.bytes.slice(HEADER_BYTES..), max_decompressed_bytes)
    }

    pub fn as_bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// In bytes, as sent and stored.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn record_count(&self) -> u32 {
        layout::RECORD_COUNT.get(&self.bytes).max(0) as u32
    }

    pub fn last_offset_delta(&self) -> u32 {
        layout::LAST_OFFSET_DELTA.get(&self.bytes).max(0) as u32
    }

    pub(crate) fn base_timestamp_ms(&self) -> i64 {
        layout::BASE_TIMESTAMP.get(&self.bytes)
    }

    /// As the header has it. Some producers leave it unset; [`Summary`] has the true one.
    pub fn max_timestamp_ms(&self) -> i64 {
        layout::MAX_TIMESTAMP.get(&self.bytes)
    }

    /// Absent unless the batch is idempotent.
    pub fn producer(&self) -> Option<Producer> {
        let id = layout::PRODUCER_ID.get(&self.bytes);
        (id >= 0).then(|| Producer {
            id,
            epoch: layout::PRODUCER_EPOCH.get(&self.bytes),
            base_sequence: layout::BASE_SEQUENCE.get(&self.bytes),
        })
    }

    pub fn compression(&self) -> Compression {
        self.compression
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes() & layout::TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes() & layout::CONTROL != 0
    }

    /// Whether [`Self::max_timestamp_ms`] takes the place of every record's own timestamp.
    pub fn uses_append_time(&self) -> bool {
        self.attributes() & layout::APPEND_TIME != 0
    }

    fn attributes(&self) -> u16 {
        layout::ATTRIBUTES.get(&self.bytes)
    }

    /// A copy in which every record has this timestamp.
    pub fn with_append_time(&self, timestamp_ms: i64) -> Self {
        self.with_time(self.attributes() | layout::APPEND_TIME, timestamp_ms)
    }

    /// A copy in which every record has its own timestamp, of which this is the highest.
    pub fn with_create_time(&self, max_timestamp_ms: i64) -> Self {
        self.with_time(self.attributes() & !layout::APPEND_TIME, max_timestamp_ms)
    }

    fn with_time(&self, attributes: u16, max_timestamp_ms: i64) -> Self {
        self.edited(|bytes| {
            layout::ATTRIBUTES.set(bytes, attributes);
            layout::MAX_TIMESTAMP.set(bytes, max_timestamp_ms);
        })
    }

    pub fn with_producer(&self, producer: Producer) -> Self {
        self.edited(|bytes| layout::set_producer(bytes, producer))
    }

    /// The copy gets a fresh checksum, which would hide damage: validate a batch before editing it.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut [u8])) -> Self {
        let mut bytes = self.bytes.to_vec();
        edit(&mut bytes);
        Self::seal(bytes, self.compression)
    }

    /// Writes the start of the batch as a Kafka consumer expects it, with its place in the partition filled in, and returns
    /// the rest.
    pub fn write_stamp(&self, base_offset: u64, leader_epoch: i32, out: &mut impl BufMut) -> Bytes {
        out.put_u64(base_offset);
        out.put_i32(layout::LENGTH.get(&self.bytes));
        out.put_i32(leader_epoch);
        self.bytes.slice(layout::MAGIC.start..)
    }

    fn records_in(&self, body: Bytes) -> Records {
        let append_time_ms = self.uses_append_time().then(|| self.max_timestamp_ms());
        Records::new(body, self.record_count(), self.last_offset_delta(), self.base_timestamp_ms(), append_time_ms)
    }
}

/// Leaves out the records, which are large and may be confidential.
impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("size", &self.size())
            .field("records", &self.record_count())
            .field("compression", &self.compression)
            .field("producer", &self.producer())
            .finish_non_exhaustive()
    }
}
