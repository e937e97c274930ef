//! The positions that a transaction gives to groups, and the consumers that are to hear of its outcome.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use flotilla_proto::v1::{CommitOffsetsRequest, ProcessedRecords, Reason, TransactionalProducer};
use futures::future::join_all;

use crate::{Client, Error, GroupConsumer, Receipt, Result, group::Membership, node::Node};

#[derive(Debug, Default)]
pub struct Offsets {
    consumed: Vec<Consumed>,
    /// Those that no consumer stands behind: by group, and then by topic and partition.
    set: BTreeMap<String, BTreeMap<(String, u32), u64>>,
}

/// The records that one stream has delivered to the transaction.
#[derive(Debug)]
struct Consumed {
    membership: Arc<Membership>,
    partitions: BTreeMap<u32, Range<u64>>,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.consumed.is_empty() && self.set.is_empty()
    }

    pub fn acknowledge(&mut self, consumer: &GroupConsumer, receipt: Receipt) -> Result<()> {
        let (membership, Receipt { partition, offset, .. }) = (consumer.membership_for(receipt)?, receipt);
        let known = self.consumed.iter().position(|it| Arc::ptr_eq(&it.membership, membership));
        let index = known.unwrap_or_else(|| {
            self.consumed.push(Consumed { membership: Arc::clone(membership), partitions: BTreeMap::new() });
            self.consumed.len() - 1
        });
        let offsets = self.consumed[index].partitions.entry(partition).or_insert(offset..offset);
        // A consumer that loses a partition and gets it back is given its records again.
        if offset < offsets.end {
            let message = format!("offset {offset} of partition {partition} was acknowledged twice, or out of order");
            return Err(Error::refused(Reason::PartitionLost, message));
        }
        offsets.end = offset + 1;
        Ok(())
    }

    pub fn set(&mut self, group: &str, topic: &str, partition: u32, next_offset: u64) {
        self.set.entry(group.to_owned()).or_default().insert((topic.to_owned(), partition), next_offset);
    }

    /// It waits for every answer, so that no request is still on its way when the transaction is aborted.
    pub async fn stage(&self, client: &Client, producer: &TransactionalProducer) -> Result<()> {
        let request = |group: &str, member: &str, offsets| CommitOffsetsRequest {
            producer: Some(producer.clone()),
            group: group.to_owned(),
            member: member.to_owned(),
            offsets,
        };
        let mut requests = Vec::new();
        for Consumed { membership, partitions } in &self.consumed {
            let offsets = partitions.iter().map(|(&partition, offsets)| ProcessedRecords {
                topic: membership.topic.clone(),
                partition,
                next_offset: offsets.end,
                first_offset: Some(offsets.start),
            });
            requests.push(request(&membership.group, &membership.member, offsets.collect()));
        }
        for (group, positions) in &self.set {
            let offsets = positions.iter().map(|((topic, partition), &next_offset)| ProcessedRecords {
                topic: topic.clone(),
                partition: *partition,
                next_offset,
                first_offset: None,
            });
            requests.push(request(group, "", offsets.collect()));
        }
        let commit = |node: Arc<Node>, request| async move { node.transactions().commit_offsets(request).await };
        let answers = join_all(requests.into_iter().map(|request| client.call(request, commit))).await;
        answers.into_iter().try_for_each(|answer| answer.map(drop))
    }

    /// The transaction has committed.
    pub fn confirm(self) {
        for Consumed { membership, partitions } in self.consumed {
            partitions.into_iter().for_each(|(partition, offsets)| membership.release(partition, offsets.end - 1));
        }
    }

    /// The transaction is not known to have committed.
    pub fn rewind(self) {
        self.consumed.iter().for_each(|consumed| consumed.membership.rewind());
    }
}
