use bytes::Bytes;
use flotilla_proto::v1::{FetchRequest, ProduceBatchRequest, Reason, produce_batch_response::Result as Outcome};
use flotilla_record::{BatchBuilder, Compression, HEADER_BYTES, Producer, Record};
use futures::{TryStreamExt, stream};

use super::follower_of_events;
use crate::harness::{Grpc, promptly};

/// A batch of two records, whose values are their sequence numbers.
fn pair(epoch: i16, base_sequence: i32) -> Bytes {
    let mut builder = BatchBuilder::new();
    for sequence in [base_sequence, base_sequence + 1] {
        builder.push(&Record { value: Some(sequence.to_string().into()), ..Default::default() });
    }
    builder.finish(Compression::Gzip, Some(Producer { id: 42, epoch, base_sequence })).into_bytes()
}

/// Sends batches down one stream, and returns the base offset or the refusal of each.
async fn send(grpc: &Grpc, batches: impl IntoIterator<Item = Bytes>) -> Vec<Result<u64, Reason>> {
    let request = |(id, batch)| ProduceBatchRequest { id, topic: "events".into(), batch, ..Default::default() };
    let requests: Vec<_> = (0..).zip(batches).map(request).collect();
    let answers = grpc.records().produce_batches(stream::iter(requests)).await.unwrap().into_inner();
    let mut answers: Vec<_> = promptly("the answers", answers.try_collect()).await.unwrap();
    answers.sort_by_key(|answer| answer.id);
    let outcomes = answers.into_iter().map(|answer| match answer.result.unwrap() {
        Outcome::BaseOffset(offset) => Ok(offset),
        Outcome::Error(error) => Err(error.reason()),
    });
    outcomes.collect()
}

#[tokio::test]
async fn a_batch_is_served_as_it_was_sent_or_as_plain_records() {
    let (_cluster, grpc) = follower_of_events().await;
    send(&grpc, [pair(0, 0), pair(0, 2)]).await;

    let request = FetchRequest { topic: "events".into(), offset: 3, batches: true, ..Default::default() };
    let stored = grpc.records().fetch(request).await.unwrap().into_inner().batches.remove(0);

    assert_eq!((stored.base_offset, &stored.batch[HEADER_BYTES..]), (2, &pair(0, 2)[HEADER_BYTES..]));
    assert_eq!(grpc.read_values("events").await, ["0", "1", "2", "3"]);
}

#[tokio::test]
async fn a_retry_gets_its_first_offset_also_after_a_failover_and_a_restart() {
    let (mut cluster, grpc) = follower_of_events().await;
    let five = [0, 2, 4, 6, 8].map(|sequence| pair(0, sequence));
    let offsets = [0, 2, 4, 6, 8].map(Ok);
    assert_eq!(send(&grpc, five.clone()).await, offsets);
    assert_eq!(send(&grpc, five.clone()).await, offsets);

    cluster.kill(1);
    cluster.wait_settled("events").await;
    assert_eq!(send(&grpc, five.clone()).await, offsets);

    cluster.restart_all().await;
    cluster.wait_settled("events").await;
    assert_eq!(send(&cluster.grpc(3), five).await, offsets);
    assert_eq!(cluster.grpc(3).offsets("events").await.unwrap(), (0, 10));
}

#[tokio::test]
async fn a_gap_in_the_sequence_is_refused_until_it_is_filled() {
    let (_cluster, grpc) = follower_of_events().await;

    let outcomes = send(&grpc, [pair(0, 0), pair(0, 4), pair(0, 2), pair(0, 4)]).await;

    assert_eq!(outcomes, [Ok(0), Err(Reason::OutOfSequence), Ok(2), Ok(4)]);
    assert_eq!(grpc.read_values("events").await, ["0", "1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn a_later_epoch_starts_at_zero_and_fences_the_earlier() {
    let (_cluster, grpc) = follower_of_events().await;

    let outcomes = send(&grpc, [pair(0, 100), pair(1, 102), pair(1, 0), pair(0, 102)]).await;

    assert_eq!(outcomes, [Ok(0), Err(Reason::OutOfSequence), Ok(2), Err(Reason::StaleProducer)]);
}

#[tokio::test]
async fn a_damaged_batch_is_refused_and_the_stream_goes_on() {
    let (_cluster, grpc) = follower_of_events().await;
    let whole = pair(0, 0);
    let mut flipped = whole.to_vec();
    flipped[HEADER_BYTES + 1] ^= 1;

    let outcomes = send(&grpc, [flipped.into(), whole.slice(..whole.len() - 1), Bytes::new(), whole]).await;

    assert_eq!(outcomes, [Err(Reason::Invalid), Err(Reason::Invalid), Err(Reason::Invalid), Ok(0)]);
}
