//! The accumulator, driven by hand and by a simulated partition.

mod shrinking;
mod transactions;

use std::{collections::VecDeque, time::Duration};

use flotilla_base::limits::REMEMBERED_BATCHES;
use flotilla_host::{self as host, Instant};
use flotilla_record::{Batch, Header, MAX_HEADERS, Record};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use super::{
    Delivery, ProducerOptions,
    accumulator::{Accumulator, Receipt},
    queue::Attempt,
};
use crate::{Error, Reason, Result, routes::Shape};

const LIMIT: usize = 1000;
const SECOND: Duration = Duration::from_secs(1);

/// An accumulator and its clock.
struct Rig {
    accumulator: Accumulator,
    now: Instant,
}

impl Rig {
    fn new(partitions: u32, options: ProducerOptions) -> Self {
        let mut accumulator = Accumulator::new("orders", options, 0);
        accumulator.reshape(Shape { version: 0, partitions, open: partitions }, LIMIT, host::now());
        Self { accumulator, now: host::now() }
    }

    /// One partition that has stored a first record, and that takes a batch for each record from now on.
    fn pipelining() -> Self {
        let mut rig = Self::new(1, ProducerOptions { batch_bytes: 1, ..ProducerOptions::default() });
        rig.send(1);
        let [first] = rig.step();
        rig.store(&first, 0);
        rig
    }

    fn offer(&mut self, record: &Record) -> Result<Option<Delivery>> {
        self.accumulator.offer(None, record, self.now)
    }

    fn send(&mut self, records: usize) -> Vec<Delivery> {
        (0..records).map(|_| self.offer(&sized(100)).unwrap().unwrap()).collect()
    }

    fn send_sealed(&mut self, records: usize) -> Vec<Delivery> {
        let deliveries = self.send(records);
        self.accumulator.hurry(self.now);
        deliveries
    }

    /// Asserts how many attempts are due.
    #[track_caller]
    fn step<const N: usize>(&mut self) -> [Attempt; N] {
        let attempts = self.accumulator.step(self.now);
        assert_eq!(attempts.len(), N);
        attempts.try_into().ok().unwrap()
    }

    fn answer(&mut self, attempt: &Attempt, answer: Result<u64, Reason>) {
        let receipt = answer.map(|base_offset| Receipt { base_offset, forwarded: false });
        self.accumulator.answer(attempt.partition, attempt.id, receipt.map_err(refusal), self.now);
    }

    fn store(&mut self, attempt: &Attempt, offset: u64) {
        self.answer(attempt, Ok(offset));
    }

    fn refuse(&mut self, attempt: &Attempt, reason: Reason) {
        self.answer(attempt, Err(reason));
    }
}

fn refusal(reason: Reason) -> Error {
    Error::refused(reason, "refused")
}

fn sized(bytes: usize) -> Record {
    Record { value: Some(vec![0; bytes].into()), ..Record::default() }
}

/// An attempt's epoch, first sequence and record count.
fn numbers(attempt: &Attempt) -> (i16, i32, u32) {
    let producer = attempt.payload.producer().unwrap();
    (producer.epoch, producer.base_sequence, attempt.payload.record_count())
}

fn offsets(deliveries: &mut [Delivery]) -> Vec<Option<u64>> {
    deliveries.iter_mut().map(|delivery| delivery.try_result().map(|result| result.unwrap().offset)).collect()
}

#[test]
fn an_idle_partition_sends_at_once_and_a_busy_one_grows_its_batch() {
    let mut rig = Rig::new(1, ProducerOptions::default());
    rig.send(1);
    let [first] = rig.step();
    let mut later = rig.send(3);
    rig.step::<0>();
    rig.store(&first, 0);
    let [second] = rig.step();
    assert_eq!([&first, &second].map(numbers), [(0, 0, 1), (0, 1, 3)]);
    rig.store(&second, 50);
    assert_eq!(offsets(&mut later), [Some(50), Some(51), Some(52)]);
    assert_eq!((rig.accumulator.next_due(), rig.accumulator.stats().buffered_bytes), (None, 0));
}

