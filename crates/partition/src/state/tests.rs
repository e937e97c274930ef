use flotilla_base::ErrorKind;

use super::*;

fn apply(state: &mut PartitionState, command: Command) -> Result<Appended, ErrorKind> {
    let entry = Committed { index: LogIndex(0), term: 1, command: &command.into_bytes() };
    state.apply(entry).unwrap().0.map_err(|error| error.kind)
}

/// Sends two records, and returns their first offset.
fn send(state: &mut PartitionState, producer: i64, epoch: i32, sequence: i32) -> Result<u64, ErrorKind> {
    let producer_sequence = Some(ProducerSequence { producer, epoch, sequence });
    let batch = Append { records: 2, bytes: 100, producer_sequence, max_producers: 2, ..Append::default() };
    apply(state, Command::Append(batch)).map(|appended| appended.base_offset.0)
}

fn empty() -> PartitionState {
    PartitionState::new(Offset(0), 0)
}

#[test]
fn a_retry_of_the_last_five_batches_gets_its_first_offset_after_a_restart() {
    let mut state = empty();
    for batch in 0..6 {
        assert_eq!(send(&mut state, 1, 0, 2 * batch), Ok(2 * batch as u64));
    }
    let mut state = PartitionState::load(&state.save()).unwrap();
    for batch in 1..6 {
        assert_eq!(send(&mut state, 1, 0, 2 * batch), Ok(2 * batch as u64));
    }
    assert_eq!(send(&mut state, 1, 0, 0), Err(ErrorKind::OutOfSequence));
    assert_eq!(
        state.view().extent,
        Extent { log_start_offset: Offset(0), high_watermark: Offset(12), size_bytes: 600, ..Extent::default() }
    );
}

#[test]
fn a_full_log_refuses_new_batches_and_knows_a_retry() {
    let mut state = empty();
    let mut send = |sequence, limit| {
        let (producer_sequence, full_at_total_bytes) =
            (Some(ProducerSequence { producer: 1, epoch: 0, sequence }), Some(limit));
        let batch = Append {
            records: 1,
            bytes: 100,
            producer_sequence,
            max_producers: 2,
            full_at_total_bytes,
            ..Append::default()
        };
        apply(&mut state, Command::Append(batch)).map(|appended| appended.base_offset.0)
    };
    assert_eq!([send(0, 101), send(1, 101), send(2, 101)], [Ok(0), Ok(1), Err(ErrorKind::OverQuota)]);
    assert_eq!([send(1, 0), send(2, 201)], [Ok(1), Ok(2)]);
}

#[test]
fn a_gap_is_refused_and_takes_no_offset() {
    let mut state = empty();
    assert_eq!(send(&mut state, 1, 0, 40), Ok(0));
    assert_eq!(send(&mut state, 1, 0, 44), Err(ErrorKind::OutOfSequence));
    assert_eq!(send(&mut state, 1, 0, 42), Ok(2));
}

#[test]
fn a_higher_epoch_starts_at_zero_and_fences_the_lower() {
    let mut state = empty();
    assert_eq!(send(&mut state, 1, 0, 0), Ok(0));
    assert_eq!(send(&mut state, 1, 1, 2), Err(ErrorKind::OutOfSequence));
    assert_eq!(send(&mut state, 1, 1, 0), Ok(2));
    assert_eq!(send(&mut state, 1, 0, 2), Err(ErrorKind::StaleProducer));
}

#[test]
fn sequences_wrap() {
    let mut state = empty();
    assert_eq!(send(&mut state, 1, 0, i32::MAX), Ok(0));
    assert_eq!(send(&mut state, 1, 0, 1), Ok(2));
}

#[test]
fn at_level_1_the_longest_silent_producer_is_forgotten() {
    let mut state = empty();
    for (producer, sequence) in [(1, 0), (2, 0), (1, 2), (3, 0)] {
        send(&mut state, producer, 0, sequence).unwrap();
    }
    assert_eq!(send(&mut state, 1, 0, 2), Ok(4));
    assert_eq!(send(&mut state, 2, 0, 0), Ok(8));
}

