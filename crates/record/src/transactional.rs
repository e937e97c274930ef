//! The batches of a transaction, and the marker that ends it in a partition.

use bytes::Bytes;

use crate::{Batch, BatchBuilder, Compression, Producer, Record, layout};

impl Batch {
    /// A copy that belongs to a transaction of this producer.
    pub fn in_transaction(&self, producer: Producer) -> Self {
        self.with_flags(producer, layout::TRANSACTIONAL)
    }

    /// A control batch. The key of its one record is a version and the outcome, and the value is a version and a
    /// coordinator epoch. No reader uses that epoch, so it is always 0.
    pub fn marker(producer: i64, epoch: i16, commits: bool, timestamp_ms: i64) -> Self {
        let (key, value) = (Bytes::from(vec![0, 0, 0, commits.into()]), Bytes::from_static(&[0; 6]));
        let mut builder = BatchBuilder::new();
        builder.push(&Record { key: Some(key), value: Some(value), headers: Vec::new(), timestamp_ms });
        let producer = Producer { id: producer, epoch, base_sequence: -1 };
        builder.finish(Compression::None, None).with_flags(producer, layout::TRANSACTIONAL | layout::CONTROL)
    }

    fn with_flags(&self, producer: Producer, flags: u16) -> Self {
        self.edited(|bytes| {
            layout::set_producer(bytes, producer);
            layout::ATTRIBUTES.set(bytes, layout::ATTRIBUTES.get(bytes) | flags);
        })
    }
}
