//! What a node measures, the last hour of that, and how other nodes ask for it.
//!
//! - **A batch costs a few relaxed additions.** Everything else is worked out when somebody asks.
//! - **Each node remembers only its own past**, in a bounded amount of memory. A reader adds up what all of them say.

mod history;
mod lag;
mod meters;
mod refusals;
mod storage;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    convert::Infallible,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use bytes::Bytes;
use flotilla_base::{GroupName, LogId, NodeId, Result, TopicId};
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time;

use self::{history::History, refusals::Refusals};
pub use self::{
    history::{LAG_INTERVAL, TRAFFIC_INTERVAL},
    meters::{Meters, Traffic},
    refusals::Refusal,
    storage::{MigrationProgress, StorageFigures},
};
use flotilla_host::now_ms;

use crate::{
    Broker, Extent,
    calls::Call,
    codec::{self, Pinned},
};

#[derive(Default)]
pub struct Telemetry {
    pub meters: Arc<Meters>,
    pub refusals: Mutex<Refusals>,
    history: Mutex<History>,
    /// Every node's, as this node last heard them.
    storage: Mutex<BTreeMap<NodeId, StorageFigures>>,
    pub expired_groups: AtomicU64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    /// What those of these logs hold that the node leads.
    Extents(Vec<LogId>),
    /// The lag of each group that it coordinates.
    Lags,
    LagHistory(GroupName),
    /// A [`Report`].
    Report,
    /// What needs a person there.
    Concerns,
    /// Its latest [`Refusal`]s of a topic's batches. A node of release 0.1.0 answers with an error, and so is left out.
    Refusals(TopicId),
    /// Its [`StorageFigures`]. A node of release 0.1.0 is left out in the same way.
    Storage,
}

/// What a node says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    /// What passed through it in each [`TRAFFIC_INTERVAL`], by the time at which that ended.
    pub traffic: Vec<(i64, Traffic)>,
    /// The address of its console.
    pub console: Option<String>,
}

impl Broker {
    /// Takes samples at round times, so that those of all nodes line up.
    pub(crate) async fn keep_history(&self) -> Infallible {
        let (Telemetry { meters, refusals, history, .. }, step_ms) =
            (&self.telemetry, TRAFFIC_INTERVAL.as_millis() as i64);
        let mut known = Arc::downgrade(&self.metadata());
        loop {
            let wait_ms = step_ms - now_ms() % step_ms;
            time::sleep(Duration::from_millis(wait_ms as u64)).await;
            let time_ms = (now_ms() + step_ms / 2) / step_ms * step_ms;
            history.lock().note_traffic(time_ms, meters.total());
            if time_ms % LAG_INTERVAL.as_millis() as i64 == 0
                && let Ok(lags) = time::timeout(TRAFFIC_INTERVAL / 2, self.lags()).await
            {
                history.lock().note_lags(time_ms, lags);
            }
            let metadata = self.metadata();
            if known.as_ptr() != Arc::as_ptr(&metadata) {
                let existing: HashSet<_> = metadata.topics.values().map(|topic| topic.id).collect();
                meters.forget_others(&existing);
                refusals.lock().forget_others(&existing);
                known = Arc::downgrade(&metadata);
            }
        }
    }

    /// What these logs hold, with one call to each leader. A log that has no leader is left out.
    pub(crate) async fn extents(&self, logs: Vec<LogId>) -> HashMap<LogId, Extent> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for (log, leader) in logs.into_iter().filter_map(|log| Some((log, self.node.leader(log)?))) {
            by_leader.entry(leader.node).or_default().push(log);
        }
        let ask = |(node, logs)| async move {
            if node == self.node.id() {
                return self.led_extents(logs);
            }
            self.call(node, Call::Observe(Question::Extents(logs))).await.unwrap_or_default()
        };
        join_all(by_leader.into_iter().map(ask)).await.into_iter().flatten().collect()
    }

    /// The answers of this node, and of the others that give one.
    pub(crate) async fn ask_all<T: Pinned>(&self, question: Question) -> BTreeMap<NodeId, T> {
        let question = &question;
        let ask = |node| async move {
            let answer: Result<T> = match node == self.node.id() {
                true => codec::decode(&self.observe(question.clone()).await).ok()?,
                false => self.call(node, Call::Observe(question.clone())).await,
            };
            Some((node, answer.ok()?))
        };
        join_all(self.node.reachable().into_keys().map(ask)).await.into_iter().flatten().collect()
    }

    pub(crate) async fn observe(&self, question: Question) -> Bytes {
        fn answer(found: impl Pinned) -> Bytes {
            codec::encode(&Result::<_>::Ok(found))
        }
        let history = &self.telemetry.history;
        match question {
            Question::Extents(logs) => answer(self.led_extents(logs)),
            Question::Concerns => answer(self.own_concerns()),
            Question::Storage => answer(self.own_storage()),
            Question::Lags => answer(self.lags().await),
            Question::LagHistory(group) => answer(history.lock().lag_of(&group)),
            Question::Report => answer(Report { traffic: history.lock().traffic(), console: self.console.address() }),
            Question::Refusals(topic) => answer(self.telemetry.refusals.lock().recent(topic)),
        }
    }

    fn led_extents(&self, logs: Vec<LogId>) -> Vec<(LogId, Extent)> {
        logs.into_iter().filter_map(|log| Some((log, self.replica(log).ok()?.acknowledged_extent().ok()?))).collect()
    }
}
