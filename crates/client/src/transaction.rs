//! Writing to several topics, and moving groups on, all at once or not at all.
//!
//! A [`TransactionalProducer`] keeps a [`Producer`] for each topic, and its `Tenure` of the id. Each transaction has an
//! epoch of its own, so a request that arrives late is refused, and any request can be repeated.

mod offsets;
mod tenure;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use flotilla_proto::v1::{Outcome, Reason};
use futures::future::{join, join_all};

use self::{offsets::Offsets, tenure::Tenure};
use crate::{Client, Delivery, Error, GroupConsumer, Message, Producer, ProducerOptions, Receipt, Result};

#[derive(Debug, Clone)]
pub struct TransactionOptions {
    /// The cluster aborts a transaction this long after its first write. Default: 1 minute. At most 1 hour.
    pub timeout: Duration,
    /// For each topic that is written to. Transactions are idempotent whatever these say.
    pub producer: ProducerOptions,
}

impl Default for TransactionOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(60), producer: ProducerOptions::default() }
    }
}

/// Makes one transaction after another, across changes of leader and of coordinator.
#[derive(Debug)]
pub struct TransactionalProducer {
    client: Client,
    options: ProducerOptions,
    tenure: Tenure,
    producers: BTreeMap<String, Producer>,
}

/// Records and acknowledgements that take effect together or not at all. Dropping it aborts it.
#[derive(Debug)]
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction<'a> {
    owner: &'a mut TransactionalProducer,
    /// Those whose producers have been given this transaction's epoch.
    topics: BTreeSet<String>,
    offsets: Offsets,
    /// An [`Error::Aborted`] with the first thing that went wrong. After that it cannot commit.
    failure: Option<Error>,
    /// The cluster has been asked to end it, and has answered or been waited for.
    is_concluded: bool,
}

impl Client {
    /// Takes a transactional id. That fences the producer which had it, and aborts what that one left open, so give each
    /// instance of an application an id of its own, and the same one each time it starts.
    pub async fn transactional_producer(&self, id: &str, options: TransactionOptions) -> Result<TransactionalProducer> {
        let tenure = Tenure::take(self, id, options.timeout).await?;
        let options = ProducerOptions { idempotent: true, ..options.producer };
        Ok(TransactionalProducer { client: self.clone(), options, tenure, producers: BTreeMap::new() })
    }
}

impl TransactionalProducer {
    /// It asks the cluster nothing, unless the last transaction has yet to be [settled](Self::settle).
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.settle().await?;
        // A topic that was deleted may have been made again.
        self.producers.retain(|_, producer| producer.has_topic());
        let (topics, offsets) = Default::default();
        Ok(Transaction { owner: self, topics, offsets, failure: None, is_concluded: false })
    }

    /// Finishes ending the last transaction, if it was dropped or its end got no answer, and returns its outcome. That is
    /// `None` before the first. After an error that [is retriable](Error::is_retriable), call it again.
    pub async fn settle(&mut self) -> Result<Option<Outcome>> {
        self.tenure.settle().await
    }
}

