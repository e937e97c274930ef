//! Carries out the requests that reach a coordinator.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use flotilla_model::{
    ErrorKind, GroupFault, GroupName, LogId, Result,
    limits::{MAX_COORDINATOR_BYTES, MAX_FETCH_WAIT_MS},
};
use tokio::{sync::oneshot, time};

use super::{
    Commit, Committer, Coordinator, GroupDescription, Progress, Request,
    assigned::{Assignment, Heartbeat},
    classic::{Join, Joined, Reply, Sync, Synced},
    coordinator::{Turn, not_coordinator, summarize},
    member,
};
use crate::{
    Broker,
    codec::{self, Pinned},
};

/// Members that are in may go on where newcomers are refused, so that a full coordinator does not break its groups.
const MEMBERS_HEADROOM_BYTES: usize = MAX_COORDINATOR_BYTES;

/// A request to one group.
struct Visit<'a> {
    broker: &'a Broker,
    coordinator: &'a Coordinator,
    name: &'a GroupName,
}

impl Broker {
    /// Returns an encoded `Result`, whose type depends on the request.
    pub(crate) async fn coordinate(&self, log: LogId, name: &GroupName, request: Request) -> Bytes {
        match self.coordinator(log) {
            Ok(coordinator) => Visit { broker: self, coordinator: &coordinator, name }.answer(request).await,
            Err(error) => encoded::<()>(Err(error)),
        }
    }
}

fn encoded<T: Pinned>(result: Result<T>) -> Bytes {
    codec::encode(&result)
}

