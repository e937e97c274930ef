//! Starts elections. Groups have no timers of their own: one task watches for those that no reachable node claims.
//!
//! A campaign counts as lost unless it is won promptly. When a node with thousands of groups dies, starting every election
//! at once would make them all too slow for that, again and again. So only a window of them runs at a time, which grows
//! as they are won promptly, and shrinks as they are won late or not at all.

use std::{
    collections::HashMap,
    ops::RangeInclusive,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use flotilla_base::LogId;
use flotilla_host::{self as host, Instant};
use tokio::time;

use crate::{Node, group::Core, peers::Reachable, timing};

/// The shortest time between two sweeps, so that a burst of changes costs one.
const TICK: Duration = Duration::from_millis(10);
/// A sweep with no change to prompt it, in case a replica became a voter while its group had no leader.
const IDLE_SWEEP: Duration = Duration::from_secs(1);
/// Finding the vacancies is slow among thousands of groups. The window is then refilled for this many times as long,
/// before they are looked for again.
const REUSE: u32 = 20;
const MAX_SWEEP: Duration = Duration::from_millis(500);
const WINDOW: RangeInclusive<usize> = 8..=128;
const FIRST_WINDOW: usize = 32;
/// Half the lease.
const PROMPT: Duration = Duration::from_millis(200);
/// While other groups keep getting leaders, the replica whose turn it is may just not have got to this one yet.
const MAX_DEFERENCE: Duration = Duration::from_secs(10);

/// A group that is without a leader.
struct Vacancy {
    since: Instant,
    campaign: Option<Campaign>,
}

#[derive(Clone, Copy)]
struct Campaign {
    began: Instant,
    /// When it may be repeated, and roughly how long that wait is.
    retry: Instant,
    wait: Duration,
}

struct Elections {
    vacancies: HashMap<LogId, Vacancy>,
    window: usize,
    last_filled: Instant,
}

pub async fn run(node: Arc<Node>) {
    let (mut claims, mut reachable) = (node.peers.claims.changed.subscribe(), node.peers.reachable.subscribe());
    let mut elections = Elections { vacancies: HashMap::new(), window: FIRST_WINDOW, last_filled: host::now() };
    loop {
        let peers = reachable.borrow_and_update().clone();
        let next = elections.sweep(&node, &peers).await;
        time::sleep(TICK).await;
        tokio::select! {
            _ = claims.changed() => {}
            _ = reachable.changed() => {}
            () = node.opened.notified() => {}
            () = time::sleep_until(next) => {}
        }
    }
}

impl Elections {
    /// Campaigns where it is time to, and says when to look again.
    async fn sweep(&mut self, node: &Node, reachable: &Reachable) -> Instant {
        let began = host::now();
        let mut open = self.find_vacancies(node, reachable, began);
        // Those that have been tried least go first, so that hopeless groups cannot keep the window to themselves.
        open.sort_by_key(|(_, rank, vacancy)| (vacancy.campaign.map(|it| it.wait), *rank));
        let campaigns = open.iter().filter_map(|(group, _, vacancy)| Some((group.clone(), vacancy.campaign?)));
        let mut running: Vec<_> = campaigns.filter(|(group, campaign)| campaign.is_running(group, began)).collect();
        let outdated = began + MAX_SWEEP.min(began.elapsed() * REUSE);
        let (mut next, mut has_timed_out) = (began + IDLE_SWEEP, false);
        for (group, rank, mut vacancy) in open {
            if self.due(&group, rank, &vacancy) <= began {
                while running.len() >= self.window && host::now() + TICK < outdated {
                    time::sleep(TICK).await;
                    self.drop_finished(node, &mut running);
                }
                if running.len() < self.window && node.leader(group.id()).is_none() {
                    has_timed_out |= vacancy.campaign.is_some() && group.is_candidate();
                    let campaign = vacancy.campaign.insert(Campaign::after(vacancy.campaign, host::now()));
                    running.push((group.clone(), *campaign));
                    group.campaign();
                    node.elections.fetch_add(1, Ordering::Relaxed);
                }
            }
            next = next.min(self.due(&group, rank, &vacancy));
            self.vacancies.insert(group.id(), vacancy);
        }
        if has_timed_out {
            self.resize(self.window / 2);
        }
        next
    }

    /// The groups that this node could win, each with the number of replicas that should try before it.
    fn find_vacancies(&mut self, node: &Node, reachable: &Reachable, now: Instant) -> Vec<(Arc<Core>, u32, Vacancy)> {
        let (mut earlier, mut open) = (std::mem::take(&mut self.vacancies), Vec::new());
        for group in node.groups() {
            let vacancy = earlier.remove(&group.id());
            if node.leader(group.id()).is_none() {
                let vacancy = vacancy.unwrap_or(Vacancy { since: now, campaign: None });
                open.extend(group.candidacy(reachable).map(|rank| (group, rank, vacancy)));
            } else if let Some(filled) = vacancy {
                self.note_filled(&filled, now);
            }
        }
        open
    }

    fn drop_finished(&mut self, node: &Node, running: &mut Vec<(Arc<Core>, Campaign)>) {
        let now = host::now();
        for (group, _) in running.extract_if(.., |(group, _)| node.leader(group.id()).is_some()) {
            if let Some(filled) = self.vacancies.remove(&group.id()) {
                self.note_filled(&filled, now);
            }
        }
        let lapsed = running.extract_if(.., |(group, campaign)| !campaign.is_running(group, now)).count();
        self.resize(self.window.saturating_sub(lapsed));
    }

    fn note_filled(&mut self, vacancy: &Vacancy, now: Instant) {
        self.last_filled = now;
        if let Some(campaign) = vacancy.campaign {
            self.resize(if now < campaign.began + PROMPT { self.window + 1 } else { self.window - 1 });
        }
    }

    fn resize(&mut self, window: usize) {
        self.window = window.clamp(*WINDOW.start(), *WINDOW.end());
    }

    /// Replicas go in the order of their placement, once the old leader's lease has run out.
    fn due(&self, group: &Core, rank: u32, vacancy: &Vacancy) -> Instant {
        let lease_ends = group.last_heard().map_or(vacancy.since, |heard| heard + timing::LEASE + TICK);
        let stagger = if group.is_new() { timing::FIRST_CAMPAIGN_STAGGER } else { timing::CAMPAIGN_STAGGER };
        let lull = if rank == 0 { vacancy.since } else { self.last_filled.min(vacancy.since + MAX_DEFERENCE) };
        let turn = vacancy.since.max(lease_ends).max(lull) + stagger * rank;
        vacancy.campaign.map_or(turn, |campaign| campaign.ends(group).max(turn))
    }
}

impl Campaign {
    fn after(earlier: Option<Self>, now: Instant) -> Self {
        let (shortest, longest) = timing::CAMPAIGN_RETRY;
        let wait = earlier.map_or(shortest, |earlier| longest.min(earlier.wait * 2));
        Self { began: now, retry: now + wait.mul_f64(host::random_range(1.0..1.5)), wait }
    }

    fn is_running(self, group: &Core, now: Instant) -> bool {
        now < self.ends(group).min(self.began + timing::CANDIDACY)
    }

    /// One that is past its pre-vote gets the time to collect its votes, because a repeat would make them void.
    fn ends(self, group: &Core) -> Instant {
        if group.is_candidate() { self.retry + timing::CANDIDACY.saturating_sub(self.wait) } else { self.retry }
    }
}
