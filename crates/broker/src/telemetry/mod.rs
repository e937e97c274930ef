//! What a node measures, the last hour of that, and how other nodes ask for it.
//!
//! - **A batch costs a few relaxed additions.** Everything else is worked out when somebody asks.
//! - **Each node remembers only its own past**, in a bounded amount of memory. A reader adds up what all of them say.

pub mod calls;
mod concerns;
mod history;
mod meters;
mod refusals;
mod storage;

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use flotilla_base::NodeId;
use flotilla_controller::Controller;
use flotilla_groups::Groups;
use flotilla_host::Tasks;
use flotilla_partition::Partitions;
use flotilla_processors::Processors;
use flotilla_replication::{
    Node,
    rpc::{Call, Observe},
};
use flotilla_tls::NodeTls;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time;

pub use self::{
    concerns::{Concern, Subject},
    history::{LAG_INTERVAL, TRAFFIC_INTERVAL},
    meters::{Meters, Traffic},
    refusals::Refusal,
    storage::{MigrationProgress, StorageFigures},
};
use self::{history::History, refusals::Refusals};
use crate::{login::LoginLinks, scrub::Scrubber};

const PARTITIONS_PER_REST: usize = 5000;

pub struct Telemetry {
    // What it observes.
    node: Arc<Node>,
    controller: Arc<Controller>,
    partitions: Arc<Partitions>,
    groups: Arc<Groups>,
    processors: Arc<Processors>,
    scrubber: Arc<Scrubber>,
    console: Arc<LoginLinks>,
    tls: Option<NodeTls>,

    // What it has measured on this node.
    pub meters: Arc<Meters>,
    pub refusals: Mutex<Refusals>,
    history: Mutex<History>,

    // What it last heard from all nodes.
    storage: Mutex<BTreeMap<NodeId, StorageFigures>>,
    concerns: Mutex<Arc<[Concern]>>,
}

/// What a node says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    /// What passed through it in each [`TRAFFIC_INTERVAL`], by the time at which that ended.
    pub traffic: Vec<(i64, Traffic)>,
    /// The address of its console.
    pub console: Option<String>,
}

impl Telemetry {
    pub fn new(
        controller: Arc<Controller>,
        partitions: Arc<Partitions>,
        groups: Arc<Groups>,
        processors: Arc<Processors>,
        scrubber: Arc<Scrubber>,
        console: Arc<LoginLinks>,
        tls: Option<NodeTls>,
    ) -> Self {
        let (node, (meters, refusals, history, storage, concerns)) = (controller.node().clone(), Default::default());
        Self {
            node,
            controller,
            partitions,
            groups,
            processors,
            scrubber,
            console,
            tls,
            meters,
            refusals,
            history,
            storage,
            concerns,
        }
    }

    pub fn start(self: &Arc<Self>, tasks: &Tasks) {
        tasks.spawn("history", self.clone().keep_history());
        tasks.spawn("concerns", self.clone().gather_concerns());
        tasks.spawn("storage figures", self.clone().gather_storage_figures());
    }

    /// The answers of this node, and of the others that give one.
    pub async fn ask_all<C: Call<Part = Self> + Clone>(&self, question: C) -> BTreeMap<NodeId, C::Answer> {
        self.node.call_all(Observe::new(question), self).await
    }

    /// Between two rounds of a question that has every node look at every log. A large cluster rests for longer.
    async fn rest(&self, usual: Duration) {
        let partitions = self.controller.read(|metadata| metadata.topics.count_partitions());
        time::sleep(usual * (1 + partitions / PARTITIONS_PER_REST) as u32).await;
    }

    /// Takes samples at round times, so that those of all nodes line up.
    async fn keep_history(self: Arc<Self>) -> Infallible {
        let (Self { meters, refusals, history, .. }, step_ms) = (&*self, TRAFFIC_INTERVAL.as_millis() as i64);
        let (mut known, now_ms) = (Arc::downgrade(&self.controller.metadata()), || self.node.time().now_ms);
        loop {
            let wait_ms = step_ms - now_ms() % step_ms;
            time::sleep(Duration::from_millis(wait_ms as u64)).await;
            let time_ms = (now_ms() + step_ms / 2) / step_ms * step_ms;
            history.lock().note_traffic(time_ms, meters.total());
            if time_ms % LAG_INTERVAL.as_millis() as i64 == 0
                && let Ok(lags) = time::timeout(TRAFFIC_INTERVAL / 2, self.groups.lags()).await
            {
                history.lock().note_lags(time_ms, lags);
            }
            let metadata = self.controller.metadata();
            if known.as_ptr() != Arc::as_ptr(&metadata) {
                let existing: HashSet<_> = metadata.topics.values().map(|topic| topic.id).collect();
                meters.forget_others(&existing);
                refusals.lock().forget_others(&existing);
                known = Arc::downgrade(&metadata);
            }
        }
    }
}
