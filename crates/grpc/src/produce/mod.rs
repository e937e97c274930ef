//! The three ways to write: one request, a stream of requests, and a stream of encoded batches.

mod batches;
mod round;
mod routed;

use flotilla_base::Result;
use flotilla_broker::Session;
use flotilla_proto::v1;
use futures::{FutureExt, StreamExt, stream};
use tonic::Status;

pub use self::batches::serve as batches;
use self::round::Round;
use crate::{
    detached::detached,
    request_memory::{Received, Requests},
    status::{Answers, IntoStatus},
};

/// A round takes no more requests once it has this much.
const ROUND_BYTES: usize = 4 << 20;
const ROUND_REQUESTS: usize = 4096;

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
