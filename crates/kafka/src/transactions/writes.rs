//! Finding the transaction that the batches of a Produce request belong to.

use flotilla_base::{Error, ErrorKind, TransactionFault};
use flotilla_partition::{Enlistment, Sequences};
use flotilla_record::Batch;
use flotilla_transactions::{Joining, Protocol};
use kafka_protocol::{ResponseError, messages::produce_request::PartitionProduceData};

use super::transactor;
use crate::{
    call::Call,
    refusal::Refusal,
    targets::{ByTopic, Target, narrow},
};

/// From here on a client knows `TRANSACTION_ABORTABLE`.
const ABORTABLE_VERSION: i16 = 11;
/// From here on a batch adds its own partition.
const ADDING_VERSION: i16 = 12;

/// Asks the coordinator once for all of the request's partitions. `None` if it has no batch that could be stored.
pub async fn enlist(
    call: &Call,
    name: &str,
    topics: &mut ByTopic<Target<PartitionProduceData>>,
) -> Result<Option<Enlistment>, Refusal> {
    let session = call.session();
    session.permit().use_transaction(&session.transactional_id(name)?)?;
    // Leaders and rights can change while the coordinator is asked, and no batch may be stored where it was not enlisted.
    narrow(topics, |it| session.permit().produce(&it.topic().name).map(drop));
    narrow(topics, |it| if session.forwards(it) { Err(ResponseError::NotLeaderOrFollower) } else { Ok(()) });
    // A batch that is not one of a transaction is refused when its turn comes.
    let storable = |target: &Target<PartitionProduceData>| {
        let batch = Batch::parse(target.request.records.clone()?).ok().filter(Batch::is_transactional)?;
        Some((target.partition.clone().ok()?, batch.producer()?))
    };
    let (partitions, producers): (Vec<_>, Vec<_>) = topics.iter().flat_map(|it| &it.1).filter_map(storable).unzip();
    let Some(producer) = producers.first() else { return Ok(None) };
    let (joining, sequences) = match call.version() {
        ADDING_VERSION.. => (Joining::Add(Protocol::OwnEpoch), Sequences::FromZero),
        _ => (Joining::Verify, Sequences::Continued),
    };
    let by = transactor(session, name, producer.id, producer.epoch)?;
    let enlisted = session.forwarding().enlist_partitions(&by, &partitions, joining).await;
    Ok(Some(Enlistment { transaction: enlisted.map_err(|error| refusal(call, error))?, sequences }))
}

fn refusal(call: &Call, error: Error) -> Refusal {
    let code = match error.kind {
        // Every client retries on this, and none takes it to be about the partition's leader.
        kind if kind.is_retriable() && kind != ErrorKind::DiskFull => ResponseError::NotEnoughReplicas,
        // With this, unlike `PRODUCER_FENCED`, a producer whose transaction has timed out can abort it and go on.
        ErrorKind::Transaction(TransactionFault::Fenced) => ResponseError::InvalidProducerEpoch,
        ErrorKind::Transaction(TransactionFault::NotEnlisted) if call.version() < ABORTABLE_VERSION => {
            ResponseError::InvalidTxnState
        }
        _ => return error.into(),
    };
    Refusal::new(code, error.message)
}
