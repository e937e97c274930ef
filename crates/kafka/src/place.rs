//! Where an idempotent batch stands among those of its producer.

use flotilla_record::Producer;

use crate::targets::TopicKey;

/// What one producer sends to one partition: the topic, the partition's number and the producer's id.
pub type Stream = (TopicKey, i32, i64);

/// A batch's place in its stream.
#[derive(Debug, Clone)]
pub struct Place {
    pub topic: TopicKey,
    pub partition: i32,
    pub producer: Producer,
}

impl Place {
    pub fn stream(&self) -> Stream {
        (self.topic.clone(), self.partition, self.producer.id)
    }

    /// Sequences wrap from `i32::MAX` to 0, and start afresh with each epoch of the producer.
    pub fn follows(&self, earlier: Producer) -> bool {
        let distance = self.producer.base_sequence.wrapping_sub(earlier.base_sequence) & i32::MAX;
        self.producer.epoch == earlier.epoch && (1..i32::MAX / 2).contains(&distance)
    }
}
