//! Keeps a client that fails, and tries again at once, from filling the log.

use std::{collections::HashSet, time::Duration};

use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;

const MAX_LINES_PER_PERIOD: usize = 100;

pub struct LogLimiter {
    period: Duration,
    said: Mutex<(Instant, HashSet<String>)>,
}

impl LogLimiter {
    pub fn new(period: Duration) -> Self {
        Self { period, said: Mutex::new((host::now(), HashSet::new())) }
    }

    /// Whether to log the line: it is new in this period, and there have not been too many.
    pub fn allows(&self, line: &str) -> bool {
        let (since, lines) = &mut *self.said.lock();
        if since.elapsed() >= self.period {
            (*since, *lines) = (host::now(), HashSet::new());
        }
        lines.len() < MAX_LINES_PER_PERIOD && lines.insert(line.to_owned())
    }
}
