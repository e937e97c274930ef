//! Decides when a group's records count as read by the process at the other end of a pipe.
//!
//! That a line has left the pipe proves little: `head -n 3` reads thousands of bytes and uses three lines of them. A
//! reader has used what it read only when it comes back for more. So each write keeps its last line back until the pipe
//! is empty, and the lines of the write are *taken* once the reader has come back for that one too.
//!
//! The last pipeful of taken lines stays unacknowledged for a while longer, since the reader may be busy with the last
//! of them, or may have passed them on. If it closes the pipe meanwhile, the group delivers them all again.

use std::{
    collections::{HashMap, VecDeque},
    future,
    time::Duration,
};

use anyhow::{Result, ensure};
use flotilla_client::{ConsumedRecord, GroupOptions, Receipt, SubscriptionType};
use tokio::time::{Instant, sleep_until};

use super::{
    pipe::{Pipe, stdout_is_closed},
    source::Source,
};
use crate::ui::{exit::ClosedPipe, output::write_failure};

/// What a pipe holds on Linux.
const PIPEFUL_BYTES: usize = 64 << 10;
/// How long the last pipeful is held. It is less than the 5 seconds that a member has to give a partition up.
const HOLD: Duration = Duration::from_secs(3);
/// How long it is held when the command is about to end, and so the user is waiting.
pub const FINAL_HOLD: Duration = Duration::from_millis(250);

/// Up to half of the records in flight are held, so this is twice the cluster's default.
const DEFAULT_IN_FLIGHT: u32 = 2000;
const DEFAULT_SHARED_IN_FLIGHT: u32 = 16;
/// A shared record's time runs while the reader works through those before it, so each of them adds this much.
const DEFAULT_TIME_PER_RECORD: Duration = Duration::from_secs(30);

/// Recognizes a record that is delivered twice. The timestamp tells it from a new one after a forced recovery.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RecordId(u32, u64, i64);

impl RecordId {
    pub fn of(consumed: &ConsumedRecord) -> Self {
        Self(consumed.partition, consumed.offset, consumed.record.timestamp_ms)
    }
}

/// The line of a group's record.
pub struct Line {
    pub id: RecordId,
    pub receipt: Receipt,
    pub bytes: usize,
}

struct Taken {
    id: RecordId,
    bytes: usize,
    held_until: Instant,
}

pub struct Handover {
    pipe: Pipe,
    /// A work queue's lines go out one by one, so that it is known which of them a reader failed on.
    is_shared: bool,
    hold: Duration,
    /// Holding more would leave the group no room to deliver the records that the reader comes back for.
    max_held: usize,
    /// The lines that are taken and not acknowledged, oldest first.
    held: VecDeque<Taken>,
    held_bytes: usize,
    receipts: HashMap<RecordId, Receipt>,
}

impl Handover {
    /// Also changes `options` to leave room and time for the lines that are held.
    pub fn new(pipe: Pipe, options: &mut GroupOptions) -> Self {
        let is_shared = options.kind == SubscriptionType::Shared;
        let default_in_flight = if is_shared { DEFAULT_SHARED_IN_FLIGHT } else { DEFAULT_IN_FLIGHT };
        let in_flight = options.max_in_flight.unwrap_or(default_in_flight).max(2);
        options.max_in_flight = Some(in_flight);
        // With `until_end`, the subscription ends only once the last records are acknowledged.
        let mut hold = if options.until_end { FINAL_HOLD } else { HOLD };
        if is_shared {
            hold = hold.min(*options.ack_timeout.get_or_insert(DEFAULT_TIME_PER_RECORD * in_flight) / 2);
        }
        let max_held = in_flight as usize / 2;
        Self { pipe, is_shared, hold, max_held, held: VecDeque::new(), held_bytes: 0, receipts: HashMap::new() }
    }

    /// Returns once the reader has taken all of `text`, which consists of `lines`.
    pub async fn write(&mut self, mut text: &[u8], mut lines: &[Line], source: &mut Source) -> Result<()> {
        let max_bytes = if self.is_shared { 0 } else { PIPEFUL_BYTES };
        while !lines.is_empty() {
            self.acknowledge_due(source)?;
            let (mut last, mut leading_bytes) = (0, 0);
            while last + 1 < lines.len() && leading_bytes + lines[last].bytes <= max_bytes {
                leading_bytes += lines[last].bytes;
                last += 1;
            }
            let end = leading_bytes + lines[last].bytes;
            let parts = [text[..leading_bytes].to_vec(), text[leading_bytes..end].to_vec()];
            self.pipe.feed(parts).await.map_err(write_failure)?;
            let held_until = Instant::now() + self.hold;
            for &Line { id, receipt, bytes } in &lines[..=last] {
                self.held.push_back(Taken { id, bytes, held_until });
                self.receipts.insert(id, receipt);
            }
            self.held_bytes += end;
            (text, lines) = (&text[end..], &lines[last + 1..]);
        }
        Ok(())
    }

    /// Returns whether the reader has this record already. A lost connection makes the group deliver held lines again.
    pub fn renew(&mut self, id: RecordId, receipt: Receipt) -> bool {
        self.receipts.get_mut(&id).map(|held| *held = receipt).is_some()
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Resolves when the oldest line has been held for long enough.
    pub async fn due(&self) {
        match self.held.front() {
            Some(oldest) => sleep_until(oldest.held_until).await,
            None => future::pending().await,
        }
    }

    /// Acknowledges the lines that have been held for long enough, and those before the last pipeful.
    pub fn acknowledge_due(&mut self, source: &mut Source) -> Result<()> {
        ensure!(!stdout_is_closed(), ClosedPipe);
        let (now, mut due) = (Instant::now(), Vec::new());
        while let Some(&Taken { id, bytes, held_until }) = self.held.front()
            && (held_until <= now || self.held.len() > self.max_held || self.held_bytes - bytes >= PIPEFUL_BYTES)
        {
            self.held.pop_front();
            self.held_bytes -= bytes;
            due.extend(self.receipts.remove(&id));
        }
        source.acknowledge(due);
        Ok(())
    }

    /// Gives up the line that the reader took last, since it has not come back for the next.
    pub fn forget_last(&mut self) -> Option<Receipt> {
        let Taken { id, bytes, .. } = self.held.pop_back()?;
        self.held_bytes -= bytes;
        self.receipts.remove(&id)
    }

    /// Ends the handover to a reader that stayed to the end.
    pub fn finish(self, source: &mut Source) {
        source.acknowledge(self.held.iter().filter_map(|taken| self.receipts.get(&taken.id).copied()));
    }

    /// Ends the handover to a reader that closed early. In a work queue its last record has failed once, so that a
    /// record that kills every reader reaches the dead-letter topic.
    pub fn abandon(mut self, source: &mut Source) -> Result<()> {
        match self.forget_last() {
            Some(receipt) if self.is_shared => Ok(source.reject(receipt)?),
            _ => Ok(()),
        }
    }
}
