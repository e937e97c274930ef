//! What a coordinator is asked to do with one transactional id. These are entries of its log.

use std::collections::BTreeSet;

use flotilla_base::{GroupName, LogId};
use flotilla_partition::{Outcome, TransactionKey};
use serde::{Deserialize, Serialize};

/// What a producer shows to prove that a transactional id is still its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProducerEpoch {
    pub id: i64,
    pub epoch: i16,
}

/// Something that a transaction has written to, and that needs its marker.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Participant {
    Partition(LogId),
    Group(GroupName),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    /// Gives the id to a producer, and aborts what is open. With `expected`, only if that producer still has the id.
    Init { timeout_ms: u32, expected: Option<ProducerEpoch> },
    /// Adds participants. The first one opens the transaction.
    Add { by: ProducerEpoch, participants: BTreeSet<Participant>, connection: Option<u64> },
    /// Only asks whether they have been added.
    Verify { by: ProducerEpoch, participants: BTreeSet<Participant> },
    /// With no proof, ending the transaction also gives the producer its next epoch, as in version 2 of Kafka's protocol.
    End { by: ProducerEpoch, outcome: Outcome, proof: Option<Proof> },
    /// Aborts this transaction if it is still open, and fences its producer. It is refused if that one has committed.
    Abort(TransactionKey),
    /// Every marker of this transaction is acknowledged.
    Finish(TransactionKey),
    /// A forced recovery has lost this transaction's decision, and one of its partitions shows that it committed.
    Salvage(TransactionKey),
}

/// Shows which transaction an old client means to end, since its epoch is the same for many.
///
/// A client sends the request, hears nothing, and sends it again on a new connection. It then opens its next transaction,
/// and only now does the first request arrive. That connection cannot have opened the new transaction, because its requests
/// are served in order, and it was made before the new transaction was opened. So either of these is proof enough.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Proof {
    pub connection: u64,
    /// The transaction that the coordinator knew to be open before it accepted that connection.
    pub known_before: Option<TransactionKey>,
}
