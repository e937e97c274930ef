//! The limits on how many clients are connected, over all listeners, both protocols and the HTTP port.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use flotilla_base::Transport;
use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;

use crate::OpenFiles;

/// Clients that are turned away try again at once, and would fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Admission {
    max_total: u32,
    max_per_address: u32,
    files: OpenFiles,
    counts: Arc<Mutex<Counts>>,
}

/// The limit that a connection is refused by.
#[derive(Clone, Copy)]
enum Cause {
    OpenFiles,
    Total,
    PerAddress,
    HttpPort,
}

/// The names of the causes in the metrics, in their order.
const CAUSES: [&str; 4] = ["open_files", "max_connections", "max_connections_per_address", "http_port"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Client,
    Spare,
    Http,
}

#[derive(Default)]
struct Counts {
    /// By [`Kind`].
    open: [u32; 3],
    /// It leaves out the HTTP port.
    by_address: HashMap<IpAddr, u32>,
    /// By [`Cause`]: how many were refused, and when that was last logged.
    refused: [(u64, Option<Instant>); CAUSES.len()],
}

/// A connection counts until this is dropped.
pub struct Place {
    admission: Admission,
    from: IpAddr,
    kind: Kind,
}

impl Admission {
    pub fn new(transport: &Transport, files: OpenFiles) -> Self {
        let (max_total, max_per_address) = (transport.max_connections, transport.max_connections_per_address);
        Self { max_total, max_per_address, files, counts: Arc::default() }
    }

    /// For a connection to a client port.
    pub fn admit(&self, from: IpAddr) -> Option<Place> {
        let mut counts = self.counts.lock();
        let [clients, spare, _] = counts.open;
        let kind = if clients < self.files.clients { Kind::Client } else { Kind::Spare };
        let cause = if clients + spare >= self.max_total {
            Cause::Total
        } else if counts.by_address.get(&from).is_some_and(|open| *open >= self.max_per_address) {
            Cause::PerAddress
        } else if kind == Kind::Spare && spare >= OpenFiles::SPARE {
            Cause::OpenFiles
        } else {
            counts.open[kind as usize] += 1;
            *counts.by_address.entry(from).or_default() += 1;
            return Some(Place { admission: self.clone(), from, kind });
        };
        self.refuse(&mut counts, from, cause);
        None
    }

    /// For a connection to the HTTP port. It has its own places, so that clients cannot lock out the metrics.
    pub fn admit_http(&self, from: IpAddr) -> Option<Place> {
        let mut counts = self.counts.lock();
        if counts.open[Kind::Http as usize] >= self.files.http {
            self.refuse(&mut counts, from, Cause::HttpPort);
            return None;
        }
        counts.open[Kind::Http as usize] += 1;
        Some(Place { admission: self.clone(), from, kind: Kind::Http })
    }

    /// The connections that are open on the client ports.
    pub fn clients(&self) -> u32 {
        let [clients, spare, _] = self.counts.lock().open;
        clients + spare
    }

    /// How many of those the node takes, leaving out the spare places.
    pub fn max_clients(&self) -> u32 {
        self.max_total.min(self.files.clients)
    }

    /// How many connections have been refused, by the name of the cause.
    pub fn refusals(&self) -> impl Iterator<Item = (&'static str, u64)> {
        CAUSES.into_iter().zip(self.counts.lock().refused.map(|(count, _)| count))
    }

    fn refuse(&self, counts: &mut Counts, from: IpAddr, cause: Cause) {
        let (count, last_warning) = &mut counts.refused[cause as usize];
        *count += 1;
        if last_warning.is_some_and(|last| last.elapsed() < WARNING_INTERVAL) {
            return;
        }
        *last_warning = Some(host::now());
        let OpenFiles { limit, clients, http, .. } = self.files;
        let rule = match cause {
            Cause::OpenFiles => {
                format!("the limit of {limit} open files (ulimit -n) leaves room for {clients} clients")
            }
            Cause::Total => format!("--max-connections is {}", self.max_total),
            Cause::PerAddress => format!("--max-connections-per-address is {}", self.max_per_address),
            Cause::HttpPort => format!("the HTTP port takes {http} connections under a limit of {limit} open files"),
        };
        tracing::warn!("refused a connection from {from}: {rule}, and that many are open");
    }
}

impl Place {
    /// Whether it is one of the few that let an operator in while clients have all the others. Its connection must be
    /// kept short, so that idle clients cannot take these too.
    pub fn is_spare(&self) -> bool {
        self.kind == Kind::Spare
    }

    /// Counts the connection in a spare place as one that was refused after all.
    pub fn turn_away(self) {
        self.admission.refuse(&mut self.admission.counts.lock(), self.from, Cause::OpenFiles);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.admission.counts.lock();
        counts.open[self.kind as usize] -= 1;
        if self.kind != Kind::Http
            && let Some(open) = counts.by_address.remove(&self.from).filter(|open| *open > 1)
        {
            counts.by_address.insert(self.from, open - 1);
        }
    }
}
