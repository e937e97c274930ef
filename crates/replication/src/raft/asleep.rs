//! What a replica does while it sleeps: it keeps its claim true if it leads, and waits for a reason to wake.
//!
//! | Reason | Turn |
//! |---|---|
//! | A request from another replica | None |
//! | A proposal, or a client that waits for any of the work below | Urgent |
//! | The Raft group has no leader, and this replica could win | Ordinary |
//! | It leads, and a member has come back or changed, or the placement has | Ordinary |
//! | Its log is damaged, or can be purged | Ordinary |
//!
//! A member that dies or is set aside wakes no leader. It still has every entry, and leaves the in-sync set with the next write.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed, time::Duration};

use flotilla_base::{FeatureLevel, ReplicaId};
use flotilla_host::{self as host, Instant};
use tokio::{sync::SemaphorePermit, time};

use super::{
    claim::Claim,
    core::Core,
    pipeline::{Inbox, Item, Pipeline},
    sleep::{TURNS, Urge},
};
use crate::{
    peers::Reachable,
    timing,
    types::{self, Membership},
};

pub struct Asleep<'a> {
    /// The one in force, which may not have been applied.
    pub membership: Membership,
    pub leader: Option<Box<SleepingLeader<'a>>>,
    /// It has entries that may give it another membership, which only its Raft will find.
    pub is_unsure: bool,
}

/// What a leader keeps of its spell, to go on with when it wakes.
pub struct SleepingLeader<'a> {
    pub claim: Claim<'a>,
    pub term: u64,
    /// The replicas that were in sync. They still are, whenever they are alive.
    pub in_sync: BTreeSet<ReplicaId>,
    pub settled: Option<u32>,
    pub surroundings: Surroundings,
    /// Has the proposal that wakes it. The rest wait in the inbox.
    pub pipeline: Pipeline,
}

/// All that a leader's decisions rest on, beside its log.
pub struct Surroundings {
    /// The version of the placement, `min.insync.replicas`, and the data folder's level.
    orders: (u32, usize, FeatureLevel),
    /// Of the members that are alive.
    standings: Vec<Standing>,
}

#[derive(PartialEq)]
struct Standing {
    member: ReplicaId,
    met: Instant,
    may_lead: bool,
    is_set_aside: bool,
    has_slow_disk: bool,
    is_damaged: bool,
}

impl Standing {
    /// Whether it is the same member in the same run, and has at most become less fit to lead or to be waited for.
    fn is_no_better_than(&self, earlier: &Self) -> bool {
        (self.member, self.met, self.is_damaged) == (earlier.member, earlier.met, earlier.is_damaged)
            && self.may_lead <= earlier.may_lead
            && self.is_set_aside >= earlier.is_set_aside
            && self.has_slow_disk >= earlier.has_slow_disk
    }
}

impl Surroundings {
    pub fn of(core: &Core, membership: &Membership, reachable: &Reachable) -> Self {
        let standing = |(&member, ()): (&ReplicaId, &())| {
            Some(Standing {
                member,
                met: reachable.met(&member)?,
                may_lead: reachable.may_lead(&member),
                is_set_aside: reachable.is_set_aside(&member),
                has_slow_disk: reachable.has_slow_disk(&member),
                is_damaged: reachable.is_damaged(&member, core.id()),
            })
        };
        let orders = (core.placement.borrow().version, core.min_in_sync.load(Relaxed), core.peers.identity.level.get());
        Self { orders, standings: membership.nodes().filter_map(standing).collect() }
    }

    /// A death is news only if a member that is out of sync may now be needed.
    fn has_news_for(&self, me: ReplicaId, leader: &SleepingLeader) -> bool {
        let earlier = &leader.surroundings;
        let has_death = self.standings.len() < earlier.standings.len();
        let is_news = |it: &Standing| {
            let is_known = |was: &Standing| if it.member == me { it == was } else { it.is_no_better_than(was) };
            !earlier.standings.iter().any(is_known) || (has_death && !leader.in_sync.contains(&it.member))
        };
        self.orders != earlier.orders || self.standings.iter().any(is_news)
    }

    fn has_slow_disk(&self, member: ReplicaId) -> bool {
        self.standings.iter().any(|it| it.member == member && it.has_slow_disk)
    }
}

impl<'a> Asleep<'a> {
    /// A replica as the node's start finds it, or as it has just been made.
    pub fn at_first(core: &Core) -> Self {
        Self { membership: core.replica.applied_or_first_membership(), leader: None, is_unsure: core.has_backlog() }
    }

