//! A record on its way to a producer.

use bytes::Bytes;
use flotilla_host::now_ms;
use flotilla_record::{Header, Record};

/// A record, with its timestamp and partition still open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Message {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
    /// Default: when it is sent.
    pub timestamp_ms: Option<i64>,
    /// Default: the key's partition, as in Kafka's Java client. Records with no key are spread, a batch at a time.
    pub partition: Option<u32>,
}

impl Message {
    pub fn new(value: impl Into<Bytes>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    pub fn key(self, key: impl Into<Bytes>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<Bytes>) -> Self {
        self.headers.push(Header { name: name.into(), value: Some(value.into()) });
        self
    }

    pub fn timestamp_ms(self, timestamp_ms: i64) -> Self {
        Self { timestamp_ms: Some(timestamp_ms), ..self }
    }

    pub fn partition(self, partition: u32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    pub(super) fn into_parts(self) -> (Option<u32>, Record) {
        let Self { key, value, headers, timestamp_ms, partition } = self;
        (partition, Record { key, value, headers, timestamp_ms: timestamp_ms.unwrap_or_else(now_ms) })
    }
}

impl From<Record> for Message {
    fn from(Record { key, value, headers, timestamp_ms }: Record) -> Self {
        Self { key, value, headers, timestamp_ms: Some(timestamp_ms), partition: None }
    }
}
