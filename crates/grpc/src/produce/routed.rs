//! Plain records that have been given their partitions, and put into batches.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{Error, ErrorKind, LogId, Offset, Result, TopicId};
use flotilla_broker::{Session, Transactor};
use flotilla_metadata::Topic;
use flotilla_partition::{Partition, Sequences};
use flotilla_proto::v1;
use flotilla_record::{Batch, BatchBuilder, Compression, Producer, Record, partition_for_key};
use futures::future::join_all;

use crate::transactor;

/// Where a record came from, and what that says about its partition.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub request: usize,
    pub index: usize,
    pub named: Option<u32>,
    /// Picks the partition if the record has no key.
    pub turn: u32,
    /// The version of the data model that has checked it.
    pub model_version: u32,
    /// Which of the round's transactional producers it is from.
    pub transactor: Option<usize>,
}

#[derive(Default)]
pub struct Routed {
    /// Each as it was first seen, so that all the records of a key go one way, and stay in order if they must move.
    topics: BTreeMap<TopicId, Arc<Topic>>,
    shares: BTreeMap<LogId, Share>,
    slots: Vec<Slot>,
    pub bytes: usize,
}

/// The records that go to one partition.
struct Share {
    partition: Partition,
    /// Each with the [`Ticket::transactor`] of its records.
    batches: Vec<(BatchBuilder, Option<usize>)>,
    /// False if the data model has changed between the checks of its records.
    is_checked: bool,
}

/// A record's partition, its batch there, and its place in that batch.
struct Slot {
    ticket: Ticket,
    log: LogId,
    batch: usize,
    delta: u32,
}

/// What became of a share.
struct Written {
    partition: u32,
    /// The offsets of the batches that were stored. The batches after a failed one were never sent, and share its
    /// error.
    offsets: Vec<Offset>,
    failure: Option<Error>,
    /// If the partition was closed: the topic as it is now, and the records of each remaining batch.
    turned_away: Option<(Arc<Topic>, Vec<Vec<Record>>)>,
}

impl Routed {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn push(&mut self, topic: &Arc<Topic>, ticket: Ticket, record: &Record) -> Result<()> {
        let partition = match ticket.named {
            Some(number) => Partition::of(topic, number)?,
            None => {
                let topic = self.topics.entry(topic.id).or_insert_with(|| topic.clone());
                let open = topic.open_partitions();
                Partition::of(
                    topic,
                    record.key.as_ref().map_or(ticket.turn % open, |key| partition_for_key(key, open)),
                )?
            }
        };
        let log = partition.log().id;
        let Share { partition, batches, is_checked } =
            self.shares.entry(log).or_insert(Share { partition, batches: Vec::new(), is_checked: true });
        *is_checked &= ticket.model_version == partition.topic().models.current_number();
        let takes_it = |(last, transactor): &(BatchBuilder, Option<usize>)| {
            *transactor == ticket.transactor && last.size_with(record) <= topic.settings.max_message_bytes()
        };
        if !batches.last().is_some_and(takes_it) {
            batches.push((BatchBuilder::new(), ticket.transactor));
        }
        let batch = batches.len() - 1;
        let (builder, _) = &mut batches[batch];
        let (delta, size_before) = (builder.record_count(), builder.size());
        builder.push(record);
        self.bytes += builder.size() - size_before;
        self.slots.push(Slot { ticket, log, batch, delta });
        Ok(())
    }

    /// Stores the records, and reports on each. Those that met a closed partition without having named it are returned
    /// instead, routed afresh.
    pub async fn store(
        self,
        session: &Session,
        transactors: &[Transactor],
        mut report: impl FnMut(Ticket, Result<v1::Location>),
    ) -> Self {
        let writing =
            self.shares.into_iter().map(|(log, share)| async move { (log, share.write(session, transactors).await) });
        let (written, mut again) = (BTreeMap::from_iter(join_all(writing).await), Self::default());
        for Slot { ticket, log, batch, delta } in self.slots {
            let Written { partition, offsets, failure, turned_away } = &written[&log];
            match (failure.as_ref().filter(|_| batch >= offsets.len()), turned_away) {
                (None, _) => report(
                    ticket,
                    Ok(v1::Location { partition: *partition, offset: offsets[batch].0 + u64::from(delta) }),
                ),
                (Some(_), Some((topic, records))) if ticket.named.is_none() => {
                    let record = &records[batch - offsets.len()][delta as usize];
                    again.push(topic, ticket, record).unwrap_or_else(|error| report(ticket, Err(error)));
                }
                (Some(error), _) => report(ticket, Err(error.clone())),
            }
        }
        again
    }
}

impl Share {
    /// One batch at a time, up to the first failure, so that a retry after an election cannot reorder them.
    async fn write(self, session: &Session, transactors: &[Transactor]) -> Written {
        let Self { partition, batches, is_checked } = self;
        let mut written =
            Written { partition: partition.number(), offsets: Vec::new(), failure: None, turned_away: None };
        let mut batches = batches.into_iter().map(|(builder, by)| (builder.finish(Compression::None, None), by));
        while let Some((batch, by)) = batches.next() {
            match store(session, &partition, &batch, by.map(|number| &transactors[number]), is_checked).await {
                Ok(offset) => written.offsets.push(offset),
                Err(error) => {
                    if error.kind == ErrorKind::PartitionClosed {
                        let topic = session.topic_at(partition.topic(), partition.topic().shape.version + 1).await;
                        let records =
                            [batch].into_iter().chain(batches.map(|(batch, _)| batch)).map(|it| records_of(&it));
                        written.turned_away = topic.ok().zip(records.collect());
                    }
                    return Written { failure: Some(error), ..written };
                }
            }
        }
        written
    }
}

async fn store(
    session: &Session,
    partition: &Partition,
    batch: &Batch,
    by: Option<&Transactor>,
    is_checked: bool,
) -> Result<Offset> {
    let (batch, enlistment) = match by {
        Some(by) => {
            let producer = Producer { id: by.producer.id, epoch: by.producer.epoch, base_sequence: -1 };
            let enlistment = transactor::enlist(session, by, partition, Sequences::Unnumbered).await?;
            (batch.in_transaction(producer), Some(enlistment))
        }
        None => (batch.clone(), None),
    };
    let attempt = || async {
        let bytes = batch.as_bytes().clone();
        match is_checked {
            true => session.append_checked(partition, bytes, enlistment).await?.await,
            false => session.append_if(partition, bytes, enlistment, (), || Result::<()>::Ok(())).await?.await,
        }
    };
    Ok(session.patiently(attempt).await?.base_offset)
}

fn records_of(batch: &Batch) -> Option<Vec<Record>> {
    batch.records(batch.size()).ok()?.map(|item| Some(item.ok()?.1)).collect()
}
