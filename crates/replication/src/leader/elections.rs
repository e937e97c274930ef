//! When this node campaigns for the Raft groups that have no leader.
//!
//! A campaign counts as lost unless it is won promptly. When a node with thousands of Raft groups dies, starting every
//! election at once would make them all too slow for that, again and again. So only a window of them runs at a time, which
//! grows as they are won promptly, and shrinks as they are won late or not at all.

use std::{
    collections::{HashMap, VecDeque},
    ops::RangeInclusive,
    time::Duration,
};

use flotilla_base::LogId;
use flotilla_host::Instant;

use crate::timing::{self, Patience};

/// The shortest time between two steps, so that a burst of changes costs one.
pub const TICK: Duration = Duration::from_millis(10);
/// A survey with no change to prompt it, in case a replica became a voter while its Raft group had no leader.
const IDLE_SURVEY: Duration = Duration::from_secs(1);
/// A survey is slow among thousands of Raft groups. The window is then refilled for this many times as long, before the
/// next one.
const REUSE: u32 = 20;
const MAX_SWEEP: Duration = Duration::from_millis(500);
const WINDOW: RangeInclusive<usize> = 8..=128;
const FIRST_WINDOW: usize = 32;
const PROMPT: Patience = Patience::new(Duration::from_millis(200), 5);
/// A pre-vote is not repeated before its answers can be back.
const PRE_VOTE: Patience = Patience::new(Duration::ZERO, 2);
/// While other Raft groups keep getting leaders, the replica whose turn it is may just not have got to this one yet.
const MAX_DEFERENCE: Duration = Duration::from_secs(10);

/// What can be read of the Raft groups, at any moment and without changing anything.
pub trait Observed {
    /// Whether some reachable node leads it.
    fn has_leader(&self, log: LogId) -> bool;
    /// Whether this node's replica is past its pre-vote, and collecting votes.
    fn is_candidate(&self, log: LogId) -> bool;
    /// Whether it has never had a leader.
    fn is_new(&self, log: LogId) -> bool;
    /// Whether a client is using it, or waiting for it.
    fn is_in_demand(&self, log: LogId) -> bool;
    /// Until then this node's replica stands by a leader or another candidate.
    fn loyal_until(&self, log: LogId) -> Option<Instant>;
    /// How long this node and a majority of the voters take to sync something and say so.
    fn delay(&self, log: LogId) -> Duration;
    /// From 1 to 1.5. It stretches a wait, so that two candidates do not keep colliding.
    fn jitter(&self) -> f64;
}

pub enum Event {
    /// A survey of all Raft groups, which began at this time, has found these without a leader and within this node's
    /// reach. Each comes with its rank: the number of live replicas that should try before this one.
    Surveyed(Instant, Vec<(LogId, u32)>),
    /// A [`TICK`] has passed since [`Next::Tick`].
    Ticked,
}

pub struct Actions {
    /// To begin now.
    pub campaigns: Vec<LogId>,
    pub next: Next,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// The window is full, and more campaigns are waiting.
    Tick,
    /// At this time, or earlier if a leader or a peer changes.
    Survey(Instant),
}

/// A Raft group that is without a leader.
#[derive(Clone, Copy)]
struct Vacancy {
    since: Instant,
    campaign: Option<Campaign>,
}

#[derive(Clone, Copy)]
struct Campaign {
    began: Instant,
    /// How long it is until it may be repeated, and by how much that wait is stretched.
    wait: Duration,
    jitter: f64,
    /// The Raft group's delay when it began.
    delay: Duration,
}

/// One pass over what a survey has found.
struct Sweep {
    began: Instant,
    /// From then on it no longer waits for room in the window.
    outdated: Instant,
    waiting: VecDeque<(LogId, u32)>,
    running: Vec<(LogId, Campaign)>,
    next_survey: Instant,
    /// Some candidate did not get its votes in time.
    has_timed_out: bool,
}

pub struct Elections {
    vacancies: HashMap<LogId, Vacancy>,
    window: usize,
    last_filled: Instant,
    sweep: Option<Sweep>,
}

impl Elections {
    pub fn new(now: Instant) -> Self {
        Self { vacancies: HashMap::new(), window: FIRST_WINDOW, last_filled: now, sweep: None }
    }

    pub fn has_vacancies(&self) -> bool {
        !self.vacancies.is_empty()
    }

    pub fn step(&mut self, event: Event, groups: &impl Observed, now: Instant) -> Actions {
        let sweep = match (event, self.sweep.take()) {
            (Event::Surveyed(began, vacant), _) => self.begin_sweep(began, vacant, groups, now),
            (Event::Ticked, Some(sweep)) => self.drop_finished(sweep, groups, now),
            (Event::Ticked, None) => return Actions { campaigns: Vec::new(), next: Next::Survey(now) },
        };
        let window = self.window;
        let actions = self.fill_window(sweep, groups, now);
        debug_assert!(actions.campaigns.len() <= window, "no more campaigns begin than the window holds");
        debug_assert!(WINDOW.contains(&self.window));
        actions
    }

