//! The calls that manage a cluster, its topics, its groups and its transactions.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use flotilla_base::limits::SHRINK_TIMEOUT;
use flotilla_host as host;
use flotilla_proto::v1::{
    AbortTransactionRequest, AlterTopicRequest, CreateTopicRequest, DeleteGroupRequest, DeleteTopicRequest,
    DescribeClusterRequest, DescribeClusterResponse, DescribeGroupRequest, DescribeGroupResponse, DescribeTopicRequest,
    DescribeTransactionRequest, DescribeTransactionResponse, GroupSummary, ListGroupsRequest, ListOffsetsRequest,
    ListTopicsRequest, ListTransactionsRequest, PartitionOffset, PartitionReset, Reason, ResetGroupRequest,
    ShrinkTopicRequest, ShrinkTopicResponse, Topic, TopicSummary, TransactionState, TransactionSummary,
    TrimPartitionRequest,
};

use crate::{
    Client, Error, Result,
    node::{Answer, Node},
};

/// Each of these is retried, on another node where there is one, for up to [`timeout`](crate::ClientOptions::timeout).
impl Client {
    pub async fn describe_cluster(&self) -> Result<DescribeClusterResponse> {
        self.call(
            DescribeClusterRequest {},
            |node, request| async move { node.admin().describe_cluster(request).await },
        )
        .await
    }

    /// If an attempt's answer is lost and the next finds the topic there as asked for, that is a success.
    pub async fn create_topic(&self, request: CreateTopicRequest) -> Result<Topic> {
        let create = |node: Arc<Node>, request| async move { node.admin().create_topic(request).await };
        match self.call_noting_doubt(request.clone(), create).await {
            (Err(error), true) if error.reason() == Some(Reason::TopicExists) => {
                let topic = self.describe_topic(&request.name).await?;
                if fulfils(&topic, &request) { Ok(topic) } else { Err(error) }
            }
            (outcome, _) => present(outcome?.topic),
        }
    }

    pub async fn list_topics(&self) -> Result<Vec<TopicSummary>> {
        let list = |node: Arc<Node>, request| async move { node.admin().list_topics(request).await };
        Ok(self.call(ListTopicsRequest {}, list).await?.topics)
    }

    pub async fn describe_topic(&self, name: &str) -> Result<Topic> {
        self.describe(DescribeTopicRequest { name: name.to_owned(), with_extents: false }).await
    }

    /// Also asks each partition's leader for its offsets and size.
    pub async fn describe_topic_with_extents(&self, name: &str) -> Result<Topic> {
        self.describe(DescribeTopicRequest { name: name.to_owned(), with_extents: true }).await
    }

    async fn describe(&self, request: DescribeTopicRequest) -> Result<Topic> {
        let describe = |node: Arc<Node>, request| async move { node.admin().describe_topic(request).await };
        present(self.call(request, describe).await?.topic)
    }

    /// A change that would delete records as a side effect is refused, unless the request has `accept_loss`.
    pub async fn alter_topic(&self, request: AlterTopicRequest) -> Result<Topic> {
        let alter = |node: Arc<Node>, request| async move { node.admin().alter_topic(request).await };
        present(self.call(request, alter).await?.topic)
    }

    /// Waits for the outcome, for the request's own timeout on top of the client's. Check `retired_topic`: it is absent
    /// if groups or open transactions did not finish, and the partitions were reopened.
    pub async fn shrink_topic(&self, mut request: ShrinkTopicRequest) -> Result<ShrinkTopicResponse> {
        request.request_id.get_or_insert_with(host::random);
        let wait = request.timeout_ms.map_or(SHRINK_TIMEOUT, Duration::from_millis);
        let shrink = |node: Arc<Node>, request| async move { node.admin().shrink_topic(request).await };
        self.with_timeout(self.options.timeout.saturating_add(wait)).call(request, shrink).await
    }

