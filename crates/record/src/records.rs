//! Decoding a batch's records, one at a time.

use bytes::Bytes;

use crate::{Error, Header, Record, record::RecordView};

/// The records of a batch, each with its offset delta. Keys and values are slices of the batch, not copies.
///
/// Deltas rise, and may have gaps where compaction removed records. The first error ends the iteration.
#[derive(Debug, Default)]
pub struct Records {
    body: Bytes,
    position: usize,
    declared: u32,
    remaining: u32,
    lowest_next_delta: u32,
    last_delta: u32,
    base_timestamp_ms: i64,
    append_time_ms: Option<i64>,
}

impl Records {
    /// The other arguments are from the batch's header.
    pub(crate) fn new(
        body: Bytes,
        declared: u32,
        last_delta: u32,
        base_timestamp_ms: i64,
        append_time_ms: Option<i64>,
    ) -> Self {
        Self {
            body,
            position: 0,
            declared,
            remaining: declared,
            lowest_next_delta: 0,
            last_delta,
            base_timestamp_ms,
            append_time_ms,
        }
    }

    /// The records that have yet to be decoded, as they lie in the batch.
    pub(crate) fn undecoded(&self) -> Bytes {
        self.body.slice(self.position..)
    }

    fn decode(&mut self) -> Result<(u32, Record), Error> {
        let mut input = &self.body[self.position..];
        if input.is_empty() || self.remaining == 0 {
            return Err(Error::Count { declared: self.declared as i32 });
        }
        let share = |field: Option<&[u8]>| field.map(|bytes| self.body.slice_ref(bytes));
        let mut headers = Vec::new();
        let view = RecordView::read(&mut input, |name, value| {
            headers.push(Header { name: name.to_owned(), value: share(value) });
        })?;
        let allowed = self.lowest_next_delta..=self.last_delta;
        let delta = u32::try_from(view.deltas.offset).ok().filter(|delta| allowed.contains(delta));
        let delta = delta.ok_or(Error::OffsetDeltas)?;
        let timestamp_ms = self.append_time_ms.unwrap_or(self.base_timestamp_ms.wrapping_add(view.deltas.timestamp_ms));
        let record = Record { key: share(view.key), value: share(view.value), headers, timestamp_ms };

        self.position = self.body.len() - input.len();
        self.remaining -= 1;
        self.lowest_next_delta = delta + 1;
        Ok((delta, record))
    }
}

impl Iterator for Records {
    type Item = Result<(u32, Record), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.remaining == 0 && self.position == self.body.len() {
            return None;
        }
        Some(self.decode().inspect_err(|_| *self = Self::default()))
    }
}
