//! Each test bends a sound history in one way.

use super::{Violation::*, *};

const END: Mark = Mark::End { partition: 0 };
const COMMIT: Mark = Mark::Commit { group: "readers", partition: 0 };

fn id(number: u32) -> Id {
    Id { partition: 0, producer: 1, number }
}

fn acknowledged(number: u32, offset: u64) -> Event {
    Event::Acknowledged { id: id(number), offset }
}

fn read(number: u32, offset: u64) -> Event {
    Event::Read { group: "readers", partition: 0, offset, found: Ok(id(number)) }
}

fn records(numbers: &[u32]) -> Records {
    (0..).zip(numbers.iter().map(|&number| Ok(id(number)))).collect()
}

fn log(numbers: &[u32]) -> Event {
    Event::Log { partition: 0, records: records(numbers) }
}

fn asked(mark: Mark) -> Event {
    Event::Asked { node: 1, mark }
}

fn answered(offset: u64) -> Event {
    Event::Answered { node: 1, offset }
}

fn committed(offset: u64) -> Event {
    Event::Committed { group: "readers", partition: 0, offset }
}

/// What the checker finds in these events, after records 0 to 2 were sent.
fn verdict(events: impl IntoIterator<Item = Event>) -> Vec<Violation> {
    let mut checker = Checker::default();
    (0..3).map(|number| Event::Sent(id(number))).chain(events).for_each(|event| checker.note(event));
    checker.findings.0.into_keys().collect()
}

#[test]
fn a_record_in_doubt_may_be_stored_or_not_and_a_group_may_read_twice() {
    assert_eq!(verdict([acknowledged(0, 0), log(&[0])]), []);
    assert_eq!(verdict([read(0, 0), acknowledged(0, 0), read(1, 1), read(0, 0), log(&[0, 1])]), []);
}

#[test]
fn a_record_that_was_acknowledged_or_read_must_stay() {
    assert_eq!(verdict([acknowledged(0, 0), acknowledged(1, 1), log(&[0])]), [Lost, EndWentBack]);
    assert_eq!(verdict([read(0, 0), log(&[1])]), [Lost, OffsetReused]);
}

#[test]
fn an_in_sync_disk_must_have_what_was_acknowledged_before_the_power_failed() {
    let disk = || Event::Disk { node: 2, holds: [id(0)].into() };
    assert_eq!(verdict([acknowledged(0, 0), disk(), acknowledged(1, 1)]), []);
    assert_eq!(verdict([acknowledged(0, 0), acknowledged(1, 1), disk()]), [NotDurable]);
}

#[test]
fn a_record_has_one_offset_and_an_offset_one_record() {
    assert_eq!(verdict([log(&[0, 0, 1])]), [Doubled]);
    assert_eq!(verdict([read(0, 0), acknowledged(0, 1)]), [Doubled]);
    assert_eq!(verdict([acknowledged(0, 0), acknowledged(1, 0)]), [OffsetReused]);
}

#[test]
fn order_is_kept_for_each_producer_and_offsets_have_no_gaps() {
    assert_eq!(verdict([log(&[0, 2, 1])]), [Reordered]);
    let other = Id { producer: 2, ..id(0) };
    let records = vec![(0, Ok(id(1))), (1, Ok(other))];
    assert_eq!(verdict([Event::Sent(other), Event::Log { partition: 0, records }]), []);
    assert_eq!(verdict([Event::Log { partition: 0, records: vec![(0, Ok(id(0))), (2, Ok(id(1)))] }]), [Gap]);
}

#[test]
fn a_value_must_be_one_that_was_sent_to_its_partition() {
    let holding = |partition, value: &[u8]| verdict([Event::Log { partition, records: vec![(0, Id::of(value))] }]);
    let value = id(0).value().into_bytes();
    assert_eq!(holding(0, &value), []);
    assert_eq!(holding(1, &value), [Changed]);
    assert_eq!(holding(0, id(3).value().as_bytes()), [Changed]);
    for position in 0..value.len() {
        let mut flipped = value.clone();
        flipped[position] ^= 1;
        assert_eq!(holding(0, &flipped), [Changed]);
        assert_eq!(holding(0, &value[..position]), [Changed]);
    }
}

#[test]
fn a_group_must_get_every_record() {
    assert_eq!(verdict([read(0, 0), read(2, 2), log(&[0, 1, 2])]), [Skipped]);
}

#[test]
fn a_replica_must_have_no_less_no_more_and_nothing_else() {
    let with = |copy| verdict([log(&[0, 1]), Event::Replica { node: 2, partition: 0, records: records(copy) }]);
    assert_eq!(with(&[0, 1]), []);
    for copy in [&[0][..], &[0, 1, 2], &[0, 2]] {
        assert_eq!(with(copy), [ReplicasDiffer]);
    }
}

#[test]
fn an_answer_must_not_be_below_what_was_known_before_the_question() {
    assert_eq!(verdict([acknowledged(0, 0), asked(END), answered(0)]), [EndWentBack]);
    assert_eq!(verdict([asked(END), answered(2), asked(END), answered(1)]), [EndWentBack]);
    assert_eq!(verdict([committed(2), committed(1), asked(COMMIT), answered(1)]), [CommitWentBack]);
    assert_eq!(verdict([asked(END), acknowledged(0, 0), answered(0)]), []);
    assert_eq!(verdict([asked(COMMIT), committed(2), answered(1)]), []);
}

#[test]
fn only_a_commit_that_was_given_up_on_may_land_late() {
    let after_doubt = |answer| {
        let doubt = Event::CommitInDoubt { group: "readers", partition: 0, offset: 2 };
        verdict([committed(1), doubt, committed(3), asked(COMMIT), answered(answer)])
    };
    assert_eq!(after_doubt(2), []);
    assert_eq!(after_doubt(1), [CommitWentBack]);
}