#[test]
fn a_batch_lingers_until_its_time_or_a_flush() {
    let mut rig = Rig::new(1, ProducerOptions { linger: SECOND, ..ProducerOptions::default() });
    rig.send(1);
    rig.step::<0>();
    assert_eq!(rig.accumulator.next_due(), Some(rig.now + SECOND));
    rig.now += SECOND;
    let [first] = rig.step();
    rig.store(&first, 0);
    rig.send_sealed(1);
    rig.step::<1>();
}

#[test]
fn one_batch_is_in_flight_until_the_first_success_and_always_without_idempotence() {
    for (idempotent, window) in [(true, REMEMBERED_BATCHES), (false, 1)] {
        let mut rig = Rig::new(1, ProducerOptions { batch_bytes: 1, idempotent, ..ProducerOptions::default() });
        rig.send(10);
        let [first] = rig.step();
        assert_eq!(first.payload.producer().is_some(), idempotent);
        rig.store(&first, 0);
        assert_eq!(rig.accumulator.step(rig.now).len(), window);
    }
}

#[test]
fn one_batch_is_in_flight_after_a_silence_in_which_the_partition_may_have_forgotten_the_producer() {
    let mut rig = Rig::pipelining();
    rig.now += 3600 * SECOND;
    rig.send_sealed(3);
    let [first] = rig.step();
    rig.store(&first, 1);
    rig.step::<2>();
}

#[test]
fn the_window_is_counted_from_the_oldest_unanswered_batch() {
    let mut rig = Rig::pipelining();
    let mut deliveries = rig.send_sealed(7);
    let [oldest, others @ ..] = rig.step::<5>();
    others.iter().zip(2..).for_each(|(attempt, offset)| rig.store(attempt, offset));
    rig.step::<0>();
    assert_eq!(offsets(&mut deliveries), [None; 7]);
    rig.store(&oldest, 1);
    rig.step::<2>();
    assert_eq!(offsets(&mut deliveries[..5]), [1, 2, 3, 4, 5].map(Some));
}

#[test]
fn a_retry_waits_for_every_answer_and_a_pause_and_keeps_its_numbers() {
    let mut rig = Rig::pipelining();
    rig.send_sealed(2);
    let [first, second] = rig.step();
    rig.refuse(&first, Reason::Unavailable);
    rig.now += SECOND;
    rig.step::<0>();
    rig.refuse(&second, Reason::OutOfSequence);
    let again = rig.step::<2>();
    assert_eq!(again.each_ref().map(numbers), [&first, &second].map(numbers));

    again.iter().for_each(|attempt| rig.refuse(attempt, Reason::Unavailable));
    rig.step::<0>();
    rig.now += SECOND;
    rig.step::<2>();
}

#[test]
fn a_batch_that_fails_for_good_takes_those_behind_it_and_a_new_epoch_begins() {
    let mut rig = Rig::pipelining();
    let mut deliveries = rig.send_sealed(3);
    let [first, second, third] = rig.step();
    rig.refuse(&second, Reason::Invalid);
    rig.store(&first, 1);
    rig.step::<0>();
    rig.refuse(&third, Reason::OutOfSequence);

    assert_eq!(offsets(&mut deliveries[..1]), [Some(1)]);
    assert_eq!(deliveries[1].try_result(), Some(Err(refusal(Reason::Invalid))));
    assert!(matches!(deliveries[2].try_result(), Some(Err(Error::Abandoned { partition: 0, .. }))));
    rig.send_sealed(2);
    assert_eq!(rig.step::<1>().each_ref().map(numbers), [(1, 0, 1)]);
}

#[test]
fn a_failure_that_nobody_has_seen_refuses_the_next_record() {
    let mut rig = Rig::pipelining();
    rig.send(1);
    let [attempt] = rig.step();
    rig.refuse(&attempt, Reason::OutOfSequence);
    rig.step::<0>();
    assert!(matches!(rig.offer(&sized(1)), Err(Error::Abandoned { .. })));
    assert!(rig.offer(&sized(1)).is_ok());
    assert_eq!(rig.accumulator.take_failure(), Some(refusal(Reason::OutOfSequence)));
    assert_eq!(rig.accumulator.take_failure(), None);
}

