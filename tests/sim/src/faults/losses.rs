//! The faults that take stored data, and the changes of a cluster's members. Each comes with what an operator would do.
//!
//! One strikes at a time, and only once the last has been made good. The passing faults go on around it.

use std::time::Duration;

use flotilla_checker::history::Event;
use flotilla_storage::engine::memory::MemoryDisk;
use tokio::time::{sleep, sleep_until, timeout};

use self::Loss::*;
use super::Storm;
use crate::{
    cluster::MAX_NODES,
    invariants,
    node::{Membership, Node},
    world::{Condition, Machine, chance, impose, roll, roll_ms, shuffled},
};

/// How long the operator waits for a command, before concluding that the controller is gone.
const COMMAND_PATIENCE: Duration = Duration::from_secs(15);
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub enum Loss {
    /// Damage outside the segments comes to the same, since the node is then started on an empty folder.
    Wipe,
    DamagedSegment,
    /// The folder is replaced by a copy of it, which may be out of date.
    RestoreCopy,
    /// The whole disk goes back to a snapshot, which only the node's peers can tell.
    Rollback,
    /// Every node loses power while one lags, and each disk that was in sync is searched for the acknowledged records.
    Blackout,
    /// Two disks are gone for good, and the cluster is recovered by force.
    DestroyTwo,
    Join,
    Remove,
}

impl Loss {
    pub const ALL: [Self; 8] = [Wipe, DamagedSegment, RestoreCopy, Rollback, Blackout, DestroyTwo, Join, Remove];
}

impl Storm {
    pub(super) async fn lose(&self, loss: Loss) {
        let Ok(intact) = self.intact.try_lock() else { return };
        // A lone survivor goes by its own clock, so the guarantees need that one to be right.
        let Ok(_clocks) = matches!(loss, DestroyTwo).then(|| self.clocks.try_lock()).transpose() else { return };
        let (cluster, nodes) = (&self.cluster, shuffled(self.cluster.members()));
        let victim = cluster.node(nodes[0]);
        cluster.stage.say(&format!("fault {loss:?}, with the nodes in the order {nodes:?}"));
        match loss {
            Wipe => self.while_down(victim, || victim.wipe()).await,
            DamagedSegment => self.damage_segment(victim).await,
            RestoreCopy => self.restore_copy(victim).await,
            Rollback => self.roll_back(victim).await,
            Blackout => self.black_out(&nodes).await,
            DestroyTwo => self.destroy_two(&nodes).await,
            Join => self.join(),
            Remove => self.remove(victim).await,
        }
        tokio::select! {
            () = cluster.until_healthy() => drop(intact),
            () = sleep_until(self.end) => cluster.stage.say("the loss has yet to be made good"),
        }
    }

    async fn while_down(&self, victim: &Node, harm: impl FnOnce()) {
        let _down = victim.kill();
        victim.until_down().await;
        harm();
        self.outage().await;
    }

    async fn damage_segment(&self, victim: &Node) {
        let damage = || {
            let disk = victim.disk();
            let Some(&(segment, frames)) = shuffled(disk.segments()).first() else { return };
            self.cluster.stage.say(&format!("segment {segment} of node {} is damaged", victim.id));
            if chance(0.7) { disk.damage_frame(segment, roll(0..frames)) } else { disk.lose_segment(segment) }
        };
        if chance(0.5) {
            damage()
        } else {
            self.while_down(victim, damage).await
        }
        self.outage().await;
        while !self.cluster.is_sound(victim.id).await {
            sleep(RETRY_DELAY).await;
        }
    }

    async fn restore_copy(&self, victim: &Node) {
        if chance(0.4) {
            let _down = victim.terminate().await;
            return victim.restore(victim.back_up(MemoryDisk::copy));
        }
        let copy = victim.back_up(MemoryDisk::copy);
        self.last(roll_ms(3000..8000)).await;
        self.while_down(victim, || victim.restore(copy)).await;
    }

    /// The guarantees cover it only in a cluster that is otherwise well.
    async fn roll_back(&self, victim: &Node) {
        let _alone = self.company.write().await;
        if timeout(COMMAND_PATIENCE, self.cluster.until_healthy()).await.is_ok() {
            let snapshot = victim.back_up(MemoryDisk::snapshot);
            sleep(roll_ms(500..3000)).await;
            self.while_down(victim, || victim.restore(snapshot)).await;
            sleep(Duration::from_secs(3)).await;
        }
    }

    /// Only in a cluster of three does every node hold every record.
    async fn black_out(&self, nodes: &[Machine]) {
        let cluster = &self.cluster;
        let stalled = impose(Condition::StalledDisk(nodes[0]));
        sleep(Duration::from_millis(300)).await;
        let is_whole = timeout(Duration::from_millis(300), cluster.stage.is_healthy()).await == Ok(true);
        let _down = Vec::from_iter(nodes.iter().map(|node| cluster.node(*node).kill()));
        for &node in nodes.iter().filter(|it| nodes.len() == 3 && is_whole && invariants::is_in_sync_everywhere(**it)) {
            cluster.node(node).until_down().await;
            cluster.stage.note(Event::Disk { node, holds: cluster.stored(node).ids().await });
        }
        drop(stalled);
        self.outage().await;
    }

    async fn destroy_two(&self, nodes: &[Machine]) {
        let (cluster, (victims, survivors)) = (&self.cluster, nodes.split_at(2));
        if !self.moment(|| invariants::can_spare(victims)).await {
            return;
        }
        let _gone = Vec::from_iter(victims.iter().map(|node| cluster.node(*node).kill()));
        for victim in victims.iter().map(|node| cluster.node(*node)) {
            victim.until_down().await;
            victim.wipe();
        }
        invariants::note_majority_lost();
        self.outage().await;
        if survivors.len() > 1
            && matches!(timeout(COMMAND_PATIENCE, cluster.stage.client.declare_lost(victims)).await, Ok(Ok(_)))
        {
            return;
        }
        let survivor = cluster.node(survivors[0]);
        let _stopped = survivor.terminate().await;
        while let Err(cause) = survivor.recover(victims).await {
            cluster.stage.say(&format!("the recovery has failed: {cause}"));
            sleep(RETRY_DELAY).await;
        }
    }

    fn join(&self) {
        let mut nodes = (1..=MAX_NODES).map(|node| self.cluster.node(node));
        if let Some(newcomer) = nodes.find(|node| node.membership.get() == Membership::Absent) {
            newcomer.wipe();
            newcomer.membership.set(Membership::Member);
        }
    }

    async fn remove(&self, victim: &Node) {
        if self.cluster.members().len() > 3 {
            victim.membership.set(Membership::Draining);
            // A repeat is refused if the node has left meanwhile.
            let outcome = self.cluster.stage.client.drain_nodes(&[victim.id]).await;
            self.cluster.stage.say(&format!("draining node {}: {outcome:?}", victim.id));
            self.cluster.stage.members.borrow_mut().remove(&victim.id);
        }
    }
}
