//! What a subscription knows of where its partitions start and end.

use std::{collections::BTreeMap, future, time::Duration};

use flotilla_base::{LogId, Offset};
use flotilla_partition::{Extent, Partition};
use tokio::{
    task::{AbortHandle, JoinSet},
    time,
};

use super::member::RETRY_DELAY;
use crate::Session;

pub struct Extents {
    session: Session,
    known: BTreeMap<LogId, Extent>,
    watched: BTreeMap<LogId, AbortHandle>,
    /// Each ends with its partition's extent, or with `None` if the leader did not answer.
    watches: JoinSet<(LogId, Option<Extent>)>,
}

impl Extents {
    pub fn new(session: Session) -> Self {
        Self { session, known: BTreeMap::new(), watched: BTreeMap::new(), watches: JoinSet::new() }
    }

    pub fn get(&self, log: LogId) -> Option<Extent> {
        self.known.get(&log).copied()
    }

    /// An answer that is out of date does no harm: the next watch ends at once.
    pub fn learn(&mut self, log: LogId, extent: Extent) {
        self.known.insert(log, extent);
    }

    /// After a failure, the partition is left alone for a moment, and then until its leader answers again.
    pub fn forget(&mut self, log: LogId) {
        self.known.remove(&log);
        let pause = self.watches.spawn(async move {
            time::sleep(RETRY_DELAY).await;
            (log, None)
        });
        if let Some(earlier) = self.watched.insert(log, pause) {
            earlier.abort();
        }
    }

    /// Makes [`Self::changed`] ready when the partition has grown.
    pub fn watch(&mut self, partition: &Partition) {
        let log = partition.log().id;
        if self.watched.contains_key(&log) {
            return;
        }
        // No partition ends there, so the wait is over at once.
        let end = self.get(log).map_or(Offset(u64::MAX), |extent| extent.last_stable_offset());
        let (session, partition) = (self.session.clone(), partition.clone());
        let watch = self.watches.spawn(async move {
            let extent = session.await_records(&partition, end, Duration::MAX).await.ok();
            if extent.is_none() {
                time::sleep(RETRY_DELAY).await;
            }
            (log, extent)
        });
        self.watched.insert(log, watch);
    }

    /// Cancel-safe.
    pub async fn changed(&mut self) {
        let Some(ended) = self.watches.join_next_with_id().await else { return future::pending().await };
        let Ok((task, (log, extent))) = ended else { return };
        if self.watched.get(&log).is_some_and(|watch| watch.id() == task) {
            self.watched.remove(&log);
            match extent {
                Some(extent) => self.learn(log, extent),
                None => drop(self.known.remove(&log)),
            }
        }
    }
}
