use std::ops::Range;

use flotilla_host as host;

use self::Step::*;
use super::*;

/// Raft groups are known by number, and these ranges of them have each property.
#[derive(Default)]
struct Groups {
    led: Range<u64>,
    candidates: Range<u64>,
    new: Range<u64>,
    in_demand: Range<u64>,
    heard: Option<Instant>,
}

impl Observed for Groups {
    fn has_leader(&self, log: LogId) -> bool {
        self.led.contains(&log.0)
    }

    fn is_candidate(&self, log: LogId) -> bool {
        self.candidates.contains(&log.0)
    }

    fn is_new(&self, log: LogId) -> bool {
        self.new.contains(&log.0)
    }

    fn is_in_demand(&self, log: LogId) -> bool {
        self.in_demand.contains(&log.0)
    }

    fn loyal_until(&self, _: LogId) -> Option<Instant> {
        self.heard.map(|heard| heard + timing::LEASE)
    }

    fn delay(&self, _: LogId) -> Duration {
        Duration::ZERO
    }

    fn jitter(&self) -> f64 {
        1.0
    }
}

#[derive(Debug)]
enum Step {
    /// A survey that takes no time, and the campaigns that follow it.
    Survey(Range<u64>),
    /// The same for a survey that has taken 25 ms.
    SlowSurvey(Range<u64>),
    Tick(Range<u64>),
    Led(Range<u64>),
    Candidates(Range<u64>),
    New(Range<u64>),
    InDemand(Range<u64>),
    Heard,
}

const NONE: Range<u64> = 0..0;

/// This node has the same rank in each of `count` Raft groups. Each step comes with its time in milliseconds.
#[track_caller]
fn play(count: u64, rank: u32, steps: impl IntoIterator<Item = (u64, Step)>) {
    let start = host::now() + Duration::from_secs(1);
    let (mut elections, mut groups) = (Elections::new(start), Groups::default());
    for (millis, step) in steps {
        let (now, name) = (start + Duration::from_millis(millis), format!("{step:?} at {millis} ms"));
        let vacant = (0..count).filter(|log| !groups.led.contains(log)).map(|log| (LogId(log), rank)).collect();
        let mut expect = |event, groups: &Groups, logs: Range<u64>| {
            assert_eq!(elections.step(event, groups, now).campaigns, Vec::from_iter(logs.map(LogId)), "{name}");
        };
        match step {
            Survey(logs) => expect(Event::Surveyed(now, vacant), &groups, logs),
            SlowSurvey(logs) => expect(Event::Surveyed(now - Duration::from_millis(25), vacant), &groups, logs),
            Tick(logs) => expect(Event::Ticked, &groups, logs),
            Led(logs) => groups.led = logs,
            Candidates(logs) => groups.candidates = logs,
            New(logs) => groups.new = logs,
            InDemand(logs) => groups.in_demand = logs,
            Heard => groups.heard = Some(now),
        }
    }
}

#[test]
fn the_first_replica_waits_only_for_the_lease() {
    play(1, 0, [(0, Heard), (5, Survey(NONE)), (409, Survey(NONE)), (410, Survey(0..1))]);
}

#[test]
fn the_second_replica_gives_the_first_a_head_start_and_stands_down_if_that_wins() {
    play(1, 1, [(0, Survey(NONE)), (199, Survey(NONE)), (200, Survey(0..1))]);
    play(1, 1, [(0, Survey(NONE)), (150, Led(0..1)), (200, Survey(NONE))]);
}

#[test]
fn the_preferred_leader_of_a_new_group_gets_time_to_make_its_replica() {
    play(1, 1, [(0, New(0..1)), (0, Survey(NONE)), (1499, Survey(NONE)), (1500, Survey(0..1))]);
}

#[test]
fn the_second_replica_holds_back_while_the_first_is_winning_other_groups() {
    play(2, 1, [(0, Survey(NONE)), (150, Led(0..1)), (150, Survey(NONE)), (349, Survey(NONE)), (350, Survey(1..2))]);
}

#[test]
fn a_lost_campaign_is_repeated_after_a_wait_that_doubles() {
    play(1, 0, [(0, Survey(0..1)), (99, Survey(NONE)), (100, Survey(0..1)), (299, Survey(NONE)), (300, Survey(0..1))]);
}

#[test]
fn a_candidate_is_not_disturbed_while_it_collects_votes() {
    play(1, 0, [(0, Survey(0..1)), (20, Candidates(0..1)), (499, Survey(NONE)), (500, Survey(0..1))]);
}

#[test]
fn the_window_grows_with_each_prompt_win() {
    play(1000, 0, [(0, SlowSurvey(0..32)), (10, Tick(NONE)), (15, Led(0..4)), (20, Tick(32..40))]);
}

#[test]
fn the_window_shrinks_when_campaigns_lapse_and_the_untried_go_first() {
    play(1000, 0, [(0, SlowSurvey(0..32)), (100, Tick(32..40)), (200, Survey(40..48))]);
}

#[test]
fn groups_that_clients_use_go_ahead_of_idle_ones() {
    play(1000, 0, [(0, InDemand(900..1000)), (0, Survey(900..932))]);
}
