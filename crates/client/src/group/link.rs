//! One `Subscribe` stream.

use std::sync::Arc;

use flotilla_host as host;
use flotilla_proto::v1::{
    Ack, Reason, Start, SubscribeRequest, SubscribeResponse, subscribe_request::Request, subscribe_response::Event,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::Membership;
use crate::{Client, Error, Result, cluster::Cluster, node::Node};

pub struct Link {
    /// Tells this stream's records from those of earlier ones.
    pub id: u64,
    pub membership: Arc<Membership>,
    cluster: Arc<Cluster>,
    node: Arc<Node>,
    /// Its own, because the records that a slow application has not taken would use up a shared one's window.
    _connection: Node,
    /// `None` once it is leaving.
    requests: Option<mpsc::UnboundedSender<SubscribeRequest>>,
    responses: Streaming<SubscribeResponse>,
    until_end: bool,
}

impl Link {
    /// Subscribes through any node, and returns with the first assignment.
    pub async fn open(client: &Client, start: &Start) -> Result<(Self, Vec<u32>)> {
        let attempt = || async {
            let mut link = Self::call(client, start).await?;
            match link.next().await? {
                Some(Event::Assignment(assignment)) => {
                    Arc::get_mut(&mut link.membership).expect("nothing shares it yet").member = assignment.member;
                    Ok((link, assignment.partitions))
                }
                _ => Err(Error::refused(Reason::Unspecified, "the subscription did not begin with an assignment")),
            }
        };
        client.retry(attempt).await
    }

    async fn call(client: &Client, start: &Start) -> Result<Self> {
        let (cluster, node) = (Arc::clone(&client.cluster), client.cluster.reach().await?);
        let connection = cluster.dial(&node.address)?;
        let (mut groups, (requests, outgoing)) = (connection.groups(), mpsc::unbounded_channel());
        let start = Start { attempt: Some(cluster.next_attempt()), ..start.clone() };
        let _ = requests.send(SubscribeRequest { request: Some(Request::Start(start.clone())) });
        let call = groups.subscribe(UnboundedReceiverStream::new(outgoing));
        let responses = cluster.attempt(&node, client.options.timeout, call).await?;
        let membership = Arc::new(Membership::new(&start, &requests));
        let (id, requests, until_end) = (host::random(), Some(requests), start.until_end);
        Ok(Self { id, membership, cluster, node, _connection: connection, requests, responses, until_end })
    }

    /// Returns whether it is on its way.
    pub fn send(&self, ack: Ack) -> bool {
        let request = SubscribeRequest { request: Some(Request::Ack(ack)) };
        self.requests.as_ref().is_some_and(|requests| requests.send(request).is_ok())
    }

    pub fn hang_up(&mut self) {
        self.requests = None;
    }

    /// `None` at an end that was asked for. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let error = loop {
            match self.responses.message().await {
                Ok(Some(SubscribeResponse { event: Some(event) })) => return Ok(Some(event)),
                // A kind of event that a later release has added.
                Ok(Some(_)) => {}
                Ok(None) if self.until_end || self.requests.is_none() => return Ok(None),
                Ok(None) => break Error::connection(&self.node.address, "the subscription was cut short"),
                Err(status) => break Error::from_status(&self.node.address, &status),
            }
        };
        self.cluster.blame(&self.node, &error);
        Err(error)
    }
}

/// Dropping the sender would end the stream in good order, and a record that crashes its worker would never count as
/// failed. An empty request makes the node end the subscription with an error instead.
impl Drop for Link {
    fn drop(&mut self) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(SubscribeRequest { request: None });
        }
    }
}