#[test]
fn the_deadline_names_the_last_cause_and_a_late_answer_is_ignored() {
    let mut rig = Rig::pipelining();
    let mut deliveries = rig.send(1);
    let [attempt] = rig.step();
    rig.refuse(&attempt, Reason::NotEnoughReplicas);
    rig.now += SECOND;
    let [late] = rig.step();
    rig.now += 120 * SECOND;
    rig.step::<0>();
    let expected = Error::timed_out(120 * SECOND, refusal(Reason::NotEnoughReplicas));
    assert_eq!(deliveries[0].try_result(), Some(Err(expected)));

    let mut next = rig.send(1);
    rig.step::<1>();
    rig.store(&late, 1);
    assert_eq!(offsets(&mut next), [None]);
}

#[test]
fn a_batch_above_a_lowered_limit_is_split() {
    let mut rig = Rig::new(1, ProducerOptions::default());
    let mut deliveries = rig.send(5);
    let [whole] = rig.step();
    rig.refuse(&whole, Reason::TooLarge);
    let [first] = rig.step();
    rig.store(&first, 0);
    let [second] = rig.step();
    rig.store(&second, 10);
    assert_eq!([&first, &second].map(numbers), [(0, 0, 2), (0, 2, 3)]);
    assert_eq!(offsets(&mut deliveries), [0, 1, 10, 11, 12].map(Some));
}

#[test]
fn records_are_checked_before_they_join_a_batch() {
    let rig = Rig::new(2, ProducerOptions::default());
    let reason = |partition, record| rig.accumulator.check(partition, &record).err().and_then(|error| error.reason());
    let with_headers = |count| Record { headers: vec![Header::default(); count], ..Record::default() };
    assert_eq!(reason(Some(1), sized(LIMIT)), None);
    assert_eq!(reason(Some(2), sized(1)), Some(Reason::UnknownPartition));
    assert_eq!(reason(None, sized(LIMIT + 1)), Some(Reason::TooLarge));
    assert_eq!(reason(None, with_headers(MAX_HEADERS)), Some(Reason::TooLarge));
    assert_eq!(reason(None, with_headers(MAX_HEADERS + 1)), Some(Reason::Invalid));
}

#[test]
fn a_full_buffer_takes_nothing_and_stops_lingering() {
    let mut rig = Rig::new(1, ProducerOptions { buffer_bytes: 500, linger: SECOND, ..ProducerOptions::default() });
    rig.send(2);
    assert!(rig.offer(&sized(1)).unwrap().is_none());
    let [attempt] = rig.step();
    rig.store(&attempt, 0);
    assert!(rig.offer(&sized(1)).unwrap().is_some());
}

#[test]
fn keyless_records_move_on_a_batch_at_a_time_and_avoid_trouble() {
    let mut rig = Rig::new(3, ProducerOptions::default());
    rig.send(24);
    let attempts = rig.step::<3>();
    assert!(attempts.iter().all(|attempt| attempt.payload.record_count() == 8 && attempt.payload.size() <= LIMIT));
    for attempt in &attempts {
        rig.answer(attempt, if attempt.partition == 1 { Err(Reason::Unavailable) } else { Ok(0) });
    }
    rig.send(16);
    assert_eq!(rig.step().map(|attempt| attempt.partition), [0, 2]);
}

#[test]
fn a_trickle_of_keyless_records_stays_a_moment_with_each_partition() {
    let mut rig = Rig::new(3, ProducerOptions::default());
    let partitions = [0, 1, 2, 0, 1, 2].map(|offset| {
        rig.send(1);
        let [attempt] = rig.step();
        rig.store(&attempt, offset);
        rig.now += Duration::from_millis(5);
        attempt.partition
    });
    assert_eq!(partitions, [0, 0, 0, 1, 1, 1]);
}

#[test]
fn ruin_fails_what_is_queued_and_what_comes_later() {
    let mut rig = Rig::new(1, ProducerOptions::default());
    let mut deliveries = rig.send(1);
    rig.accumulator.ruin(refusal(Reason::UnknownTopic), rig.now);
    assert_eq!(deliveries[0].try_result(), Some(Err(refusal(Reason::UnknownTopic))));
    assert_eq!(rig.offer(&sized(1)).unwrap_err(), refusal(Reason::UnknownTopic));
}