    fn begin_sweep(
        &mut self,
        began: Instant,
        mut vacant: Vec<(LogId, u32)>,
        groups: &impl Observed,
        now: Instant,
    ) -> Sweep {
        let mut earlier = std::mem::take(&mut self.vacancies);
        for (log, _) in &vacant {
            self.vacancies.insert(*log, earlier.remove(log).unwrap_or(Vacancy { since: began, campaign: None }));
        }
        for (_, filled) in earlier.into_iter().filter(|(log, _)| groups.has_leader(*log)) {
            self.note_filled(filled, began);
        }
        let campaign_of = |log: &LogId| self.vacancies[log].campaign;
        // Idle ones go last. Otherwise those that have been tried least go first, so that hopeless ones cannot keep the
        // window to themselves.
        vacant
            .sort_by_cached_key(|(log, rank)| (!groups.is_in_demand(*log), campaign_of(log).map(|it| it.wait), *rank));
        let campaigns = vacant.iter().filter_map(|(log, _)| Some((*log, campaign_of(log)?)));
        Sweep {
            began,
            outdated: began + MAX_SWEEP.min((now - began) * REUSE),
            running: campaigns.filter(|(log, it)| it.is_running(*log, groups, began)).collect(),
            waiting: vacant.into(),
            next_survey: began + IDLE_SURVEY,
            has_timed_out: false,
        }
    }

    fn drop_finished(&mut self, mut sweep: Sweep, groups: &impl Observed, now: Instant) -> Sweep {
        for (log, _) in sweep.running.extract_if(.., |(log, _)| groups.has_leader(*log)) {
            if let Some(filled) = self.vacancies.remove(&log) {
                self.note_filled(filled, now);
            }
        }
        let lapsed = sweep.running.extract_if(.., |(log, it)| !it.is_running(*log, groups, now)).count();
        self.resize(self.window.saturating_sub(lapsed));
        sweep
    }

    fn fill_window(&mut self, mut sweep: Sweep, groups: &impl Observed, now: Instant) -> Actions {
        let mut campaigns = Vec::new();
        while let Some((log, rank)) = sweep.waiting.pop_front() {
            let Some(mut vacancy) = self.vacancies.get(&log).copied() else { continue };
            if self.due(log, rank, vacancy, groups) <= sweep.began {
                let has_room = sweep.running.len() < self.window;
                if !has_room && now + TICK < sweep.outdated {
                    sweep.waiting.push_front((log, rank));
                    self.sweep = Some(sweep);
                    return Actions { campaigns, next: Next::Tick };
                }
                if has_room && !groups.has_leader(log) {
                    sweep.has_timed_out |= vacancy.campaign.is_some() && groups.is_candidate(log);
                    let campaign = Campaign::after(vacancy.campaign, groups.jitter(), groups.delay(log), now);
                    vacancy.campaign = Some(campaign);
                    self.vacancies.insert(log, vacancy);
                    sweep.running.push((log, campaign));
                    campaigns.push(log);
                }
            }
            sweep.next_survey = sweep.next_survey.min(self.due(log, rank, vacancy, groups));
        }
        if sweep.has_timed_out {
            self.resize(self.window / 2);
        }
        Actions { campaigns, next: Next::Survey(sweep.next_survey) }
    }

    fn note_filled(&mut self, vacancy: Vacancy, now: Instant) {
        self.last_filled = now;
        if let Some(campaign) = vacancy.campaign {
            let is_prompt = now < campaign.began + PROMPT.given(campaign.delay);
            self.resize(if is_prompt { self.window + 1 } else { self.window - 1 });
        }
    }

    fn resize(&mut self, window: usize) {
        self.window = window.clamp(*WINDOW.start(), *WINDOW.end());
    }

    /// Replicas go in the order of their placement, once the old leader's lease has run out.
    fn due(&self, log: LogId, rank: u32, vacancy: Vacancy, groups: &impl Observed) -> Instant {
        let lease_ends = groups.loyal_until(log).map_or(vacancy.since, |end| end + TICK);
        let stagger = timing::stagger(groups.is_new(log));
        let lull = if rank == 0 { vacancy.since } else { self.last_filled.min(vacancy.since + MAX_DEFERENCE) };
        let turn = vacancy.since.max(lease_ends).max(lull) + stagger.given(groups.delay(log)) * rank;
        vacancy.campaign.map_or(turn, |campaign| campaign.ends(log, groups).max(turn))
    }
}

impl Campaign {
    fn after(earlier: Option<Self>, jitter: f64, delay: Duration, now: Instant) -> Self {
        let (shortest, longest) = timing::CAMPAIGN_RETRY;
        let wait = earlier.map_or(shortest, |earlier| longest.min(earlier.wait * 2));
        Self { began: now, wait, jitter, delay }
    }

    fn is_running(self, log: LogId, groups: &impl Observed, now: Instant) -> bool {
        now < self.ends(log, groups).min(self.began + timing::CANDIDACY.given(groups.delay(log)))
    }

    /// One that is past its pre-vote gets the time to collect its votes, because a repeat would make them void.
    fn ends(self, log: LogId, groups: &impl Observed) -> Instant {
        let delay = groups.delay(log);
        let wait = self.wait.max(PRE_VOTE.given(delay));
        let candidacy = if groups.is_candidate(log) { timing::CANDIDACY.given(delay) } else { Duration::ZERO };
        self.began + wait.mul_f64(self.jitter) + candidacy.saturating_sub(wait)
    }
}

#[cfg(test)]
mod tests;
