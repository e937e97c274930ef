//! A leader's view of what its log keeps for processors.

use flotilla_base::{LogId, Result};
use flotilla_metadata::processor::ProcessorId;

use super::{Replica, state::Command};
use crate::{
    codec,
    processing::{Flows, Mark, Order},
};

impl Replica {
    pub fn flows<T>(&self, read: impl FnOnce(&Flows) -> T) -> Result<T> {
        self.lead().map(|_| self.group.read(|state, _| read(&state.flows)))
    }

    pub async fn order(&self, order: &Order) -> Result<()> {
        self.commit(Command::Flow(codec::encode(order))).await.map(drop)
    }

    /// The answer takes in every write that was acknowledged before the call.
    pub async fn mark(&self, processor: ProcessorId, source: LogId) -> Result<Option<Mark>> {
        let lead = self.confirmed_lead().await?;
        let (mark, entries) = self.group.read(|state, entries| (state.flows.mark(processor, source), entries));
        // Its asker will count on the output, which an entry that is only committed does not allow. Waiting would not
        // do: the last entry may be one of Raft's own, which is acknowledged only along with a later proposal.
        if lead.index.0 + 1 < entries {
            self.order(&Order::Forget(Default::default())).await?;
        }
        Ok(mark)
    }
}
