//! Workloads run against a cluster while faults strike it, and a checker reads what they saw. `docs/chaos.md` has more.
//!
//! The seed fixes the faults, their victims and their lengths. It cannot fix how the processes interleave.

mod containers;
mod kafka;
mod processes;
mod runner;
mod storage_faults;
mod surroundings;
mod timing_faults;
mod upgrade;

use std::env;

use flotilla_base::units::parse_duration;

use self::{containers::Containers, processes::Processes, runner::Plan};
use crate::harness::{Cluster, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn three_nodes_with_seed_1() {
    runner::run(Processes::start(3).await, Plan::each_fault_once(1)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn leaders_fall_asleep_and_wake_among_the_faults() {
    let planned = Cluster::plan(3).logging("info,openraft=off,flotilla_replication::raft::supervisor=trace");
    // A pause may end before any leader has moved, and a run in which none has proves too little.
    let plan = Plan { only: vec!["Pause".into(), "Kill".into(), "RollingRestart".into()], ..Plan::each_fault_once(1) };
    runner::perform(Processes::launch(planned).await, &plan, async |rounds| {
        for _ in &plan.only {
            rounds.strike().await;
        }
        let has_woken = async || (1..=3).any(|node| has_woken_a_leader(&rounds.target.cluster.log(node)));
        eventually("a leader that has slept is woken", has_woken).await;
    })
    .await;
}

fn has_woken_a_leader(node_log: &str) -> bool {
    node_log.match_indices("falling asleep ").any(|(at, event)| {
        let (fields, later) = node_log[at + event.len()..].split_once('\n').unwrap_or_default();
        fields.strip_suffix(" leads=true").is_some_and(|log| later.contains(&format!("waking {log}\n")))
    })
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/chaos runs it"]
async fn scripted_on_processes() {
    runner::run(Processes::start(option("CHAOS_NODES").parse().unwrap()).await, scripted_plan()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/chaos --compose runs it"]
async fn scripted_on_containers() {
    let names = option("CHAOS_CONTAINERS").split_whitespace().map(String::from).collect();
    let containers = Containers { names, network: option("CHAOS_NETWORK"), folder: option("CHAOS_FOLDER").into() };
    runner::run(containers, scripted_plan()).await;
}

fn scripted_plan() -> Plan {
    Plan {
        seed: seed(),
        duration: parse_duration(&option("CHAOS_DURATION")).unwrap_or_else(|error| panic!("--duration: {error}")),
        only: option("CHAOS_FAULTS").split_terminator(',').map(|name| name.trim().to_owned()).collect(),
    }
}

fn seed() -> u64 {
    option("CHAOS_SEED").parse().expect("the seed must be a number below 2^64")
}

fn option(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run this test through its script"))
}
