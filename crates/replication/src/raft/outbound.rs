//! openraft's network: its requests go out over the lanes that all groups share.

use std::{iter, pin::pin, sync::Arc, time::Duration};

use flotilla_base::{LogId, ReplicaId};
use flotilla_host as host;
use futures::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream, FuturesOrdered},
};
use openraft::{
    RaftNetworkFactory, RaftNetworkV2,
    errors::{RPCError, ReplicationClosed, StreamingError},
    network::{Backoff, RPCOption},
    raft::{
        AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
};
use prost::Message;
use tokio::time;

use super::{divergence::Comparisons, piggyback};
use crate::{
    peers::{Lane, Peers, ReadTurn, Session, Unreachable},
    store::{Replica, Sending},
    timing,
    types::{self, Snapshot, Types, Vote},
    wire::{self, Checkpoint, Wired, raft_request::Body, request, response},
};

/// What one group may have in flight to one follower, so that a group that is catching up leaves room for the others.
const WINDOW_BYTES: usize = 4 << 20;
const WINDOW_REQUESTS: usize = 64;
/// How long a follower may go on reading entries that are due to be purged.
const MAX_OVERDUE: Duration = Duration::from_secs(5);

impl From<Unreachable> for RPCError<Types> {
    fn from(error: Unreachable) -> Self {
        Self::Unreachable(openraft::errors::Unreachable::new(&error))
    }
}

pub struct Outbound {
    pub source: Arc<Replica>,
    pub peers: Arc<Peers>,
    pub comparisons: Arc<Comparisons>,
}

impl RaftNetworkFactory<Types> for Outbound {
    type Network = Target;

    async fn new_client(&mut self, replica: ReplicaId, _: &()) -> Target {
        let backlog_end = self.source.log.indexes().end.0;
        let (source, peers, comparisons) = (self.source.clone(), self.peers.clone(), self.comparisons.clone());
        Target { source, replica, peers, comparisons, backlog_end, lane: |it| &it.log }
    }

    /// A read may be waiting for a heartbeat, so that must not queue behind other groups' entries. It
    /// names an entry that the follower is known to have, and so may overtake its own group's.
    async fn new_heartbeat_client(&mut self, replica: ReplicaId, _: &()) -> Target {
        Target { lane: |it| &it.control, ..self.new_client(replica, &()).await }
    }
}

/// Another replica of the group.
pub struct Target {
    pub(super) source: Arc<Replica>,
    pub(super) replica: ReplicaId,
    peers: Arc<Peers>,
    pub(super) comparisons: Arc<Comparisons>,
    /// Where the log ended when this leader first knew of the replica.
    backlog_end: u64,
    /// The lane that this Raft group's appends take.
    lane: fn(&Session) -> &Lane,
}

impl Target {
    /// The controller's log and the coordinators' are few and every client depends on them, so their reads never queue
    /// behind those of partitions.
    fn read_turn(&self, session: &Session) -> ReadTurn {
        if self.source.log.id().is_partition() { (self.lane)(session).read_turn() } else { ReadTurn::unshared() }
    }

    /// A voter is never held back, since the group may need it.
    async fn throttle(&self, bytes: usize) {
        if bytes > 0 && self.is_learner() {
            self.peers.throttle.pass(bytes).await;
        }
    }

    fn is_learner(&self) -> bool {
        self.source.state.read().membership.voter_ids().all(|voter| voter != self.replica)
    }

    /// Only the backlog waits, so that a new replica catches up however fast its topic is written.
    async fn throttled(&self, append: AppendEntriesRequest<Types>, turn: ReadTurn) -> AppendEntriesRequest<Types> {
        // The throttle must not hold up other groups' reads. Few logs move at once, which bounds what learners hold.
        if self.is_learner() {
            turn.release();
        }
        let backlog = append.entries.iter().take_while(|entry| entry.log_id.index < self.backlog_end);
        self.throttle(backlog.map(types::payload_bytes).sum()).await;
        append
    }

    /// On a full disk, an in-sync replica gets what is already under way, and a voter may use half the reserve to
    /// catch up. Any other has to wait for room.
    fn check_room(&self) -> Result<(), Unreachable> {
        let Some(space) = self.peers.disks.of(self.replica.node).filter(|space| space.full) else { return Ok(()) };
        let state = self.source.state.read();
        let may_catch_up = !space.exhausted && state.membership.voter_ids().any(|voter| voter == self.replica);
        match may_catch_up || state.assignment.in_sync.contains(&self.replica) {
            true => Ok(()),
            false => Err(Unreachable("its disk is nearly full".into())),
        }
    }

    pub(super) fn request(&self, vote: &Vote, body: Body) -> request::Body {
        wire::raft_request_to(self.source.log.id(), &self.replica, Some(vote), body)
    }

    /// Waiting, where failing would be simpler, keeps thousands of groups from polling a node that is down.
    async fn wait_for_session(&self) -> Result<Arc<Session>, Unreachable> {
        let mut reachable = self.peers.reachable.subscribe();
        let found = time::timeout(timing::APPEND_TIMEOUT, reachable.wait_for(|it| it.is_alive(&self.replica))).await;
        found.ok().and_then(|found| found.ok()?.session(&self.replica)).ok_or_else(Unreachable::closed)
    }

    async fn control(&self, vote: &Vote, body: Body) -> Result<response::Body, Unreachable> {
        let session = self.peers.reachable.borrow().session(&self.replica).ok_or_else(Unreachable::closed)?;
        session.control.send(self.request(vote, body), None).await
    }

    async fn ask_for_vote(
        &self,
        request: VoteRequest<Types>,
        kind: fn(wire::Campaign) -> Body,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let last = request.last_log_id.as_ref().map(Wired::to_wire);
        match self
            .control(&request.vote, kind(wire::Campaign { last, transfer: request.leadership_transfer_from.is_some() }))
            .await?
        {
            response::Body::Vote(wire::VoteResponse { vote, granted, last }) => {
                Ok(VoteResponse::new(Vote::from_field(vote), last.map(Wired::from_wire), granted))
            }
            _ => Err(Unreachable::misunderstood().into()),
        }
    }

    /// Sends the log's compacted section, if it has one, and then the snapshot. Returns the follower's vote.
    async fn send_snapshot(&self, session: &Session, vote: &Vote, snapshot: Checkpoint) -> Result<Vote, Unreachable> {
        let mut compacted_section = Sending::begin(&self.source, &snapshot).map_err(Unreachable::because)?;
        while let Some(compacted_section) = &mut compacted_section
            && let Some(chunk) = compacted_section.next_chunk().await.map_err(Unreachable::because)?
        {
            self.check_room()?;
            let mut throttling = pin!(self.throttle(chunk.encoded_len()));
            self.send_chunk(session, vote, chunk).await?;
            while time::timeout(timing::APPEND_TIMEOUT, &mut throttling).await.is_err() {
                self.send_chunk(session, vote, compacted_section.filler()).await?;
            }
        }
        let snapshot = Checkpoint { compacted_section: compacted_section.as_ref().map(Sending::summary), ..snapshot };
        self.send_bulk(session, vote, Body::Snapshot(snapshot)).await
    }

    async fn send_chunk(
        &self,
        session: &Session,
        vote: &Vote,
        chunk: wire::CompactedChunk,
    ) -> Result<Vote, Unreachable> {
        let sending = self.send_bulk(session, vote, Body::CompactedChunk(chunk));
        time::timeout(timing::APPEND_TIMEOUT, sending).await.map_err(|_| stalled())?
    }

    async fn send_bulk(&self, session: &Session, vote: &Vote, body: Body) -> Result<Vote, Unreachable> {
        let room = session.log.reserve(body.encoded_len()).await;
        match session.log.send(self.request(vote, body), room).await? {
            response::Body::Done(vote) => Ok(Vote::from_wire(vote)),
            _ => Err(Unreachable::misunderstood()),
        }
    }

    /// Sends one append. Returns its size, and what waits for the follower to flush it.
    async fn send_append(
        &self,
        session: &Session,
        append: AppendEntriesRequest<Types>,
    ) -> (usize, BoxFuture<'static, Result<AppendResult<Types>, Unreachable>>) {
        let previous = append.prev_log_id;
        let last = append.entries.last().map(|entry| entry.log_id).or(previous);
        let packed = append.entries.into_iter().map(wire::pack);
        let body = wire::Append {
            previous: previous.as_ref().map(Wired::to_wire),
            committed: append.leader_commit.as_ref().map(Wired::to_wire),
            entries: packed.map(|entry| wire::Entry { header: entry.header, payload: entry.payload }).collect(),
        };
        let bytes = body.encoded_len();
        let lane = (self.lane)(session);
        let room = if body.entries.is_empty() { None } else { lane.reserve(bytes).await };
        let answer = lane.send(self.request(&append.vote, Body::Append(body)), room);
        let result = answer.map(move |answer| {
            let response::Body::Append(answer) = answer? else { return Err(Unreachable::misunderstood()) };
            match (answer.higher_vote, previous) {
                (Some(vote), _) => Ok(Err(AppendError::HigherVote(Vote::from_wire(vote)))),
                (None, _) if !answer.conflict => Ok(Ok(last)),
                (None, Some(log_id)) => Ok(Err(AppendError::Conflict { log_id, hint: None })),
                (None, None) => Err(Unreachable::misunderstood()),
            }
        });
        (bytes, result.boxed())
    }
}

type InFlight = BoxFuture<'static, (usize, Result<AppendResult<Types>, Unreachable>)>;

/// Appends on their way to one follower. They all use one session, which is what keeps them in order.
struct AppendStream<'a, S> {
    target: &'a Target,
    session: Arc<Session>,
    input: stream::Fuse<S>,
    /// Held from the read of an append until the lane has room for it.
    turn: ReadTurn,
    in_flight: FuturesOrdered<InFlight>,
    bytes: usize,
    /// Since when the follower has been reading entries that should have been purged.
    overdue_since: Option<time::Instant>,
}

