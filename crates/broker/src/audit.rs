//! The log's record of who changed what, and who was denied what. Its lines have the target `audit`.

use std::{collections::HashMap, fmt::Display, time::Duration};

use flotilla_base::{Error, ErrorKind};
use flotilla_host::{self as host, Instant};
use flotilla_metadata::access::Principal;
use parking_lot::Mutex;

/// One request can name thousands of topics. Each principal has its own allowance, so none can drown out another.
const DENIALS_PER_PERIOD: u64 = 100;
const PERIOD: Duration = Duration::from_secs(10);

/// One for a node. It limits how many denials are logged.
pub struct AuditLog {
    denials: Mutex<DenialCounts>,
}

impl Default for AuditLog {
    fn default() -> Self {
        Self { denials: Mutex::new(DenialCounts::new(host::now())) }
    }
}

impl AuditLog {
    pub fn denied(&self, principal: &Principal, what: impl Display) {
        let count = self.denials.lock().count(principal, host::now());
        if count <= DENIALS_PER_PERIOD {
            tracing::warn!(target: "audit", %principal, "denied {what}");
        } else if count == DENIALS_PER_PERIOD + 1 {
            tracing::warn!(target: "audit", %principal, "denied more, which for up to {PERIOD:?} is not logged");
        }
    }
}

/// A change in progress. Its caller can hang up without stopping it, so it is logged even if it never ends.
pub struct Entry<'a> {
    principal: &'a Principal,
    what: Option<String>,
}

impl<'a> Entry<'a> {
    pub fn begin(principal: &'a Principal, what: String) -> Self {
        Self { principal, what: Some(what) }
    }

    /// A change that failed is logged too, because some failures leave the outcome unknown.
    pub fn end(mut self, failure: Option<&Error>) {
        let (principal, what) = (self.principal, self.what.take().unwrap_or_default());
        match failure {
            None => tracing::info!(target: "audit", %principal, "{what}"),
            // A denial has been logged already, and an attempt that will be repeated is not worth a line.
            Some(Error { kind: ErrorKind::Denied(_) | ErrorKind::NotLeader | ErrorKind::Unavailable, .. }) => {}
            Some(error) => tracing::info!(target: "audit", %principal, error = error.message, "failed: {what}"),
        }
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        if let Some(what) = &self.what {
            tracing::info!(target: "audit", principal = %self.principal, "left before the outcome was known: {what}");
        }
    }
}

struct DenialCounts {
    since: Instant,
    counts: HashMap<Principal, u64>,
}

impl DenialCounts {
    fn new(since: Instant) -> Self {
        Self { since, counts: HashMap::new() }
    }

    /// How many denials the principal has had in this period, this one included.
    fn count(&mut self, principal: &Principal, now: Instant) -> u64 {
        if now >= self.since + PERIOD {
            *self = Self::new(now);
        }
        *self.counts.entry(principal.clone()).and_modify(|count| *count += 1).or_insert(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_principal_starts_afresh_in_each_period() {
        let (start, [a, b]) = (host::now(), ["a", "b"].map(|name| Principal::Node(name.into())));
        let mut counts = DenialCounts::new(start);
        assert_eq!([&a, &a, &b].map(|principal| counts.count(principal, start)), [1, 2, 1]);
        assert_eq!(counts.count(&a, start + PERIOD), 1);
    }
}
