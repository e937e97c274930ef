//! Values of a data model as JSON and back, for people to read and write.

use std::sync::Arc;

use bytes::Bytes;
use flotilla_base::{ErrorKind, Offset, Result};
use flotilla_metadata::{
    Topic,
    data_model::{Spans, Version},
};
use flotilla_partition::{Partition, Partitions, schemas::title};

use super::Session;

/// Reads the values of one partition, each by the version of the model that checked it.
pub struct Decoder {
    partitions: Arc<Partitions>,
    topic: Arc<Topic>,
    spans: Spans,
}

pub struct Decoded {
    pub version: Arc<Version>,
    /// Or why the value does not fit.
    pub json: Result<Vec<u8>, String>,
}

impl Session {
    /// It knows the records that were stored before this call.
    pub async fn decoder(&self, partition: &Partition) -> Result<Decoder> {
        let topic = partition.topic().clone();
        let has_models = !topic.models.versions().is_empty();
        let spans = if has_models { self.model_spans(partition).await?.0 } else { Spans::default() };
        Ok(Decoder { partitions: self.permit().find_topics().partitions.clone(), topic, spans })
    }

    /// The value of the topic's model that some JSON stands for. Without a model, that is the text itself.
    pub async fn encode_value(&self, topic: &Arc<Topic>, json: Bytes) -> Result<Bytes> {
        let parts = self.permit().produce(&topic.name)?;
        let (Some(version), topic) = (topic.models.current().cloned(), topic.clone()) else { return Ok(json) };
        let partitions = parts.partitions.clone();
        self.compiling(move |_| {
            let unfit = |why| {
                ErrorKind::InvalidRecord.with(format!("the value does not fit {}: {why}", title(&topic, &version)))
            };
            let schema = partitions.schemas.get(&topic, &version)?;
            schema.encode(&json).map(|value| Bytes::from(value.into_owned())).map_err(unfit)
        })
        .await
    }
}

impl Decoder {
    /// `None` if no model applies. This blocks.
    pub fn decode(&self, offset: Offset, value: &[u8]) -> Option<Decoded> {
        let models = &self.topic.models;
        let version = models.decoder_of(self.spans.reader_at(offset, models.current_number()))?.clone();
        let json = match self.partitions.schemas.get(&self.topic, &version) {
            Ok(schema) => schema.decode(value, None).map(|json| json.into_owned()).map_err(|why| why.to_string()),
            Err(error) => Err(error.message),
        };
        Some(Decoded { version, json })
    }
}
