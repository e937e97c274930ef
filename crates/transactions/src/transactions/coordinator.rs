//! Serving a request on its coordinator: putting it in the log, and seeing to the markers that it calls for.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed, time::Duration};

use flotilla_base::{LogId, Result, TransactionalId};
use flotilla_controller::Controller;
use flotilla_host::{self as host, Instant, Task};
use flotilla_partition::{Marker, Outcome, TransactionKey};
use tokio::time;
use tokio_util::sync::CancellationToken;

use super::{Connection, Transactions, Until};
use crate::{
    Applied, Command, Description, Participant, State,
    id_state::{Context, Standing, still_ending},
    request::Request,
    room::Room,
};

/// How long a request waits for the markers of a decided transaction. One of its partitions may have no leader.
const MARKER_PATIENCE: Duration = Duration::from_secs(1);

/// What a coordinator keeps of a transaction beside the log. Losing it costs only time.
pub struct Watched {
    /// When this node, as its coordinator, first saw it. So a new coordinator starts its time-out again.
    pub since: Instant,
    /// Writes the markers, and then the entry that finishes the transaction.
    pub finishing: Option<Task>,
    /// Cancelled when that entry has its place in the log, ahead of whatever opens the next transaction.
    marked: CancellationToken,
}

impl Default for Watched {
    fn default() -> Self {
        Self { since: host::now(), finishing: None, marked: CancellationToken::new() }
    }
}

impl Transactions {
    pub(super) async fn submit(&self, id: &TransactionalId, request: Request, until: Until) -> Result<Standing> {
        if let Some(standing) = self.enlisted(id, &request).await? {
            return Ok(standing);
        }
        // The producer may have been answered before its last transaction's markers were written.
        if matches!(request, Request::Add { .. }) {
            self.await_markers(id).await?;
        }
        let is_init = matches!(request, Request::Init { .. });
        let standing = self.commit(id, request).await?;
        match until {
            Until::Marked if self.await_markers(id).await != Ok(true) && is_init => Err(still_ending()),
            _ => Ok(standing),
        }
    }

    /// Waits a while for the markers of the id's decided transaction, if it has one. Returns whether none is left to write.
    async fn await_markers(&self, id: &TransactionalId) -> Result<bool> {
        let marker = self.logs.read(self.log_of(id), |table| table.ids.get(id)?.current.as_ref()?.marker)?;
        let Some(marker) = marker else { return Ok(true) };
        let marked = self.watched.lock().entry(marker.transaction).or_default().marked.clone();
        Ok(time::timeout(MARKER_PATIENCE, marked.cancelled()).await.is_ok())
    }

    /// Answers without an entry if the participants are all in the open transaction.
    ///
    /// This node may have been replaced, and that transaction ended. A partition then has its marker, and refuses the batch.
    /// A group does not, so where the producer's next transaction could have the same epoch, this node makes sure.
    async fn enlisted(&self, id: &TransactionalId, request: &Request) -> Result<Option<Standing>> {
        let (Request::Add { by, participants, connection: None } | Request::Verify { by, participants }) = request
        else {
            return Ok(None);
        };
        if matches!(request, Request::Verify { .. })
            && participants.iter().any(|it| matches!(it, Participant::Group(_)))
        {
            self.logs.confirm_lead(self.log_of(id)).await?;
        }
        self.logs.read(self.log_of(id), |table| {
            table.ids.get(id).filter(|state| state.verify(*by, participants).is_ok()).map(|state| state.standing())
        })
    }

    /// Puts the request in the log. Whatever its answer, that starts the markers of a transaction that is decided.
    async fn commit(&self, id: &TransactionalId, request: Request) -> Result<Standing> {
        let command = command(&self.controller, self.log_of(id), id, request);
        let Applied { answer, unwritten } = self.logs.propose(self.log_of(id), command)?.await?;
        if let Some((marker, participants)) = unwritten {
            self.finish(id, marker, participants);
        }
        let standing = answer.expect("a request has an answer")?;
        if let Some(key) = standing.open {
            self.watched.lock().entry(key).or_default();
        }
        Ok(standing)
    }

    /// Starts to write the markers of a decision that has been acknowledged, unless that is under way.
    fn finish(&self, id: &TransactionalId, marker: Marker, participants: BTreeSet<Participant>) {
        let (key, mut watched) = (marker.transaction, self.watched.lock());
        let Watched { finishing, marked, .. } = watched.entry(key).or_default();
        if finishing.is_none() {
            let counter =
                if marker.outcome == Outcome::Commit { &self.counters.committed } else { &self.counters.aborted };
            counter.fetch_add(1, Relaxed);
        }
        if finishing.as_ref().is_none_or(Task::is_finished) {
            let (writer, id, marked) = (self.markers.clone(), id.clone(), marked.clone());
            *finishing = Some(host::spawn(async move {
                writer.write_all(marker, participants).await;
                let finish = command(&writer.controller, key.coordinator(), &id, Request::Finish(key));
                let proposed = writer.logs.propose(key.coordinator(), finish);
                marked.cancel();
                // Should this fail, the next look at the time-outs starts over.
                let _ = async { proposed?.await }.await;
            }));
        }
    }

    /// A producer is answered before the entry that finishes its transaction is applied, and must not then find it ending.
    pub(super) fn up_to_date(&self, description: Description) -> Description {
        let is_marked = |key| self.watched.lock().get(key).is_some_and(|it| it.marked.is_cancelled());
        match (description.state, &description.transaction) {
            (State::Ending(outcome), Some(key)) if is_marked(key) => {
                let (state, participants) = (State::Ended(outcome), BTreeSet::new());
                Description { state, transaction: None, started_ms: None, participants, ..description }
            }
            _ => description,
        }
    }

    /// The id's open transaction, if this node knew of it before it accepted the connection.
    pub(super) fn open_before(&self, id: &TransactionalId, connection: Connection) -> Option<TransactionKey> {
        let key = self.logs.read(self.log_of(id), |table| table.ids.get(id)?.standing().open).ok()??;
        (self.watched.lock().entry(key).or_default().since < connection.accepted).then_some(key)
    }
}

fn command(controller: &Controller, coordinator: LogId, id: &TransactionalId, request: Request) -> Command {
    let (time_ms, spare_id) = (controller.node().time().now_ms, host::random::<i64>() & i64::MAX);
    let room = controller.read(|metadata| Room::of(id.tenant(), metadata));
    Command::Request { id: id.clone(), request, context: Context { coordinator, time_ms, spare_id }, room }
}
