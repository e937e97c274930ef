//! Answers the Raft requests of a group's other replicas.

use std::{
    error::Error,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use flotilla_host as host;
use flotilla_storage as storage;
use futures::{
    FutureExt,
    future::{self, BoxFuture, Either},
};
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteResponse};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    Core, Raft,
    core::Phase,
    sleep::Urge,
    voting::{self, Loyalty},
};
use crate::{
    timing,
    types::{Types, Vote},
    wire::{self, RaftRequest, Wired, raft_request::Body, response},
};

type Answer = Result<response::Body, Box<dyn Error + Send + Sync>>;

impl Core {
    /// The request is in Raft's queue when this returns, or is held for it. Appends that overtook each other would look,
    /// to their leader, like a follower that had lost entries.
    pub fn answer(self: &Arc<Self>, request: RaftRequest) -> BoxFuture<'static, response::Body> {
        let vote = Vote::from_field(request.vote);
        // These two wake no replica, and keep none awake.
        match &request.body {
            Some(Body::History(_)) => return self.answer_history(&vote).map(refusing_errors).boxed(),
            Some(Body::PreVote(_)) if self.follows_another(&vote) => {
                return refuse("the group has a leader").map(refusing_errors).boxed();
            }
            _ if matches!(*self.phase.borrow(), Phase::Asleep) && !self.has_room_to_wake() => {
                return refuse("its disk is slow, and too many of its replicas are awake").map(refusing_errors).boxed();
            }
            _ => {}
        }
        let mut sleep = self.sleep.lock();
        if matches!(&request.body, Some(Body::Append(it)) if it.entries.iter().any(|it| !it.payload.is_empty())) {
            sleep.idleness.note_use(host::now());
        }
        let (open, core) = (sleep.open_requests.clone(), self.clone());
        let answer = if let Some(held) = &mut sleep.held {
            let (answering, answer) = oneshot::channel();
            held.push((request, answering));
            drop(sleep);
            self.urge(Urge::WakeAtOnce);
            Either::Left(async { answer.await.ok()?.map(Some).await })
        } else {
            drop(sleep);
            Either::Right(self.answer_now(request).map(Some))
        };
        Box::pin(answer.map(move |answer| {
            core.note_activity();
            drop(open);
            answer.unwrap_or_else(|| response::Body::Refusal("its replica has stopped".into()))
        }))
    }

    /// Moves on to a phase, and takes in any requests that have waited for the replica to wake, ahead of later ones.
    pub(super) fn enter(&self, phase: Phase) {
        let mut sleep = self.sleep.lock();
        self.phase.send_replace(phase);
        sleep.idleness.note_activity(host::now());
        for (request, answering) in sleep.held.take().into_iter().flatten() {
            let _ = answering.send(self.answer_now(request));
        }
    }

    fn answer_history(&self, vote: &Vote) -> BoxFuture<'static, Answer> {
        if !matches!(*self.phase.borrow(), Phase::Running(_) | Phase::Asleep) {
            return refuse("its replica is restarting");
        }
        // A leader has called, so this replica must not campaign before that leader's first entries arrive.
        self.loyalty.lock().hear_leader(vote);
        let replica = self.replica.clone();
        async move { Ok(response::Body::History(replica.history().await?)) }.boxed()
    }

    fn answer_now(&self, request: RaftRequest) -> BoxFuture<'static, response::Body> {
        let mut answer = self.dispatch(request);
        match tokio::task::unconstrained(&mut answer).now_or_never() {
            Some(answer) => future::ready(refusing_errors(answer)).boxed(),
            None => answer.map(refusing_errors).boxed(),
        }
    }

    fn dispatch(&self, request: RaftRequest) -> BoxFuture<'static, Answer> {
        let (vote, replica) = (Vote::from_field(request.vote), self.replica.clone());
        // A replica whose Raft cannot start may still have what another lacks.
        match request.body {
            Some(Body::Copy(it)) => return self.answer_copy(it).map(|copy| Ok(response::Body::Copy(copy?))).boxed(),
            Some(Body::SnapshotCopy(it)) => {
                return async move { Ok(response::Body::SnapshotCopy(replica.snapshot_copy(it.start).await?)) }.boxed();
            }
            _ => {}
        }
        let Some(raft) = self.raft() else { return refuse("its replica is restarting") };
        match request.body {
            Some(Body::Append(entries)) => {
                self.loyalty.lock().hear_leader(&vote);
                self.failed_handovers.store(0, Relaxed);
                append(raft, vote, entries).boxed()
            }
            Some(Body::PreVote(it)) => {
                let (last, is_loyal) = (it.last.map(Wired::from_wire), self.loyal_until() > Some(host::now()));
                let candidacy = timing::CANDIDACY.given(self.own_delay());
                async move { Ok(ballot(voting::pre_vote(&raft, vote, last, is_loyal, candidacy).await?)) }.boxed()
            }
            Some(Body::Campaign(it)) => campaign(raft, vote, it, self.loyalty.clone()).boxed(),
            Some(Body::Transfer(it)) => {
                self.loyalty.lock().back_candidate();
                transfer(raft, vote, it).boxed()
            }
            Some(Body::CompactedChunk(chunk)) => {
                self.loyalty.lock().hear_leader(&vote);
                let storing = self.replica.receiving.accept(&self.replica, vote.leader_id.term, chunk);
                async move { Ok(storing?.await.map(|()| response::Body::Done(vote.to_wire()))?) }.boxed()
            }
            Some(Body::Snapshot(it)) => match self.replica.receiving.check(&it) {
                Ok(()) => install(raft, vote, it).boxed(),
                Err(error) => refuse(&error.to_string()),
            },
            Some(Body::Copy(_) | Body::SnapshotCopy(_) | Body::History(_)) | None => {
                refuse("it does not know this request")
            }
        }
    }
}