    /// If an attempt's answer is lost and the next finds the topic gone, that is a success.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        let delete = |node: Arc<Node>, request| async move { node.admin().delete_topic(request).await };
        match self.call_noting_doubt(DeleteTopicRequest { name: name.to_owned() }, delete).await {
            (Err(error), true) if error.reason() == Some(Reason::UnknownTopic) => Ok(()),
            (outcome, _) => outcome.map(drop),
        }
    }

    /// Returns the partition's start offset afterwards.
    pub async fn trim_partition(&self, request: TrimPartitionRequest) -> Result<u64> {
        let trim = |node: Arc<Node>, request| async move { node.admin().trim_partition(request).await };
        Ok(self.call(request, trim).await?.start_offset)
    }

    pub async fn list_offsets(&self, request: ListOffsetsRequest) -> Result<Vec<PartitionOffset>> {
        let list = |node: Arc<Node>, request| async move { node.records().list_offsets(request).await };
        Ok(self.call(request, list).await?.offsets)
    }

    pub async fn list_groups(&self) -> Result<Vec<GroupSummary>> {
        let list = |node: Arc<Node>, request| async move { node.groups().list_groups(request).await };
        Ok(self.call(ListGroupsRequest {}, list).await?.groups)
    }

    pub async fn describe_group(&self, name: &str) -> Result<DescribeGroupResponse> {
        let describe = |node: Arc<Node>, request| async move { node.groups().describe_group(request).await };
        self.call(DescribeGroupRequest { name: name.to_owned() }, describe).await
    }

    /// Refused while the group has members.
    pub async fn reset_group(&self, request: ResetGroupRequest) -> Result<Vec<PartitionReset>> {
        let reset = |node: Arc<Node>, request| async move { node.groups().reset_group(request).await };
        Ok(self.call(request, reset).await?.partitions)
    }

    /// Refused while the group has members. If an attempt's answer is lost and the next finds the group gone, that is a
    /// success.
    pub async fn delete_group(&self, name: &str) -> Result<()> {
        let delete = |node: Arc<Node>, request| async move { node.groups().delete_group(request).await };
        match self.call_noting_doubt(DeleteGroupRequest { name: name.to_owned() }, delete).await {
            (Err(error), true) if error.reason() == Some(Reason::UnknownGroup) => Ok(()),
            (outcome, _) => outcome.map(drop),
        }
    }

    /// The transactional ids whose transaction is open or ending, or with `all`, every one.
    pub async fn list_transactions(&self, all: bool) -> Result<Vec<TransactionSummary>> {
        let list = |node: Arc<Node>, request| async move { node.transactions().list_transactions(request).await };
        Ok(self.call(ListTransactionsRequest { all }, list).await?.transactions)
    }

    pub async fn describe_transaction(&self, transactional_id: &str) -> Result<DescribeTransactionResponse> {
        let describe =
            |node: Arc<Node>, request| async move { node.transactions().describe_transaction(request).await };
        self.call(DescribeTransactionRequest { transactional_id: transactional_id.to_owned() }, describe).await
    }

    /// Aborts an open transaction that was listed or described, as its time-out would, and never a later one of its id. If an
    /// attempt's answer is lost and the next finds the transaction aborted, that is a success.
    pub async fn abort_transaction(&self, transaction: &TransactionSummary) -> Result<()> {
        let TransactionSummary { transactional_id, producer_id, serial, .. } = transaction;
        let abort = |node: Arc<Node>, request| async move { node.transactions().abort_transaction(request).await };
        let request = AbortTransactionRequest {
            transactional_id: transactional_id.clone(),
            producer_id: Some(*producer_id),
            serial: Some(serial.unwrap_or(0)),
        };
        match self.call_noting_doubt(request, abort).await {
            (Err(error), true) if error.reason() == Some(Reason::TransactionState) => {
                let state = self.describe_transaction(transactional_id).await?.transaction.unwrap_or_default().state();
                if matches!(state, TransactionState::Aborting | TransactionState::Aborted) {
                    Ok(())
                } else {
                    Err(error)
                }
            }
            (outcome, _) => outcome.map(drop),
        }
    }

    pub(crate) async fn call<R: Clone, T, F>(&self, request: R, call: impl Fn(Arc<Node>, R) -> F) -> Result<T>
    where
        F: Future<Output = Answer<T>>,
    {
        self.call_noting_doubt(request, call).await.0
    }

    /// Also says whether an attempt that failed may have taken effect.
    pub(crate) async fn call_noting_doubt<R: Clone, T, F>(
        &self,
        request: R,
        call: impl Fn(Arc<Node>, R) -> F,
    ) -> (Result<T>, bool)
    where
        F: Future<Output = Answer<T>>,
    {
        let doubt = AtomicBool::new(false);
        let attempt = || async {
            let node = self.cluster.reach().await?;
            let answer = call(Arc::clone(&node), request.clone());
            let outcome = self.cluster.attempt(&node, self.options.timeout, answer).await;
            doubt.fetch_or(outcome.as_ref().is_err_and(Error::leaves_doubt), Relaxed);
            outcome
        };
        (self.retry(attempt).await, doubt.into_inner())
    }
}

fn present(topic: Option<Topic>) -> Result<Topic> {
    topic.ok_or_else(|| Error::refused(Reason::Unspecified, "the node's answer lacks the topic"))
}

/// Settings are compared by name alone, because the cluster rewrites values such as `7d`.
fn fulfils(topic: &Topic, request: &CreateTopicRequest) -> bool {
    let placed = Some(request.assignment.len()).filter(|count| *count > 0);
    let partitions = request.partitions.map(|count| count as usize).or(placed);
    let overridden = topic.settings.iter().filter(|setting| setting.overridden).map(|setting| &setting.name);
    partitions.is_none_or(|count| count == topic.partitions.len())
        && request.replication_factor.is_none_or(|factor| factor == topic.replication_factor)
        && topic.description == request.description
        && overridden.eq(request.settings.keys())
}