impl Transaction<'_> {
    /// Queues a record, as [`Producer::send`] does. If its delivery fails, so does the commit.
    ///
    /// The only error is [`Error::Aborted`]. The transaction is then of no more use: drop it, and begin another.
    pub async fn send(&mut self, topic: &str, message: Message) -> Result<Delivery> {
        self.check()?;
        let sent = async { self.producer_of(topic).await?.send(message).await }.await;
        self.owner.tenure.is_used |= sent.is_ok();
        self.note(sent)
    }

    /// Says that the transaction processes a record. Call it for each record, in order, as soon as it is received.
    ///
    /// If the transaction commits, the consumer's group has passed the record. If not, the consumer goes back to its group's
    /// positions, and gives the record again. The commit fails if the record has gone to another consumer meanwhile.
    pub fn acknowledge(&mut self, consumer: &GroupConsumer, receipt: Receipt) {
        let added = self.offsets.acknowledge(consumer, receipt);
        // The next `send`, `flush` or `commit` reports it.
        let _ = self.note(added);
    }

    /// Sets the offset that a group reads next, if the transaction commits. It is for an application that picks its own
    /// partitions, and it does not ask whose they are.
    pub fn commit_offset(&mut self, group: &str, topic: &str, partition: u32, next_offset: u64) {
        self.offsets.set(group, topic, partition, next_offset);
    }

    /// Waits until every record sent so far is stored or has failed. Readers of committed records do not see them yet.
    /// It fails as [`Self::send`] does.
    pub async fn flush(&mut self) -> Result<()> {
        let flushed = self.flush_topics().await;
        self.check().and(self.note(flushed))
    }

    /// Flushes, and commits if every record was stored. It fails in one of three ways:
    ///
    /// - [`Error::Aborted`]: nothing took effect. Begin again.
    /// - [`Error::Fenced`]: nothing took effect, and this producer can do no more.
    /// - [`Error::CommitInDoubt`]: [`TransactionalProducer::settle`] finds out.
    ///
    /// If this future is dropped, the outcome is in doubt too.
    pub async fn commit(mut self) -> Result<()> {
        if let Err(aborted) = self.prepare().await {
            return match self.abort().await {
                Err(fenced @ Error::Fenced { .. }) => Err(fenced),
                // Nobody will ask for a commit, so it is aborted whether or not the cluster has heard.
                _ => Err(aborted),
            };
        }
        let committed = self.owner.tenure.commit().await;
        self.is_concluded = true;
        if committed.is_ok() {
            std::mem::take(&mut self.offsets).confirm();
        }
        committed
    }

    /// After an error it is still certain not to commit, and the next [`TransactionalProducer::begin`] tries again.
    pub async fn abort(mut self) -> Result<()> {
        self.discard();
        self.owner.tenure.give_up();
        let aborted = self.owner.tenure.settle().await;
        self.is_concluded = true;
        aborted.map(drop)
    }

    async fn producer_of(&mut self, topic: &str) -> Result<&Producer> {
        let TransactionalProducer { client, options, tenure, producers } = &mut *self.owner;
        if !producers.contains_key(topic) {
            producers.insert(topic.to_owned(), client.producer(topic, options.clone()).await?);
        }
        if !self.topics.contains(topic) {
            self.topics.insert(topic.to_owned());
            producers[topic].begin(tenure.producer());
        }
        Ok(&producers[topic])
    }

    /// Offsets count only if the transaction commits, so they need not wait for the records.
    async fn prepare(&mut self) -> Result<()> {
        self.check()?;
        self.owner.tenure.is_used |= !self.offsets.is_empty();
        let staging = self.offsets.stage(&self.owner.client, self.owner.tenure.producer());
        let (flushed, staged) = join(self.flush_topics(), staging).await;
        self.note(flushed.and(staged))
    }

    async fn flush_topics(&self) -> Result<()> {
        join_all(self.topics.iter().map(|topic| self.owner.producers[topic].flush())).await.into_iter().collect()
    }

    /// Fails the records that are not stored yet, and sends the consumers back.
    fn discard(&mut self) {
        for topic in std::mem::take(&mut self.topics) {
            let cause = Error::refused(Reason::TransactionState, "the record's transaction was aborted");
            self.owner.producers[&topic].discard(&cause);
        }
        std::mem::take(&mut self.offsets).rewind();
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn note<T>(&mut self, result: Result<T>) -> Result<T> {
        result.map_err(|cause| self.failure.get_or_insert(Error::aborted(cause)).clone())
    }
}

/// After a commit there is nothing left to discard. After one that is in doubt, a consumer that goes back is made to wait
/// for the outcome, and so starts from the right place either way.
impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.discard();
        if !self.is_concluded {
            self.owner.tenure.give_up();
            self.owner.tenure.end_in_background();
        }
    }
}