impl<S: Stream<Item = AppendEntriesRequest<Types>> + Unpin> AppendStream<'_, S> {
    async fn next(&mut self) -> Result<Option<AppendResult<Types>>, Unreachable> {
        let mut deadline = host::now() + timing::APPEND_TIMEOUT;
        while !(self.input.is_done() && self.in_flight.is_empty()) {
            let is_idle = self.in_flight.is_empty();
            let has_room = self.bytes < WINDOW_BYTES && self.in_flight.len() < WINDOW_REQUESTS;
            tokio::select! {
                biased;
                Some((bytes, result)) = self.in_flight.next() => {
                    self.bytes -= bytes;
                    return result.map(Some);
                }
                append = self.input.next(), if has_room && !self.input.is_done() => {
                    let Some(append) = append else { continue };
                    self.target.compare_histories(&self.session, &append.vote).await?;
                    self.check_pace(&append)?;
                    if append.entries.iter().any(|entry| types::payload_bytes(entry) > 0) {
                        self.target.check_room()?;
                    }
                    if is_idle {
                        deadline = host::now() + timing::APPEND_TIMEOUT;
                    }
                    let sending = time::timeout_at(deadline, self.target.send_append(&self.session, append));
                    let (bytes, result) = sending.await.map_err(|_| stalled())?;
                    self.turn.release();
                    self.bytes += bytes;
                    self.in_flight.push_back(result.map(move |result| (bytes, result)).boxed());
                }
                () = self.session.ended.cancelled(), if is_idle => return Err(Unreachable::closed()),
                () = time::sleep_until(deadline), if !is_idle => return Err(stalled()),
            }
        }
        Ok(None)
    }

    /// A follower that is slower than retention would keep the log from ever being purged. Failing its stream lets the
    /// purge happen, and the follower skips ahead to the snapshot.
    fn check_pace(&mut self, append: &AppendEntriesRequest<Types>) -> Result<(), Unreachable> {
        let is_overdue =
            append.entries.first().is_some_and(|first| self.target.source.awaits_purge(first.log_id.index));
        self.overdue_since = is_overdue.then(|| self.overdue_since.unwrap_or_else(host::now));
        if self.overdue_since.is_some_and(|since| since.elapsed() > MAX_OVERDUE) { Err(stalled()) } else { Ok(()) }
    }
}

