//! Turning a topic's values into JSON, each by the version of the model that checked it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use flotilla_base::Offset;
use flotilla_client::{Client, ConsumedRecord};
use flotilla_metadata::data_model::Spans;
use flotilla_proto::v1::SchemaType;
use flotilla_schema::Schema;
use serde_json::value::RawValue;

pub struct Decoder {
    client: Client,
    topic: String,
    versions: BTreeMap<u32, Arc<Schema>>,
    in_force: u32,
    /// Whether every version is a JSON Schema. A value then needs none of them to be read.
    is_json: bool,
    /// For each version, whether the one in force may give its shape to that version's values.
    shapes: HashMap<u32, bool>,
    /// For each partition, with the offset up to which they are known.
    spans: HashMap<u32, (Spans, u64)>,
}

impl Decoder {
    pub async fn open(client: Client, topic: &str) -> Result<Self> {
        let mut decoder = Self {
            client,
            topic: topic.to_owned(),
            versions: BTreeMap::new(),
            in_force: 0,
            is_json: false,
            shapes: HashMap::new(),
            spans: HashMap::new(),
        };
        decoder.fetch_versions().await?;
        ensure!(!decoder.versions.is_empty(), "topic {topic} has no data model to decode by: drop --decode");
        Ok(decoder)
    }

    /// The outer error is the cluster's, and the inner one says why this value cannot be decoded.
    pub async fn decode(&mut self, consumed: &ConsumedRecord) -> Result<Result<Option<Box<RawValue>>>> {
        let Some(value) = &consumed.record.value else { return Ok(Ok(None)) };
        if self.spans.get(&consumed.partition).is_none_or(|(_, end)| consumed.offset >= *end) {
            // No longer the client's error, which a reader would wait out and so pass over this record.
            self.fetch_spans(consumed.partition).await.map_err(|error| anyhow!("cannot decode: {error}"))?;
        }
        let version = self.spans[&consumed.partition].0.reader_at(Offset(consumed.offset), self.in_force);
        let later = self.later(version);
        let decode = || {
            let json = match self.versions.get(&version) {
                Some(schema) => schema.decode(value, later.as_deref())?,
                None if version == 0 || self.is_json => value[..].into(),
                None => return Err(anyhow!("the topic no longer keeps the version of its model that checked it")),
            };
            Ok(Some(serde_json::from_slice(&json)?))
        };
        Ok(decode())
    }

    /// The version in force, if the values of an earlier one mean the same in its shape.
    fn later(&mut self, written: u32) -> Option<Arc<Schema>> {
        let later = self.versions.get(&self.in_force).filter(|_| self.in_force > written && !self.is_json)?;
        let since = self.versions.range(written..self.in_force).map(|(_, schema)| schema.clone());
        let reads = self.shapes.entry(written).or_insert_with(|| later.reads_since(&Vec::from_iter(since)));
        reads.then(|| later.clone())
    }

    async fn fetch_spans(&mut self, partition: u32) -> Result<()> {
        let found = self.client.schema_spans(&self.topic, partition).await?;
        let spans = Spans(found.spans.iter().map(|span| (Offset(span.start_offset), span.version)).collect());
        if self.versions.last_key_value().is_none_or(|(last, _)| *last < spans.highest()) {
            self.fetch_versions().await?;
        }
        self.spans.insert(partition, (spans, found.end_offset));
        Ok(())
    }

    async fn fetch_versions(&mut self) -> Result<()> {
        let found = self.client.schemas(&self.topic).await?;
        let compiled = found.versions.iter().map(|it| Ok((it.version, Arc::new(super::compile(it)?))));
        (self.versions, self.in_force) = (compiled.collect::<Result<_>>()?, found.current_version);
        self.is_json = found.versions.iter().all(|it| it.r#type() == SchemaType::Json);
        self.shapes.clear();
        Ok(())
    }
}
