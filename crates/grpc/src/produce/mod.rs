//! The three ways to write: one request, a stream of requests, and a stream of encoded batches.

mod round;
mod routed;

use flotilla_base::{ErrorKind, Result};
use flotilla_broker::Session;
use flotilla_partition::PendingAppend;
use flotilla_proto::v1::{self, produce_batch_response};
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use tonic::Status;

use self::round::Round;
use crate::{
    detached::detached,
    request_memory::{Received, Requests, Share},
    status::{self, Answers, IntoStatus},
};

/// A round takes no more requests once it has this much.
const ROUND_BYTES: usize = 4 << 20;
const ROUND_REQUESTS: usize = 4096;
/// The batches of one stream that may await their answers. The node's write budget bounds their bytes.
const MAX_OPEN_BATCHES: usize = 4096;

pub async fn once(session: &Session, request: Received<v1::ProduceRequest>) -> Result<v1::ProduceResponse> {
    let mut round = Round::default();
    round.add(session, request).await?;
    round.store(session).await.remove(0)
}

/// The requests that arrive while one round is being stored make up the next. That keeps them in order with no sequence
/// numbers, and gives a client that sends one record at a time the speed of batches.
pub fn stream(session: Session, requests: Requests<v1::ProduceRequest>) -> Answers<v1::ProduceResponse> {
    let rounds = stream::unfold(Some((session, requests)), |state| async {
        let (session, mut requests) = state?;
        let (mut round, mut refusal) = (Round::default(), None);
        let mut next = Some(requests.next().await?);
        while let Some(request) = next.take() {
            refusal = add(&mut round, &session, request).await.err();
            if refusal.is_none() && round.bytes() < ROUND_BYTES && round.requests() < ROUND_REQUESTS {
                next = requests.next().now_or_never().flatten();
            }
        }
        let stored = round.store(&session).await.into_iter().map(|answer| answer.map_err(IntoStatus::into_status));
        let answers: Vec<_> = stored.chain(refusal.map(Err)).collect();
        let goes_on = answers.iter().all(Result::is_ok);
        Some((stream::iter(answers), goes_on.then_some((session, requests))))
    });
    detached(rounds, 1).flatten().boxed()
}

async fn add(
    round: &mut Round,
    session: &Session,
    request: Result<Received<v1::ProduceRequest>, Status>,
) -> Result<(), Status> {
    round.add(session, request?).await.map_err(IntoStatus::into_status)
}

/// Batches are queued one after another, and then all wait for their acknowledgements together.
pub fn batches(session: Session, requests: Requests<v1::ProduceBatchRequest>) -> Answers<v1::ProduceBatchResponse> {
    let queued = requests.and_then(move |Received { message: request, share }| {
        let session = session.clone();
        async move {
            let id = request.id;
            let (pending, forwarded) =
                queue(&session, request, share).await.unwrap_or_else(|it| (future::err(it).boxed(), false));
            Ok(pending.map(move |result| {
                let result = Some(match result {
                    Ok(appended) => produce_batch_response::Result::BaseOffset(appended.base_offset.0),
                    Err(error) => produce_batch_response::Result::Error(status::detail(error)),
                });
                Ok(v1::ProduceBatchResponse { id, result, forwarded })
            }))
        }
    });
    detached(queued, MAX_OPEN_BATCHES).try_buffer_unordered(MAX_OPEN_BATCHES).boxed()
}

async fn queue(session: &Session, request: v1::ProduceBatchRequest, share: Share) -> Result<(PendingAppend, bool)> {
    let topic_id = request.topic_id.map(|id| id.parse()).transpose()?;
    let (topic, number) = (session.identified_topic(&request.topic, topic_id).await?, request.partition);
    topic.check_writable()?;
    let gone =
        || ErrorKind::PartitionClosed.with(format!("partition {number} of topic {} has been removed", topic.name));
    let partition = session.partition_as_of(&topic, number, request.shape_version).await?.ok_or_else(gone)?;
    Ok((session.append_holding(&partition, request.batch, share).await?, session.forwards(&partition)))
}
