//! A leader compares histories with each follower before it sends it anything.
//!
//! Once is enough for a term and a connection, since from then on only this leader or a later one writes to that
//! follower. A follower that has diverged gets nothing, so it flushes nothing, counts towards no commit, and leaves the
//! in-sync set. Its data is left as it is, because only a person can say which history is to be kept.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use flotilla_base::{FeatureLevel, ReplicaId};
use parking_lot::Mutex;
use tokio::{sync::watch, time};

use super::outbound::{Target, stalled};
use crate::{
    peers::{Session, Unreachable},
    timing,
    types::Vote,
    wire::{HistoryRequest, raft_request::Body, response},
};

/// What one replica has found out about the others, while it led.
#[derive(Default)]
pub struct Comparisons {
    /// The term and the connection in which each was last found to hold the same history.
    matched: Mutex<BTreeMap<ReplicaId, (u64, Weak<Session>)>>,
    pub diverged: watch::Sender<BTreeSet<ReplicaId>>,
}

impl Target {
    /// Fails unless this leader may write to the follower.
    pub(super) async fn compare_histories(&self, session: &Arc<Session>, vote: &Vote) -> Result<(), Unreachable> {
        let (term, connection) = (vote.leader_id.term, Arc::downgrade(session));
        let Comparisons { matched, diverged } = &*self.comparisons;
        let has_matched = matched.lock().get(&self.replica).is_some_and(|it| it.0 == term && it.1.ptr_eq(&connection));
        // Release 0.1.0 cannot be asked.
        if has_matched || session.control.supported < FeatureLevel::V2 {
            return Ok(());
        }
        let asking = session.control.send(self.request(vote, Body::History(HistoryRequest {})), None);
        let answer = time::timeout(timing::APPEND_TIMEOUT, asking).await.map_err(|_| stalled())??;
        let response::Body::History(theirs) = answer else { return Err(Unreachable::misunderstood()) };
        let Some(entry) = self.source.divergence(term, &theirs).await.map_err(Unreachable::because)? else {
            matched.lock().insert(self.replica, (term, connection));
            diverged.send_if_modified(|diverged| diverged.remove(&self.replica));
            return Ok(());
        };
        if diverged.send_if_modified(|diverged| diverged.insert(self.replica)) {
            let (here, there) = (self.source.id.node, self.replica.node);
            tracing::error!(
                log = %self.source.log.id(),
                entry,
                "the replicas on nodes {here} and {there} have diverged, because some node ran on a disk that was rolled \
                 back; neither is changed, and docs/runbooks.md says how to choose between them"
            );
        }
        Err(Unreachable("its replica has diverged".into()))
    }
}
