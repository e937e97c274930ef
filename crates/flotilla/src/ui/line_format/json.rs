//! A record as one line of JSON, which `consume` writes and `produce` reads without loss.

use std::ops::Not;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use flotilla_base::quoted;
use flotilla_client::{ConsumedRecord, Header, Message};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{data::Data, kcat, numbers};

const EXPECTED: &str = r#"--format json takes one object a line, like {"key": "k", "value": "text"}"#;

/// `V` is the form of the value, and `T` that of the timestamp.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonRecord<V, T> {
    #[serde(default, deserialize_with = "numbers::count")]
    partition: Option<u32>,
    #[serde(default, deserialize_with = "numbers::count")]
    offset: Option<u64>,
    timestamp: Option<T>,
    key: Option<Data>,
    value: V,
    headers: Option<Vec<JsonHeader>>,
    /// How many partitions the record's topic has. It says whether `partition` is right for the key in another topic.
    #[serde(default, deserialize_with = "numbers::count", skip_serializing_if = "Option::is_none")]
    partitions: Option<u32>,
    /// The value is JSON that would otherwise be taken for text, base64 or a tombstone.
    #[serde(default, skip_serializing_if = "Not::not")]
    decoded: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a header like {"name": "...", "value": "..."}"#)]
struct JsonHeader {
    name: String,
    value: Option<Data>,
}

/// Appends a record of a topic that has this many `partitions`, with any `decoded` JSON in place of its value.
pub fn write(
    mut consumed: ConsumedRecord,
    partitions: Option<u32>,
    decoded: Option<&str>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let value = consumed.record.value.take().map(Data);
    let written = match decoded {
        None => serde_json::to_writer(out, &JsonRecord::new(consumed, partitions, value)),
        Some(json) => {
            let record = JsonRecord::new(consumed, partitions, serde_json::from_str::<&RawValue>(json)?);
            serde_json::to_writer(out, &JsonRecord { decoded: !Data::stands_for_itself(json), ..record })
        }
    };
    written.context("cannot write JSON")
}

/// Reads a record for a topic that has this many `partitions`.
pub fn read(line: &[u8], partitions: Option<u32>) -> Result<Message> {
    // serde would also take an array, as the fields in order.
    ensure!(line.trim_ascii_start().starts_with(b"{"), "it is not a JSON object; {EXPECTED}");
    let mut message = match serde_json::from_slice::<JsonRecord<&RawValue, &RawValue>>(line) {
        Ok(record) => record.into_message(partitions)?,
        Err(_) if kcat::may_have_written(line) && lacks_value(line) => {
            kcat::parse(line).map_err(|error| anyhow!("{}; it was read as kcat's JSON", explain(&error)))?
        }
        Err(error) => {
            str::from_utf8(line).map_err(|bad| {
                let column = bad.valid_up_to() + 1;
                anyhow!(
                    r#"column {column} is not UTF-8: save the file as UTF-8, or write bytes as {{"base64": "..."}}"#
                )
            })?;
            return Err(anyhow!(
                "{}; {EXPECTED}. Without --format json, each line is stored as it is",
                explain(&error)
            ));
        }
    };
    if let (Some(partition), Some(partitions)) = (message.partition, partitions)
        && partition >= partitions
    {
        // Records without a key stay together, which keeps them in order.
        message.partition = message.key.is_none().then_some(partition % partitions);
    }
    Ok(message)
}

/// Tells kcat's records from faulty ones of this format that only mention its fields.
fn lacks_value(line: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Probe {
        #[serde(rename = "value")]
        _value: serde::de::IgnoredAny,
    }
    serde_json::from_slice::<Probe>(line).is_err()
}

impl<V> JsonRecord<V, i64> {
    fn new(ConsumedRecord { partition, offset, record }: ConsumedRecord, partitions: Option<u32>, value: V) -> Self {
        let header = |Header { name, value }| JsonHeader { name, value: value.map(Data) };
        Self {
            partition: Some(partition),
            partitions: partitions.filter(|_| record.key.is_some()),
            offset: Some(offset),
            timestamp: Some(record.timestamp_ms),
            key: record.key.map(Data),
            value,
            decoded: false,
            headers: Some(record.headers.into_iter().map(header).collect()),
        }
    }
}

impl JsonRecord<&RawValue, &RawValue> {
    fn into_message(self, target_partitions: Option<u32>) -> Result<Message> {
        let value = match self.value.get() {
            json if self.decoded => Some(Bytes::copy_from_slice(json.as_bytes())),
            "null" => None,
            json => Some(Data::parse(json).context("bad value")?.into()),
        };
        let is_copied = self.partition.is_some() && self.offset.is_some();
        // Among another number of partitions, the key's later records would go elsewhere.
        let goes_by_key = self.key.is_some() && self.partitions.is_some() && self.partitions != target_partitions;
        let header = |JsonHeader { name, value }| Header { name, value: value.map(Into::into) };
        Ok(Message {
            partition: self.partition.filter(|_| !goes_by_key),
            timestamp_ms: self.timestamp.map(|json| numbers::timestamp_ms(json.get(), is_copied)).transpose()?,
            key: self.key.map(Into::into),
            value,
            headers: self.headers.into_iter().flatten().map(header).collect(),
        })
    }
}

fn explain(error: &serde_json::Error) -> String {
    // The parser sees each line alone, so it calls every one line 1.
    let message = error.to_string();
    let why = message.rsplit_once(" at line ").map_or(&*message, |(why, _)| why);
    // serde's messages repeat the input, at any length and with any control codes.
    let why = if why.len() > 300 || why.contains(char::is_control) { quoted(why) } else { why.to_owned() };
    format!("bad JSON at column {}: {why}", error.column())
}

#[cfg(test)]
mod tests;
