//! The reassignment loop of the controller's leader. It moves replicas, keeps three voters, lets drained nodes go, and
//! restores logs that have lost their majority. All that it knows is in the metadata, so any leader can carry on.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use flotilla_base::{LogId, NodeId, Result};
use flotilla_host::{self as host, Instant};
use flotilla_metadata::{
    Command, Log, Metadata,
    nodes::{Change, Conditions, Progress},
};
use tokio::time;

use crate::{Controller, Plan, Reconciler};

const ROUND: Duration = Duration::from_millis(100);
/// A new plan looks at every log. While changes keep coming, the loop rests for this many times as long as that took.
const REST_AFTER_PLANNING: u32 = 10;
/// A voter that is down for longer than a restart takes gives its vote to another node.
const VOTER_PATIENCE: Duration = Duration::from_secs(10);
const SURVEY_INTERVAL: Duration = Duration::from_millis(500);
/// Keeps a command within its size limit.
const LOGS_PER_COMMAND: usize = 1000;

/// One spell of this node as the controller's leader.
struct Leader<'a> {
    controller: &'a Controller,
    reconciler: &'a Reconciler,
    down_since: BTreeMap<NodeId, Instant>,
    next_survey: Instant,
}

pub async fn run(reconciler: Arc<Reconciler>) -> Infallible {
    let controller = &*reconciler.controller;
    loop {
        controller.until_leading().await;
        let mut leader =
            Leader { controller, reconciler: &reconciler, down_since: BTreeMap::new(), next_survey: host::now() };
        while controller.raft.lead().is_some() {
            let began = host::now();
            let plan = controller.plan();
            let rest = ROUND.max(began.elapsed() * REST_AFTER_PLANNING);
            if let Err(error) = leader.round(&plan).await {
                tracing::debug!(%error, "reassignment is held up");
            }
            time::sleep(rest).await;
        }
    }
}

impl Leader<'_> {
    async fn round(&mut self, plan: &Plan) -> Result<()> {
        let generation = self.controller.node.generation();
        let Plan { metadata, conditions: Conditions { live, .. }, moves, has_unsettled } = plan;
        if generation.number > metadata.generation {
            tracing::warn!(generation = generation.number, "going on without the lost nodes");
            return self
                .commit(Change::Recover { generation: generation.number, survivors: generation.survivors })
                .await;
        }
        if let Some(voters) = metadata.next_voters(live, &self.absent(metadata, live)) {
            tracing::info!(voters = ?Vec::from_iter(voters.iter().map(|node| node.0)), "changing the controller's voters");
            self.commit(Change::ChooseVoters(voters)).await?;
        }
        if !moves.is_empty() {
            tracing::info!(logs = moves.len(), "moving replicas or leaders");
            self.commit(Change::Move(moves.clone())).await?;
        }
        if *has_unsettled {
            self.settle(metadata).await?;
            self.rescue(metadata, live).await?;
        }
        self.retire(metadata, live).await
    }

    fn absent(&mut self, metadata: &Metadata, live: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let (now, down) = (host::now(), metadata.nodes.keys().filter(|node| !live.contains(node)));
        self.down_since = down.map(|node| (*node, self.down_since.get(node).copied().unwrap_or(now))).collect();
        self.down_since.iter().filter(|(_, since)| **since + VOTER_PATIENCE <= now).map(|(node, _)| *node).collect()
    }

    async fn settle(&self, metadata: &Metadata) -> Result<()> {
        let news = |log: &Log| {
            let (leader, version) = (self.controller.node.leader(log.id)?, log.placement.version);
            let is_news = log.quorum_loss.is_some() || (log.is_moving() && leader.settled);
            (is_news && leader.placement == version).then_some(Progress {
                log: log.id,
                version,
                settled: leader.settled,
            })
        };
        for progress in Vec::from_iter(metadata.all_logs().filter_map(news)).chunks(LOGS_PER_COMMAND) {
            self.commit(Change::Settle(progress.to_vec())).await?;
        }
        Ok(())
    }

    /// A log is judged only when every replica that is left can be asked, because any of them may be the most complete.
    async fn rescue(&mut self, metadata: &Metadata, live: &BTreeSet<NodeId>) -> Result<()> {
        if host::now() < self.next_survey {
            return Ok(());
        }
        let is_stranded = |log: &&Log| {
            log.quorum_loss.is_some()
                && self.controller.node.leader(log.id).is_none()
                && log.holders().all(|replica| live.contains(&replica.node))
        };
        for logs in Vec::from_iter(metadata.all_logs().filter(is_stranded)).chunks(LOGS_PER_COMMAND) {
            self.next_survey = host::now() + SURVEY_INTERVAL;
            let reports = self.reconciler.survey(logs).await?;
            let logs: Vec<_> = logs.iter().filter_map(|log| log.rescue(reports.get(&log.id)?)).collect();
            if !logs.is_empty() {
                tracing::warn!(logs = logs.len(), "restoring logs by force, each from its most complete replica");
                self.commit(Change::Rescue { time_ms: self.controller.node.time().now_ms, logs }).await?;
            }
        }
        Ok(())
    }

    async fn retire(&self, metadata: &Metadata, live: &BTreeSet<NodeId>) -> Result<()> {
        let controller = self.controller.node.leader(LogId::CONTROLLER);
        let has_its_voters = controller.is_some_and(|it| it.settled && it.placement == metadata.controller.version);
        let is_deleting = |node| live.contains(node) && metadata.pending_deletion.contains_key(node);
        match metadata.draining.iter().find(|node| has_its_voters && !is_deleting(node) && metadata.is_drained(**node))
        {
            Some(node) => {
                tracing::info!(%node, "a drained node leaves the cluster");
                self.commit(Change::Retire(*node)).await
            }
            None => Ok(()),
        }
    }

    async fn commit(&self, change: Change) -> Result<()> {
        self.controller.commit_here(&Command::Nodes(change)).await.map(drop)
    }
}
