//! The topics' data models, each compiled when this node first needs it.

use std::{collections::HashMap, sync::Arc};

use flotilla_base::{ErrorKind, Result, TopicId, limits::MAX_DECOMPRESSED_BYTES};
use flotilla_host as host;
use flotilla_metadata::{
    Topic,
    data_model::{Format, Version},
};
use flotilla_record::Batch;
use flotilla_schema::{Schema, Violation};
use parking_lot::Mutex;

/// Beyond this, one makes room for the next. That is also how those of deleted topics go.
const CACHED_SCHEMAS: usize = 1024;

/// Every call here blocks.
#[derive(Default)]
pub struct Schemas {
    compiled: Mutex<HashMap<(TopicId, u32), Arc<Schema>>>,
    /// For a topic and two of its versions, whether the second may give its shape to the values of the first.
    shapes: Mutex<HashMap<(TopicId, u32, u32), bool>>,
}

impl Schemas {
    pub fn get(&self, topic: &Topic, version: &Version) -> Result<Arc<Schema>> {
        let key = (topic.id, version.number);
        if let Some(schema) = self.compiled.lock().get(&key) {
            return Ok(schema.clone());
        }
        let (schema, mut cached) = (Arc::new(Schema::compile(&version.definition)?), self.compiled.lock());
        if let Some(victim) = cached.keys().nth(host::random_range(0..CACHED_SCHEMAS)).copied()
            && cached.len() >= CACHED_SCHEMAS
        {
            cached.remove(&victim);
        }
        cached.insert(key, schema.clone());
        Ok(schema)
    }

    /// The version in force, if the values of an earlier one mean the same in its shape.
    pub fn later(&self, topic: &Topic, written: u32, in_force: u32) -> Result<Option<Arc<Schema>>> {
        let later =
            topic.models.version(in_force).filter(|it| in_force > written && it.definition.format != Format::Json);
        let Some(later) = later.map(|version| self.get(topic, version)).transpose()? else { return Ok(None) };
        let key = (topic.id, written, in_force);
        if let Some(reads) = self.shapes.lock().get(&key) {
            return Ok(reads.then_some(later));
        }
        let since = topic.models.versions().iter().filter(|it| (written..in_force).contains(&it.number));
        let reads = later.reads_since(&since.map(|version| self.get(topic, version)).collect::<Result<Vec<_>>>()?);
        let mut shapes = self.shapes.lock();
        if shapes.len() >= CACHED_SCHEMAS {
            shapes.clear();
        }
        shapes.insert(key, reads);
        Ok(reads.then_some(later))
    }

    /// The batch has been validated.
    pub fn check_batch(&self, topic: &Topic, batch: &Batch, note: impl Fn(&Version, &Violation)) -> Result<()> {
        if topic.models.current().is_none() {
            return Ok(());
        }
        let records =
            batch.records(MAX_DECOMPRESSED_BYTES).map_err(|it| ErrorKind::CorruptBatch.with(it.to_string()))?;
        self.check(topic, "batch", records.flatten().map(|(_, record)| record.value), note)
    }

    /// Refuses at the first value that does not fit, after it has told `note` why. A tombstone has none.
    pub fn check(
        &self,
        topic: &Topic,
        whole: &str,
        values: impl Iterator<Item = Option<impl AsRef<[u8]>>>,
        note: impl Fn(&Version, &Violation),
    ) -> Result<()> {
        let Some(version) = topic.models.current() else { return Ok(()) };
        let schema = self.get(topic, version)?;
        (0..).zip(values).try_for_each(|(record, value)| {
            value.map_or(Ok(()), |value| schema.check(value.as_ref())).map_err(|why| {
                note(version, &why);
                let message = format!("record {record} of the {whole} does not fit {}: {why}", title(topic, version));
                ErrorKind::Unfit { record }.with(message)
            })
        })
    }
}

/// Such as `the Avro model of topic orders (version 2)`.
pub fn title(topic: &Topic, version: &Version) -> String {
    format!("the {} model of topic {} (version {})", version.definition.format.title(), topic.name, version.number)
}
