//! Where a shared subscription's records go when they have failed too often.

use std::sync::Arc;

use flotilla_base::{ErrorKind, Offset, Result};
use flotilla_metadata::Topic;
use flotilla_partition::Partition;
use flotilla_record::{BatchBuilder, Compression, Header, Record, partition_for_key};

use super::{Subscription, member::Member};
use crate::Session;

const DEFAULT_MAX_ATTEMPTS: u32 = 5;

pub struct DeadLetter {
    topic: String,
    pub max_attempts: u32,
}

impl DeadLetter {
    pub async fn of(session: &Session, wanted: &Subscription, source: &Topic) -> Result<Option<Self>> {
        let refuse = |why: &str| Err(ErrorKind::InvalidRequest.with(why));
        let Some(topic) = wanted.dead_letter_topic.clone() else {
            let needs_topic = "a number of attempts needs a dead-letter topic, since no record is ever dropped";
            return wanted.max_attempts.map_or(Ok(None), |_| refuse(needs_topic));
        };
        let target =
            session.topic(&topic).await.map_err(|error| error.kind.with(format!("dead-letter topic: {error}")))?;
        session.permit().produce(&target.name)?;
        target.check_writable()?;
        if target.id == source.id {
            return refuse("a topic cannot be its own dead-letter topic");
        }
        Ok(Some(Self { topic, max_attempts: wanted.max_attempts.unwrap_or(DEFAULT_MAX_ATTEMPTS) }))
    }

    /// Copies records there, with headers that say where they came from. They are acknowledged only afterwards, so a
    /// crash can copy one twice, and cannot lose it.
    pub async fn bury(
        &self,
        member: &Member,
        source: &Partition,
        records: Vec<(Offset, Record)>,
        attempts: u32,
    ) -> Result<()> {
        let session = &member.session;
        let mut topic = session.topic(&self.topic).await?;
        for (offset, mut record) in records {
            let origin = [
                ("flotilla.topic", session.name_of(&source.topic().name).to_owned()),
                ("flotilla.partition", source.number().to_string()),
                ("flotilla.offset", offset.to_string()),
                ("flotilla.group", session.name_of_group(&member.group).to_owned()),
                ("flotilla.attempts", attempts.to_string()),
            ];
            record.headers.extend(origin.map(|(name, value)| Header { name: name.into(), value: Some(value.into()) }));
            let stored = store(session, &mut topic, source.number(), &record).await;
            stored.map_err(|error| {
                error.kind.with(format!("offset {offset} of {source} cannot be dead-lettered: {error}"))
            })?;
        }
        Ok(())
    }
}

/// Stores a record in the partition of its key, or else by its source's number. It follows a shrink of the topic.
async fn store(session: &Session, topic: &mut Arc<Topic>, source: u32, record: &Record) -> Result<()> {
    let mut batch = BatchBuilder::new();
    batch.push(record);
    let batch = batch.finish(Compression::None, None).into_bytes();
    loop {
        let open = topic.open_partitions();
        let target =
            Partition::of(topic, record.key.as_ref().map_or(source % open, |key| partition_for_key(key, open)))?;
        match session.patiently(|| async { session.append(&target, batch.clone()).await?.await }).await {
            Err(error) if error.kind == ErrorKind::PartitionClosed => {
                *topic = session.topic_at(topic, topic.shape.version + 1).await?;
            }
            stored => return stored.map(drop),
        }
    }
}
