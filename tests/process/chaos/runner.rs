//! One run: rounds of a fault, its healing and the workloads' recovery, and then the last checks.

use std::{
    fmt::Debug,
    net::SocketAddr,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use flotilla_checker::{record::TOPIC, stage::Stage, workloads};
use futures::future::join_all;
use rand::prelude::*;
use tokio::time::sleep;

use super::surroundings::{open_stored, set_stage};
use crate::harness::{PATIENCE, promptly};

const MIN_RECORDS_PER_FAULT: usize = 100;
const MAX_MEAN_ROUND: Duration = Duration::from_secs(30);

/// A healthy cluster, and what can be done to it.
pub trait Target {
    type Fault: Copy + Debug;

    fn faults(&self) -> Vec<Self::Fault>;

    /// The nodes' client addresses, from node 1.
    fn addresses(&self) -> Vec<SocketAddr>;

    /// A folder that is kept if the run fails.
    fn folder(&self) -> &Path;

    /// The options of `scripts/chaos` that choose this target.
    fn options(&self) -> String;

    /// Injects a fault, lets it last, and heals it.
    async fn strike(&mut self, fault: Self::Fault, dice: &mut StdRng, stage: &Stage);

    /// Stops the nodes cleanly, and returns their data folders, from node 1.
    async fn stop(&mut self) -> Vec<PathBuf>;
}

pub struct Plan {
    pub seed: u64,
    /// Faults go on for this long, and in any case until each kind has struck.
    pub duration: Duration,
    /// The names of the faults to use. Empty for all.
    pub only: Vec<String>,
}

impl Plan {
    pub fn each_fault_once(seed: u64) -> Self {
        Self { seed, duration: Duration::ZERO, only: Vec::new() }
    }

    fn choose<F: Copy + Debug>(&self, all: Vec<F>) -> Vec<F> {
        let named = |name: &String| {
            let fault = all.iter().find(|fault| format!("{fault:?}").eq_ignore_ascii_case(name));
            *fault.unwrap_or_else(|| panic!("there is no fault {name:?} for this cluster: choose from {all:?}"))
        };
        if self.only.is_empty() { all.clone() } else { self.only.iter().map(named).collect() }
    }
}

/// Prints the command that repeats a run, if the run fails.
pub struct Rerun(pub String);

impl Drop for Rerun {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("---- the chaos run failed; the same faults again: {} ----", self.0);
        }
    }
}

pub async fn run(target: impl Target, plan: Plan) {
    let faults = if plan.only.is_empty() { String::new() } else { format!(" --faults {}", plan.only.join(",")) };
    let (seed, seconds) = (plan.seed, plan.duration.as_secs());
    let _rerun = Rerun(format!("scripts/chaos --seed {seed} --duration {seconds}s {}{faults}", target.options()));
    perform(target, &plan, async |rounds| {
        let start = Instant::now();
        while rounds.score.faults < rounds.faults.len() || start.elapsed() < plan.duration {
            rounds.strike().await;
        }
    })
    .await;
}

/// Runs the workloads for as long as `script` takes, and then checks the history and the replicas.
pub async fn perform<T: Target>(mut target: T, plan: &Plan, script: impl AsyncFnOnce(&mut Rounds<T>)) {
    let stage = set_stage(target.addresses(), target.folder()).await;
    stage.say(&format!("seed {}, with the history in {}", plan.seed, target.folder().display()));
    let mut rounds = Rounds {
        faults: plan.choose(target.faults()),
        target: &mut target,
        stage: &stage,
        deck: Vec::new(),
        dice: StdRng::seed_from_u64(plan.seed),
        score: Score::default(),
    };
    let striking = async {
        stage.wait_for_pulses().await;
        script(&mut rounds).await;
        stage.end();
        // A workload may spend one wait on finding out what to report.
        sleep(3 * PATIENCE).await;
    };
    tokio::select! {
        biased;
        _ = join_all(workloads::all(&stage)) => {}
        () = striking => panic!("the workloads did not finish"),
        () = stage.until_violation() => {}
    }
    stage.assert_sound();
    compare_replicas(rounds.target, &stage).await;
    stage.assert_sound();

    let score = Score { acknowledged: stage.checker().acknowledged(), ..rounds.score };
    assert_eq!(score.shortfall(plan.duration), None, "the run proves too little: {score:?}");
    stage.say(&format!("seed {} passed: {score:?}", plan.seed));
}

