//! One run: a cluster under the workloads, whatever is done to it meanwhile, and the checks at the end.

use std::{collections::BTreeSet, fmt, rc::Rc, sync::Arc, time::Duration};

use flotilla_checker::{
    kafka::{KafkaClient, Role},
    stage::{Setup, Stage, Surroundings},
    stored::Stored,
    wait::{PATIENCE, eventually},
};
use flotilla_storage::{
    Storage, Tuning,
    engine::memory::{Flawless, MemoryEngine},
};
use futures::future::join_all;
use tokio::{
    task,
    time::{sleep, timeout},
};

use crate::{
    kafka,
    node::{CLIENT_PORT, Hardware, Membership, Node},
    trace, workloads,
    world::{self, Machine, pick},
};

pub const MAX_NODES: u32 = 5;
/// A node that is cut off or frozen never answers.
const ANSWER_PATIENCE: Duration = Duration::from_secs(2);
const HEALTH_INTERVAL: Duration = Duration::from_millis(500);
/// For every replica to be back in sync. A disk that was slow again and again has to be fast for minutes.
const HEALTH_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub founders: u32,
    /// Whether nodes may be removed, down to three.
    pub may_shrink: bool,
    /// See [`Setup::slowdown`].
    pub slowdown: u32,
    pub hardware: Hardware,
}

impl Shape {
    pub fn of(founders: u32) -> Self {
        let hardware = Hardware { sync_ms: pick(&[1, 4, 15]), write_buffer: pick(&["64KiB", "64KiB", "4MiB"]) };
        Self { founders, may_shrink: false, slowdown: pick(&[20, 40, 60]), hardware }
    }
}

pub struct Cluster {
    /// When it was first healthy.
    pub founded: Duration,
    nodes: Rc<[Node]>,
    pub stage: Stage,
}

/// Founds a cluster, and runs the workloads for as long as `script` takes. Every fault must have healed by its end.
pub async fn perform(shape: Shape, script: impl AsyncFnOnce(&Rc<Cluster>)) {
    trace::line(format_args!("{shape:?}"));
    let cluster = Rc::new(Cluster::found(shape).await);
    let stage = &cluster.stage;
    let directing = async {
        stage.wait_for_pulses().await;
        script(&cluster).await;
        assert!(world::is_calm(), "a fault has not healed");
        let healed = world::now();
        stage.say("every fault has healed");
        stage.wait_for_pulses().await;
        stage.say(&format!("every activity has resumed, after {:?}", world::now() - healed));
        stage.end();
        sleep(3 * PATIENCE).await;
    };
    let running = flotilla_checker::workloads::all(stage).into_iter().chain(workloads::all(stage));
    tokio::select! {
        biased;
        _ = join_all(running) => {}
        () = directing => panic!("the workloads did not finish"),
        () = stage.until_violation() => {}
    }
    stage.assert_sound();
    cluster.compare_replicas().await;
    stage.assert_sound();
}

impl Cluster {
    async fn found(shape: Shape) -> Self {
        let membership = |id| if id <= shape.founders { Membership::Member } else { Membership::Absent };
        let nodes: Rc<[Node]> = (1..=MAX_NODES).map(|id| Node::new(id, membership(id), shape.hardware)).collect();
        for index in 0..nodes.len() {
            let nodes = nodes.clone();
            task::spawn_local(async move { nodes[index].manage(|| members(&nodes)).await });
        }
        let setup = Setup {
            addresses: (1..=MAX_NODES).map(|node| world::address(node, CLIENT_PORT)).collect(),
            min_nodes: if shape.may_shrink { 3 } else { shape.founders },
            slowdown: shape.slowdown,
            surroundings: Box::new(Simulated { slowdown: shape.slowdown }),
        };
        let stage = Stage::new(setup, members(&nodes)).await;
        stage.wait_healthy().await;
        Self { founded: world::now(), stage, nodes }
    }

    pub fn node(&self, id: Machine) -> &Node {
        &self.nodes[id as usize - 1]
    }

    pub fn members(&self) -> BTreeSet<Machine> {
        members(&self.nodes)
    }

    /// Waits until every replica is in sync, however long faults keep that from happening.
    pub async fn until_healthy(&self) {
        loop {
            // One that is draining may leave at any moment, so nothing is expected of it.
            let staying = self.nodes.iter().filter(|node| node.membership.get() == Membership::Member);
            self.stage.members.replace(staying.map(|node| node.id).collect());
            let is_draining = self.nodes.iter().any(|node| node.membership.get() == Membership::Draining);
            if !is_draining && timeout(ANSWER_PATIENCE, self.stage.is_healthy()).await == Ok(true) {
                return;
            }
            sleep(HEALTH_INTERVAL).await;
        }
    }

    /// What a node's disk would hold if the power failed now.
    pub fn stored(&self, node: Machine) -> Stored {
        let engine = MemoryEngine::open(self.node(node).disk().snapshot(), Arc::new(Flawless)).unwrap();
        Stored::new(Storage::open_on(engine, Tuning::default()).unwrap(), self.stage.topic)
    }

    async fn compare_replicas(&self) {
        if timeout(HEALTH_PATIENCE, self.until_healthy()).await.is_err() {
            let views = join_all(self.members().into_iter().map(|node| self.stage.describe_cluster(node))).await;
            panic!("the cluster does not become healthy: {views:#?}");
        }
        let placement = self.stage.placement().await;
        let mut down = Vec::new();
        for node in self.members() {
            eventually("a scrub finds no damage", async || self.is_sound(node).await).await;
        }
        for node in self.members() {
            down.push(self.node(node).terminate().await);
            self.stage.note_replicas(node, &self.stored(node), &placement).await;
        }
    }

    /// Scrubs a node, which also makes it mend what is found.
    pub async fn is_sound(&self, node: Machine) -> bool {
        self.stage.client.scrub_node(node).await.is_ok_and(|scrub| scrub.damaged_files == 0)
    }
}

fn members(nodes: &[Node]) -> BTreeSet<Machine> {
    nodes.iter().filter(|node| node.membership.get() != Membership::Absent).map(|node| node.id).collect()
}

struct Simulated {
    slowdown: u32,
}

impl Surroundings for Simulated {
    fn remark(&self, text: fmt::Arguments) {
        trace::line(text);
    }

    fn say(&self, text: &str) {
        trace::line(format_args!("{text}"));
    }

    fn start_kafka_client(&self, role: Role) -> Box<dyn KafkaClient> {
        Box::new(kafka::Client::start(role, self.slowdown))
    }
}
