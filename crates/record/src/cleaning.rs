//! Batches with records taken out, as compaction leaves them.

use crate::{Batch, BatchBuilder, Compression, Error, HEADER_BYTES, Record, layout};

impl Batch {
    /// The batch with only the records that `keep` accepts, given their offset deltas. It may be left with none.
    ///
    /// It spans the same offsets and has the same codec and producer, and each record keeps its bytes.
    pub fn retaining(
        &self,
        max_decompressed_bytes: usize,
        mut keep: impl FnMut(u32, &Record) -> bool,
    ) -> Result<Self, Error> {
        // The copy gets a fresh checksum, which would hide damage.
        self.verify_checksum()?;
        let mut records = self.records(max_decompressed_bytes)?;
        let (mut body, mut count, mut max_timestamp_ms) = (Vec::new(), 0, None);
        loop {
            let undecoded = records.undecoded();
            let Some((delta, record)) = records.next().transpose()? else { break };
            if keep(delta, &record) {
                body.extend_from_slice(&undecoded[..undecoded.len() - records.undecoded().len()]);
                count += 1;
                max_timestamp_ms = max_timestamp_ms.max(Some(record.timestamp_ms));
            }
        }
        Ok(if count == self.record_count() { self.clone() } else { self.with_body(&body, count, max_timestamp_ms) })
    }

    /// A batch that spans one offset and has no record. It tells a consumer to move past that offset.
    pub fn placeholder() -> Self {
        BatchBuilder::new().finish(Compression::None, None).edited(|bytes| {
            layout::LAST_OFFSET_DELTA.set(bytes, 0);
            layout::MAX_TIMESTAMP.set(bytes, NO_TIMESTAMP);
        })
    }

    fn with_body(&self, body: &[u8], count: u32, max_timestamp_ms: Option<i64>) -> Self {
        let mut bytes = self.as_bytes()[..HEADER_BYTES].to_vec();
        self.compression().compress(body, &mut bytes).expect("compressing into memory cannot fail");
        let length = (bytes.len() - layout::UNCOUNTED_BYTES) as i32;
        layout::LENGTH.set(&mut bytes, length);
        layout::RECORD_COUNT.set(&mut bytes, count as i32);
        layout::MAX_TIMESTAMP.set(&mut bytes, max_timestamp_ms.unwrap_or(NO_TIMESTAMP));
        Self::seal(bytes, self.compression())
    }
}

const NO_TIMESTAMP: i64 = -1;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Producer;

    const LIMIT: usize = 1 << 20;

    fn decoded(batch: &Batch) -> Vec<(u32, Record)> {
        let batch = Batch::parse(batch.as_bytes().clone()).unwrap();
        batch.verify_checksum().unwrap();
        batch.records(LIMIT).unwrap().map(Result::unwrap).collect()
    }

    fn five_records(compression: Compression) -> Batch {
        let mut builder = BatchBuilder::new();
        for timestamp_ms in [50, 20, 90, 30, 70] {
            builder.push(&Record { key: Some(timestamp_ms.to_string().into()), timestamp_ms, ..Record::default() });
        }
        builder.finish(compression, Some(Producer { id: 7, epoch: 1, base_sequence: 40 }))
    }

    #[test]
    fn the_records_that_stay_keep_their_offsets_and_times() {
        use Compression::{Gzip, Lz4, Snappy, Zstd};
        for codec in [Compression::None, Gzip, Snappy, Lz4, Zstd] {
            let created = five_records(codec);
            for (batch, max_timestamp_ms) in [(created.with_append_time(5), 5), (created, 30)] {
                let cleaned = batch.retaining(LIMIT, |delta, _| delta % 2 == 1).unwrap();
                assert_eq!(decoded(&cleaned), [1, 3].map(|delta| decoded(&batch).remove(delta)));
                assert_eq!((cleaned.compression(), cleaned.producer()), (codec, batch.producer()));
                assert_eq!((cleaned.last_offset_delta(), cleaned.max_timestamp_ms()), (4, max_timestamp_ms));
            }
        }
    }

    #[test]
    fn damage_is_not_given_a_fresh_checksum() {
        let mut bytes = five_records(Compression::None).as_bytes().to_vec();
        bytes[layout::BASE_TIMESTAMP.start] ^= 1;
        let cleaned = Batch::parse(bytes.into()).unwrap().retaining(LIMIT, |delta, _| delta > 0);
        assert!(matches!(cleaned, Err(Error::Checksum { .. })));
    }

    #[test]
    fn a_placeholder_spans_one_offset() {
        assert_eq!((decoded(&Batch::placeholder()), Batch::placeholder().last_offset_delta()), (vec![], 0));
    }
}
