//! Each test bends a sound history of transfers in one way.

use super::*;
use crate::{checker::Violation::*, transfer::Step::*};

const FIRST: Transfer = Transfer { teller: 1, number: 0, order: 0, from: 0, to: 1 };
const NEXT: Transfer = Transfer { number: 1, order: 1, ..FIRST };
/// Takes up the order that [`FIRST`] is believed to have left.
const AGAIN: Transfer = Transfer { number: 1, ..FIRST };

fn asked(transfer: Transfer) -> Vec<Step> {
    vec![Begun(transfer), CommitAsked(transfer)]
}

fn committed(transfer: Transfer) -> Vec<Step> {
    vec![Begun(transfer), CommitAsked(transfer), Committed(transfer)]
}

fn posting(reader: &'static str, transfer: Transfer, account: u32) -> Step {
    Read { reader, account, offset: transfer.number.into(), found: Ok(transfer) }
}

fn read(transfer: Transfer) -> Vec<Step> {
    vec![posting("reader", transfer, transfer.from), posting("reader", transfer, transfer.to)]
}

fn position(offset: u64) -> Vec<Step> {
    vec![Position { teller: 1, offset }]
}

fn audit() -> Vec<Step> {
    vec![Audited(&["reader"])]
}

fn verdict(history: impl IntoIterator<Item = Vec<Step>>) -> Vec<Violation> {
    let (mut books, mut findings) = (Books::default(), Findings::default());
    history.into_iter().flatten().for_each(|step| books.note(step, &mut findings));
    findings.0.into_keys().collect()
}

#[test]
fn a_transfer_in_doubt_may_commit_or_not() {
    assert_eq!(verdict([asked(FIRST), position(1), committed(NEXT), read(FIRST), read(NEXT), audit()]), []);
    assert_eq!(verdict([asked(FIRST), position(0), committed(AGAIN), read(AGAIN), position(1), audit()]), []);
}

#[test]
fn nothing_is_read_unless_its_commit_was_asked_for_and_not_refused() {
    assert_eq!(verdict([vec![Begun(FIRST)], read(FIRST)]), [AbortedRead]);
    assert_eq!(verdict([asked(FIRST), vec![Refused(FIRST)], read(FIRST)]), [AbortedRead]);
    assert_eq!(verdict([asked(FIRST), read(FIRST), vec![Refused(FIRST)]]), [AbortedRead]);
    assert_eq!(verdict([asked(FIRST), read(FIRST), vec![Committed(FIRST)], audit()]), []);
}

#[test]
fn a_reader_gets_both_postings_or_neither_even_of_a_transfer_in_doubt() {
    assert_eq!(verdict([committed(FIRST), vec![posting("reader", FIRST, 0)], audit()]), [Torn]);
    assert_eq!(verdict([asked(FIRST), vec![posting("reader", FIRST, 1)], audit()]), [Torn]);
}

#[test]
fn every_reader_gets_what_was_answered_or_read_as_committed() {
    assert_eq!(verdict([committed(FIRST), audit()]), [LostCommit]);
    assert_eq!(verdict([asked(FIRST), read(FIRST), vec![Audited(&["reader", "another"])]]), [LostCommit]);
}

#[test]
fn a_producer_that_was_replaced_is_not_told_that_it_has_committed() {
    assert_eq!(verdict([vec![Begun(FIRST), Committed(FIRST)]]), [LostCommit]);
}

#[test]
fn the_committed_offset_is_that_of_the_last_committed_transfer() {
    assert_eq!(verdict([committed(FIRST), position(0)]), [OffsetsDisagree]);
    assert_eq!(verdict([vec![Begun(FIRST)], position(1)]), [OffsetsDisagree]);
    assert_eq!(verdict([committed(FIRST), asked(NEXT), vec![Refused(NEXT)], position(2)]), [OffsetsDisagree]);
    assert_eq!(verdict([committed(FIRST), asked(NEXT), position(0)]), [OffsetsDisagree]);
    assert_eq!(verdict([committed(Transfer { teller: 0, ..FIRST }), vec![Begun(FIRST)], position(0)]), []);
}

#[test]
fn a_transfer_in_doubt_has_one_outcome_for_its_offset_and_its_postings() {
    assert_eq!(verdict([asked(FIRST), position(1), audit()]), [OffsetsDisagree]);
    assert_eq!(verdict([asked(FIRST), position(0), read(FIRST), audit()]), [OffsetsDisagree]);
}

#[test]
fn a_posting_is_stored_once_and_in_an_account_of_its_transfer() {
    let with = |account, offset, value: &str| {
        let other = Read { reader: "reader", account, offset, found: Transfer::of(value.as_bytes()) };
        verdict([committed(FIRST), read(FIRST), vec![other]])
    };
    assert_eq!(with(0, 0, &FIRST.value()), []);
    assert_eq!(with(0, 5, &FIRST.value()), [Doubled]);
    assert_eq!(with(2, 0, &FIRST.value()), [Changed]);
    assert_eq!(with(0, 5, &NEXT.value()), [Changed]);
    assert_eq!(with(0, 5, &format!("{}-", FIRST.value())), [Changed]);
}

#[test]
fn the_stable_offset_never_falls_below_what_was_listed_fetched_or_read() {
    let (listed, fetched) = (|stable| Listed { account: 0, stable }, |stable| Fetched { account: 0, stable });
    assert_eq!(verdict([vec![listed(2), listed(1)]]), [StableOffsetWentBack]);
    assert_eq!(verdict([vec![fetched(2), listed(1)]]), [StableOffsetWentBack]);
    assert_eq!(verdict([committed(FIRST), read(FIRST), vec![listed(0)]]), [StableOffsetWentBack]);
    assert_eq!(verdict([vec![listed(2), fetched(1), listed(2), Listed { account: 1, stable: 0 }]]), []);
}

#[test]
fn the_stable_offset_reaches_the_end() {
    let closed_at = |end| verdict([vec![Listed { account: 0, stable: 4 }, Closed { account: 0, end }]]);
    assert_eq!(closed_at(4), []);
    assert_eq!(closed_at(5), [StableOffsetStalled]);
}
