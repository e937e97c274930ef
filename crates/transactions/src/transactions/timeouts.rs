//! What a coordinator does as time passes: it aborts transactions that have taken too long, finishes those that an
//! earlier coordinator decided, and forgets ids that nobody uses.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use flotilla_base::{
    LogId, Result, TransactionalId,
    limits::{CROWDED_ID_LIFETIME_MS, TRANSACTIONAL_ID_LIFETIME_MS},
};
use flotilla_host::{self as host, Instant, Task};
use flotilla_partition::TransactionKey;
use futures::future::join_all;
use tokio::time;

use super::{Transactions, Until};
use crate::{Command, Limit, request::Request};

const TICK: Duration = Duration::from_millis(250);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(10);
/// From here on, ids have the shorter lifetime.
const CROWDED_PERCENT: u64 = 80;
/// Kafka's refusals have no room for a reason, so from here on the log gives it.
const WARNING_PERCENT: u64 = 90;
const WARNING_INTERVAL: Duration = Duration::from_secs(600);

/// A transaction that is overdue, or that is decided and that nothing is finishing.
struct Due {
    id: TransactionalId,
    key: TransactionKey,
    /// The time-out that it has passed, if it is still open.
    timeout_ms: Option<u32>,
}

impl Transactions {
    pub(super) async fn enforce_timeouts(self: Arc<Self>) -> Infallible {
        // Each waits for its own log, however slow that is, and holds up no other.
        let mut aborts = BTreeMap::<TransactionKey, Task>::new();
        loop {
            time::sleep(TICK).await;
            aborts.retain(|_, abort| !abort.is_finished());
            for due in self.review() {
                aborts.entry(due.key).or_insert_with(|| host::spawn(self.clone().see_to(due)));
            }
        }
    }

    /// Asking to abort what is decided changes nothing. It gets the decision acknowledged, and starts its markers.
    async fn see_to(self: Arc<Self>, Due { id, key, timeout_ms }: Due) {
        if let Some(timeout_ms) = timeout_ms {
            tracing::info!(timeout_ms, "aborting the transaction of {id}, which has timed out");
            self.counters.timed_out.fetch_add(1, Relaxed);
        }
        let _ = self.submit(&id, Request::Abort(key), Until::Decided).await;
    }

    /// Watches the transactions that this node coordinates, and no others.
    fn review(&self) -> Vec<Due> {
        let (logs, mut watched) = (self.coordinator_logs(), self.watched.lock());
        let (mut kept, mut due) = (HashMap::new(), Vec::new());
        for log in logs {
            let _ = self.logs.read(log, |table| {
                for (id, state, transaction) in table.transactions() {
                    let (key, timeout_ms) = (transaction.key, state.timeout_ms);
                    let watch = watched.remove(&key).unwrap_or_default();
                    let is_open = transaction.marker.is_none();
                    let is_overdue = is_open && watch.since.elapsed() >= Duration::from_millis(timeout_ms.into());
                    if is_overdue || (!is_open && watch.finishing.as_ref().is_none_or(Task::is_finished)) {
                        due.push(Due { id: id.clone(), key, timeout_ms: is_open.then_some(timeout_ms) });
                    }
                    kept.insert(key, watch);
                }
            });
        }
        *watched = kept;
        due
    }

    pub(super) async fn expire_ids(self: Arc<Self>) -> Infallible {
        let mut warned = BTreeMap::<_, Instant>::new();
        loop {
            time::sleep(EXPIRY_INTERVAL).await;
            let expiries = self.coordinator_logs().into_iter().map(|log| self.expire_ids_in(log));
            let _ = time::timeout(EXPIRY_INTERVAL, join_all(expiries)).await;
            warned.retain(|_, at| at.elapsed() < WARNING_INTERVAL);
            for usage in self.statistics().usage.into_iter().filter(|usage| usage.percent >= WARNING_PERCENT) {
                warned.entry((usage.limit, usage.tenant.clone())).or_insert_with(|| {
                    tracing::warn!("{usage}");
                    host::now()
                });
            }
        }
    }

    async fn expire_ids_in(&self, log: LogId) -> Result<()> {
        let (metadata, Some(now_ms)) = (self.controller.metadata(), self.node.time().agreed_ms) else { return Ok(()) };
        let due = self.logs.read(log, |table| {
            let usage = table.loads.usage(&metadata).into_iter();
            let crowded = usage.filter(|it| it.limit == Limit::Ids && it.percent >= CROWDED_PERCENT);
            let early = crowded.map(|it| (now_ms - CROWDED_ID_LIFETIME_MS, it.tenant));
            let cuts = early.chain([(now_ms - TRANSACTIONAL_ID_LIFETIME_MS, None)]);
            Vec::from_iter(
                cuts.filter(|(before_ms, tenant)| table.idle_since(*before_ms, tenant.as_deref()).next().is_some()),
            )
        })?;
        for (before_ms, tenant) in due {
            self.logs.propose(log, Command::Expire { before_ms, tenant })?.await?;
        }
        Ok(())
    }
}
