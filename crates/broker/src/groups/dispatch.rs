//! Carries out the requests that reach a coordinator.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use flotilla_base::{GroupFault, GroupName, LogId, Offset, Result, limits::MAX_FETCH_WAIT_MS};
use futures::FutureExt;
use tokio::{sync::oneshot, time};

use super::{
    Commit, Committer, Coordinator, GroupDescription, Progress, Request,
    assigned::{Assignment, Heartbeat},
    classic::{Join, Joined, Reply, Sync, Synced},
    coordinator::{Turn, not_coordinator, summarize},
    member,
    room::Applicant,
};
use crate::{
    Broker,
    codec::{self, Pinned},
};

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
            // Boxed, so that the future of every caller does not hold those of all the requests.
            Ok(coordinator) => Visit { broker: self, coordinator: &coordinator, name }.answer(request).boxed().await,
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
            Request::Begin { member, starts } => encoded(self.begin(&member, starts).await),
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
            Request::Delete => {
                let delete = |turn: Turn| turn.slot.group.delete().inspect(|_| turn.order.note_deletion(self.name));
                encoded(self.existing(delete).await)
            }
        }
    }

    async fn turn<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.coordinator.turn(self.broker, self.name, act).await
    }

    /// A turn that may add a member, and with it a group.
    async fn admitting<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.require_room_for_members(Applicant::Newcomer)?;
        if self.coordinator.log.read(|ledger, _| !ledger.groups.contains_key(self.name)) {
            self.coordinator.require_room_for_positions(self.broker, self.name).await?;
        }
        self.turn(act).await
    }

    fn require_room_for_members(&self, who: Applicant) -> Result<()> {
        self.coordinator.require_room_for_members(self.broker, self.name, who)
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
            self.require_room_for_members(Applicant::Member)?;
        }
        let act = |turn: Turn| turn.slot.group.heartbeat(beat, turn.stored, turn.metadata, turn.now);
        if is_joining { self.admitting(act).await } else { self.turn(act).await }
    }

    async fn join(&self, mut join: Join) -> Result<Joined> {
        self.require_room_for_members(Applicant::Member)?;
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
            self.require_room_for_members(Applicant::Member)?;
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
        self.coordinator.queue_commit(self.broker, self.name, by, None, commits).await?.await
    }

    async fn begin(&self, member: &str, starts: Vec<(LogId, Offset)>) -> Result<()> {
        self.coordinator.require_room_for_positions(self.broker, self.name).await?;
        self.turn(|turn| turn.slot.group.begin(member, starts)).await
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

fn superseded() -> flotilla_base::Error {
    GroupFault::Rebalancing.with("the group has moved on; join again")
}
