//! The accumulator in one transaction after another.

use std::sync::Arc;

use flotilla_proto::v1::TransactionalProducer;

use super::*;

impl Rig {
    fn begin(&mut self, epoch: u32) {
        let producer = TransactionalProducer { transactional_id: "till".into(), producer_id: 7, epoch };
        self.accumulator.begin(&Arc::new(producer));
    }
}

#[test]
fn each_transaction_starts_at_sequence_0_and_overlaps_its_batches_from_the_first() {
    let mut rig = Rig::new(1, ProducerOptions { batch_bytes: 1, ..ProducerOptions::default() });
    for epoch in [3, 4] {
        rig.begin(epoch as u32);
        rig.send_sealed(2);
        let attempts = rig.step::<2>();
        assert_eq!(attempts.each_ref().map(numbers), [(epoch, 0, 1), (epoch, 1, 1)]);
        for attempt in attempts {
            assert!(attempt.payload.is_transactional());
            assert_eq!(attempt.transaction.as_ref().map(|it| it.epoch), Some(epoch as u32));
            rig.store(&attempt, 0);
        }
    }
}

#[test]
fn the_halves_of_a_split_batch_stay_in_the_transaction() {
    let mut rig = Rig::new(1, ProducerOptions::default());
    rig.begin(3);
    rig.send_sealed(4);
    let [whole] = rig.step();
    rig.refuse(&whole, Reason::TooLarge);
    let halves = rig.step::<2>();
    assert_eq!(halves.each_ref().map(numbers), [(3, 0, 2), (3, 2, 2)]);
    assert!(halves.iter().all(|half| half.payload.is_transactional()));
}

#[test]
fn a_failure_stops_its_transaction_and_not_the_next() {
    let mut rig = Rig::new(2, ProducerOptions::default());
    rig.begin(0);
    rig.send_keyed(Some(1));
    let [refused] = rig.step();
    rig.refuse(&refused, Reason::Invalid);
    rig.step::<0>();
    assert_eq!(rig.accumulator.offer(Some(0), &sized(1), rig.now).unwrap_err(), refusal(Reason::Invalid));

    rig.begin(1);
    rig.send_keyed(Some(1));
    assert_eq!(numbers(&rig.retry().0), (1, 0, 1));
}

#[test]
fn the_answer_to_a_discarded_batch_does_not_count_in_the_next_transaction() {
    let mut rig = Rig::new(1, ProducerOptions::default());
    rig.begin(0);
    let mut discarded = rig.send(1);
    let [late] = rig.step();
    rig.accumulator.discard(&refusal(Reason::TransactionState), rig.now);
    assert_eq!(discarded[0].try_result(), Some(Err(refusal(Reason::TransactionState))));

    rig.begin(1);
    let mut next = rig.send(1);
    rig.step::<1>();
    rig.store(&late, 5);
    assert_eq!((offsets(&mut next), rig.accumulator.take_failure()), (vec![None], None));
}

#[test]
fn a_partition_that_is_reopened_gets_the_sequence_that_it_turned_away() {
    let mut rig = Rig::new(2, ProducerOptions::default());
    rig.begin(3);
    rig.send_keyed(Some(1));
    let [stored] = rig.step();
    rig.store(&stored, 0);
    rig.send_keyed(Some(1));
    let [turned_away] = rig.step();
    rig.refuse(&turned_away, Reason::PartitionClosed);

    rig.reshape(2, 2, 2);
    assert_eq!(numbers(&rig.retry().0), (3, 1, 1));
}
