//! All that serves format 1, the layout of release 0.1.0: a column family for each topic, with payloads in blob files.
//!
//! A node keeps it until `flotilla cluster upgrade`, so that it can go back to that release, and then migrates.

mod blobs;
mod buffers;
mod bulk;
pub mod conversion;
pub mod migration;
pub mod reclaim;
mod unfinished;

use std::{collections::BTreeSet, sync::Arc};

use flotilla_base::{Settings, TopicId};

use self::reclaim::Trims;
pub use self::{buffers::Buffers, bulk::store_bulk, unfinished::UnfinishedBlobs};
use crate::{
    Result,
    engine::{
        Table,
        rocksdb::{Handle, RocksEngine, tail::Tail},
    },
};

const FAMILY_PREFIX: &str = "topic-";

pub fn topic_of(family: &str) -> Option<TopicId> {
    family.strip_prefix(FAMILY_PREFIX)?.parse().ok()
}

pub struct Format1 {
    engine: Arc<RocksEngine>,
    pub trims: Trims,
}

impl Format1 {
    pub fn new(engine: Arc<RocksEngine>) -> Self {
        Self { engine, trims: Trims::default() }
    }

    /// The topics that have a family.
    pub fn topics(&self) -> Result<BTreeSet<TopicId>> {
        self.engine.tail.reading(|tail| Ok(families(tail).into_iter().map(|(topic, _)| topic).collect()))
    }

    /// Makes those that are missing. It takes longer the more families there are already, so ask for many at once.
    pub fn create_families(&self, mut topics: Vec<TopicId>) -> Result<()> {
        self.engine.tail.writing(|tail| {
            topics.retain(|topic| tail.family(Table::Format1(*topic)).is_none());
            while let Some(&first) = topics.first() {
                let wanted = tail.buffers.wanted(first);
                let alike: Vec<_> = topics.extract_if(.., |topic| tail.buffers.wanted(*topic) == wanted).collect();
                let names = alike.iter().map(|topic| format!("{FAMILY_PREFIX}{topic}")).collect();
                for (topic, handle) in alike.iter().zip(Handle::make(&tail.rocks, names, &tail.buffers.options(first))?)
                {
                    tail.buffers.note_made(*topic, wanted);
                    tail.families.write().insert(Table::Format1(*topic), Arc::new(handle));
                }
            }
            Ok(())
        })
    }

    /// Having no log is not enough for a family to go: all of its data must have been deleted too.
    pub fn drop_empty_families(&self, unused: impl IntoIterator<Item = TopicId>) -> Result<()> {
        for topic in unused {
            self.engine.tail.writing(|tail| {
                let Some(family) = tail.family(Table::Format1(topic)) else { return Ok(()) };
                let mut first = tail.rocks.raw_iterator_cf(&*family);
                first.seek_to_first();
                if !first.valid() && first.status().is_ok() {
                    tail.families.write().remove(&Table::Format1(topic));
                    tail.buffers.forget(topic);
                    family.drop_family()?;
                    self.trims.note_drop();
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Stores the topics' settings, and gives open families what they can take. One call at a time.
    pub fn tune(&self, topics: &[(TopicId, Settings)]) -> Result<()> {
        self.engine.tail.writing(|tail| match tail.buffers.store(topics, &self.engine.disk.folder)? {
            true => families(tail).iter().try_for_each(|(topic, family)| tail.buffers.adjust(*topic, family)),
            false => Ok(()),
        })
    }

    /// The names of the settings that a topic's family takes only when it is opened again.
    pub fn awaiting_restart(&self, topic: TopicId) -> Vec<String> {
        self.engine.tail.reading(|tail| Ok(tail.buffers.awaiting_restart(topic))).unwrap_or_default()
    }

    /// The size of the families' files.
    fn bytes(&self) -> Result<u64> {
        let size = |it: &Handle| Ok(it.property(reclaim::TABLE_BYTES)? + it.property(reclaim::BLOB_BYTES)?);
        self.engine.tail.reading(|tail| families(tail).iter().map(|(_, family)| size(family)).sum())
    }
}

fn families(tail: &Tail) -> Vec<(TopicId, Arc<Handle>)> {
    let of_topic = |(table, family): (&Table, &Arc<Handle>)| match table {
        Table::Format1(topic) => Some((*topic, family.clone())),
        Table::Metadata | Table::Recent => None,
    };
    tail.families.read().iter().filter_map(of_topic).collect()
}