/// A cluster whose workloads are running, and the faults that are left to deal to it.
pub struct Rounds<'a, T: Target> {
    pub target: &'a mut T,
    pub stage: &'a Stage,
    faults: Vec<T::Fault>,
    deck: Vec<T::Fault>,
    dice: StdRng,
    score: Score,
}

impl<T: Target> Rounds<'_, T> {
    /// Strikes with the next fault. The faults are dealt like a deck of cards, shuffled anew when it runs out.
    pub async fn strike(&mut self) {
        if self.deck.is_empty() {
            self.deck.clone_from(&self.faults);
            self.deck.shuffle(&mut self.dice);
        }
        let fault = self.deck.pop().unwrap();
        self.strike_with(fault).await;
    }

    /// Strikes with a fault, heals it, and waits for every workload to get further.
    pub async fn strike_with(&mut self, fault: T::Fault) {
        let Self { target, stage, dice, score, .. } = self;
        let epochs = leader_epochs(stage).await;
        stage.say(&format!("fault {}: {fault:?}", score.faults + 1));
        // With dice of its own, a fault that rolls more often on a slow machine does not change the later ones.
        target.strike(fault, &mut StdRng::seed_from_u64(dice.random()), stage).await;
        let healed = Instant::now();
        stage.say("  healed");
        stage.wait_for_pulses().await;
        score.slowest_recovery = score.slowest_recovery.max(healed.elapsed());
        score.faults += 1;
        score.faults_that_moved_a_leader += usize::from(leader_epochs(stage).await != epochs);
    }
}

async fn leader_epochs(stage: &Stage) -> Vec<u32> {
    let topic = promptly("the topic's description", stage.client.describe_topic(TOPIC)).await.unwrap();
    topic.partitions.iter().map(|partition| partition.leader_epoch).collect()
}

async fn compare_replicas(target: &mut impl Target, stage: &Stage) {
    stage.wait_healthy().await;
    let placement = stage.placement().await;
    for (node, folder) in (1..).zip(target.stop().await) {
        stage.note_replicas(node, &open_stored(&folder, stage), &placement).await;
    }
}

#[derive(Debug, Default, Clone, Copy)]
struct Score {
    acknowledged: usize,
    faults: usize,
    faults_that_moved_a_leader: usize,
    /// From the healing of a fault until every activity had resumed.
    slowest_recovery: Duration,
}

impl Score {
    /// A cluster that does nothing, or to which nothing is done, breaks no promise either.
    fn shortfall(&self, duration: Duration) -> Option<&'static str> {
        if MAX_MEAN_ROUND * (self.faults as u32) < duration || self.faults == 0 {
            Some("too few faults struck")
        } else if 4 * self.faults_that_moved_a_leader < self.faults {
            Some("too few faults had an effect")
        } else {
            (self.acknowledged < MIN_RECORDS_PER_FAULT * self.faults).then_some("too few writes were acknowledged")
        }
    }
}

#[test]
fn a_run_in_which_little_happened_fails() {
    let enough = Score { acknowledged: 1200, faults: 12, faults_that_moved_a_leader: 3, ..Score::default() };
    let minutes = |count: u64| Duration::from_secs(60 * count);
    assert_eq!(enough.shortfall(minutes(6)), None);
    assert_eq!(enough.shortfall(minutes(7)), Some("too few faults struck"));
    assert_eq!(Score::default().shortfall(minutes(0)), Some("too few faults struck"));
    let (harmless, idle) = (Score { faults_that_moved_a_leader: 2, ..enough }, Score { acknowledged: 1199, ..enough });
    assert_eq!(harmless.shortfall(minutes(6)), Some("too few faults had an effect"));
    assert_eq!(idle.shortfall(minutes(6)), Some("too few writes were acknowledged"));
}
