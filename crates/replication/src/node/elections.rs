//! Starts elections. Raft groups have no timers of their own: one task watches for those that no reachable node leads.
//!
//! It only observes and acts. `leader/elections.rs` decides.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use flotilla_base::LogId;
use flotilla_host::{self as host, Instant};
use tokio::time;

use super::Node;
use crate::{
    leader::elections::{Actions, Elections, Event, Next, Observed, TICK},
    peers::Reachable,
    raft::Core,
};

pub async fn run(node: Arc<Node>) {
    let (mut leaders, mut reachable) = (node.leaders_changed(), node.peers.reachable.subscribe());
    let mut elections = Elections::new(host::now());
    loop {
        let peers = reachable.borrow_and_update().clone();
        let next_survey = sweep(&mut elections, &node, &peers).await;
        time::sleep(TICK).await;
        tokio::select! {
            _ = leaders.changed(), if elections.has_vacancies() => {}
            _ = reachable.changed() => {}
            () = node.peers.leader_table.vacated.notified() => {}
            () = time::sleep_until(next_survey) => {}
        }
    }
}

/// A sleeping replica that has to hold an election wakes, and is then seen by [`run`].
pub async fn alert_sleepers(node: Arc<Node>) {
    loop {
        let logs = node.peers.leader_table.next_alerts().await;
        let groups = node.groups.read();
        logs.iter().filter_map(|log| groups.get(log)).for_each(|group| group.nudge());
    }
}

/// Campaigns where it is time to, and says when to look again.
async fn sweep(elections: &mut Elections, node: &Node, reachable: &Reachable) -> Instant {
    let (began, mut vacant, mut ranks) = (host::now(), Vacant { node, groups: HashMap::new() }, Vec::new());
    for group in node.sleepers.awake().into_iter().filter(|group| group.current_leader().is_none()) {
        if let Some(rank) = group.candidacy(reachable) {
            ranks.push((group.id(), rank));
            vacant.groups.insert(group.id(), group);
        }
    }
    let mut event = Event::Surveyed(began, ranks);
    loop {
        let Actions { campaigns, next } = elections.step(event, &vacant, host::now());
        campaigns.iter().for_each(|log| vacant.groups[log].campaign());
        node.elections.fetch_add(campaigns.len() as u64, Ordering::Relaxed);
        match next {
            Next::Tick => time::sleep(TICK).await,
            Next::Survey(at) => return at,
        }
        event = Event::Ticked;
    }
}

/// The Raft groups that a survey found without a leader.
struct Vacant<'a> {
    node: &'a Node,
    groups: HashMap<LogId, Arc<Core>>,
}

impl Observed for Vacant<'_> {
    fn has_leader(&self, log: LogId) -> bool {
        self.groups.get(&log).map_or_else(|| self.node.leader(log), |group| group.current_leader()).is_some()
    }

    fn is_candidate(&self, log: LogId) -> bool {
        self.groups[&log].is_candidate()
    }

    fn is_new(&self, log: LogId) -> bool {
        self.groups[&log].is_new()
    }

    fn is_in_demand(&self, log: LogId) -> bool {
        self.groups[&log].is_in_demand()
    }

    fn loyal_until(&self, log: LogId) -> Option<Instant> {
        self.groups[&log].loyal_until()
    }

    fn delay(&self, log: LogId) -> Duration {
        self.groups[&log].own_delay()
    }

    fn jitter(&self) -> f64 {
        host::random_range(1.0..1.5)
    }
}
