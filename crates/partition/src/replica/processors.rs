//! A leader's view of the checkpoints that its log keeps for processors.

use flotilla_base::{LogId, Result};
use flotilla_metadata::processor::ProcessorId;
use flotilla_replication::codec;

use super::Replica;
use crate::{
    checkpoints::{Checkpoints, Order, OutputSequence},
    command::Command,
};

impl Replica {
    pub fn checkpoints<T>(&self, read: impl FnOnce(&Checkpoints) -> T) -> Result<T> {
        self.lead().map(|_| self.raft.read(|state, _| read(&state.checkpoints)))
    }

    pub async fn order(&self, order: &Order) -> Result<()> {
        self.commit(Command::Checkpoint(codec::encode(order))).await.map(drop)
    }

    /// The answer takes in every write that was acknowledged before the call.
    pub async fn sequence(&self, processor: ProcessorId, source: LogId) -> Result<Option<OutputSequence>> {
        let lead = self.confirmed_lead().await?;
        let (sequence, entries) =
            self.raft.read(|state, entries| (state.checkpoints.sequence(processor, source), entries));
        // Its asker will count on the output, which an entry that is only committed does not allow. Waiting would not
        // do: the last entry may be one of Raft's own, which is acknowledged only along with a later proposal.
        if lead.index.0 + 1 < entries {
            self.order(&Order::Forget(Default::default())).await?;
        }
        Ok(sequence)
    }
}
