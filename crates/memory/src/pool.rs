//! An amount of memory that is handed out in the order in which it is asked for.
//!
//! A hold of more than a quarter of the pool is *large*. Large holds share one half of the pool, and wait for it without
//! holding up the ordinary ones behind them. One that does not fit in that half has it alone, and overdraws the pool. So
//! the largest legal record passes through any pool, and ordinary traffic passes beside it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time,
};
use tokio_util::sync::CancellationToken;

/// How long a client may take over each [step](step_bytes) of a message, while others wait for its room.
pub const STALL_LIMIT: Duration = Duration::from_secs(5);
/// The same for an answer that is not large. A consumer stops reading while it works through what it already has.
const BACKPRESSURE_LIMIT: Duration = Duration::from_secs(30);
/// The records in one answer while the pool is full.
const FULL_POOL_ANSWER_BYTES: usize = 1 << 20;
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// How much of a message of this size a client must send or read to count as making progress.
pub fn step_bytes(message_bytes: usize) -> usize {
    (message_bytes / 16).max(128 << 10)
}

pub struct Pool {
    capacity: usize,
    state: Mutex<State>,
    /// Fires when somebody begins to wait.
    contention: Notify,
}

/// A place in the queue: since when its owner has waited, and a number that no other has.
type Ticket = (Instant, u64);

#[derive(Default)]
struct State {
    ordinary_bytes: usize,
    large_bytes: usize,
    next_number: u64,
    queue: BTreeMap<Ticket, Waiter>,
    /// The holds that only a client can bring to an end.
    watched: HashMap<Ticket, Watched>,
    last_sweep: Option<Instant>,
    waits: u64,
    evictions: u64,
    progress: u64,
}

struct Waiter {
    bytes: usize,
    /// The connection that it waits for, if it has one.
    owner: Option<CancellationToken>,
    granted: oneshot::Sender<()>,
}

struct Watched {
    bytes: usize,
    deadline: Instant,
    evict: CancellationToken,
}

/// Room in a pool, which is given back when this is dropped.
pub struct Hold {
    pool: Arc<Pool>,
    ticket: Ticket,
    bytes: usize,
}

/// A connection, as a pool knows it.
#[derive(Default)]
pub struct Client {
    /// Closes the connection.
    pub hang_up: CancellationToken,
    waiting_since: Mutex<Option<Instant>>,
}

impl Client {
    fn begin_waiting(&self) -> Instant {
        *self.waiting_since.lock().get_or_insert_with(host::now)
    }

    fn end_waiting(&self) {
        *self.waiting_since.lock() = None;
    }
}

