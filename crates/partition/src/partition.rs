//! A partition as a client names it: a topic and a number.

use std::{fmt, sync::Arc};

use flotilla_base::Result;
use flotilla_metadata::{Log, Topic};

/// A partition that exists, with its topic as it was when it was looked up.
#[derive(Debug, Clone)]
pub struct Partition {
    topic: Arc<Topic>,
    number: u32,
    /// The version of the topic's shape by which a client chose it, if the client says.
    pub routed_by: Option<u64>,
}

impl Partition {
    pub fn of(topic: &Arc<Topic>, number: u32) -> Result<Self> {
        topic.partition(number)?;
        Ok(Self { topic: topic.clone(), number, routed_by: None })
    }

    pub fn all(topic: &Arc<Topic>) -> impl Iterator<Item = Self> + use<> {
        let topic = topic.clone();
        (0..topic.partitions.len() as u32).map(move |number| Self { topic: topic.clone(), number, routed_by: None })
    }

    pub fn routed_by(self, version: u64) -> Self {
        Self { routed_by: Some(version), ..self }
    }

    pub fn topic(&self) -> &Arc<Topic> {
        &self.topic
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn log(&self) -> &Log {
        &self.topic.partitions[self.number as usize]
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic {}", self.number, self.topic.name)
    }
}
