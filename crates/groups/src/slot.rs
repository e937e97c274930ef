//! A live group, with those who are waiting on it.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use flotilla_base::{TopicId, limits::MAX_GROUP_MEMBERS};
use flotilla_host::{self as host, Instant};
use futures::{
    FutureExt,
    future::{self, BoxFuture, Shared},
};
use tokio::sync::{oneshot, watch};

use crate::{MemberId, classic::Reply, live::LiveGroup};

/// How long an id that was given out can be used to join.
const MINTED_LIFETIME: Duration = Duration::from_secs(60);
const MINTED_WEIGHT_BYTES: usize = 256;

/// Resolves to whether every change so far was acknowledged.
pub type Saved = Shared<BoxFuture<'static, bool>>;

pub struct Slot {
    pub group: LiveGroup,
    pub saved: Saved,
    /// Changes whenever members may have something to learn.
    pub version: watch::Sender<u64>,
    /// Joins and syncs that have no answer yet.
    waiting: HashMap<MemberId, oneshot::Sender<Reply>>,
    /// Ids that were given out and have not joined yet, oldest first.
    minted: VecDeque<(MemberId, Instant)>,
}

impl Slot {
    pub fn new(group: LiveGroup) -> Self {
        let (saved, version) = (future::ready(true).boxed().shared(), watch::Sender::new(host::random()));
        Self { group, saved, version, waiting: HashMap::new(), minted: VecDeque::new() }
    }

    pub fn mint(&mut self, client: &str, now: Instant) -> MemberId {
        let id = format!("{}-{}", client.chars().take(32).collect::<String>(), TopicId::from_random(host::random()));
        self.minted.drain(..(self.minted.len() + 1).saturating_sub(MAX_GROUP_MEMBERS));
        self.minted.push_back((id.clone(), now));
        id
    }

    /// Whether this id was given out and is now used for the first time.
    pub fn redeem(&mut self, id: &str) -> bool {
        self.minted.iter().position(|(minted, _)| minted == id).and_then(|index| self.minted.remove(index)).is_some()
    }

    /// A member waits for one thing at a time, so this takes the place of any earlier request.
    pub fn await_reply(&mut self, member: MemberId) -> oneshot::Receiver<Reply> {
        let (reply, replied) = oneshot::channel();
        self.waiting.insert(member, reply);
        replied
    }

    pub fn tick(&mut self, now: Instant) {
        self.minted.retain(|(_, minted)| now < *minted + MINTED_LIFETIME);
        self.group.tick(now);
    }

    /// The members that are woken take a turn of their own before they answer, and so wait for what is being saved.
    pub fn wake(&mut self) {
        for (member, reply) in self.group.take_replies() {
            if let Some(waiter) = self.waiting.remove(&member) {
                let _ = waiter.send(reply);
            }
        }
        if std::mem::take(&mut self.group.has_news) {
            self.version.send_modify(|version| *version = version.wrapping_add(1));
        }
    }

    /// `None` while a change is in flight.
    pub fn is_saved(&self) -> Option<bool> {
        self.saved.clone().now_or_never()
    }

    /// Whether the offset store holds all there is to know.
    pub fn is_idle(&self) -> bool {
        self.group.is_empty() && self.minted.is_empty() && self.is_saved().is_some()
    }

    pub fn weight(&self) -> usize {
        self.group.weight() + MINTED_WEIGHT_BYTES * self.minted.len()
    }
}
