//! Requests to the brokers, one at a time.

use std::{collections::BTreeMap, time::Duration};

use bytes::{BufMut, Bytes};
use flotilla_host::net::{self, TcpStream};
use kafka_protocol::{
    ResponseError,
    messages::{
        MetadataRequest, RequestHeader, ResponseHeader, metadata_request::MetadataRequestTopic,
        metadata_response::MetadataResponseTopic,
    },
    protocol::{Decodable, Encodable, HeaderVersion, Request},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use super::topic;
use crate::{
    cluster::MAX_NODES,
    node::CLIENT_PORT,
    world::{self, Machine, roll, roll_ms},
};

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(16);

pub struct Brokers {
    connections: BTreeMap<Machine, TcpStream>,
    /// It doubles with each request that times out, and shrinks with each that is answered.
    pub timeout: Duration,
}

impl Default for Brokers {
    fn default() -> Self {
        Self { connections: BTreeMap::new(), timeout: SHORTEST_TIMEOUT }
    }
}

impl Brokers {
    /// `None` if no answer comes. The request may still take effect.
    pub async fn call<R: Request>(&mut self, node: Machine, request: &R, version: i16) -> Option<R::Response> {
        let (connection, began) = (self.connections.remove(&node), world::now());
        let exchange = async {
            let mut socket = match connection {
                Some(socket) => socket,
                None => net::connect(&world::address(node, CLIENT_PORT).to_string().parse().unwrap()).await.ok()?,
            };
            socket.write_all(&frame(request, version)).await.ok()?;
            let mut answer = vec![0; socket.read_u32().await.ok()? as usize];
            socket.read_exact(&mut answer).await.ok()?;
            Some((socket, Bytes::from(answer)))
        };
        let Ok(outcome) = timeout(self.timeout, exchange).await else {
            self.timeout = LONGEST_TIMEOUT.min(2 * self.timeout);
            return None;
        };
        let (socket, mut answer) = outcome?;
        self.timeout = (self.timeout * 9 / 10).max(2 * (world::now() - began)).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
        self.connections.insert(node, socket);
        ResponseHeader::decode(&mut answer, R::Response::header_version(version)).unwrap();
        Some(R::Response::decode(&mut answer, version).unwrap())
    }

    /// Asks one node after another, until `read` accepts an answer.
    pub async fn ask_any<R: Request, T>(
        &mut self,
        request: &R,
        version: i16,
        read: impl Fn(R::Response) -> Option<T>,
    ) -> T {
        loop {
            if let Some(found) = self.call(roll(1..=MAX_NODES), request, version).await.and_then(&read) {
                return found;
            }
            back_off().await;
        }
    }

    pub async fn describe_topic(&mut self) -> MetadataResponseTopic {
        let request = MetadataRequest::default()
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic()))]));
        self.ask_any(&request, 12, |mut answer| answer.topics.pop().filter(|topic| topic.error_code == 0)).await
    }
}

pub fn leader_of(topic: &MetadataResponseTopic, partition: u32) -> Option<Machine> {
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
    sleep(roll_ms(50..400)).await;
}

fn frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    let (mut body, mut frame) = (Vec::new(), Vec::new());
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    header.encode(&mut body, R::header_version(version)).unwrap();
    request.encode(&mut body, version).unwrap();
    frame.put_u32(body.len() as u32);
    [frame, body].concat()
}
