//! A scrub that an operator has asked for, and what becomes of the damage that it finds.
//!
//! A scrub can take hours, so it runs on a task of its own and outlives the call that began it. Callers ask again and
//! again how it stands, and no call between a client and a node, or between nodes, stays open for long.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use flotilla_base::{ErrorKind, LogId, NodeId, Result, TopicName};
use flotilla_controller::Controller;
use flotilla_host::{self as host, now_ms};
use flotilla_metadata::Log;
use flotilla_replication::{Node, rpc::Call};
use flotilla_storage::Scrub;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::timeout};

/// How long a call waits for the scrub to end before it answers that the scrub is still running.
const WAIT: Duration = Duration::from_secs(1);
/// A failing disk can damage every file, and an answer must still fit in one message.
const MAX_LISTED_FILES: usize = 1_000;

pub struct Scrubber {
    node: Arc<Node>,
    controller: Arc<Controller>,
    /// The latest scrub that this node was asked for since it started.
    latest: Mutex<Option<Run>>,
}

#[derive(Clone)]
struct Run {
    started_ms: i64,
    /// `None` while the scrub runs.
    outcome: watch::Receiver<Option<Result<Found>>>,
}

#[derive(Clone)]
struct Found {
    segments: u64,
    bytes: u64,
    damaged: Vec<(LogId, String)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ScrubReport {
    pub started_ms: i64,
    /// The fields below are empty until the scrub has finished.
    pub finished: bool,
    pub segments: u64,
    pub bytes: u64,
    /// How many files were damaged. `damaged` lists at most [`MAX_LISTED_FILES`] of them.
    pub damaged_files: u64,
    pub damaged: Vec<DamagedFile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DamagedFile {
    pub topic: TopicName,
    pub partition: u32,
    /// Names the file, and says what is wrong with it.
    pub cause: String,
    pub mending: MendingState,
}

/// How the mending of a replica that was found damaged stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MendingState {
    /// The damaged part has been replaced, or retention has deleted it.
    Mended,
    UnderWay,
    /// Every other replica is on a node that is down.
    AwaitsReplica,
    NoOtherReplica,
}

/// How the node's latest scrub stands, after it has begun one if `start` is set. Release 0.1.0 does not know this call.
#[derive(Serialize, Deserialize)]
pub struct AskScrub {
    pub start: bool,
}

impl Call for AskScrub {
    const NAME: &'static str = "Scrub";
    type Part = Scrubber;
    type Answer = Option<ScrubReport>;

    async fn answer(self, scrubber: &Scrubber) -> Result<Option<ScrubReport>> {
        scrubber.scrub_here(self.start).await
    }
}

impl Scrubber {
    pub fn new(controller: Arc<Controller>) -> Self {
        Self { node: controller.node().clone(), controller, latest: Mutex::default() }
    }

    /// Says how this node's latest scrub stands, or `None` if it has had none. With `start` it first begins one, unless
    /// one is running.
    async fn scrub_here(&self, start: bool) -> Result<Option<ScrubReport>> {
        let Some(Run { started_ms, mut outcome }) = self.scrub_run(start) else { return Ok(None) };
        // Whether it ended in time is read below.
        let _ = timeout(WAIT, async { outcome.wait_for(Option::is_some).await.is_ok() }).await;
        let is_abandoned = outcome.has_changed().is_err();
        let found = outcome.borrow().clone();
        match found {
            Some(found) => Ok(Some(self.scrub_report(started_ms, found?))),
            None if is_abandoned => {
                Err(ErrorKind::Conflict.with(format!("node {} is stopping, which ends its scrub", self.node.id())))
            }
            None => Ok(Some(ScrubReport { started_ms, ..ScrubReport::default() })),
        }
    }

    fn scrub_run(&self, start: bool) -> Option<Run> {
        let mut latest = self.latest.lock();
        let is_running = |run: &Run| run.outcome.has_changed().is_ok() && run.outcome.borrow().is_none();
        if start && !latest.as_ref().is_some_and(is_running) {
            *latest = Some(self.start_scrub());
        }
        latest.clone()
    }

    fn start_scrub(&self) -> Run {
        let (storage, stopping, node) = (self.node.storage().clone(), self.node.leaving().clone(), self.node.id());
        let (sender, outcome) = watch::channel(None);
        host::spawn_detached(async move {
            let Some(ended) = stopping.run_until_cancelled(storage.scrub()).await else { return };
            sender.send_replace(Some(match ended {
                Ok(Scrub { segments, bytes, damaged }) => {
                    tracing::info!(segments, bytes, damaged = damaged.len(), "finished the scrub that was asked for");
                    Ok(Found { segments, bytes, damaged })
                }
                Err(cause) => Err(ErrorKind::Internal.with(format!("the scrub of node {node} failed: {cause}"))),
            }));
        });
        Run { started_ms: now_ms(), outcome }
    }

    /// Leaves out the files of partitions that have been deleted since.
    fn scrub_report(&self, started_ms: i64, Found { segments, bytes, damaged }: Found) -> ScrubReport {
        let mut causes = HashMap::<_, Vec<_>>::new();
        for (log, cause) in damaged {
            causes.entry(log).or_default().push(cause);
        }
        let (metadata, still_damaged, mut files) = (self.controller.metadata(), self.damaged_logs(), Vec::new());
        for topic in metadata.topics.values() {
            for (partition, log) in (0..).zip(&topic.partitions) {
                let Some(causes) = causes.remove(&log.id) else { continue };
                let mending = if still_damaged.contains(&log.id) { self.mending_of(log) } else { MendingState::Mended };
                let file = |cause| DamagedFile { topic: topic.name.clone(), partition, cause, mending };
                files.extend(causes.into_iter().map(file));
            }
        }
        let damaged_files = files.len() as u64;
        files.truncate(MAX_LISTED_FILES);
        ScrubReport { started_ms, finished: true, segments, bytes, damaged_files, damaged: files }
    }

    /// The logs whose replicas on this node have a damaged segment.
    pub fn damaged_logs(&self) -> HashSet<LogId> {
        self.node.storage().damaged_logs().borrow().iter().copied().collect()
    }

    /// For a log whose replica on this node is damaged.
    pub fn mending_of(&self, log: &Log) -> MendingState {
        let others: Vec<NodeId> = log.holders().map(|it| it.node).filter(|node| *node != self.node.id()).collect();
        let reachable = self.node.reachable();
        if others.is_empty() {
            MendingState::NoOtherReplica
        } else if others.iter().any(|node| reachable.contains_key(node)) {
            MendingState::UnderWay
        } else {
            MendingState::AwaitsReplica
        }
    }
}
