//! Asking the replicas that are left what they hold, and restoring the controller itself from the best of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    io,
    time::Duration,
};

use flotilla_base::{Error, ErrorKind, LogId, NodeId, Result};
use flotilla_metadata::{
    Log,
    nodes::{Prospect, Survivor},
};
use flotilla_replication::{Generation, rpc::Call};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time;

use super::Reconciler;

const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// What the node's replicas of these logs hold, once it has acted on this many of the controller's entries.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    entries: u64,
    logs: Vec<LogId>,
}

impl Call for Survey {
    const NAME: &'static str = "Survey";
    type Part = Reconciler;
    type Answer = BTreeMap<LogId, Survivor>;

    async fn answer(self, reconciler: &Reconciler) -> Result<BTreeMap<LogId, Survivor>> {
        reconciler.survey_here(self.entries, self.logs).await
    }
}

/// What the node's replica of the controller holds, and the last generation in its log.
#[derive(Serialize, Deserialize)]
pub struct SurveyController;

impl Call for SurveyController {
    const NAME: &'static str = "SurveyController";
    type Part = Reconciler;
    type Answer = (Survivor, u32);

    async fn answer(self, reconciler: &Reconciler) -> Result<(Survivor, u32)> {
        reconciler.survey_controller().await
    }
}

impl Reconciler {
    /// The reports of each log for which all the holders have one.
    pub(crate) async fn survey(&self, logs: &[&Log]) -> Result<BTreeMap<LogId, Vec<Survivor>>> {
        let entries = self.controller.applied();
        let ask = |node: NodeId| {
            let logs = logs.iter().filter(|log| log.is_on(node)).map(|log| log.id).collect();
            self.node.call(node, Survey { entries, logs }, self)
        };
        let nodes: BTreeSet<_> = logs.iter().flat_map(|log| log.holders()).map(|replica| replica.node).collect();
        let answers = try_join_all(nodes.into_iter().map(ask)).await?;
        let reports = |log: &Log| {
            let report = |replica| answers.iter().filter_map(|it| it.get(&log.id)).find(|it| it.replica == replica);
            log.holders().map(|replica| report(replica).cloned()).collect::<Option<Vec<_>>>()
        };
        Ok(logs.iter().filter_map(|log| Some((log.id, reports(log)?))).collect())
    }

    /// It first acts on the metadata, which cuts this node off from the lost ones, so that its logs hold still.
    async fn survey_here(&self, entries: u64, logs: Vec<LogId>) -> Result<BTreeMap<LogId, Survivor>> {
        self.controller.await_reconciled(entries).await?;
        let mut reports = BTreeMap::new();
        for log in logs {
            for owner in &self.owners {
                if let Some(found) = owner.inspect(log).await {
                    reports.insert(log, found.map_err(unreadable)?);
                }
            }
        }
        Ok(reports)
    }

    /// This node's replica of the controller, and the last generation in its log.
    async fn survey_controller(&self) -> Result<(Survivor, u32)> {
        let found = self.controller.raft.inspect().await.map_err(unreadable)?;
        Ok((found.survivor, found.machine.metadata.generation))
    }

    /// Carries out what `flotilla recover` has begun on this or another survivor. They all ask each other, and the
    /// one with the most complete log takes the controller.
    pub(crate) async fn restore_controller(&self) -> Infallible {
        let mut reported = None;
        loop {
            let generation = self.node.generation();
            let is_due = generation.number > self.controller.metadata().generation
                && generation.survivors.contains(&self.node.incarnation())
                && self.node.leader(LogId::CONTROLLER).is_none();
            if is_due
                && let Err(obstacle) = self.take_controller_if_best(&generation).await
                && reported.as_ref() != Some(&obstacle)
            {
                tracing::warn!("the recovery is waiting: {obstacle}");
                reported = Some(obstacle);
            }
            time::sleep(RETRY_INTERVAL).await;
        }
    }

    async fn take_controller_if_best(&self, generation: &Generation) -> Result<()> {
        let (metadata, reachable) = (self.controller.metadata(), self.node.reachable());
        let mut reports = vec![self.survey_controller().await?];
        for incarnation in generation.survivors.iter().filter(|it| **it != self.node.incarnation()) {
            let listed = metadata.nodes.iter().find(|(_, node)| node.incarnation == *incarnation).map(|(id, _)| id);
            match (reachable.iter().find(|(_, running)| *running == incarnation), listed) {
                (Some((node, _)), _) => reports.push(self.node.call(*node, SurveyController, self).await?),
                // It has been wiped since, and has nothing to offer.
                (None, Some(node)) if reachable.contains_key(node) => {}
                (None, node) => return Err(missing(node)),
            }
        }
        // Once the generation is in a log, the controller has new voters, and waiting for them is the only safe way.
        let is_restored = reports.iter().any(|(_, reached)| *reached >= generation.number);
        let survivors: Vec<_> = reports.into_iter().map(|(survivor, _)| survivor).collect();
        let is_best = Survivor::most_complete(&survivors) == survivors.first();
        if is_best && !is_restored && Prospect::of(&survivors) != Prospect::Electable {
            tracing::warn!("restoring the controller from this node's copy");
            self.node.force_membership(LogId::CONTROLLER, Survivor::next_term(&survivors)).await;
        }
        Ok(())
    }
}

fn missing(node: Option<&NodeId>) -> Error {
    let node = node.map_or("a surviving node".to_owned(), |node| format!("node {node}"));
    ErrorKind::Unavailable.with(format!(
        "{node} cannot be reached, and may hold more than this one; start it, or if it is gone too, stop this node \
         and run `flotilla recover` again with it in --lost"
    ))
}

fn unreadable(cause: io::Error) -> Error {
    ErrorKind::Unavailable.with(format!("a replica cannot be read: {cause}"))
}