pub(super) fn stalled() -> Unreachable {
    Unreachable("the follower makes no progress".into())
}

impl RaftNetworkV2<Types> for Target {
    type SnapshotData = Checkpoint;

    async fn append_entries(
        &mut self,
        append: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let session = self.wait_for_session().await?;
        self.compare_histories(&session, &append.vote).await?;
        Ok(self.send_append(&session, append).await.1.await?)
    }

    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Result<AppendResult<Types>, RPCError<Types>>>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let target = &*self;
        // Every node acts on what the controller commits.
        let is_urgent = target.source.log.id() == LogId::CONTROLLER;
        let input = if is_urgent { input.boxed() } else { piggyback::commits(input).boxed() };
        let opening = async move {
            let session = target.wait_for_session().await?;
            let turn = target.read_turn(&session);
            let appends = AppendStream {
                target,
                session,
                turn: turn.clone(),
                input: Box::pin(turn.clone().govern(input).then(move |append| target.throttled(append, turn.clone())))
                    .fuse(),
                in_flight: FuturesOrdered::new(),
                bytes: 0,
                overdue_since: None,
            };
            Ok::<_, Unreachable>(stream::try_unfold(appends, |mut appends| async move {
                Ok::<_, Unreachable>(appends.next().await?.map(|result| (result, appends)))
            }))
        };
        futures::future::ok(stream::once(opening).try_flatten().err_into().boxed()).boxed()
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, Body::Campaign).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, Body::PreVote).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let sending = async {
            let session = self.peers.reachable.borrow().session(&self.replica);
            // After a wait the snapshot may be old, so let openraft fetch it again.
            let Some(session) = session else { return self.wait_for_session().await.and(Err(Unreachable::closed())) };
            self.compare_histories(&session, &vote).await?;
            self.send_snapshot(&session, &vote, snapshot.snapshot).await.map(SnapshotResponse::new)
        };
        tokio::select! {
            sent = sending => sent.map_err(|error| openraft::errors::Unreachable::new(&error).into()),
            closed = cancel => Err(closed.into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (successor, last) = (Some(request.to_node_id().to_wire()), request.last_log_id().map(Wired::to_wire));
        self.control(request.from_leader(), Body::Transfer(wire::Transfer { successor, last })).await?;
        Ok(Ok(()))
    }

    /// Short, because the usual cause is a follower that is still making its replica of a new group.
    fn backoff(&self) -> Option<Backoff> {
        let delays_ms = [10, 20, 50, 100, 200].into_iter().chain(iter::repeat(300));
        Some(Backoff::new(delays_ms.map(Duration::from_millis)))
    }
}
