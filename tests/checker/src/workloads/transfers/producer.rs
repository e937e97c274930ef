//! A transactional producer, of either protocol, that can hold a request back until its next transaction is open.

use std::{collections::BTreeMap, time::Duration};

use flotilla_record::{BatchBuilder, Compression, Record};
use kafka_protocol::{
    messages::{
        AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId, InitProducerIdRequest,
        ProduceRequest, ProducerId, TopicName, TransactionalId, TxnOffsetCommitRequest,
        add_partitions_to_txn_request::AddPartitionsToTxnTopic,
        produce_request::{PartitionProduceData, TopicProduceData},
        txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic},
    },
    protocol::Request,
};

use super::{
    GROUP,
    router::{Code, Fenced, Router, To, accounts},
};
use crate::{kafka::brokers::Held, record, stage::Stage, transfer::Transfer};

const NO_PRODUCER: (ProducerId, i16) = (ProducerId(-1), -1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    /// In librdkafka's versions of the calls.
    Old,
    Version2,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delivery {
    Prompt,
    /// The first attempt is held back, and a retry gets through.
    Retried,
    /// It is held back, and the producer gives it up. That is only for a write, whose transaction must then abort.
    GivenUp,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    Done,
    Refused,
    /// A retry was refused, by a coordinator that need not remember what became of the first attempt.
    InDoubt,
}

pub struct Producer {
    router: Router,
    id: TransactionalId,
    protocol: Protocol,
    timeout: Duration,
    /// The producer id and its epoch.
    holder: (ProducerId, i16),
    /// The last that each account was sent in this epoch.
    sequences: BTreeMap<u32, i32>,
    held: Option<Held>,
    /// Under the old protocol, a request that was given up is on its way, and no broker could tell it from one of the next
    /// transaction. So that must have another epoch.
    has_stray: bool,
}

impl Producer {
    /// Fences whichever producer had the id.
    pub async fn start(stage: &Stage, id: String, protocol: Protocol, timeout: Duration) -> Self {
        let (router, id, sequences) = (Router::new(stage), TransactionalId(id.into()), BTreeMap::new());
        let mut new =
            Self { router, id, protocol, timeout, holder: NO_PRODUCER, sequences, held: None, has_stray: false };
        new.init(NO_PRODUCER).await.expect("a new producer is never fenced");
        new
    }

    /// Aborts what is open, and goes on with a new epoch. Returns false if it had to start as a new producer, because of
    /// a forced recovery or a late InitProducerId.
    pub async fn renew(&mut self) -> bool {
        let has_kept_id = self.init(self.holder).await.is_ok();
        if !has_kept_id {
            self.init(NO_PRODUCER).await.expect("a new producer is never fenced");
        }
        has_kept_id
    }

    pub async fn post(&mut self, transfer: Transfer, account: u32, delivery: Delivery) -> Result<(), Fenced> {
        if self.protocol == Protocol::Old {
            self.add_partition(account).await?;
        }
        let (to, request, version) = (To::Account(account), self.posting(transfer, account), self.version(10, 12));
        if delivery != Delivery::Prompt {
            self.held = self.router.hold(&to, &request, version).await;
        }
        if delivery == Delivery::GivenUp {
            self.has_stray |= self.protocol == Protocol::Old;
            return Ok(());
        }
        self.router.ask(&to, &request, version, |it| it.responses[0].partition_responses[0].error_code).await.map(drop)
    }

    /// Makes the offset after the transfer's order part of the transaction.
    pub async fn send_offset(&mut self, Transfer { teller, order, .. }: Transfer) -> Result<(), Fenced> {
        if self.protocol == Protocol::Old {
            self.add_group().await?;
        }
        let commit = TxnOffsetCommitRequestPartition::default().with_partition_index(teller as i32);
        let orders = TxnOffsetCommitRequestTopic::default().with_name(TopicName(record::TOPIC.into()));
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.holder.0)
            .with_producer_epoch(self.holder.1)
            .with_group_id(GroupId(GROUP.into()))
            .with_topics(vec![orders.with_partitions(vec![commit.with_committed_offset(order as i64 + 1)])]);
        self.ask_unnumbered(&To::Group, &request, self.version(3, 5), |it| it.topics[0].partitions[0].error_code).await
    }

    /// Commits or aborts. Whatever the answer, the transaction is over, and the producer is ready for the next.
    pub async fn end(&mut self, commits: bool, delivery: Delivery) -> Answer {
        if self.ask_to_end(commits, delivery).await.is_ok() {
            if self.has_stray {
                self.renew().await;
            }
            return Answer::Done;
        }
        // A stray may have opened another transaction, and it may be that one which has timed out.
        let (has_retried, has_stray) = (self.router.has_retried, self.has_stray);
        let has_kept_id = self.renew().await;
        if has_retried && (has_stray || !has_kept_id) { Answer::InDoubt } else { Answer::Refused }
    }

    pub async fn ask_to_end(&mut self, commits: bool, delivery: Delivery) -> Result<(), Fenced> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.holder.0)
            .with_producer_epoch(self.holder.1)
            .with_committed(commits);
        let (to, version) = (self.coordinator(), self.version(1, 5));
        if delivery != Delivery::Prompt {
            self.held = self.router.hold(&to, &request, version).await;
        }
        let answer = self.router.ask(&to, &request, version, |it| it.error_code).await?;
        if self.protocol == Protocol::Version2 {
            self.begin_epoch((answer.producer_id, answer.producer_epoch));
        }
        Ok(())
    }

    /// Lets the request arrive that the last transaction held back, if it did.
    pub async fn release(&mut self) {
        if let Some(held) = self.held.take() {
            held.release().await;
        }
    }

    async fn init(&mut self, (producer, epoch): (ProducerId, i16)) -> Result<(), Fenced> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(self.timeout.as_millis() as i32)
            .with_producer_id(producer)
            .with_producer_epoch(epoch);
        let answer = self.router.ask(&self.coordinator(), &request, 4, |it| it.error_code).await?;
        self.begin_epoch((answer.producer_id, answer.producer_epoch));
        Ok(())
    }

    fn begin_epoch(&mut self, holder: (ProducerId, i16)) {
        (self.holder, self.sequences, self.has_stray) = (holder, BTreeMap::new(), false);
    }

    async fn add_partition(&mut self, account: u32) -> Result<(), Fenced> {
        let topic = AddPartitionsToTxnTopic::default().with_name(accounts()).with_partitions(vec![account as i32]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.holder.0)
            .with_v3_and_below_producer_epoch(self.holder.1)
            .with_v3_and_below_topics(vec![topic]);
        let code: Code<AddPartitionsToTxnRequest> =
            |it| it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code;
        self.ask_unnumbered(&self.coordinator(), &request, 0, code).await
    }

    async fn add_group(&mut self) -> Result<(), Fenced> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.holder.0)
            .with_producer_epoch(self.holder.1)
            .with_group_id(GroupId(GROUP.into()));
        self.ask_unnumbered(&self.coordinator(), &request, 0, |it| it.error_code).await
    }

    /// For a request that has no sequence by which a late copy could be known.
    async fn ask_unnumbered<R: Request>(
        &mut self,
        to: &To,
        request: &R,
        version: i16,
        code: Code<R>,
    ) -> Result<(), Fenced> {
        let answer = self.router.ask(to, request, version, code).await;
        self.has_stray |= self.protocol == Protocol::Old && self.router.has_lost_touch;
        answer.map(drop)
    }

    fn posting(&mut self, transfer: Transfer, account: u32) -> ProduceRequest {
        let (mut builder, timestamp_ms) = (BatchBuilder::new(), flotilla_host::now_ms());
        builder.push(&Record { value: Some(transfer.value().into()), timestamp_ms, ..Record::default() });
        let base_sequence = *self.sequences.entry(account).and_modify(|last| *last += 1).or_default();
        let producer = flotilla_record::Producer { id: self.holder.0.0, epoch: self.holder.1, base_sequence };
        let batch = builder.finish(Compression::None, None).in_transaction(producer).into_bytes();
        let data = PartitionProduceData::default().with_index(account as i32).with_records(Some(batch));
        ProduceRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_acks(-1)
            .with_timeout_ms(30_000)
            .with_topic_data(vec![TopicProduceData::default().with_name(accounts()).with_partition_data(vec![data])])
    }

    fn coordinator(&self) -> To {
        To::Coordinator(self.id.0.clone())
    }

    fn version(&self, old: i16, new: i16) -> i16 {
        if self.protocol == Protocol::Old { old } else { new }
    }
}
