//! Keeps a worker for each source partition that this node leads, and says how they are doing.

mod backlog;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use flotilla_base::{LogId, Result};
use flotilla_controller::Controller;
use flotilla_host::{self as host, Tasks};
use flotilla_metadata::{
    Metadata,
    processor::{Processor, ProcessorId},
};
use flotilla_partition::{
    Partition, Partitions,
    checkpoints::{Checkpoints, Order, RecordCounts},
};
use flotilla_replication::{
    Node,
    rpc::{Call, ELECTION_PATIENCE, Registry, Routing},
};
use flotilla_tls::NodeTls;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time;

pub use self::backlog::Backlog;
use crate::{Standing, rights::Rights, worker::Worker, workers::WorkerPool};

/// Thousands of Raft groups may be changing leader, one after another.
const SETTLING_TIME: Duration = Duration::from_millis(20);
/// How often logs are rid of what they keep for deleted processors.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub struct Processors {
    node: Arc<Node>,
    pool: Arc<WorkerPool>,
    missed: Mutex<HashMap<(ProcessorId, LogId), backlog::Missed>>,
}

/// Where a processor stands in a source partition that the node leads.
#[derive(Serialize, Deserialize)]
struct AskStanding {
    log: LogId,
    processor: ProcessorId,
}

impl Call for AskStanding {
    const NAME: &'static str = "Standing";
    type Part = Processors;
    type Answer = Standing;

    async fn answer(self, processors: &Processors) -> Result<Standing> {
        processors.standing(self.processor, self.log)
    }
}

impl Processors {
    /// `tls` tells which owners' certificates have been revoked.
    pub fn new(controller: Arc<Controller>, partitions: Arc<Partitions>, tls: Option<NodeTls>) -> Arc<Self> {
        let node = controller.node().clone();
        let rights = Rights { tls, node: controller.node().clone() };
        let pool = Arc::new(WorkerPool::new(controller, partitions, rights));
        Arc::new(Self { node, pool, missed: Mutex::default() })
    }

    pub fn list_calls(self: &Arc<Self>, calls: &mut impl Registry) {
        calls.add::<AskStanding>(self);
    }

    pub fn start(self: &Arc<Self>, tasks: &Tasks) {
        tasks.spawn("processors", self.clone().drive());
        tasks.spawn("processor sweep", self.clone().sweep());
    }

    /// Fails, saying why, if a processor may not run.
    pub fn check(&self, processor: &Processor, metadata: &Metadata) -> Result<()> {
        self.pool.rights.check_processor(processor, metadata)
    }

    /// Asks the node that leads a source partition.
    pub async fn standing_in(&self, source: &Partition, routing: Routing, processor: ProcessorId) -> Result<Standing> {
        let leader = self.pool.partitions.route(source, routing)?;
        self.node.call(leader, AskStanding { log: source.log().id, processor }, self).await
    }

    /// The worker of a processor that may not run is idle.
    async fn drive(self: Arc<Self>) -> Infallible {
        self.pool.controller.joined().cancelled().await;
        let (mut workers, mut leaders) = (HashMap::new(), self.node.leaders_changed());
        loop {
            let (metadata, entries) = self.pool.controller.snapshot();
            let mut kept = HashMap::new();
            for processor in metadata.processors.values() {
                let is_idle = processor.is_paused || metadata.check_processor(processor).is_err();
                let logs = metadata.sources_of(processor).into_iter().flat_map(|topic| &topic.partitions);
                for log in logs.map(|log| log.id).filter(|log| self.leads(*log)) {
                    let key = (processor.id, log, is_idle);
                    let start = || host::spawn(Worker::new(&self.pool, processor, log, is_idle).run());
                    kept.insert(key, workers.remove(&key).unwrap_or_else(start));
                }
            }
            workers = kept;
            tokio::select! {
                () = self.pool.controller.changed_since(entries) => {}
                Ok(()) = leaders.changed(), if !metadata.processors.is_empty() => time::sleep(SETTLING_TIME).await,
            }
        }
    }

    fn standing(&self, processor: ProcessorId, log: LogId) -> Result<Standing> {
        let replica = self.pool.partitions.replica(log)?;
        let extent = replica.acknowledged_extent()?;
        let progress = replica.checkpoints(|checkpoints| checkpoints.progress(processor).cloned())?.unwrap_or_default();
        let hold = self.pool.holds.lock().get(&(processor, log)).map(|(hold, _)| hold.clone());
        let counts = RecordCounts { missed: progress.missed(extent.log_start_offset), ..progress.counts };
        Ok(Standing {
            position: progress.position.max(extent.log_start_offset),
            end: extent.high_watermark,
            counts,
            hold,
        })
    }

    fn leads(&self, log: LogId) -> bool {
        self.node.leader(log).is_some_and(|it| it.node == self.node.id())
    }

    async fn sweep(self: Arc<Self>) {
        self.pool.controller.joined().cancelled().await;
        loop {
            time::sleep(SWEEP_INTERVAL).await;
            let replicas = self.pool.partitions.replicas();
            let known = replicas.iter().filter_map(|it| Some((it, it.checkpoints(Checkpoints::processors).ok()?)));
            let known = Vec::from_iter(known.filter(|(_, ids)| !ids.is_empty()));
            // A processor that this node has yet to hear of must not pass for a deleted one.
            if known.is_empty() || self.pool.controller.catch_up(ELECTION_PATIENCE).await.is_err() {
                continue;
            }
            let metadata = self.pool.controller.metadata();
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