#[test]
fn the_start_never_moves_back() {
    let mut state = empty();
    for batch in 0..3 {
        send(&mut state, 1, 0, 2 * batch).unwrap();
    }
    apply(&mut state, Command::Trim(Trim { start: 4, first_entry: 9, trimmed_bytes: 200 })).unwrap();
    apply(&mut state, Command::Trim(Trim { start: 2, first_entry: 8, trimmed_bytes: 100 })).unwrap();
    assert_eq!(
        state.view().extent,
        Extent { log_start_offset: Offset(4), high_watermark: Offset(6), size_bytes: 100, ..Extent::default() }
    );
    assert_eq!(state.first_needed(), Some(LogIndex(9)));
}

#[test]
fn at_level_1_a_producer_that_has_outlived_its_time_is_forgotten() {
    let mut state = empty();
    for (producer, time_ms) in [(1, 0), (2, 600), (3, 1500)] {
        let producer_sequence = Some(ProducerSequence { producer, epoch: 0, sequence: 0 });
        let batch = Append {
            records: 1,
            producer_sequence,
            time_ms,
            max_producers: 9,
            producer_lifetime_ms: 1000,
            ..Append::default()
        };
        apply(&mut state, Command::Append(batch)).unwrap();
    }
    assert_eq!([1, 2, 3].map(|producer| state.knows_producer(producer)), [false, true, true]);
}

#[test]
fn only_silence_by_the_producer_clock_forgets_a_producer() {
    let mut state = empty();
    state.raise_level(FeatureLevel::V2);
    let mut send = |producer, producer_clock_ms, time_ms| {
        let producer_sequence = Some(ProducerSequence { producer, epoch: 0, sequence: 0 });
        let limits = Append { max_producers: 1, producer_lifetime_ms: 1000, ..Append::default() };
        let batch = Append { records: 1, producer_sequence, time_ms, producer_clock_ms, ..limits };
        state = PartitionState::load(&state.save()).unwrap();
        apply(&mut state, Command::Append(batch)).unwrap().base_offset.0
    };
    // The date of the node that takes the third batch is far ahead.
    assert_eq!([send(1, 0, 0), send(2, 1, 0), send(3, 2, i64::MAX)], [0, 1, 2]);
    // A retry breaks the silence.
    assert_eq!([send(1, 900, 0), send(4, 1500, 0), send(1, 1500, 0)], [0, 3, 0]);
    assert_eq!([1, 2, 3, 4].map(|producer| state.knows_producer(producer)), [true, false, false, true]);
}

fn write_fence(state: &mut PartitionState, version: u64, closed: bool) -> u64 {
    apply(state, Command::Fence(WriteFence { version, closed })).unwrap().base_offset.0
}

#[test]
fn a_closed_log_recognizes_retries_and_takes_nothing_new() {
    let mut state = empty();
    assert_eq!(send(&mut state, 1, 0, 0), Ok(0));
    assert_eq!(write_fence(&mut state, 5, true), 2);
    let mut state = PartitionState::load(&state.save()).unwrap();
    assert_eq!(send(&mut state, 1, 0, 0), Ok(0));
    for (producer, sequence) in [(1, 2), (1, 4), (2, 0)] {
        assert_eq!(send(&mut state, producer, 0, sequence), Err(ErrorKind::PartitionClosed));
    }
    assert_eq!(write_fence(&mut state, 6, false), 2);
    assert_eq!(send(&mut state, 2, 0, 2), Err(ErrorKind::OutOfSequence));
    assert_eq!(send(&mut state, 2, 0, 0), Ok(2));
}

#[test]
fn what_arrives_late_has_no_effect_on_a_reopened_log() {
    let mut state = empty();
    for (version, closed) in [(5, true), (6, false), (5, true)] {
        write_fence(&mut state, version, closed);
    }
    let mut send = |routed_by, is_inquiry| {
        apply(&mut state, Command::Append(Append { records: 1, routed_by, is_inquiry, ..Append::default() })).is_ok()
    };
    assert!(!send(Some(5), false) && !send(None, true));
    assert!(send(Some(6), false) && send(None, false));
}
