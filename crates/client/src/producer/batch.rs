//! A batch in the producer: open to more records at first, then sealed and numbered.

use std::sync::{Arc, LazyLock};

use flotilla_host::Instant;
use flotilla_record::{Batch, BatchBuilder, Compression, HEADER_BYTES, Producer, Record};

use super::delivery::{Completion, Delivery, Outcome};
use crate::Error;

/// Compressing and checksumming are put off until the bytes are needed, which is outside the accumulator's lock.
pub type Payload = Arc<LazyLock<Batch, Box<dyn FnOnce() -> Batch + Send>>>;

/// What a batch's bookkeeping is charged to the buffer, so that tiny batches are bounded too.
const OVERHEAD_BYTES: usize = 256;

pub struct Open {
    pub builder: BatchBuilder,
    pub opened: Instant,
    /// For each record, whether it named its partition.
    named: Vec<bool>,
    completion: Arc<Completion>,
}

impl Open {
    pub fn new(capacity: usize, now: Instant) -> Self {
        Self {
            builder: BatchBuilder::with_capacity(capacity),
            opened: now,
            named: Vec::new(),
            completion: Arc::default(),
        }
    }

    pub fn push(&mut self, record: &Record, is_named: bool) -> Delivery {
        self.named.push(is_named);
        self.builder.push(record);
        Delivery::new(&self.completion, self.builder.record_count() - 1)
    }

    pub fn charge(&self) -> usize {
        self.builder.size() + OVERHEAD_BYTES
    }

    pub fn seal(self, compression: Compression, producer: Option<Producer>, is_transactional: bool) -> Sealed {
        let (records, charge) = (self.builder.record_count(), self.charge());
        let Self { builder, opened, named, completion } = self;
        let encode = move || {
            let batch = builder.finish_smallest(compression, producer);
            match producer {
                Some(producer) if is_transactional => batch.in_transaction(producer),
                _ => batch,
            }
        };
        let payload: Payload = Arc::new(LazyLock::new(Box::new(encode)));
        Sealed { payload, producer, records, charge, opened, named, completion, state: State::Waiting }
    }
}

pub struct Sealed {
    pub payload: Payload,
    pub producer: Option<Producer>,
    pub records: u32,
    /// Its share of the buffer, in bytes.
    pub charge: usize,
    pub opened: Instant,
    named: Vec<bool>,
    pub completion: Arc<Completion>,
    pub state: State,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    /// To be sent, or sent again.
    Waiting,
    /// `leads` if every earlier batch had been acknowledged when it was sent.
    InFlight {
        id: u64,
        leads: bool,
    },
    /// To be split, and sent again.
    Oversized,
    /// Answered for good, and held back until those before it are.
    Stored {
        offset: u64,
    },
    Refused(Error),
}

impl Sealed {
    pub fn last_delivery(&self) -> Delivery {
        Delivery::new(&self.completion, self.records - 1)
    }

    /// Its records, each with whether it named its partition.
    pub fn unpack(&self) -> impl Iterator<Item = (Record, bool)> {
        let records = self.payload.records(self.charge).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let records = records.expect("the producer encoded this batch itself").into_iter();
        records.map(|(index, record)| (record, self.named[index as usize]))
    }

    /// Cuts a batch of several records in two. Sequences count records, so every record keeps its number.
    pub fn split(self, compression: Compression) -> [Self; 2] {
        let at = self.records / 2;
        let mut parts = [(); 2].map(|()| Open::new(HEADER_BYTES, self.opened));
        let moved = (0..)
            .zip(self.unpack())
            .map(|(index, (record, is_named))| parts[usize::from(index >= at)].push(&record, is_named));
        self.completion.resolve(Outcome::Moved(moved.collect()));
        let seal = |part: Open, producer| part.seal(compression, producer, self.payload.is_transactional());
        let [first, second] = parts;
        [seal(first, self.producer), seal(second, self.producer.map(|producer| producer.advanced(at)))]
    }
}
