//! A record as `kcat -J` prints it.

use std::{fmt, marker::PhantomData};

use bytes::Bytes;
use flotilla_client::{Header, Message};
use memchr::memmem;
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::{data::Data, numbers};

/// `D` is what a key, a payload or a header's value is read as.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "D: Deserialize<'de> + Into<Bytes>")]
struct KcatRecord<D> {
    #[serde(default, deserialize_with = "numbers::count")]
    partition: Option<u32>,
    #[serde(default, deserialize_with = "numbers::copied_timestamp_ms")]
    ts: Option<i64>,
    headers: Option<Headers<D>>,
    key: Option<D>,
    // It must be written out, so that a line which lacks it is not stored as a null.
    #[serde(deserialize_with = "Option::deserialize")]
    payload: Option<D>,
    #[serde(rename = "topic")]
    _topic: IgnoredAny,
    #[serde(rename = "offset")]
    _offset: IgnoredAny,
    #[serde(rename = "tstype")]
    _tstype: Option<IgnoredAny>,
    #[serde(rename = "broker")]
    _broker: Option<IgnoredAny>,
    #[serde(rename = "key_schema_id")]
    _key_schema_id: Option<IgnoredAny>,
    #[serde(rename = "value_schema_id")]
    _value_schema_id: Option<IgnoredAny>,
}

/// Whether a line has the names of the fields that kcat always prints.
pub fn may_have_written(line: &[u8]) -> bool {
    [r#""topic""#, r#""offset""#, r#""payload""#].iter().all(|field| memmem::find(line, field.as_bytes()).is_some())
}

pub fn parse(line: &[u8]) -> serde_json::Result<Message> {
    match str::from_utf8(line) {
        Ok(text) => serde_json::from_str::<KcatRecord<Data>>(text).map(KcatRecord::into_message),
        // kcat puts binary data between the quotes as it is.
        Err(_) => serde_json::from_slice::<KcatRecord<Bytes>>(line).map(KcatRecord::into_message),
    }
}

impl<D: Into<Bytes>> KcatRecord<D> {
    fn into_message(self) -> Message {
        Message {
            // kcat does not say how many partitions its topic has, so only the key can place a record that has one.
            partition: self.partition.filter(|_| self.key.is_none()),
            timestamp_ms: self.ts,
            key: self.key.map(Into::into),
            value: self.payload.map(Into::into),
            headers: self.headers.map(|headers| headers.0).unwrap_or_default(),
        }
    }
}

/// Names and values in turn, or an object of them. It is its own visitor.
struct Headers<D>(Vec<Header>, PhantomData<D>);

impl<'de, D: Deserialize<'de> + Into<Bytes>> Deserialize<'de> for Headers<D> {
    fn deserialize<T: Deserializer<'de>>(deserializer: T) -> Result<Self, T::Error> {
        deserializer.deserialize_any(Self(Vec::new(), PhantomData))
    }
}

impl<'de, D: Deserialize<'de> + Into<Bytes>> Visitor<'de> for Headers<D> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"headers like ["name", "value"]"#)
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<Self, S::Error> {
        while let Some(name) = items.next_element()? {
            let Some(value) = items.next_element::<Option<D>>()? else {
                return Err(de::Error::custom("the last header has no value"));
            };
            self.0.push(Header { name, value: value.map(Into::into) });
        }
        Ok(self)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut entries: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = entries.next_entry::<String, Option<D>>()? {
            self.0.push(Header { name, value: value.map(Into::into) });
        }
        Ok(self)
    }
}