impl Pool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, state: Mutex::default(), contention: Notify::new() })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used_bytes(&self) -> usize {
        let state = self.state.lock();
        state.ordinary_bytes + state.large_bytes
    }

    /// How often something has had to wait for room.
    pub fn waits(&self) -> u64 {
        self.state.lock().waits
    }

    /// How many holds have been taken from clients that stalled.
    pub fn evictions(&self) -> u64 {
        self.state.lock().evictions
    }

    /// A number that changes whenever a waiter gets its room, or a client gets on with its message.
    pub fn progress(&self) -> u64 {
        self.state.lock().progress
    }

    /// Waits for room. If a client gives up and asks again, it keeps its place in the queue.
    pub async fn take(self: &Arc<Self>, bytes: usize, client: Option<&Client>) -> Hold {
        let (sender, mut granted) = oneshot::channel();
        let (hold, must_wait) = {
            let state = &mut *self.state.lock();
            let ticket = state.ticket(client.map_or_else(host::now, Client::begin_waiting));
            state.queue.insert(ticket, Waiter { bytes, owner: client.map(|it| it.hang_up.clone()), granted: sender });
            self.grant(state);
            let must_wait = state.queue.contains_key(&ticket);
            state.waits += u64::from(must_wait);
            (Hold { pool: self.clone(), ticket, bytes }, must_wait)
        };
        if must_wait {
            self.contention.notify_waiters();
            while time::timeout(SWEEP_INTERVAL, &mut granted).await.is_err() {
                self.evict_stalled();
            }
        }
        client.inspect(|client| client.end_waiting());
        hold
    }

    /// Takes what can be spared at once, which may be nothing. The hold is never large.
    pub fn take_up_to(self: &Arc<Self>, bytes: usize) -> Hold {
        let state = &mut *self.state.lock();
        let is_awaited = state.queue.values().any(|waiter| !self.awaits_large_holds(state, waiter.bytes));
        let spare = if is_awaited { 0 } else { self.free_bytes(state) / 2 };
        self.charge(state, bytes.min(spare).min(self.capacity / 4).min(self.limit_for_large_waiters(state)))
    }

    /// The most that an answer should gather from all of its reads just now, unless its first batch is larger.
    ///
    /// Each read gets a little even from a full pool, and the answer is then [forced](Self::force) in. Without this
    /// limit, answers of many partitions would overdraw the pool without bound.
    pub fn answer_limit(&self) -> usize {
        let state = self.state.lock();
        let is_full = state.ordinary_bytes + state.large_bytes >= self.capacity;
        self.limit_for_large_waiters(&state).min(if is_full { FULL_POOL_ANSWER_BYTES } else { usize::MAX })
    }

    /// While a large hold is waited for, no answer may become large and be forced in ahead of it. Records get half of
    /// the largest ordinary hold, which leaves the rest for the answer's framing.
    fn limit_for_large_waiters(&self, state: &State) -> usize {
        if state.queue.values().any(|waiter| self.is_large(waiter.bytes)) { self.capacity / 8 } else { usize::MAX }
    }

    /// Counts memory that is in use already, whether or not there is room for it.
    pub fn force(self: &Arc<Self>, bytes: usize) -> Hold {
        self.charge(&mut self.state.lock(), bytes)
    }

    /// Ready when somebody waits for room.
    pub async fn contended(&self) {
        let begun = self.contention.notified();
        if self.state.lock().queue.is_empty() {
            begun.await;
        }
    }

    fn charge(self: &Arc<Self>, state: &mut State, bytes: usize) -> Hold {
        *self.total_for(state, bytes) += bytes;
        Hold { pool: self.clone(), ticket: state.ticket(host::now()), bytes }
    }

    fn is_large(&self, bytes: usize) -> bool {
        bytes > self.capacity / 4
    }

    fn total_for<'a>(&self, state: &'a mut State, bytes: usize) -> &'a mut usize {
        if self.is_large(bytes) { &mut state.large_bytes } else { &mut state.ordinary_bytes }
    }

    /// What is left for ordinary holds.
    fn free_bytes(&self, state: &State) -> usize {
        self.capacity.saturating_sub(state.ordinary_bytes + state.large_bytes.min(self.capacity / 2))
    }

    /// Whether a hold of this size must wait for other large ones to end.
    fn awaits_large_holds(&self, state: &State, bytes: usize) -> bool {
        self.is_large(bytes) && state.large_bytes > 0 && state.large_bytes + bytes > self.capacity / 2
    }

    fn grant(&self, state: &mut State) {
        let (mut after, mut skips_large) = (None, false);
        while let Some((&ticket, &Waiter { bytes, .. })) = match after {
            None => state.queue.first_key_value(),
            Some((since, number)) => state.queue.range((since, number + 1)..).next(),
        } {
            after = Some(ticket);
            skips_large |= self.awaits_large_holds(state, bytes);
            if skips_large && self.is_large(bytes) {
                continue;
            }
            if bytes.min(self.capacity / 2) > self.free_bytes(state) {
                return;
            }
            *self.total_for(state, bytes) += bytes;
            state.progress += 1;
            state.queue.remove(&ticket).map(|waiter| waiter.granted.send(()));
        }
    }

    /// Takes room from the clients that have stalled, the largest holds first, and only as much as is waited for.
    fn evict_stalled(&self) {
        let (now, state) = (host::now(), &mut *self.state.lock());
        if state.last_sweep.is_some_and(|last| now < last + SWEEP_INTERVAL) {
            return;
        }
        state.last_sweep = Some(now);
        let (behind_large, others): (Vec<_>, Vec<_>) =
            state.queue.values().partition(|waiter| self.awaits_large_holds(state, waiter.bytes));
        let mut wanted: usize = others.iter().map(|waiter| waiter.bytes).sum();
        let mut stalled = Vec::from_iter(state.watched.values().filter(|it| it.deadline <= now));
        stalled.sort_by_key(|it| Reverse(it.bytes));
        for Watched { bytes, evict, .. } in stalled {
            // A consumer that pauses between two large records holds up nobody but itself.
            let holds_up_large =
                self.is_large(*bytes) && behind_large.iter().any(|waiter| waiter.owner.as_ref() != Some(evict));
            if (wanted > 0 || holds_up_large) && !evict.is_cancelled() {
                evict.cancel();
                state.evictions += 1;
                wanted = wanted.saturating_sub(*bytes);
            }
        }
    }
}

impl State {
    fn ticket(&mut self, since: Instant) -> Ticket {
        self.next_number += 1;
        (since, self.next_number)
    }
}

impl Hold {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes the hold the size of what it turned out to be for. It does not wait.
    pub fn resize(&mut self, bytes: usize) {
        let state = &mut *self.pool.state.lock();
        *self.pool.total_for(state, self.bytes) -= self.bytes;
        *self.pool.total_for(state, bytes) += bytes;
        self.bytes = bytes;
        self.pool.grant(state);
    }

