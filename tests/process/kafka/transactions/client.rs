//! Taking a request to the node that serves it, as a stock client does.

use std::collections::{BTreeMap, btree_map::Entry};

use kafka_protocol::{
    ResponseError::{self, *},
    messages::*,
    protocol::Request,
};
use tokio::net::TcpStream;

use super::Place;
use crate::{
    harness::{Cluster, eventually},
    kafka::{requests::metadata, wire::Kafka},
};

/// Stands for a connection that was refused, or closed with no answer.
pub const HUNG_UP: ResponseError = NetworkException;
/// The codes on which a client asks again.
pub const PASSING: [ResponseError; 8] = [
    HUNG_UP,
    LeaderNotAvailable,
    NotLeaderOrFollower,
    NotEnoughReplicas,
    NotCoordinator,
    CoordinatorNotAvailable,
    CoordinatorLoadInProgress,
    ConcurrentTransactions,
];

pub type Answer<T = ()> = Result<T, ResponseError>;

#[derive(Clone, Copy)]
pub enum To<'a> {
    Leader(Place),
    /// Of a transactional id.
    Coordinator(&'a str),
    Group(&'a str),
}

/// It keeps one connection to each node. A clone makes its own.
pub struct Client {
    bootstrap: Vec<String>,
    connections: BTreeMap<String, Kafka>,
}

impl Clone for Client {
    fn clone(&self) -> Self {
        Self::at(&self.bootstrap.join(","))
    }
}

impl Client {
    pub fn of(cluster: &Cluster) -> Self {
        Self::at(&cluster.bootstrap())
    }

    pub fn at(bootstrap: &str) -> Self {
        Self { bootstrap: bootstrap.split(',').map(Into::into).collect(), connections: BTreeMap::new() }
    }

    /// Asks until the answer is final.
    pub async fn ask<R: Request<Response: Coded>>(
        &mut self,
        to: To<'_>,
        request: &R,
        version: i16,
    ) -> Answer<R::Response> {
        let attempt = async || match self.ask_once(to, request, version).await {
            Err(error) if PASSING.contains(&error) => Err(error),
            answer => Ok(answer),
        };
        eventually(&format!("API {} gives a final answer", R::KEY), attempt).await
    }

    pub async fn ask_once<R: Request<Response: Coded>>(
        &mut self,
        to: To<'_>,
        request: &R,
        version: i16,
    ) -> Answer<R::Response> {
        let (_, address) = self.locate(to).await?;
        self.call(&address, request, version).await
    }

    pub async fn node_for(&mut self, to: To<'_>) -> u32 {
        eventually("some node serves it", async || self.locate(to).await).await.0
    }

    /// A node's id and address.
    async fn locate(&mut self, to: To<'_>) -> Answer<(u32, String)> {
        let (key, key_type) = match to {
            To::Leader(place) => return self.locate_leader(place).await,
            To::Group(group) => (group, 0),
            To::Coordinator(id) => (id, 1),
        };
        let request = FindCoordinatorRequest::default().with_key(key.to_owned().into()).with_key_type(key_type);
        let found = self.call_any(&request, 3).await?;
        Ok((found.node_id.0 as u32, format!("{}:{}", found.host, found.port)))
    }

    async fn locate_leader(&mut self, (topic, number): Place) -> Answer<(u32, String)> {
        let known = self.call_any(&metadata(topic), 12).await?;
        let partition = known.topics[0].partitions.iter().find(|partition| partition.partition_index == number);
        let leader = partition.ok_or(UnknownTopicOrPartition)?.leader_id;
        let found = known.brokers.iter().find(|broker| broker.node_id == leader).ok_or(LeaderNotAvailable)?;
        Ok((leader.0 as u32, format!("{}:{}", found.host, found.port)))
    }

    async fn call_any<R: Request<Response: Coded>>(&mut self, request: &R, version: i16) -> Answer<R::Response> {
        for address in self.bootstrap.clone() {
            match self.call(&address, request, version).await {
                Err(HUNG_UP) => {}
                answer => return answer,
            }
        }
        Err(HUNG_UP)
    }

    async fn call<R: Request<Response: Coded>>(
        &mut self,
        address: &str,
        request: &R,
        version: i16,
    ) -> Answer<R::Response> {
        let kafka = match self.connections.entry(address.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Kafka { socket: TcpStream::connect(address).await.or(Err(HUNG_UP))? }),
        };
        let Some(response) = kafka.try_call(request, version).await else {
            self.connections.remove(address);
            return Err(HUNG_UP);
        };
        response.checked()
    }
}

/// A response about one thing, which has one error code that matters.
pub trait Coded: Sized {
    fn code(&self) -> i16;

    fn checked(self) -> Answer<Self> {
        ResponseError::try_from_code(self.code()).map_or(Ok(self), Err)
    }
}

macro_rules! codes {
    ($($response:ty => |$it:ident| $code:expr;)*) => {$(
        impl Coded for $response {
            fn code(&self) -> i16 {
                let $it = self;
                $code
            }
        }
    )*};
}

codes! {
    MetadataResponse => |it| it.topics[0].error_code;
    FindCoordinatorResponse => |it| it.error_code;
    InitProducerIdResponse => |it| it.error_code;
    AddPartitionsToTxnResponse => |it| it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code;
    AddOffsetsToTxnResponse => |it| it.error_code;
    TxnOffsetCommitResponse => |it| it.topics[0].partitions[0].error_code;
    EndTxnResponse => |it| it.error_code;
    ProduceResponse => |it| it.responses[0].partition_responses[0].error_code;
    FetchResponse => |it| it.responses[0].partitions[0].error_code;
    ListOffsetsResponse => |it| it.topics[0].partitions[0].error_code;
    DeleteRecordsResponse => |it| it.topics[0].partitions[0].error_code;
    OffsetCommitResponse => |it| it.topics[0].partitions[0].error_code;
    OffsetFetchResponse => |it| it.topics.first().map_or(it.error_code, |topic| topic.partitions[0].error_code);
    ListTransactionsResponse => |it| it.error_code;
    DescribeTransactionsResponse => |it| it.transaction_states[0].error_code;
    DescribeProducersResponse => |it| it.topics[0].partitions[0].error_code;
    WriteTxnMarkersResponse => |it| it.markers[0].topics[0].partitions[0].error_code;
}
