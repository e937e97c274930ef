//! The node's connections, and its memory for requests and answers.

use flotilla_memory::Pool;

use super::exposition::Exposition;
use crate::Config;

pub fn expose(out: &mut Exposition, Config { admission, memory, .. }: &Config) {
    out.gauge("client_connections", "Connections on the client ports.", admission.clients().into());
    out.gauge("client_connections_limit", "How many of those the node takes.", admission.max_clients().into());
    out.counters("refused_connections_total", "Connections that were turned away.", "cause", admission.refusals());

    let by_pool = |pick: fn(&Pool) -> u64| memory.pools().map(|(name, pool)| (name, pick(pool)));
    out.gauges("memory_pool_bytes", "Memory for requests and answers.", "pool", by_pool(|it| it.capacity() as u64));
    out.gauges("memory_pool_used_bytes", "What is in use of that.", "pool", by_pool(|it| it.used_bytes() as u64));
    out.counters("memory_waits_total", "Requests and reads that found no room at once.", "pool", by_pool(Pool::waits));
    let help = "Times that room was taken from a client that had stalled.";
    out.counters("memory_evictions_total", help, "pool", by_pool(Pool::evictions));
}
