//! The stock generated clients, with shorthands for the calls that most tests make.

use std::net::SocketAddr;

use bytes::Bytes;
use flotilla_base::limits::MAX_REQUEST_BYTES;
use flotilla_proto::v1::{
    AlterTopicRequest, ConsumeRequest, DescribeClusterRequest, DescribeClusterResponse, DescribeTopicRequest,
    ERROR_TRAILER, Error, FetchRequest, FetchResponse, ListOffsetsRequest, Location, Partition, ProduceRequest, Record,
    StoredRecord, Topic, TrimPartitionRequest, admin_client::AdminClient, groups_client::GroupsClient,
    records_client::RecordsClient, trim_partition_request::Before,
};
use prost::Message;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use super::{PATIENCE, promptly};

/// A connection to one node. It connects on first use, and retries no call.
#[derive(Clone)]
pub struct Grpc(pub Channel);

impl Grpc {
    pub fn to(address: SocketAddr) -> Self {
        Self(Endpoint::from_shared(format!("http://{address}")).unwrap().timeout(PATIENCE).connect_lazy())
    }

    pub fn channel(&self) -> Channel {
        self.0.clone()
    }

    pub fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.channel())
    }

    pub fn groups(&self) -> GroupsClient<Channel> {
        GroupsClient::new(self.channel())
    }

    pub fn records(&self) -> RecordsClient<Channel> {
        RecordsClient::new(self.channel()).max_decoding_message_size(MAX_REQUEST_BYTES)
    }

    pub async fn is_serving(&self) -> bool {
        let answer = HealthClient::new(self.channel()).check(HealthCheckRequest::default()).await;
        answer.is_ok_and(|answer| answer.get_ref().status() == ServingStatus::Serving)
    }

    pub async fn cluster(&self) -> Result<DescribeClusterResponse, Status> {
        Ok(self.admin().describe_cluster(DescribeClusterRequest {}).await?.into_inner())
    }

    pub async fn topic(&self, name: &str) -> Result<Topic, Status> {
        let request = DescribeTopicRequest { name: name.into(), with_extents: false };
        Ok(self.admin().describe_topic(request).await?.into_inner().topic.unwrap())
    }

    pub async fn alter(&self, topic: &str, settings: &[(&str, &str)]) {
        let set = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.admin().alter_topic(AlterTopicRequest { name: topic.into(), set, ..Default::default() }).await.unwrap();
    }

    pub async fn partition(&self, topic: &str, partition: u32) -> Result<Partition, Status> {
        Ok(self.topic(topic).await?.partitions.swap_remove(partition as usize))
    }

    /// The start and end offsets of partition 0.
    pub async fn offsets(&self, topic: &str) -> Result<(u64, u64), Status> {
        let request = ListOffsetsRequest { topic: topic.into(), partitions: vec![0], ..Default::default() };
        let found = self.records().list_offsets(request).await?.into_inner().offsets[0];
        Ok((found.start_offset, found.end_offset))
    }

    /// Trims partition 0, and returns its new start offset.
    pub async fn trim(&self, topic: &str, before: Before) -> Result<u64, Status> {
        let request = TrimPartitionRequest { topic: topic.into(), partition: 0, before: Some(before) };
        Ok(self.admin().trim_partition(request).await?.into_inner().start_offset)
    }

    pub async fn produce(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<Vec<Location>, Status> {
        let request = ProduceRequest { topic: topic.into(), records: Vec::from_iter(records), ..Default::default() };
        Ok(self.records().produce(request).await?.into_inner().locations)
    }

    /// Produces one value, and returns its offset.
    pub async fn append(&self, topic: &str, value: impl Into<Bytes>) -> Result<u64, Status> {
        Ok(self.produce(topic, [record(value)]).await?[0].offset)
    }

    pub async fn fetch(&self, topic: &str, partition: u32, offset: u64) -> Result<FetchResponse, Status> {
        let request = FetchRequest { topic: topic.into(), partition, offset, ..Default::default() };
        Ok(self.records().fetch(request).await?.into_inner())
    }

    /// Every record that a partition holds.
    pub async fn read(&self, topic: &str, partition: u32) -> Result<Vec<StoredRecord>, Status> {
        let request =
            ConsumeRequest { topic: topic.into(), partitions: vec![partition], until_end: true, ..Default::default() };
        let mut stream = self.records().consume(request).await?.into_inner();
        let mut records = Vec::new();
        while let Some(message) = promptly("records", stream.message()).await? {
            records.extend(message.records);
        }
        Ok(records)
    }

    /// Every value that partition 0 holds, as text.
    pub async fn read_values(&self, topic: &str) -> Vec<String> {
        values(&self.read(topic, 0).await.unwrap())
    }
}

pub fn record(value: impl Into<Bytes>) -> Record {
    Record { value: Some(value.into()), ..Default::default() }
}

pub fn keyed(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Record {
    Record { key: Some(key.into()), ..record(value) }
}

/// The records' values, as text.
pub fn values(records: &[StoredRecord]) -> Vec<String> {
    records.iter().map(|record| String::from_utf8_lossy(record.value()).into_owned()).collect()
}

/// What a failed call's trailer says.
#[track_caller]
pub fn details(status: &Status) -> Error {
    let trailer = status.metadata().get_bin(ERROR_TRAILER).unwrap_or_else(|| panic!("no trailer in {status:?}"));
    Error::decode(trailer.to_bytes().unwrap()).unwrap()
}
