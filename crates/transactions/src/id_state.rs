//! The rules for one transactional id: which producer has it, and how far its transaction has got.
//!
//! ```text
//!          Add           End, Abort or Init            Finish
//!   idle ───────▶ open ──────────────────────▶ decided ───────▶ idle
//! ```

use std::collections::BTreeSet;

use flotilla_base::{
    Error, ErrorKind, LogId, Result, TransactionFault,
    limits::{MAX_TRANSACTION_GROUPS, MAX_TRANSACTION_PARTICIPANTS},
};
use flotilla_partition::{History, Marker, Outcome, TransactionKey};
use serde::{Deserialize, Serialize};

use crate::{
    Participant, ProducerEpoch,
    request::{Proof, Request},
    room::Load,
};

/// The producer that would get a higher epoch gets a new producer id instead. A marker may have the one above this.
const LAST_EPOCH: i16 = i16::MAX - 1;
/// One loss of nodes may be recovered from in several steps, between which a new producer can come.
const MAX_PASTS: usize = 4;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IdState {
    pub holder: ProducerEpoch,
    /// What the holder had before, while it may not have heard of the change. It can ask to be told.
    previous: Option<ProducerEpoch>,
    pub timeout_ms: u32,
    /// From its opening until its markers are acknowledged.
    pub current: Option<Transaction>,
    /// The latest decision, until the next transaction opens.
    last_decision: Option<Decision>,
    /// A transaction that is open counts as aborted here.
    pub history: History,
    /// What was known when the latest forced recoveries fenced producers that had made transactions, oldest first.
    pub before_recoveries: Vec<Past>,
    /// When it was last used.
    pub changed_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Transaction {
    pub key: TransactionKey,
    pub participants: BTreeSet<Participant>,
    pub started_ms: i64,
    /// The Kafka connection that opened it, under the old protocol.
    opened_by: Option<u64>,
    /// Present once it is decided.
    pub marker: Option<Marker>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Decision {
    of: ProducerEpoch,
    outcome: Outcome,
    /// The coordinator made it, and not the producer.
    is_forced: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Past {
    producer: i64,
    history: History,
    /// The serial of the recovery.
    pub recovery: u64,
    /// What became of the transaction that was under way.
    pub interrupted: Option<Outcome>,
}

/// The answer to a request.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub holder: ProducerEpoch,
    pub open: Option<TransactionKey>,
}

/// What a request's entry has beside the request, since applying it may neither read a clock nor draw a number.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Context {
    pub coordinator: LogId,
    pub time_ms: i64,
    /// A producer id that nobody has, in case one is needed.
    pub spare_id: i64,
}

impl IdState {
    pub fn new(timeout_ms: u32, context: Context) -> Self {
        Self {
            holder: ProducerEpoch { id: context.spare_id, epoch: 0 },
            previous: None,
            timeout_ms,
            current: None,
            last_decision: None,
            history: History::default(),
            before_recoveries: Vec::new(),
            changed_ms: context.time_ms,
        }
    }

    /// After an error, nothing has changed. `check_room` is asked before the id's load grows.
    pub fn apply(&mut self, request: Request, context: Context, check_room: impl Fn(Load) -> Result<()>) -> Result<()> {
        match request {
            Request::Init { timeout_ms, expected } => self.init(timeout_ms, expected, context)?,
            Request::Add { by, participants, connection } => {
                self.add(by, participants, connection, context, check_room)?;
            }
            Request::Verify { by, participants } => self.verify(by, &participants)?,
            Request::End { by, outcome, proof } => self.end(by, outcome, proof, context)?,
            Request::Abort(key) if self.open().is_some_and(|open| open.key == key) => {
                self.decide(Outcome::Abort, true, Some(context));
            }
            Request::Abort(key) if self.history.has_committed(key.serial) => return Err(committed()),
            Request::Abort(_) => {}
            Request::Finish(key) => drop(self.current.take_if(|it| it.key == key && it.marker.is_some())),
            Request::Salvage(key) => {
                if let Some(past) = self.before_recoveries.iter_mut().find(|past| past.producer == key.producer) {
                    past.interrupted = Some(Outcome::Commit);
                }
            }
        }
        self.changed_ms = self.changed_ms.max(context.time_ms);
        Ok(())
    }

    fn init(&mut self, timeout_ms: u32, expected: Option<ProducerEpoch>, context: Context) -> Result<()> {
        match expected {
            Some(_) if expected == self.previous => {}
            Some(expected) if expected != self.holder => return Err(self.fenced(expected)),
            _ => self.decide(Outcome::Abort, true, Some(context)),
        }
        (self.previous, self.last_decision, self.timeout_ms) = (expected, None, timeout_ms);
        Ok(())
    }

    fn add(
        &mut self,
        by: ProducerEpoch,
        participants: BTreeSet<Participant>,
        opened_by: Option<u64>,
        Context { coordinator, time_ms, .. }: Context,
        check_room: impl Fn(Load) -> Result<()>,
    ) -> Result<()> {
        self.check_holder(by)?;
        let (is_new, present) = match &self.current {
            Some(Transaction { marker: Some(_), .. }) => return Err(still_ending()),
            Some(open) => (false, &open.participants),
            None => (true, &BTreeSet::new()),
        };
        let added = participants.difference(present).count();
        check_size(present.union(&participants))?;
        check_room([0, is_new.into(), added])?;
        if is_new {
            self.history.note(self.history.serial() + 1, Outcome::Abort);
            (self.previous, self.last_decision) = (None, None);
        }
        let (producer, epoch, serial) = (by.id, by.epoch.into(), self.history.serial());
        let key = TransactionKey { coordinator: coordinator.0, producer, epoch, serial };
        let new = Transaction { key, participants: BTreeSet::new(), started_ms: time_ms, opened_by, marker: None };
        self.current.get_or_insert(new).participants.extend(participants);
        Ok(())
    }

    pub fn verify(&self, by: ProducerEpoch, participants: &BTreeSet<Participant>) -> Result<()> {
        self.check_holder(by)?;
        match self.open().is_some_and(|open| participants.is_subset(&open.participants)) {
            true => Ok(()),
            false => Err(TransactionFault::NotEnlisted.with("the partition or group is in no open transaction")),
        }
    }

    fn end(&mut self, by: ProducerEpoch, outcome: Outcome, proof: Option<Proof>, context: Context) -> Result<()> {
        let raises_epoch = proof.is_none();
        // With a new epoch for each transaction, a producer may abort one in which nothing is known to have been written.
        let aborts_nothing = raises_epoch && outcome == Outcome::Abort && by == self.holder;
        if let Some(decision) = self.last_decision.filter(|decision| decision.of == by && !aborts_nothing) {
            return decision.repeat(outcome);
        }
        self.check_holder(by)?;
        match (self.open(), proof) {
            (None, _) if !aborts_nothing => return Err(TransactionFault::InvalidState.with("no transaction is open")),
            (Some(open), Some(it)) if open.opened_by != Some(it.connection) && it.known_before != Some(open.key) => {
                let doubt = "the request to end a transaction came on a connection that is older than the open one";
                return Err(TransactionFault::PossiblyLate.with(doubt));
            }
            _ => self.decide(outcome, false, raises_epoch.then_some(context)),
        }
        Ok(())
    }

    /// Decides the open transaction, if there is one. Given a context, it also moves the id on to its next epoch.
    fn decide(&mut self, outcome: Outcome, is_forced: bool, raising: Option<Context>) {
        let holder = self.holder;
        self.last_decision = Some(Decision { of: holder, outcome, is_forced });
        if let Some(open) = self.current.as_mut().filter(|it| it.marker.is_none()) {
            let epoch = holder.epoch + i16::from(raising.is_some());
            open.marker = Some(Marker { transaction: open.key, outcome, epoch });
            self.history.note(open.key.serial, outcome);
        }
        if let Some(context) = raising {
            self.previous = Some(holder);
            self.holder = match holder.epoch {
                LAST_EPOCH.. => ProducerEpoch { id: context.spare_id, epoch: 0 },
                epoch => ProducerEpoch { epoch: epoch + 1, ..holder },
            };
        }
    }

    /// After a forced recovery, any log may lack its latest entries. So the id gets a new producer id, since epochs that
    /// were lost would be given out again. An open transaction is dropped undecided, since it may have been committed in an
    /// entry that is gone. Its participants then ask what became of it: see `transactions/abandoned.rs`.
    pub fn recover(&mut self, recovery: u64) {
        let interrupted = self.current.as_ref().map(|it| it.marker.map_or(Outcome::Abort, |marker| marker.outcome));
        if self.before_recoveries.last().map_or(0, |past| past.history.serial()) != self.history.serial() {
            self.before_recoveries.drain(..self.before_recoveries.len().saturating_sub(MAX_PASTS - 1));
            self.before_recoveries.push(Past {
                producer: self.holder.id,
                history: self.history,
                recovery,
                interrupted,
            });
        }
        self.current.take_if(|it| it.marker.is_none());
        let mixed = (self.holder.id as u64 ^ recovery).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.holder = ProducerEpoch { id: (mixed >> 1) as i64, epoch: 0 };
        (self.previous, self.last_decision) = (None, None);
    }

    /// Whether the id has given out this producer id, as far as it remembers.
    pub fn has_had(&self, producer: i64) -> bool {
        let current = self.current.as_ref().map(|it| it.key.producer);
        self.holder.id == producer || current == Some(producer) || self.past_of(producer).is_some()
    }

    /// Whether the transaction is known to have committed before a forced recovery.
    pub fn had_committed(&self, key: TransactionKey) -> bool {
        self.past_of(key.producer).is_some_and(|past| past.history.has_committed(key.serial))
    }

    fn past_of(&self, producer: i64) -> Option<&Past> {
        self.before_recoveries.iter().find(|past| past.producer == producer)
    }

    pub fn open(&self) -> Option<&Transaction> {
        self.current.as_ref().filter(|it| it.marker.is_none())
    }

    pub fn standing(&self) -> Standing {
        Standing { holder: self.holder, open: self.open().map(|open| open.key) }
    }

    pub fn load(&self) -> Load {
        [1, self.current.is_some().into(), self.current.as_ref().map_or(0, |it| it.participants.len())]
    }

    fn check_holder(&self, by: ProducerEpoch) -> Result<()> {
        match by {
            _ if by == self.holder => Ok(()),
            _ if self.has_had(by.id) || self.previous.is_some_and(|it| it.id == by.id) => Err(self.fenced(by)),
            _ => Err(TransactionFault::UnknownProducer.with(format!("it does not belong to producer {}", by.id))),
        }
    }

    fn fenced(&self, by: ProducerEpoch) -> Error {
        match self.last_decision {
            Some(Decision { of, is_forced: true, .. }) if of == by => aborted(),
            _ if self.past_of(by.id).is_some() => {
                TransactionFault::Fenced.with("a forced recovery has fenced its producer, which must be started again")
            }
            _ => TransactionFault::Fenced.with(format!("epoch {} of its producer has been replaced", by.epoch)),
        }
    }
}

impl Decision {
    /// The answer to a producer that asks to end what has been decided.
    fn repeat(self, wanted: Outcome) -> Result<()> {
        match self.outcome {
            decided if decided == wanted => Ok(()),
            Outcome::Abort if self.is_forced => Err(aborted()),
            Outcome::Abort => Err(TransactionFault::InvalidState.with("its transaction has been aborted")),
            Outcome::Commit => Err(committed()),
        }
    }
}

/// Unlike a full coordinator, this never passes, so it is no `Limit`, on which some calls are repeated.
pub fn check_size<'a>(participants: impl Iterator<Item = &'a Participant> + Clone) -> Result<()> {
    let groups = participants.clone().filter(|it| matches!(it, Participant::Group(_))).count();
    if participants.count() <= MAX_TRANSACTION_PARTICIPANTS && groups <= MAX_TRANSACTION_GROUPS {
        return Ok(());
    }
    Err(ErrorKind::InvalidRequest.with(format!(
        "a transaction may have {MAX_TRANSACTION_PARTICIPANTS} partitions and groups, of which {MAX_TRANSACTION_GROUPS} \
         may be groups"
    )))
}

pub fn still_ending() -> Error {
    TransactionFault::StillEnding.with("its last transaction is still being ended")
}

fn committed() -> Error {
    TransactionFault::InvalidState.with("its transaction has been committed")
}

fn aborted() -> Error {
    TransactionFault::Fenced.with("its transaction has been aborted, by its time-out, an operator or a forced shrink")
}