/// The server's rules for one producer, kept as simple as they can be.
#[derive(Default)]
struct Partition {
    records: Vec<Record>,
    /// The first sequence, record count and offset of the latest batches.
    remembered: VecDeque<(i32, u32, u64)>,
}

impl Partition {
    fn append(&mut self, batch: &Batch) -> Result<u64, Reason> {
        // The producer believes in a higher limit, as if this one had just been lowered.
        if batch.size() > 150 && batch.record_count() > 1 {
            return Err(Reason::TooLarge);
        }
        let (sequence, count) = (batch.producer().unwrap().base_sequence, batch.record_count());
        if let Some(&(.., offset)) = self.remembered.iter().find(|known| (known.0, known.1) == (sequence, count)) {
            return Ok(offset);
        }
        if self.remembered.back().is_some_and(|&(last, count, _)| sequence != last + count as i32) {
            return Err(Reason::OutOfSequence);
        }
        let offset = self.records.len() as u64;
        self.records.extend(batch.records(LIMIT).unwrap().map(|item| item.unwrap().1));
        self.remembered.push_back((sequence, count, offset));
        self.remembered.drain(..self.remembered.len().saturating_sub(REMEMBERED_BATCHES));
        Ok(offset)
    }
}

#[derive(Debug, Clone)]
enum Happening {
    Send(usize),
    Arrive(Index),
    LoseRequest(Index),
    LoseAnswer(Index),
}

fn any_happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        2 => (1..12usize).prop_map(Happening::Send),
        5 => any::<Index>().prop_map(Happening::Arrive),
        1 => any::<Index>().prop_map(Happening::LoseRequest),
        1 => any::<Index>().prop_map(Happening::LoseAnswer),
    ]
}

/// A producer, a partition, and between them a network that loses and reorders.
struct World {
    rig: Rig,
    partition: Partition,
    network: Vec<Attempt>,
    sent: Vec<Record>,
    deliveries: Vec<Delivery>,
}

impl World {
    fn new() -> Self {
        let options = ProducerOptions { batch_bytes: 200, delivery_timeout: Duration::MAX, ..Default::default() };
        let rig = Rig::new(1, options);
        Self { rig, partition: Partition::default(), network: Vec::new(), sent: Vec::new(), deliveries: Vec::new() }
    }

    fn play(&mut self, happening: &Happening) {
        match happening {
            Happening::Send(records) => (0..*records).for_each(|_| self.send()),
            _ if self.network.is_empty() => {}
            Happening::Arrive(which) => self.arrive(which.index(self.network.len())),
            Happening::LoseRequest(which) | Happening::LoseAnswer(which) => {
                let attempt = self.network.remove(which.index(self.network.len()));
                if matches!(happening, Happening::LoseAnswer(_)) {
                    let _ = self.partition.append(&attempt.payload);
                }
                self.rig.refuse(&attempt, Reason::OutcomeUnknown);
            }
        }
        self.tick();
    }

    fn send(&mut self) {
        let record = Record { timestamp_ms: self.sent.len() as i64, ..sized(self.sent.len() % 40) };
        self.deliveries.push(self.rig.offer(&record).unwrap().unwrap());
        self.sent.push(record);
    }

    fn arrive(&mut self, which: usize) {
        let attempt = self.network.remove(which);
        self.rig.answer(&attempt, self.partition.append(&attempt.payload));
    }

    fn tick(&mut self) {
        self.rig.now += SECOND / 10;
        self.network.extend(self.rig.accumulator.step(self.rig.now));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_record_is_stored_once_and_in_order_whatever_the_network_does(story in vec(any_happening(), 0..150)) {
        let mut world = World::new();
        story.iter().for_each(|happening| world.play(happening));
        for _ in 0..10_000 {
            if !world.network.is_empty() {
                world.arrive(0);
            }
            world.tick();
            if world.rig.accumulator.next_due().is_none() {
                break;
            }
        }
        prop_assert_eq!(&world.partition.records, &world.sent);
        prop_assert!(offsets(&mut world.deliveries).into_iter().eq((0..world.sent.len() as u64).map(Some)));
        prop_assert_eq!(world.rig.accumulator.stats().buffered_bytes, 0);
    }
}
