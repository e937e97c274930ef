//! What is wrong with the world just now. Any number of conditions can hold together.

use std::{cell::RefCell, rc::Rc, time::Duration};

use super::{Machine, now};
use crate::trace;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Condition {
    /// What the first machine sends to the second is held back, as TCP holds it while packets are lost.
    Cut(Machine, Machine),
    /// What it sends takes this much longer.
    Lag(Machine, Machine, Duration),
    /// No process may start on it.
    Down(Machine),
    /// It sends and receives nothing, so its peers do not hear that its connections have closed.
    Dark(Machine),
    Frozen(Machine),
    /// It runs only for a moment, once in this long.
    Starved(Machine, Duration),
    /// Its wall clock is this many milliseconds ahead.
    Skewed(Machine, i64),
    /// Both of its clocks run at this rate.
    Drifting(Machine, f64),
    /// Each sync takes this much longer.
    SlowDisk(Machine, Duration),
    StalledDisk(Machine),
    FailingDisk(Machine),
    /// The process dies in the middle of a sync, each with this probability.
    CrashingDisk(Machine, f64),
    /// The disk says that it has this many bytes left, and no write fails.
    FreeSpace(Machine, u64),
    /// Every write finds the disk full.
    NoSpace(Machine),
    /// No segment's file can be opened.
    NoDescriptors(Machine),
}

/// The condition holds until this is dropped.
#[must_use]
pub struct Imposed(Rc<Entry>);

struct Entry {
    condition: Condition,
    since: Duration,
}

thread_local! {
    static ACTIVE: RefCell<Vec<Rc<Entry>>> = const { RefCell::new(Vec::new()) };
}

pub fn impose(condition: Condition) -> Imposed {
    trace::line(format_args!("begins: {condition:?}"));
    let entry = Rc::new(Entry { condition, since: now() });
    ACTIVE.with_borrow_mut(|active| active.push(entry.clone()));
    Imposed(entry)
}

impl Drop for Imposed {
    fn drop(&mut self) {
        trace::line(format_args!("ends: {:?}", self.0.condition));
        ACTIVE.with_borrow_mut(|active| active.retain(|entry| !Rc::ptr_eq(entry, &self.0)));
    }
}

pub fn holds(condition: Condition) -> bool {
    find(|it| (it == condition).then_some(())).is_some()
}

/// What `matching` makes of the oldest condition that it accepts.
pub fn find<T>(matching: impl Fn(Condition) -> Option<T>) -> Option<T> {
    ACTIVE.with_borrow(|active| active.iter().find_map(|entry| matching(entry.condition)))
}

pub fn is_calm() -> bool {
    ACTIVE.with_borrow(Vec::is_empty)
}

/// How far a machine's wall clock is ahead. When a drift ends, the clock is set right.
pub(super) fn skew_ms(machine: Machine) -> i64 {
    let skew = |entry: &Rc<Entry>| match entry.condition {
        Condition::Skewed(it, skew_ms) if it == machine => skew_ms,
        Condition::Drifting(it, rate) if it == machine => {
            ((now() - entry.since).as_millis() as f64 * (rate - 1.0)) as i64
        }
        _ => 0,
    };
    ACTIVE.with_borrow(|active| active.iter().map(skew).sum())
}
