//! The metrics of the transaction coordinators on this node.

use flotilla_broker::Session;
use flotilla_transactions::{Limit, Statistics};

use super::exposition::Exposition;

pub fn expose(out: &mut Exposition, session: &Session) {
    let Statistics { ids, transactions, oldest_started_ms, usage, committed, aborted, timed_out, abandoned } =
        session.transaction_statistics().unwrap_or_default();
    out.gauge("transactional_ids", "The transactional ids that this node coordinates.", ids as u64);
    out.gauge("open_transactions", "Their transactions that have not ended.", transactions as u64);
    let age_ms = oldest_started_ms.map_or(0, |started_ms| (session.now_ms() - started_ms).max(0));
    let help = "How long the oldest of those has been open, or 0 if there is none.";
    out.gauge("oldest_transaction_age_seconds", help, age_ms.unsigned_abs() / 1000);

    let outcomes = [("committed", committed), ("aborted", aborted)];
    out.counters("transactions_total", "Transactions that this node has ended as coordinator.", "outcome", outcomes);
    out.counter("transaction_timeouts_total", "Those that it aborted because they had timed out.", timed_out);
    let help = "Times that a partition or group here has ended a transaction that its coordinator no longer had.";
    out.counter("abandoned_transactions_total", help, abandoned);

    let fullest = |limit: Limit| {
        (limit.name(), usage.iter().filter(|it| it.limit == limit).map(|it| it.percent).max().unwrap_or(0))
    };
    let help = "How full the fullest transaction coordinator on this node is, or the fullest tenant's share of one.";
    out.gauges("transaction_coordinator_used_percent", help, "limit", Limit::ALL.map(fullest));
}
