//! The transactional producer that a request names, and its way into a partition.

use flotilla_base::{ErrorKind, Result, TransactionalId};
use flotilla_broker::{Session, Transactor};
use flotilla_partition::{Enlistment, Partition, Sequences};
use flotilla_proto::v1;
use flotilla_transactions::{Joining, ProducerEpoch, Protocol};

/// There is no call that adds a partition or a group: using one does.
pub const JOINING: Joining = Joining::Add(Protocol::OwnEpoch);

pub fn parse(session: &Session, producer: Option<v1::TransactionalProducer>) -> Result<Transactor> {
    let invalid = |why: &str| ErrorKind::InvalidRequest.with(why);
    let producer = producer.ok_or_else(|| invalid("the request needs the `producer` that InitProducer gave"))?;
    let id = session.transactional_id(&producer.transactional_id)?;
    match (producer.producer_id, i16::try_from(producer.epoch)) {
        (producer_id @ 0.., Ok(epoch)) => Ok(Transactor { id, producer: ProducerEpoch { id: producer_id, epoch } }),
        _ => Err(invalid("a producer id cannot be negative, and an epoch is at most 32767")),
    }
}

pub fn message(session: &Session, id: &TransactionalId, producer: ProducerEpoch) -> v1::TransactionalProducer {
    v1::TransactionalProducer {
        transactional_id: session.name_of_transactional_id(id).to_owned(),
        producer_id: producer.id,
        epoch: producer.epoch as u32,
    }
}

/// Makes a partition part of the producer's transaction, which this opens if need be.
pub async fn enlist(
    session: &Session,
    by: &Transactor,
    partition: &Partition,
    sequences: Sequences,
) -> Result<Enlistment> {
    let enlisting = || session.enlist_partitions(by, std::slice::from_ref(partition), JOINING);
    Ok(Enlistment { transaction: session.persistently(enlisting).await?, sequences })
}