    /// Returns when it is time to wake, with the turn that it has taken for that.
    pub async fn wait(&mut self, core: &'a Core, inbox: &mut Inbox) -> Option<SemaphorePermit<'a>> {
        let (mut reachable, mut level) = (core.peers.reachable.subscribe(), core.peers.identity.level.subscribe());
        let mut turn = None;
        loop {
            let rank = self.review(core, &reachable.borrow_and_update());
            let has_request = self.leader.as_ref().is_some_and(|leader| leader.pipeline.has_queued());
            let urge = {
                let mut sleep = core.sleep.lock();
                if rank.is_none() && sleep.urge == Urge::Hurry {
                    sleep.urge = Urge::None;
                }
                sleep.urge
            };
            let is_needed = has_request || urge >= Urge::Wake;
            let has_work = is_needed || rank.is_some();
            if urge == Urge::WakeAtOnce || (has_work && turn.is_some()) {
                return turn;
            }
            drop(turn.take());
            let is_urgent =
                is_needed || urge == Urge::Hurry || core.peers.leader_table.wanted_since(core.id()).is_some();
            tokio::select! {
                taken = take_turn(core, rank.unwrap_or(0), is_urgent), if has_work => turn = taken,
                Some(request) = inbox.recv(), if !has_request => match &mut self.leader {
                    Some(leader) => leader.pipeline.push(Item::Request(request)),
                    None => request.refuse(),
                },
                () = core.alarm.notified() => {}
                _ = reachable.changed() => {}
                _ = level.changed() => {}
            }
        }
    }

    /// The preferred replica of a new group takes it over asleep, in term 0, so that making a partition costs no election.
    /// The log is empty, so that is safe once a majority says that it has never voted. Returns whether it has.
    pub async fn claim_if_new(&mut self, core: &'a Core) -> bool {
        let is_due = || {
            let (me, placement) = (core.replica.id, core.placement.borrow().clone());
            let is_unmoved = placement == core.replica.state.read().assignment.placement;
            let is_preferred =
                placement.voters.first() == Some(&me) && !core.peers.reachable.borrow().is_set_aside(&me);
            let is_untouched = core.is_new() && core.replica.term.load(Relaxed) == 0 && core.current_leader().is_none();
            is_untouched && is_unmoved && is_preferred && core.peers.identity.level.get() >= FeatureLevel::V2
        };
        // The others may still be making their replicas.
        for pause in timing::FIRST_CLAIM_RETRIES {
            let surroundings = Surroundings::of(core, &self.membership, &core.peers.reachable.borrow());
            if !is_due() {
                break;
            }
            if core.has_latest_term(0).await {
                let (in_sync, settled) = (self.membership.voter_ids().collect(), Some(surroundings.orders.0));
                let (claim, pipeline) = (Claim::of_new_group(core), Pipeline::default());
                self.leader =
                    Some(Box::new(SleepingLeader { claim, term: 0, in_sync, settled, surroundings, pipeline }));
                return true;
            }
            time::sleep(pause).await;
        }
        false
    }

    /// Brings its claim up to date. If it has work to do, returns how many other replicas should try before it.
    fn review(&mut self, core: &Core, reachable: &Reachable) -> Option<u32> {
        let (me, current) = (core.replica.id, core.current_leader());
        let has_majority = types::has_majority(&self.membership, |replica| reachable.is_alive(replica));
        // A handover would need its disk, which may never answer. The others can elect a leader without it.
        let has_become_slow =
            reachable.has_slow_disk(&me) && self.leader.as_ref().is_some_and(|it| !it.surroundings.has_slow_disk(me));
        let gives_way = has_become_slow && core.has_successor_among(reachable);
        if !has_majority || gives_way || current.as_ref().is_none_or(|current| current.node != me.node) {
            self.leader = None;
        }
        let has_news = self.leader.as_ref().is_some_and(|leader| {
            let in_sync = leader.in_sync.iter().filter(|replica| reachable.is_alive(replica));
            leader.claim.report_in_sync(in_sync.map(|replica| replica.node).collect());
            Surroundings::of(core, &self.membership, reachable).has_news_for(me, leader)
        });
        if has_news || self.is_unsure || reachable.is_damaged(&me, core.id()) || core.replica.snapshot_is_due() {
            return Some(0);
        }
        core.rank_among(&self.membership, reachable).filter(|_| core.current_leader().is_none())
    }
}

async fn take_turn(core: &Core, rank: u32, is_urgent: bool) -> Option<SemaphorePermit<'_>> {
    if is_urgent {
        return core.sleepers.urgent_turns.acquire().await.ok();
    }
    if rank > 0 {
        time::sleep(timing::stagger(core.is_new()).given(core.own_delay()) * rank).await;
    }
    let me = core.replica.id;
    let makes_first_claim = core.is_new() && core.placement.borrow().voters.first() == Some(&me);
    let holds_election = !makes_first_claim && core.current_leader().is_none_or(|leader| leader.node == me.node);
    // Only the first in the queue looks at the writes, so the pace follows them however long the queue is.
    let mut gentle_until = core.sleepers.queue.lock().await;
    if core.peers.identity.storage.is_taking_records() {
        *gentle_until = Some(host::now() + timing::GENTLE_WAKING);
    }
    let is_gentle = holds_election && *gentle_until > Some(host::now());
    let turns = if is_gentle { turns_beside_writes(core.own_delay()) } else { 1 };
    core.sleepers.turns.acquire_many(turns as u32).await.ok()
}

/// Taking every turn makes elections run one at a time, so that a write has less to queue behind. On slow disks or links an
/// election mostly waits, so several fit in the same processor time.
fn turns_beside_writes(delay: Duration) -> usize {
    let at_once = 1 + delay.div_duration_f32(timing::DELAY_PER_ELECTION) as usize;
    (TURNS / at_once).max(1)
}
