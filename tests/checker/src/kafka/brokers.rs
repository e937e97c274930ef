//! Kafka requests to the brokers, one at a time.
//!
//! It gives up on a request sooner than a stock client, so the request may arrive after its retry.

use std::{collections::BTreeMap, iter, net::SocketAddr, time::Duration};

use bytes::{Buf, BufMut, Bytes};
use flotilla_host::{
    self as host,
    net::{self, TcpStream},
};
use flotilla_record::Batch;
use kafka_protocol::{
    ResponseError,
    messages::{
        MetadataRequest, RequestHeader, ResponseHeader, TopicName, metadata_request::MetadataRequestTopic,
        metadata_response::MetadataResponseTopic,
    },
    protocol::{Decodable, Encodable, HeaderVersion, Request},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(16);

pub struct Brokers {
    /// From node 1.
    addresses: Vec<SocketAddr>,
    connections: BTreeMap<u32, TcpStream>,
    /// It doubles with each request that times out, and shrinks with each that is answered.
    pub timeout: Duration,
}

/// A request that is stuck on its way, in a connection that its client has given up.
pub struct Held {
    socket: TcpStream,
    frame: Vec<u8>,
}

impl Brokers {
    pub fn new(addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, connections: BTreeMap::new(), timeout: SHORTEST_TIMEOUT }
    }

    /// `None` if no answer comes. The request may still take effect.
    pub async fn call<R: Request>(&mut self, node: u32, request: &R, version: i16) -> Option<R::Response> {
        let (patience, began) = (self.timeout, host::now());
        let calling = async {
            let mut socket = self.take_connection(node).await?;
            exchange(&mut socket, &frame(request, version)).await.map(|answer| (socket, answer))
        };
        let Ok(outcome) = timeout(patience, calling).await else {
            self.timeout = LONGEST_TIMEOUT.min(2 * patience);
            return None;
        };
        let (socket, mut answer) = outcome?;
        self.timeout = (patience * 9 / 10).max(2 * began.elapsed()).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
        self.connections.insert(node, socket);
        ResponseHeader::decode(&mut answer, R::Response::header_version(version)).unwrap();
        Some(R::Response::decode(&mut answer, version).unwrap())
    }

    /// Like a call that times out, but the request arrives only when it is released. `None` if the node is out of reach.
    pub async fn hold<R: Request>(&mut self, node: u32, request: &R, version: i16) -> Option<Held> {
        let socket = timeout(self.timeout, self.take_connection(node)).await.ok()??;
        Some(Held { socket, frame: frame(request, version) })
    }

    /// Asks one node after another, until `read` accepts an answer.
    pub async fn ask_any<R: Request, T>(
        &mut self,
        request: &R,
        version: i16,
        read: impl Fn(R::Response) -> Option<T>,
    ) -> T {
        loop {
            let node = host::random_range(1..=self.addresses.len() as u32);
            if let Some(found) = self.call(node, request, version).await.and_then(&read) {
                return found;
            }
            back_off().await;
        }
    }

    pub async fn describe_topic(&mut self, name: TopicName) -> MetadataResponseTopic {
        let topics = vec![MetadataRequestTopic::default().with_name(Some(name))];
        let request = MetadataRequest::default().with_topics(Some(topics));
        self.ask_any(&request, 12, |mut answer| answer.topics.pop().filter(|topic| topic.error_code == 0)).await
    }

    async fn take_connection(&mut self, node: u32) -> Option<TcpStream> {
        match self.connections.remove(&node) {
            Some(socket) => Some(socket),
            None => net::connect(&self.addresses[node as usize - 1].to_string().parse().unwrap()).await.ok(),
        }
    }
}

impl Held {
    /// Lets the request arrive, and gives the node time to act on it. Nobody is waiting for the answer.
    pub async fn release(mut self) {
        let _ = timeout(SHORTEST_TIMEOUT, exchange(&mut self.socket, &self.frame)).await;
    }
}

pub fn leader_of(topic: &MetadataResponseTopic, partition: u32) -> Option<u32> {
    topic.partitions.iter().find(|it| it.partition_index == partition as i32)?.leader_id.0.try_into().ok()
}

/// Whether a code means success. One that a stock client would give up on fails the run.
#[track_caller]
pub fn is_success(code: i16) -> bool {
    let error = ResponseError::try_from_code(code);
    assert!(error.is_none_or(|error| error.is_retriable()), "a Kafka client is told {error:?}");
    error.is_none()
}

pub async fn back_off() {
    sleep(Duration::from_millis(host::random_range(50..400))).await;
}

/// The batches that a fetch has brought, each with its first offset.
pub fn batches_in(mut records: Bytes) -> impl Iterator<Item = (u64, Batch)> {
    iter::from_fn(move || {
        let mut header = Some(records.clone()).filter(|rest| !rest.is_empty())?;
        let (first, length) = (header.get_u64(), header.get_u32() as usize);
        Some((first, Batch::parse(records.split_to(records.len() - header.len() + length)).unwrap()))
    })
}

async fn exchange(socket: &mut TcpStream, frame: &[u8]) -> Option<Bytes> {
    socket.write_all(frame).await.ok()?;
    let mut answer = vec![0; socket.read_u32().await.ok()? as usize];
    socket.read_exact(&mut answer).await.ok()?;
    Some(answer.into())
}

fn frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    let (mut body, mut frame) = (Vec::new(), Vec::new());
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    header.encode(&mut body, R::header_version(version)).unwrap();
    request.encode(&mut body, version).unwrap();
    frame.put_u32(body.len() as u32);
    [frame, body].concat()
}
