//! Finding the topics and partitions that a request names.

use std::{cmp::Ordering, collections::HashSet, sync::Arc};

use flotilla_base::{Error, TopicId};
use flotilla_broker::{Lookup, Session};
use flotilla_metadata::Topic;
use flotilla_partition::Partition;
use futures::{StreamExt, stream};
use kafka_protocol::{ResponseError, messages::TopicName};
use uuid::Uuid;

use crate::refusal::Refusal;

/// How many partitions of one request are worked on at a time.
const CONCURRENCY: usize = 64;

/// Newer versions of several calls name a topic by its id.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum TopicKey {
    Name(TopicName),
    Id(Uuid),
}

impl TopicKey {
    pub fn new(name: TopicName, id: Uuid) -> Self {
        if id.is_nil() { Self::Name(name) } else { Self::Id(id) }
    }

    /// Empty for an id.
    pub fn name(&self) -> TopicName {
        if let Self::Name(name) = self { name.clone() } else { TopicName::default() }
    }

    /// Nil for a name.
    pub fn id(&self) -> Uuid {
        if let Self::Id(id) = self { *id } else { Uuid::nil() }
    }

    pub async fn find(&self, lookup: &mut Lookup<'_>) -> Result<Arc<Topic>, Error> {
        match self {
            Self::Name(name) => lookup.topic(name).await,
            Self::Id(id) => lookup.topic_with_id(TopicId(id.as_u128())).await,
        }
    }

    /// The code for an error from [`Self::find`].
    pub fn error_for(&self, error: Error) -> ResponseError {
        match (self, Refusal::from(error).error) {
            (Self::Id(_), ResponseError::UnknownTopicOrPartition) => ResponseError::UnknownTopicId,
            (_, error) => error,
        }
    }
}

/// A partition that a request names, and what it says about it.
pub struct Target<T> {
    pub number: i32,
    pub partition: Result<Partition, ResponseError>,
    pub request: T,
}

/// The shape of these calls' requests and answers.
pub type ByTopic<T> = Vec<(TopicKey, Vec<T>)>;

pub async fn resolve<T>(session: &Session, topics: ByTopic<T>, number: fn(&T) -> i32) -> ByTopic<Target<T>> {
    let (mut lookup, mut resolved) = (session.lookup(), Vec::new());
    for (key, requests) in topics {
        let topic = key.find(&mut lookup).await.map_err(|error| key.error_for(error));
        let mut targets = Vec::with_capacity(requests.len());
        for request in requests {
            let number = number(&request);
            let partition = match &topic {
                Ok(topic) => lookup.partition(topic, number as u32).await.map_err(|it| Refusal::from(it).error),
                Err(error) => Err(*error),
            };
            targets.push(Target { number, partition, request });
        }
        resolved.push((key, targets));
    }
    resolved
}

/// Like [`resolve`], for a request that only a leader can answer. Metadata names a node for an idle partition that has no
/// leader, and the first request that comes there brings on the election.
pub async fn resolve_led<T>(session: &Session, topics: ByTopic<T>, number: fn(&T) -> i32) -> ByTopic<Target<T>> {
    let resolved = resolve(session, topics, number).await;
    let elections = session.await_leaders(&mut resolved.iter().flat_map(|it| &it.1).flat_map(|it| &it.partition));
    elections.await;
    resolved
}

/// Refuses the partitions that `check` does.
pub fn narrow<T, E: Into<Refusal>>(topics: &mut ByTopic<Target<T>>, check: impl Fn(&Partition) -> Result<(), E>) {
    for target in topics.iter_mut().flat_map(|(_, targets)| targets) {
        if let Ok(Err(refusal)) = target.partition.as_ref().map(&check) {
            target.partition = Err(refusal.into().error);
        }
    }
}

/// Keeps the first mention of each partition, so that repeating one does not multiply the work.
pub fn without_repeats<T>(mut topics: ByTopic<T>, number: fn(&T) -> i32) -> ByTopic<T> {
    let mut seen = HashSet::new();
    for (key, requests) in &mut topics {
        requests.retain(|request| seen.insert((key.clone(), number(request))));
    }
    topics
}

/// Answers for each partition once, several at a time.
pub async fn answer_each<T, A, F: Future<Output = A>>(
    session: &Session,
    topics: ByTopic<T>,
    number: fn(&T) -> i32,
    answer: impl Fn(Target<T>) -> F,
) -> ByTopic<A> {
    let (mut shape, mut targets) = (Vec::new(), Vec::new());
    for (key, of_topic) in resolve_led(session, without_repeats(topics, number), number).await {
        shape.push((key, of_topic.len()));
        targets.extend(of_topic);
    }
    let answers: Vec<_> = stream::iter(targets).map(answer).buffered(CONCURRENCY).collect().await;
    let mut answers = answers.into_iter();
    shape.into_iter().map(|(key, count)| (key, answers.by_ref().take(count).collect())).collect()
}

/// Compares the leader epoch that a client believes in, if it gives one, with the one that it returns.
pub fn check_epoch(session: &Session, partition: &Partition, believed: i32) -> Result<i32, ResponseError> {
    let current = session.leadership(partition).ok_or(ResponseError::NotLeaderOrFollower)?.epoch as i32;
    match believed.cmp(&current) {
        Ordering::Less if believed >= 0 => Err(ResponseError::FencedLeaderEpoch),
        Ordering::Greater => Err(ResponseError::UnknownLeaderEpoch),
        _ => Ok(current),
    }
}
