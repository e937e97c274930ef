//! Event processors at work. Each source partition has a worker on the node that leads it.
//!
//! A worker reads some records and transforms them. Before it writes any output, it commits a **plan** to the source's
//! own log: the range of input, and a **recipe** of all else that the output depends on. Whoever finds a plan unfinished
//! works it out again, and gets the same records for the same logs. Each batch carries the **marks** of its first and
//! last input, and a target log refuses one that does not lie beyond the last that it took from that source.
//!
//! So a worker may be stopped at any point, and two may run at once.

mod backlog;
mod delivery;
mod flows;
mod plan;
mod redirect;
mod rights;
mod transform;
mod values;
mod worker;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use flotilla_base::{LogId, Offset, Result};
use flotilla_host::{self as host, Instant};
use flotilla_metadata::processor::ProcessorId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::Semaphore, time};

pub use self::plan::{Fault, Tally};
use self::worker::Worker;
pub(crate) use self::{
    backlog::Backlog,
    flows::{Flows, Order},
    plan::{Mark, Origin},
};
use crate::{Broker, Partition, controller::ELECTION_PATIENCE};

/// The plans that a node works on at once, each of which holds a few megabytes.
const OPEN_PLANS: usize = 16;
/// Thousands of groups may be changing leader, one after another.
const SETTLING_TIME: Duration = Duration::from_millis(20);
/// How often logs are rid of what they keep for deleted processors.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// What a node's workers share.
pub(crate) struct Workshop {
    plans: Semaphore,
    /// Expressions get half of the cores at most.
    cores: Arc<Semaphore>,
    /// Each with the time since which its worker has not got on.
    holds: Mutex<HashMap<(ProcessorId, LogId), (Hold, Instant)>>,
    missed: Mutex<HashMap<(ProcessorId, LogId), backlog::Missed>>,
}

/// Why a worker is not getting on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    /// A record has failed, and no dead-letter topic takes it.
    Paused(Fault),
    /// A partition cannot be written just now.
    Waiting(String),
}

/// Where a processor stands in one source partition.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Standing {
    /// All before this has had its effect.
    pub position: Offset,
    pub end: Offset,
    pub tally: Tally,
    pub hold: Option<Hold>,
}

impl Standing {
    pub fn lag(&self) -> u64 {
        self.end.0.saturating_sub(self.position.0)
    }
}

impl Default for Workshop {
    fn default() -> Self {
        let cores = host::cores().div_ceil(2);
        Self {
            plans: Semaphore::new(OPEN_PLANS),
            cores: Arc::new(Semaphore::new(cores)),
            holds: Mutex::default(),
            missed: Mutex::default(),
        }
    }
}

impl Broker {
    /// Keeps a worker for each source partition that this node leads. That of a processor that may not run is idle.
    pub(crate) async fn drive_processors(self: &Arc<Self>) -> Infallible {
        self.joined.cancelled().await;
        let _sweeping = host::spawn(self.clone().sweep());
        let (mut workers, mut leaders) = (HashMap::new(), self.node.leaders_changed());
        loop {
            let (metadata, entries) = self.controller.read(|it, entries| (it.metadata.clone(), entries));
            let mut kept = HashMap::new();
            for processor in metadata.processors.values() {
                let is_idle = processor.is_paused || metadata.check_processor(processor).is_err();
                let logs = metadata.sources_of(processor).into_iter().flat_map(|topic| &topic.partitions);
                for log in logs.map(|log| log.id).filter(|log| self.leads(*log)) {
                    let key = (processor.id, log, is_idle);
                    let start = || host::spawn(Worker::new(self, processor, log, is_idle).run());
                    kept.insert(key, workers.remove(&key).unwrap_or_else(start));
                }
            }
            workers = kept;
            tokio::select! {
                () = self.controller.wait_applied(entries + 1) => {}
                Ok(()) = leaders.changed(), if !metadata.processors.is_empty() => time::sleep(SETTLING_TIME).await,
            }
        }
    }

    pub(crate) fn standing(&self, processor: ProcessorId, log: LogId) -> Result<Standing> {
        let replica = self.replica(log)?;
        let extent = replica.acknowledged_extent()?;
        let progress = replica.flows(|flows| flows.progress(processor).cloned())?.unwrap_or_default();
        let hold = self.workshop.holds.lock().get(&(processor, log)).map(|(hold, _)| hold.clone());
        let tally = Tally { missed: progress.missed(extent.start), ..progress.tally };
        Ok(Standing { position: progress.position.max(extent.start), end: extent.end, tally, hold })
    }

    fn leads(&self, log: LogId) -> bool {
        self.node.leader(log).is_some_and(|it| it.node == self.node.id())
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            time::sleep(SWEEP_INTERVAL).await;
            let replicas = Vec::from_iter(self.replicas.read().values().cloned());
            let known = replicas.iter().filter_map(|it| Some((it, it.flows(Flows::processors).ok()?)));
            let known = Vec::from_iter(known.filter(|(_, ids)| !ids.is_empty()));
            // A processor that this node has yet to hear of must not pass for a deleted one.
            if known.is_empty() || self.catch_up(ELECTION_PATIENCE).await.is_err() {
                continue;
            }
            let metadata = self.metadata();
            for (replica, mut ids) in known {
                metadata.processors.values().for_each(|living| _ = ids.remove(&living.id));
                if !ids.is_empty() {
                    // If this fails, the next sweep comes to it.
                    let _ = replica.order(&Order::Forget(ids)).await;
                }
            }
        }
    }
}

/// The partition that a log serves as, among these topics.
fn find<'a>(topics: impl IntoIterator<Item = &'a Arc<flotilla_metadata::Topic>>, log: LogId) -> Option<Partition> {
    topics
        .into_iter()
        .find_map(|topic| Partition::of(topic, topic.partitions.iter().position(|it| it.id == log)? as u32).ok())
}
