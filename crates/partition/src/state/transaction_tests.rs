use flotilla_base::{ErrorKind, limits::PRODUCER_LIFETIME_MS};
use prost::Message;

use super::*;
use crate::Aborted;

const ENDED: ErrorKind = ErrorKind::Transaction(TransactionFault::StillEnding);

fn empty() -> PartitionState {
    PartitionState { level: FeatureLevel::V2, ..PartitionState::new(Offset(0), 0) }
}

fn key(producer: i64, serial: u64) -> TransactionKey {
    TransactionKey { coordinator: 1, producer, epoch: 0, serial }
}

/// Restarts the state after each entry. Returns the row of what was stored.
fn apply(state: &mut PartitionState, command: Command) -> Result<Option<IndexRow>, ErrorKind> {
    let (outcome, row) =
        state.apply(Committed { index: LogIndex(0), term: 1, command: &command.into_bytes() }).unwrap();
    *state = PartitionState::load(&state.save()).unwrap();
    outcome.map(|_| row.map(|row| IndexRow::decode(row.value).unwrap())).map_err(|error| error.kind)
}

fn batch(key: TransactionKey) -> Append {
    Append { records: 1, transaction: Some(key), producer_lifetime_ms: PRODUCER_LIFETIME_MS, ..Append::default() }
}

fn numbered(key: TransactionKey, sequence: i32) -> Append {
    Append { producer_sequence: Some(ProducerSequence { producer: key.producer, epoch: 0, sequence }), ..batch(key) }
}

fn write(state: &mut PartitionState, batch: Append) -> Result<(), ErrorKind> {
    apply(state, Command::Append(batch)).map(drop)
}

fn mark(state: &mut PartitionState, key: TransactionKey, commits: bool) -> Option<IndexRow> {
    apply(state, Command::Append(Append { commits: Some(commits), ..batch(key) })).unwrap()
}

/// The last stable offset, the end of what counts as lag, and the high watermark.
fn ends(state: &PartitionState) -> [u64; 3] {
    let extent = state.view().extent;
    [extent.last_stable_offset().0, extent.consumable().end.0, extent.high_watermark.0]
}

#[test]
fn the_oldest_open_transaction_holds_readers_back_and_trailing_markers_are_no_lag() {
    let mut state = empty();
    for producer in [1, 2, 3] {
        write(&mut state, batch(key(producer, 1))).unwrap();
    }
    mark(&mut state, key(2, 1), true);
    assert_eq!(ends(&state), [0, 4, 4]);

    let first_abort = mark(&mut state, key(1, 1), false).unwrap();
    assert_eq!(ends(&state), [2, 5, 5]);
    let second_abort = mark(&mut state, key(3, 1), false).unwrap();
    assert_eq!(ends(&state), [6, 2, 6]);

    assert_eq!(first_abort.aborted(), Some(Aborted { producer: 1, first_offset: Offset(0), marker_offset: Offset(4) }));
    assert_eq!([first_abort.previous_abort, second_abort.previous_abort], [None, Some(4)]);
    write(&mut state, Append { records: 1, ..Append::default() }).unwrap();
    assert_eq!(ends(&state), [7, 7, 7]);
}

#[test]
fn a_marker_takes_one_offset_and_keeps_out_the_batches_that_it_has_overtaken() {
    let mut state = empty();
    assert_eq!(mark(&mut state, key(1, 1), false).map(|row| row.aborted()), Some(None));
    assert_eq!(write(&mut state, batch(key(1, 1))), Err(ENDED));
    write(&mut state, batch(key(1, 2))).unwrap();

    assert_eq!(mark(&mut state, key(1, 1), false), None);

    assert_eq!(ends(&state), [1, 2, 2]);
}

#[test]
fn a_later_transaction_does_not_decide_one_whose_marker_was_cut_off() {
    let mut state = empty();
    write(&mut state, batch(key(1, 3))).unwrap();

    assert_eq!((write(&mut state, batch(key(1, 5))), mark(&mut state, key(1, 5), true)), (Err(ENDED), None));

    assert!(mark(&mut state, key(1, 3), false).unwrap().aborted().is_some());
}

#[test]
fn a_closed_log_takes_only_the_markers_that_it_is_waiting_for() {
    let mut state = empty();
    write(&mut state, batch(key(1, 1))).unwrap();
    apply(&mut state, Command::Fence(WriteFence { version: 1, closed: true })).unwrap();

    assert_eq!(write(&mut state, batch(key(1, 1))), Err(ErrorKind::PartitionClosed));
    assert_eq!([2, 1].map(|producer| mark(&mut state, key(producer, 1), true).is_some()), [false, true]);
    assert_eq!(ends(&state), [2, 1, 2]);
}

#[test]
fn a_trim_may_pass_an_open_transaction_and_takes_the_stable_offset_along() {
    let mut state = empty();
    (0..3).for_each(|_| write(&mut state, batch(key(1, 1))).unwrap());

    apply(&mut state, Command::Trim(Trim { start: 2, ..Trim::default() })).unwrap();

    assert_eq!(ends(&state), [2, 3, 3]);
}

#[test]
fn a_producer_with_an_open_transaction_is_not_forgotten_and_cannot_write_outside_it() {
    let mut state = empty();
    write(&mut state, numbered(key(1, 1), 0)).unwrap();
    let producer_clock_ms = 2 * u64::from(PRODUCER_LIFETIME_MS);
    write(&mut state, Append { producer_clock_ms, ..numbered(key(2, 1), 0) }).unwrap();

    assert_eq!(write(&mut state, numbered(key(1, 1), 5)), Err(ErrorKind::OutOfSequence));
    let outside = Append { transaction: None, ..numbered(key(1, 1), 1) };
    assert_eq!(write(&mut state, outside), Err(ErrorKind::Transaction(TransactionFault::InvalidState)));
}

#[test]
fn a_producer_that_starts_each_epoch_at_zero_must_do_so_where_it_is_unknown() {
    let from_zero = |sequence| Append { starts_at_zero: true, ..numbered(key(1, 1), sequence) };
    let mut state = empty();
    assert_eq!([1, 0, 1].map(|it| write(&mut state, from_zero(it))), [Err(ErrorKind::OutOfSequence), Ok(()), Ok(())]);
}