fn refuse(why: &str) -> BoxFuture<'static, Answer> {
    future::err(why.into()).boxed()
}

fn refusing_errors(answer: Answer) -> response::Body {
    answer.unwrap_or_else(|error| response::Body::Refusal(error.to_string()))
}

async fn append(raft: Raft, vote: Vote, append: wire::Append) -> Answer {
    let first = append.previous.map_or(0, |previous| previous.index + 1);
    let unpack = |(index, wire::Entry { header, payload })| wire::unpack(index, storage::Entry { header, payload });
    let request = AppendEntriesRequest {
        vote,
        prev_log_id: append.previous.map(Wired::from_wire),
        entries: (first..).zip(append.entries).map(unpack).collect::<Result<_, _>>()?,
        leader_commit: append.committed.map(Wired::from_wire),
    };
    let (conflict, higher_vote) = match raft.append_entries(request).await? {
        Ok(_) => (false, None),
        Err(AppendError::Conflict { .. }) => (true, None),
        Err(AppendError::HigherVote(vote)) => (false, Some(vote.to_wire())),
    };
    Ok(response::Body::Append(wire::AppendResponse { conflict, higher_vote }))
}

async fn campaign(raft: Raft, vote: Vote, campaign: wire::Campaign, loyalty: Arc<Mutex<Loyalty>>) -> Answer {
    let response = raft.vote(voting::vote_request(&raft, vote, campaign.last.map(Wired::from_wire))).await?;
    if response.vote_granted {
        loyalty.lock().back_candidate();
    }
    Ok(ballot(response))
}

fn ballot(response: VoteResponse<Types>) -> response::Body {
    let (vote, last) = (Some(response.vote.to_wire()), response.last_log_id.as_ref().map(Wired::to_wire));
    response::Body::Vote(wire::VoteResponse { vote, granted: response.vote_granted, last })
}

async fn transfer(raft: Raft, vote: Vote, transfer: wire::Transfer) -> Answer {
    let (successor, last) = (Wired::from_field(transfer.successor), transfer.last.map(Wired::from_wire));
    raft.handle_transfer_leader(TransferLeaderRequest::new(vote, successor, last)).await??;
    Ok(response::Body::Done(vote.to_wire()))
}

async fn install(raft: Raft, vote: Vote, snapshot: wire::Checkpoint) -> Answer {
    Ok(response::Body::Done(raft.install_full_snapshot(vote, wire::snapshot(snapshot)).await?.vote.to_wire()))
}
