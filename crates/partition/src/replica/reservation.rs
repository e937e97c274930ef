//! Refusing writes to a partition that is at its reservation and may not be trimmed, because it is compacted or because
//! its topic was given an age and no size.
//!
//! A partition's size depends on how far each replica has compacted, so the state machine cannot know it. The leader
//! turns the room that it has left into a bound on the bytes ever stored, and puts that in the entry. Then batches that
//! are in flight together cannot all take the same room.

use bytes::Bytes;
use flotilla_base::Result;

use super::Replica;
use crate::{Prepared, command::Command, state::full};

impl Replica {
    pub(super) fn hold_to_reservation(&self, batch: Prepared) -> Result<Prepared> {
        let Some(full_at_bytes) = batch.full_at_bytes else { return Ok(batch) };
        let Ok(Some(Command::Append(mut append))) = Command::from_bytes(&batch.command) else { return Ok(batch) };
        self.lead()?;
        let view = self.applied();
        let room = full_at_bytes.saturating_sub(self.extent(&view)?.size_bytes);
        // Only an idempotent batch can be a retry, which the log has to be asked about.
        if room == 0 && append.producer_sequence.is_none() {
            return Err(full());
        }
        (append.full_at_total_bytes, append.is_inquiry) = (Some(view.total_bytes.saturating_add(room)), room == 0);
        let payload = if append.is_inquiry { Bytes::new() } else { batch.payload };
        Ok(Prepared { command: Command::Append(append).into_bytes(), payload, ..batch })
    }
}
