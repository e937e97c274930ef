//! The task that carries a producer's batches to one node, over one stream.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use flotilla_host::{self as host, Instant};
use flotilla_proto::v1::{ProduceBatchRequest, ProduceBatchResponse, produce_batch_response::Result as Verdict};
use futures::{StreamExt, TryFutureExt};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::sleep_until,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Response;

use super::{Shared, accumulator::Receipt, queue::Attempt};
use crate::{Error, Result, node::Node};

/// For a node that answers pings and not batches.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// After this long without an answer, the other nodes are asked about this one.
const SUSPICION: Duration = Duration::from_secs(1);

/// Every attempt that it accepts gets an answer in the accumulator. It closes at the stream's first failure.
///
/// The channels here need no bound of their own: they carry only what the accumulator has in flight.
pub type Link = UnboundedSender<Attempt>;

pub fn open(shared: Arc<Shared>, node: Arc<Node>, first: Attempt) -> Link {
    let (link, attempts) = mpsc::unbounded_channel();
    let _ = link.send(first);
    host::spawn_detached(Carrier { shared, node, attempts, unanswered: BTreeMap::new(), requests: 0 }.run());
    link
}

struct Carrier {
    shared: Arc<Shared>,
    node: Arc<Node>,
    attempts: UnboundedReceiver<Attempt>,
    /// By request id, and so oldest first.
    unanswered: BTreeMap<u64, Unanswered>,
    requests: u64,
}

struct Unanswered {
    partition: u32,
    attempt: u64,
    sent: Instant,
}

impl Carrier {
    async fn run(mut self) {
        let Err(error) = self.carry().await else { return };
        self.blame(&error);
        self.attempts.close();
        for Unanswered { partition, attempt, .. } in self.unanswered.into_values() {
            self.shared.answer(partition, attempt, Err(error.clone()));
        }
        while let Some(attempt) = self.attempts.recv().await {
            self.shared.answer(attempt.partition, attempt.id, Err(error.clone()));
        }
    }

    async fn carry(&mut self) -> Result<()> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let mut client = self.node.records();
        // Requests must flow before the call resolves: a proxy may hold its headers back until the first answer.
        let call = client.produce_batches(UnboundedReceiverStream::new(outgoing));
        let mut responses = pin!(call.map_ok(Response::into_inner).try_flatten_stream());
        let (cluster, node) = (Arc::clone(&self.shared.router.client.cluster), Arc::clone(&self.node));
        let mut disowned = pin!(cluster.disowned(&node));
        loop {
            let oldest = self.unanswered.first_key_value().map(|(_, oldest)| oldest.sent);
            let is_suspect = oldest.is_some_and(|sent| sent.elapsed() >= SUSPICION);
            let deadline = oldest.map(|sent| sent + if is_suspect { ANSWER_TIMEOUT } else { SUSPICION });
            tokio::select! {
                biased;
                response = responses.next() => match response {
                    Some(Ok(response)) => self.receive(response),
                    Some(Err(status)) => return Err(Error::from_status(&self.node.address, &status)),
                    None => return Err(Error::connection(&self.node.address, "it closed the stream")),
                },
                attempt = self.attempts.recv() => match attempt {
                    // If the stream has gone, its responses are about to say why.
                    Some(attempt) => drop(requests.send(self.request(&attempt))),
                    None => return Ok(()),
                },
                error = &mut disowned, if is_suspect => return Err(error),
                () = sleep_until(deadline.unwrap_or_else(host::now)), if deadline.is_some() => if is_suspect {
                    return Err(Error::silence(&self.node.address, ANSWER_TIMEOUT));
                },
            }
        }
    }

    fn request(
        &mut self,
        &Attempt { partition, id: attempt, shape_version, ref payload, ref transaction }: &Attempt,
    ) -> ProduceBatchRequest {
        self.requests += 1;
        let (topic, batch) = (self.shared.router.topic.clone(), payload.as_bytes().clone());
        self.unanswered.insert(self.requests, Unanswered { partition, attempt, sent: host::now() });
        let topic_id = Some(self.shared.router.topic_id.clone());
        ProduceBatchRequest {
            id: self.requests,
            topic,
            topic_id,
            partition,
            batch,
            shape_version: Some(shape_version),
            producer: transaction.as_deref().cloned(),
        }
    }

    fn receive(&mut self, ProduceBatchResponse { id, result, forwarded }: ProduceBatchResponse) {
        let Some(Unanswered { partition, attempt, .. }) = self.unanswered.remove(&id) else { return };
        let answer = match result {
            Some(Verdict::BaseOffset(base_offset)) => Ok(Receipt { base_offset, forwarded }),
            Some(Verdict::Error(error)) => Err(error.into()),
            None => Err(Error::connection(&self.node.address, "its answer was empty")),
        };
        match &answer {
            Err(error) => self.blame(error),
            Ok(_) if forwarded => self.shared.router.suspect(),
            Ok(_) => {}
        }
        self.shared.answer(partition, attempt, answer);
    }

    fn blame(&self, error: &Error) {
        self.shared.router.client.cluster.blame(&self.node, error);
        self.shared.router.suspect();
    }
}
