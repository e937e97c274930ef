//! A Kafka client that sends just what it is told to, and retries nothing.

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::{
    messages::{
        ProduceRequest, RequestHeader, ResponseHeader, fetch_response::PartitionData,
        list_offsets_response::ListOffsetsPartitionResponse, metadata_response::MetadataResponseTopic,
    },
    protocol::{Decodable, Encodable, HeaderVersion, Request},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

use super::requests;
use crate::harness::{Cluster, promptly};

/// The last version of Produce and of Fetch that names topics.
pub const BY_NAME: i16 = 12;

pub struct Kafka<S = TcpStream> {
    pub socket: S,
}

/// A frame whose correlation id is its API key.
pub fn frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    let mut body = Vec::new();
    request.encode(&mut body, version).unwrap();
    frame_of::<R>(&body, version)
}

pub fn frame_of<R: Request>(body: &[u8], version: i16) -> Vec<u8> {
    let (header, mut head) = (RequestHeader::default().with_correlation_id(R::KEY.into()), Vec::new());
    let header = header.with_request_api_key(R::KEY).with_request_api_version(version);
    header.encode(&mut head, R::header_version(version)).unwrap();
    let mut frame = Vec::new();
    frame.put_u32((head.len() + body.len()) as u32);
    [&frame, &head, body].concat()
}

fn response_in<R: Request>(mut frame: Bytes, version: i16) -> R::Response {
    let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
    assert_eq!(header.correlation_id, i32::from(R::KEY), "the answers are out of order");
    let response = R::Response::decode(&mut frame, version).unwrap();
    assert_eq!(frame.remaining(), 0, "bytes follow the answer to API {} version {version}", R::KEY);
    response
}

impl Kafka {
    pub async fn to(cluster: &Cluster, node: u32) -> Self {
        Self { socket: TcpStream::connect(cluster.address(node)).await.unwrap() }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Kafka<S> {
    pub async fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.send(request, version).await;
        self.receive::<R>(version).await
    }

    /// `None` if the node has closed the connection, or does so now.
    pub async fn try_call<R: Request>(&mut self, request: &R, version: i16) -> Option<R::Response> {
        promptly("room to send", self.socket.write_all(&frame(request, version))).await.ok()?;
        Some(response_in::<R>(self.receive_frame().await?, version))
    }

    pub async fn send<R: Request>(&mut self, request: &R, version: i16) {
        self.send_bytes(&frame(request, version)).await;
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        promptly("room to send", self.socket.write_all(bytes)).await.unwrap();
    }

    /// The next answer must be to a request of this kind, and hold nothing else.
    pub async fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        response_in::<R>(self.receive_frame().await.expect("the node closed the connection"), version)
    }

    /// `None` if the node closes the connection.
    pub async fn receive_frame(&mut self) -> Option<Bytes> {
        let reading = async {
            let mut frame = vec![0; self.socket.read_u32().await.ok()? as usize];
            self.socket.read_exact(&mut frame).await.ok()?;
            Some(frame.into())
        };
        promptly("an answer", reading).await
    }
}

/// Shorthands for partition 0.
impl<S: AsyncRead + AsyncWrite + Unpin> Kafka<S> {
    /// The batch's offset, or the error code.
    pub async fn produce(&mut self, topic: &str, batch: Bytes) -> Result<i64, i16> {
        self.send(&requests::produce(topic, batch), BY_NAME).await;
        self.acknowledgement().await
    }

    pub async fn acknowledgement(&mut self) -> Result<i64, i16> {
        let response = self.receive::<ProduceRequest>(BY_NAME).await;
        let answer = &response.responses[0].partition_responses[0];
        if answer.error_code == 0 { Ok(answer.base_offset) } else { Err(answer.error_code) }
    }

    pub async fn fetch(&mut self, topic: &str, offset: i64) -> PartitionData {
        self.call(&requests::fetch(topic, offset), BY_NAME).await.responses.remove(0).partitions.remove(0)
    }

    pub async fn list_offset(&mut self, topic: &str, timestamp: i64) -> ListOffsetsPartitionResponse {
        self.call(&requests::list_offsets(topic, timestamp), 10).await.topics.remove(0).partitions.remove(0)
    }

    pub async fn topic(&mut self, topic: &str) -> MetadataResponseTopic {
        self.call(&requests::metadata(topic), 13).await.topics.remove(0)
    }

    /// The ids in the broker list.
    pub async fn brokers(&mut self) -> Vec<i32> {
        let response = self.call(&requests::metadata("events"), 13).await;
        response.brokers.iter().map(|broker| broker.node_id.0).collect()
    }
}
