//! A member of a group, of either protocol. It reads its partitions from their committed offsets, and commits as it goes.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use flotilla_base::limits::MAX_DECOMPRESSED_BYTES;
use flotilla_checker::{
    kafka::{
        Outcome, Report,
        brokers::{Brokers, back_off, batches_in, is_success, leader_of},
    },
    record::Id,
};
use kafka_protocol::messages::{
    FetchRequest, OffsetCommitRequest, OffsetFetchRequest,
    fetch_request::{FetchPartition, FetchTopic},
    metadata_response::MetadataResponseTopic,
    offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
    offset_fetch_request::OffsetFetchRequestTopic,
};
use tokio::time::sleep;

use super::{Reports, brokers, membership::Membership, topic};
use crate::world::{Machine, chance};

/// How often a member starts again as a new one, without a word to its group.
const RESTARTS: f64 = 0.005;
const MAX_REST: Duration = Duration::from_secs(2);

struct Member {
    membership: Membership,
    brokers: Brokers,
    topic: MetadataResponseTopic,
    /// Of the partitions that it holds.
    positions: BTreeMap<u32, Position>,
    reports: Reports,
}

#[derive(Clone, Copy)]
struct Position {
    next: u64,
    committed: u64,
}

pub async fn run(group: &'static str, rest: Duration, reports: Reports) {
    let mut brokers = brokers();
    let topic = brokers.describe_topic(topic()).await;
    let mut member = Member { membership: Membership::new(group), brokers, topic, positions: BTreeMap::new(), reports };
    loop {
        if chance(RESTARTS) {
            member.membership = Membership::new(group);
        }
        match member.poll().await {
            Some(()) => sleep(rest.min(MAX_REST)).await,
            None => back_off().await,
        }
    }
}

impl Member {
    async fn poll(&mut self) -> Option<()> {
        let renewed = self.membership.renew(self.topic.topic_id).await;
        if self.membership.take_has_rejoined() {
            self.positions.clear();
        }
        renewed?;
        self.positions.retain(|partition, _| self.membership.assigned.contains(partition));
        if self.positions.len() < self.membership.assigned.len() {
            self.look_up_positions().await?;
        }
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        self.positions.keys().for_each(|it| by_leader.entry(leader_of(&self.topic, *it)).or_default().push(*it));
        for (leader, partitions) in by_leader {
            if async { self.fetch(leader?, &partitions).await }.await.is_none() {
                self.topic = self.brokers.describe_topic(topic()).await;
            }
        }
        self.commit().await
    }

    async fn look_up_positions(&mut self) -> Option<()> {
        let new = self.membership.assigned.iter().filter(|it| !self.positions.contains_key(it)).map(|it| *it as i32);
        let topics = vec![OffsetFetchRequestTopic::default().with_name(topic()).with_partition_indexes(new.collect())];
        let request = OffsetFetchRequest::default().with_group_id(self.membership.group_id()).with_topics(Some(topics));
        let answer = self.membership.call(&request, 7).await?;
        self.membership.check(answer.error_code)?;
        for found in &answer.topics[0].partitions {
            self.membership.check(found.error_code)?;
            let committed = found.committed_offset.max(0) as u64;
            self.positions.insert(found.partition_index as u32, Position { next: committed, committed });
        }
        Some(())
    }

    async fn fetch(&mut self, leader: Machine, partitions: &[u32]) -> Option<()> {
        let wanted = |partition: &u32| {
            let wanted = FetchPartition::default().with_partition(*partition as i32).with_partition_max_bytes(1 << 20);
            wanted.with_fetch_offset(self.positions[partition].next as i64)
        };
        let topics =
            vec![FetchTopic::default().with_topic(topic()).with_partitions(partitions.iter().map(wanted).collect())];
        let answer = self.brokers.call(leader, &FetchRequest::default().with_topics(topics), 12).await?;
        for fetched in answer.responses.into_iter().flat_map(|topic| topic.partitions) {
            is_success(fetched.error_code).then_some(())?;
            self.read(fetched.partition_index as u32, fetched.records.unwrap_or_default());
        }
        Some(())
    }

    fn read(&mut self, partition: u32, records: Bytes) {
        let next = &mut self.positions.get_mut(&partition).unwrap().next;
        for (first, batch) in batches_in(records) {
            for (delta, record) in batch.records(MAX_DECOMPRESSED_BYTES).unwrap().map(Result::unwrap) {
                let (offset, found) = (first + u64::from(delta), Id::of(&record.value.unwrap_or_default()));
                if offset >= *next {
                    *next = offset + 1;
                    let _ = self.reports.send(Report { outcome: Outcome::Read(found), partition, offset });
                }
            }
        }
    }

    async fn commit(&mut self) -> Option<()> {
        let moved = self.positions.iter().filter(|(_, position)| position.next > position.committed);
        let partitions = Vec::from_iter(moved.map(|(partition, position)| {
            let commit = OffsetCommitRequestPartition::default().with_partition_index(*partition as i32);
            commit.with_committed_offset(position.next as i64)
        }));
        if partitions.is_empty() {
            return Some(());
        }
        let request = OffsetCommitRequest::default()
            .with_group_id(self.membership.group_id())
            .with_member_id(self.membership.id.clone())
            .with_generation_id_or_member_epoch(self.membership.epoch)
            .with_topics(vec![OffsetCommitRequestTopic::default().with_name(topic()).with_partitions(partitions)]);
        for outcome in &self.membership.call(&request, 9).await?.topics[0].partitions {
            self.membership.check(outcome.error_code)?;
            let partition = outcome.partition_index as u32;
            let position = self.positions.get_mut(&partition).unwrap();
            position.committed = position.next;
            let _ = self.reports.send(Report { outcome: Outcome::Committed, partition, offset: position.next });
        }
        Some(())
    }
}