impl Visit<'_> {
    async fn answer(&self, request: Request) -> Bytes {
        match request {
            Request::MintMemberId { client } => {
                encoded(self.admitting(|turn| Ok(turn.slot.mint(&client, turn.now))).await)
            }
            Request::Join(join) => encoded(self.join(join).await),
            Request::Sync(sync) => encoded(self.sync(sync).await),
            Request::ClassicHeartbeat(from) => encoded(
                self.turn(|turn| turn.slot.group.classic_member(&from.member)?.heartbeat(&from, turn.now)).await,
            ),
            Request::Leave { member, instance } => {
                encoded(self.turn(|turn| turn.slot.group.leave(member, instance, turn.now)).await)
            }
            Request::Heartbeat(beat) => encoded(self.heartbeat(beat).await),
            Request::Commit { by, commits } => encoded(self.commit(by, commits).await),
            Request::Begin { member, starts } => {
                encoded(self.turn(|turn| turn.slot.group.begin(&member, starts)).await)
            }
            Request::Positions => encoded(self.positions().await),
            Request::Forget { topic, logs } => {
                encoded(self.existing(|turn| turn.slot.group.forget(&topic, logs)).await)
            }
            Request::Lease { member, extents, wanted, timeout } => {
                let lease =
                    |turn: Turn| turn.slot.group.lease(&member, extents, wanted, turn.stored, turn.now + timeout);
                encoded(self.turn(lease).await)
            }
            Request::Settle { member, settlements } => {
                encoded(self.turn(|turn| turn.slot.group.settle(&member, settlements, turn.stored, turn.now)).await)
            }
            Request::AwaitChange { seen, max_wait } => encoded(self.await_change(seen, max_wait).await),
            Request::Describe => encoded(self.describe().await),
            Request::Delete => encoded(self.existing(|turn| turn.slot.group.delete()).await),
        }
    }

    async fn turn<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.coordinator.turn(self.broker, self.name, act).await
    }

    /// A turn that may add a member, and with it a group.
    async fn admitting<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.coordinator.check_room_for_members(0)?;
        let has_room = self.coordinator.has_room_for_positions();
        self.turn(|turn| if has_room || turn.stored.is_some() { act(turn) } else { Err(no_room()) }).await
    }

    /// A turn on a group that exists, once the ledger has all its earlier changes.
    async fn existing<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.turn(|_| Ok(())).await?;
        self.turn(|turn| match turn.stored.is_some() || !turn.slot.group.is_empty() {
            true => act(turn),
            false => Err(GroupFault::Unknown.with("it does not exist")),
        })
        .await
    }

    async fn heartbeat(&self, beat: Heartbeat) -> Result<Assignment> {
        let is_joining = beat.epoch == Heartbeat::JOIN;
        if beat.epoch > Heartbeat::JOIN && (beat.topics.is_some() || beat.pattern.is_some()) {
            self.coordinator.check_room_for_members(MEMBERS_HEADROOM_BYTES)?;
        }
        let act = |turn: Turn| turn.slot.group.heartbeat(beat, turn.stored, turn.metadata, turn.now);
        if is_joining { self.admitting(act).await } else { self.turn(act).await }
    }

    async fn join(&self, mut join: Join) -> Result<Joined> {
        self.coordinator.check_room_for_members(MEMBERS_HEADROOM_BYTES)?;
        let is_newcomer = join.member.is_empty();
        let act = |Turn { slot, now, .. }: Turn| {
            if is_newcomer {
                join.member = slot.mint(&join.client.id, now);
            }
            let (member, is_new) = (join.member.clone(), slot.redeem(&join.member));
            let classic = if is_new { slot.group.classic()? } else { slot.group.classic_member(&member)? };
            classic.join(join.checked()?, is_new, now)?;
            Ok(slot.await_reply(member))
        };
        let waiting = if is_newcomer { self.admitting(act).await } else { self.turn(act).await };
        match self.reply(waiting?).await? {
            Reply::Joined(joined) => Ok(joined),
            _ => Err(superseded()),
        }
    }

    async fn sync(&self, sync: Sync) -> Result<Synced> {
        if !sync.allotments.is_empty() {
            self.coordinator.check_room_for_members(MEMBERS_HEADROOM_BYTES)?;
        }
        let waiting = self.turn(|Turn { slot, now, .. }| {
            let member = sync.from.member.clone();
            slot.group.classic_member(&member)?.sync(sync, now)?;
            Ok(slot.await_reply(member))
        });
        match self.reply(waiting.await?).await? {
            Reply::Synced(synced) => Ok(synced),
            _ => Err(superseded()),
        }
    }

    async fn reply(&self, waiting: oneshot::Receiver<Reply>) -> Result<Reply> {
        let reply = self.broker.stopping.run_until_cancelled(waiting).await.ok_or_else(not_coordinator)?;
        self.turn(|_| Ok(())).await?;
        match reply {
            Ok(Reply::Dismissed(error) | Reply::SyncRefused(error)) => Err(error),
            Ok(reply) => Ok(reply),
            Err(_) => Err(superseded()),
        }
    }

    async fn commit(&self, by: Committer, commits: Vec<(LogId, Option<Commit>)>) -> Result<Vec<Result<()>>> {
        let has_room = self.coordinator.has_room_for_positions();
        self.turn(|turn| {
            let grows = |(log, commit): &(LogId, Option<Commit>)| {
                let present = turn.stored.and_then(|stored| stored.positions.get(log));
                commit
                    .as_ref()
                    .is_some_and(|new| present.is_none_or(|it| it.commit.metadata.len() < new.metadata.len()))
            };
            if !has_room && commits.iter().any(grows) {
                return Err(no_room());
            }
            turn.slot.group.commit(&by, commits, turn.now)
        })
        .await
    }

    /// A coordinator that has been replaced must not answer with positions that have since moved.
    async fn positions(&self) -> Result<BTreeMap<LogId, Progress>> {
        self.coordinator.log.confirmed_lead().await.ok_or_else(not_coordinator)?;
        self.turn(|turn| Ok(turn.stored.map(|stored| stored.positions.clone()).unwrap_or_default())).await
    }

    async fn await_change(&self, seen: u64, max_wait: Duration) -> Result<u64> {
        let mut version = self.turn(|turn| Ok(turn.slot.version.subscribe())).await?;
        let max_wait = max_wait.min(Duration::from_millis(MAX_FETCH_WAIT_MS));
        let _ = time::timeout(max_wait, version.wait_for(|version| *version != seen)).await;
        Ok(*version.borrow())
    }

    async fn describe(&self) -> Result<GroupDescription> {
        self.coordinator.log.confirmed_lead().await.ok_or_else(not_coordinator)?;
        self.existing(|Turn { slot, stored, .. }| {
            let summary =
                summarize(self.broker, self.name, Some(&slot.group), stored).ok_or_else(|| member::unknown(""))?;
            let (epoch, protocol, members) = slot.group.describe();
            let positions = stored.map(|stored| stored.positions.clone()).unwrap_or_default();
            Ok(GroupDescription { summary, epoch, protocol, members, positions })
        })
        .await
    }
}

fn superseded() -> flotilla_model::Error {
    GroupFault::Rebalancing.with("the group has moved on; join again")
}

fn no_room() -> flotilla_model::Error {
    ErrorKind::Limit.with("its coordinator holds as many positions as it may; delete groups that are no longer used")
}
