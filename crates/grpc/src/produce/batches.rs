//! A stream of batches that the client has encoded.

use bytes::Bytes;
use flotilla_base::{ErrorKind, Result};
use flotilla_broker::Session;
use flotilla_partition::{Enlistment, Partition, Sequences};
use flotilla_proto::v1::{self, produce_batch_response};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{self, join_all},
    stream,
};
use tonic::Status;

use crate::{
    detached::detached,
    request_memory::{Received, Requests, Share},
    status::{self, Answers},
    transactor,
};

/// The batches of one stream that may await their answers. The node's write budget bounds their bytes.
const MAX_OPEN_BATCHES: usize = 4096;
/// The batches of one stream that may await their transaction's coordinator.
const MAX_ENLISTING: usize = 64;

type Request = Result<Received<v1::ProduceBatchRequest>, Status>;

/// A batch that is ready to be queued.
struct Addressed {
    partition: Partition,
    enlistment: Option<Enlistment>,
    batch: Bytes,
    share: Share,
}

/// Batches are queued one after another, and then all wait for their acknowledgements together.
pub fn serve(session: Session, requests: Requests<v1::ProduceBatchRequest>) -> Answers<v1::ProduceBatchResponse> {
    let runs = stream::unfold((session, requests.fuse()), |(session, mut requests)| async {
        // A transaction's first batch for each partition waits for the coordinator. Those that are at hand wait together.
        let mut run = vec![requests.next().await?];
        while run.len() < MAX_ENLISTING
            && run.last().is_some_and(is_transactional)
            && let Some(Some(request)) = requests.next().now_or_never()
        {
            run.push(request);
        }
        let addressing = run.into_iter().map(|request| async {
            let request = request?;
            Ok::<_, Status>((request.message.id, address(&session, request).await))
        });
        let mut queued = Vec::new();
        for addressed in join_all(addressing).await {
            queued.push(match addressed {
                Ok((id, batch)) => Ok(queue(&session, id, batch).await),
                Err(status) => Err(status),
            });
        }
        Some((stream::iter(queued), (session, requests)))
    });
    detached(runs.flatten(), MAX_OPEN_BATCHES).try_buffer_unordered(MAX_OPEN_BATCHES).boxed()
}

fn is_transactional(request: &Request) -> bool {
    request.as_ref().is_ok_and(|request| request.message.producer.is_some())
}

async fn address(session: &Session, request: Received<v1::ProduceBatchRequest>) -> Result<Addressed> {
    let Received { message: request, share } = request;
    let topic_id = request.topic_id.map(|id| id.parse()).transpose()?;
    let (topic, number) = (session.identified_topic(&request.topic, topic_id).await?, request.partition);
    topic.check_writable()?;
    let gone =
        || ErrorKind::PartitionClosed.with(format!("partition {number} of topic {} has been removed", topic.name));
    let partition = session.partition_as_of(&topic, number, request.shape_version).await?.ok_or_else(gone)?;
    let enlistment = match request.producer {
        None => None,
        producer => {
            let by = transactor::parse(session, producer)?;
            Some(transactor::enlist(session, &by, &partition, Sequences::FromZero).await?)
        }
    };
    Ok(Addressed { partition, enlistment, batch: request.batch, share })
}

/// Returns the batch's answer, which is still to be awaited.
async fn queue(
    session: &Session,
    id: u64,
    batch: Result<Addressed>,
) -> impl Future<Output = Result<v1::ProduceBatchResponse, Status>> + use<> {
    let queueing = async {
        let Addressed { partition, enlistment, batch, share } = batch?;
        let pending = session.append_if(&partition, batch, enlistment, share, || Result::<()>::Ok(())).await?;
        Result::<_>::Ok((pending, session.forwards(&partition)))
    };
    let (pending, forwarded) = queueing.await.unwrap_or_else(|error| (future::err(error).boxed(), false));
    pending.map(move |result| {
        let result = Some(match result {
            Ok(appended) => produce_batch_response::Result::BaseOffset(appended.base_offset.0),
            Err(error) => produce_batch_response::Result::Error(status::detail(error)),
        });
        Ok(v1::ProduceBatchResponse { id, result, forwarded })
    })
}
