//! The accumulator while its topic shrinks.

use flotilla_record::partition_for_key;

use super::*;

impl Rig {
    pub(super) fn reshape(&mut self, version: u64, partitions: u32, open: u32) {
        self.accumulator.reshape(Shape { version, partitions, open }, LIMIT, self.now);
    }

    /// Sends a record whose key belongs to partition 1 of 2.
    pub(super) fn send_keyed(&mut self, partition: Option<u32>) -> Delivery {
        let key = (0..=u8::MAX).find(|key| partition_for_key(&[*key], 2) == 1).map(|key| vec![key].into());
        self.accumulator.offer(partition, &Record { key, ..sized(1) }, self.now).unwrap().unwrap()
    }

    /// The partition, shape version and record count of the one attempt that is due after a pause.
    pub(super) fn retry(&mut self) -> (Attempt, (u32, u64, u32)) {
        self.now += SECOND;
        let [attempt] = self.step();
        let outline = (attempt.partition, attempt.shape_version, attempt.payload.record_count());
        (attempt, outline)
    }
}

#[test]
fn a_batch_in_doubt_is_settled_with_its_retired_log_before_anything_moves() {
    let mut rig = Rig::new(2, ProducerOptions::default());
    let mut deliveries = vec![rig.send_keyed(None)];
    let [doubtful] = rig.step();
    rig.refuse(&doubtful, Reason::OutcomeUnknown);
    deliveries.push(rig.send_keyed(None));
    rig.reshape(2, 1, 1);
    deliveries.push(rig.send_keyed(None));

    let (retry, outline) = rig.retry();
    assert_eq!(outline, (1, 0, 1));
    rig.store(&retry, 40);
    let [late] = rig.step();
    rig.refuse(&late, Reason::PartitionClosed);
    deliveries.push(rig.send_keyed(None));
    let (moved, outline) = rig.retry();
    assert_eq!(outline, (0, 2, 2));
    rig.store(&moved, 7);
    let [newest] = rig.step();
    rig.store(&newest, 9);

    assert_eq!(offsets(&mut deliveries), [40, 7, 8, 9].map(Some));
    assert_eq!(rig.accumulator.stats().buffered_bytes, 0);
}

#[test]
fn a_record_that_named_a_closed_partition_waits_for_the_outcome() {
    for is_reopened in [true, false] {
        let mut rig = Rig::new(2, ProducerOptions::default());
        rig.reshape(1, 2, 1);
        let mut named = rig.send_keyed(Some(1));
        for _ in 0..2 {
            let (attempt, outline) = rig.retry();
            assert_eq!(outline, (1, 1, 1));
            rig.refuse(&attempt, Reason::PartitionClosed);
        }
        assert_eq!(named.try_result(), None);

        if is_reopened {
            rig.reshape(2, 2, 2);
            assert_eq!(rig.retry().1, (1, 2, 1));
        } else {
            rig.reshape(2, 1, 1);
            assert_eq!(named.try_result().unwrap().unwrap_err().reason(), Some(Reason::UnknownPartition));
            assert!(rig.accumulator.take_failure().is_some());
        }
    }
}