    /// How long a client may take over each [step](step_bytes) of an answer of this size.
    pub(crate) fn reading_limit(&self) -> Duration {
        if self.pool.is_large(self.bytes) { STALL_LIMIT } else { BACKPRESSURE_LIMIT }
    }

    /// Gives the client `limit` for its next step. After that, `evict` is cancelled if others wait for the room.
    pub fn expect_progress(&self, limit: Duration, evict: &CancellationToken) {
        let watched = Watched { bytes: self.bytes, deadline: host::now() + limit, evict: evict.clone() };
        let state = &mut *self.pool.state.lock();
        state.watched.insert(self.ticket, watched);
        state.progress += 1;
    }

    /// The client has done its part, and the rest is up to the node.
    pub fn expect_nothing(&self) {
        self.pool.state.lock().watched.remove(&self.ticket);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let state = &mut *self.pool.state.lock();
        if state.queue.remove(&self.ticket).is_none() {
            *self.pool.total_for(state, self.bytes) -= self.bytes;
        }
        state.watched.remove(&self.ticket);
        self.pool.grant(state);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::{FutureExt, poll};

    use super::*;
    use crate::Account;

    #[tokio::test]
    async fn holds_beyond_the_pool_pass_one_at_a_time_and_ordinary_ones_pass_beside_them() {
        let pool = Pool::new(100);
        let first = pool.take(500, None).await;
        let mut second = pin!(pool.take(500, None));
        assert!(poll!(&mut second).is_pending());
        let ordinary = [pool.take(25, None).await, pool.take(25, None).await];
        assert!(pool.take(1, None).now_or_never().is_none());

        drop(first);
        drop((second.await, ordinary));
        assert_eq!(pool.used_bytes(), 0);
    }

    #[tokio::test]
    async fn ordinary_holds_cannot_keep_a_large_one_waiting() {
        let pool = Pool::new(100);
        let mut ordinary = Vec::from_iter((0..3).map(|_| pool.force(25)));
        let mut large = pin!(pool.take(500, None));
        assert!(poll!(&mut large).is_pending());
        assert!(pool.take(1, None).now_or_never().is_none());
        assert_eq!(pool.take_up_to(1).bytes(), 0);

        ordinary.pop();
        assert_eq!(large.await.bytes(), 500);
    }

    #[test]
    fn a_full_pool_keeps_answers_small_even_if_only_large_ones_fill_it() {
        let pool = Pool::new(24 << 20);
        let _first = pool.force(16 << 20);
        assert_eq!(pool.answer_limit(), usize::MAX);
        let second = pool.force(8 << 20);
        assert_eq!(pool.answer_limit(), 1 << 20);
        drop(second);
        assert_eq!(pool.answer_limit(), usize::MAX);
    }

    #[tokio::test]
    async fn answers_that_overlap_cannot_keep_a_large_hold_waiting() {
        let pool = Pool::new(100);
        let framed_answer = || pool.force(pool.answer_limit().min(60) + 5);
        let earlier = framed_answer();
        let mut large = pin!(pool.take(500, None));
        assert!(poll!(&mut large).is_pending());
        assert_eq!(pool.take_up_to(25).bytes(), 12);

        let _later = framed_answer();
        drop(earlier);
        assert!(poll!(&mut large).is_ready());
    }

    #[test]
    fn a_client_may_pause_longer_over_an_ordinary_answer_than_over_a_large_one() {
        let memory = crate::Memory::new(8 << 20, usize::MAX);
        let (account, pool) = (Account::new(memory.clone()), memory.answers);
        for (size, limit) in [(pool.capacity / 4, BACKPRESSURE_LIMIT), (pool.capacity / 4 + 1, STALL_LIMIT)] {
            let assert_limit_since = |began: Instant| {
                let deadline = pool.state.lock().watched.values().next().unwrap().deadline;
                assert!((began..=host::now()).contains(&(deadline - limit)));
            };
            let began = host::now();
            let mut answer = account.charge(vec![0; size].into());
            assert_limit_since(began);
            let began = host::now();
            answer.next();
            assert_limit_since(began);
        }
    }

    #[tokio::test]
    async fn only_stalled_holds_are_evicted_and_no_more_than_is_waited_for() {
        let pool = Pool::new(100);
        let watched = |bytes, limit| {
            let (hold, evict) = (pool.force(bytes), CancellationToken::new());
            hold.expect_progress(limit, &evict);
            (hold, evict)
        };
        let (patient, none) = (Duration::from_secs(3600), Duration::ZERO);
        let holds = [watched(25, patient), watched(25, patient), watched(24, none), watched(23, none)];
        tokio::select! {
            _ = pool.take(20, None) => panic!("there was no room"),
            () = holds[2].1.cancelled() => {}
        }
        assert_eq!(holds.map(|(_, evict)| evict.is_cancelled()), [false, false, true, false]);
    }
}
