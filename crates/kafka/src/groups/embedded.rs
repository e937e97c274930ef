//! What classic consumers tell each other through their coordinator: subscriptions and assignments.
//!
//! Every version of these begins like version 0, so that is all that is read. What does not parse stays opaque.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::{Buf, Bytes};
use flotilla_base::{LogId, TopicId, TopicName};
use flotilla_broker::{Lookup, Session};
use flotilla_partition::Partition;
use kafka_protocol::{
    messages::{
        ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment::TopicPartition,
    },
    protocol::{Decodable, Encodable},
};

use crate::{
    call::Call,
    limits::MAX_REQUEST_FIELDS,
    wire::{Decoder, topic_name},
};

/// The protocol type of consumers. Connect's workers, for example, have their own.
pub const CONSUMER: &str = "consumer";

/// Reads the messages within one request, which together may have as many fields as a request.
pub struct Reader<'a> {
    session: &'a Session,
    lookup: Lookup<'a>,
    fields_left: u32,
}

impl<'a> Reader<'a> {
    pub fn new(call: &'a Call) -> Self {
        let session = call.session();
        Self { session, lookup: session.lookup(), fields_left: MAX_REQUEST_FIELDS }
    }

    pub fn subscription(&mut self, bytes: &Bytes) -> Option<BTreeSet<TopicName>> {
        let subscription: ConsumerProtocolSubscription = self.decode(bytes)?;
        Some(topic_names(self.session, subscription.topics.iter().map(|name| name.as_str())))
    }

    pub async fn assignment(&mut self, bytes: &Bytes) -> BTreeSet<LogId> {
        let assignment: ConsumerProtocolAssignment = self.decode(bytes).unwrap_or_default();
        let mut logs = BTreeSet::new();
        for assigned in assignment.assigned_partitions {
            if let Ok(topic) = self.lookup.topic(&assigned.topic).await {
                logs.extend(assigned.partitions.iter().filter_map(|it| Some(topic.partitions.get(*it as usize)?.id)));
            }
        }
        logs
    }

    fn decode<M: Decodable>(&mut self, bytes: &Bytes) -> Option<M> {
        let mut decoder = Decoder::new(bytes.clone(), self.fields_left);
        decoder.try_get_i16().ok().filter(|version| *version >= 0)?;
        let message = decoder.decode(0).ok()?;
        self.fields_left -= decoder.fields();
        Some(message)
    }
}

/// A name that is not legal is like that of any other topic that does not exist.
pub fn topic_names<'a>(session: &Session, names: impl Iterator<Item = &'a str>) -> BTreeSet<TopicName> {
    names.filter_map(|name| TopicName::parse(name, session.home()).ok()).collect()
}

/// The partitions that some logs are now.
pub struct Partitions(HashMap<LogId, Partition>);

impl Partitions {
    pub fn of(session: &Session, is_wanted: impl Fn(&LogId) -> bool) -> Self {
        Self(session.partitions_of(is_wanted).into_iter().map(|partition| (partition.log().id, partition)).collect())
    }

    /// Their numbers, in order.
    pub fn by_topic(&self, logs: &BTreeSet<LogId>) -> BTreeMap<(&TopicName, TopicId), Vec<i32>> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for partition in logs.iter().filter_map(|log| self.0.get(log)) {
            let topic = partition.topic();
            topics.entry((&topic.name, topic.kafka_id())).or_default().push(partition.number() as i32);
        }
        topics.values_mut().for_each(|numbers| numbers.sort_unstable());
        topics
    }
}

/// What a member of a server-assigned group would have sent, were it a classic consumer.
pub fn write_subscription(session: &Session, topics: &BTreeSet<TopicName>) -> Bytes {
    let names = topics.iter().map(|topic| topic_name(session.name_of(topic)).0);
    write(&ConsumerProtocolSubscription::default().with_topics(names.collect()))
}

/// What it would have been given.
pub fn write_assignment(session: &Session, partitions: &Partitions, logs: &BTreeSet<LogId>) -> Bytes {
    let assigned = partitions.by_topic(logs).into_iter().map(|((name, _), numbers)| {
        TopicPartition::default().with_topic(topic_name(session.name_of(name))).with_partitions(numbers)
    });
    write(&ConsumerProtocolAssignment::default().with_assigned_partitions(assigned.collect()))
}

fn write(message: &impl Encodable) -> Bytes {
    let mut bytes = 0i16.to_be_bytes().to_vec();
    message.encode(&mut bytes, 0).map(|()| bytes.into()).unwrap_or_default()
}
