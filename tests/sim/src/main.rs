//! Runs a whole cluster on one thread and in simulated time, under faults that a seed chooses.
//!
//! `docs/simulation.md` says what is real, what is checked, and how to follow up a failure.

mod cluster;
mod drive;
mod faults;
mod invariants;
mod kafka;
mod node;
mod rare_paths;
mod scenarios;
mod sweep;
mod trace;
mod workloads;
mod world;

use std::{
    fmt,
    fs::File,
    num::NonZero,
    ops::RangeInclusive,
    panic,
    path::PathBuf,
    process::{self, ExitCode},
    thread,
    time::Duration,
};

use clap::{ArgGroup, Parser, builder::PossibleValuesParser};

use crate::sweep::Sweep;

/// A loop that never waits stops simulated time. This much real time without a step ends the run.
const WATCHDOG: Duration = Duration::from_secs(30);
/// Fewer seeds than this may well miss a rare path by chance.
const SEEDS_TO_REACH_ALL: u64 = 500;
/// Each scenario runs with these, which choose its delays and its hardware.
const SCENARIO_SEEDS: RangeInclusive<u64> = 1..=2;

/// Runs a whole cluster in simulated time, under faults that a seed chooses. See docs/simulation.md.
#[derive(Parser)]
#[command(name = "scripts/simulate", bin_name = "scripts/simulate")]
#[command(group(ArgGroup::new("what").required(true).multiple(true).args(["seed", "seeds", "scenario", "scenarios"])))]
struct Options {
    /// Run this seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run each seed from A to B, both included
    #[arg(long, value_name = "A..B", value_parser = parse_seeds, conflicts_with_all = ["seed", "trace", "twice"])]
    seeds: Option<RangeInclusive<u64>>,
    /// Run this scripted scenario in place of random faults
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(scenarios::names()))]
    scenario: Option<String>,
    /// Run every scripted scenario
    #[arg(long, conflicts_with_all = ["seed", "seeds", "scenario", "trace", "twice"])]
    scenarios: bool,
    /// Write all that happens to this file
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Run it twice, and fail unless the traces are the same
    #[arg(long, conflicts_with = "trace")]
    twice: bool,
    /// How many runs go side by side [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Begin no more runs once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Fail unless the seeds reach every rare path, as 500 or more always must
    #[arg(long, requires = "seeds", conflicts_with = "scenario")]
    reach_all: bool,
}

#[derive(Clone)]
struct Run {
    seed: u64,
    scenario: Option<String>,
}

fn main() -> ExitCode {
    let Options { seed, seeds, scenario, scenarios, trace, twice, jobs, fail_fast, reach_all } = Options::parse();
    let (sweep, run) = (Sweep { jobs, stops_at_failure: fail_fast }, Run { seed: seed.unwrap_or(1), scenario });
    let has_passed = if let Some(seeds) = seeds {
        let is_long = run.scenario.is_none() && seeds.end() - seeds.start() >= SEEDS_TO_REACH_ALL - 1;
        sweep.run(seeds.map(|seed| Run { seed, ..run.clone() }), reach_all || is_long)
    } else if scenarios {
        let runs_of = |name: &'static str| SCENARIO_SEEDS.map(|seed| Run { seed, scenario: Some(name.into()) });
        sweep.run(scenarios::names().flat_map(runs_of), false)
    } else if twice {
        sweep::repeats(&run)
    } else {
        match trace.map(|path| File::create(&path).map_err(|cause| (path, cause))).transpose() {
            Ok(file) => run.perform(file),
            Err((path, cause)) => eprintln!("error: cannot write the trace to {}: {cause}", path.display()),
        }
        false
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

impl Run {
    /// Ends the process. Any panic fails the run, in a node as well as in a check.
    fn perform(self, trace: Option<File>) -> ! {
        let _listening = trace::begin(trace);
        let (failed, watched) = (self.clone(), self.clone());
        panic::set_hook(Box::new(move |panic| failed.fail(panic)));
        thread::spawn(move || watched.watch());
        match &self.scenario {
            Some(name) => world::run(self.seed, scenarios::run(name)),
            None => world::run(self.seed, faults::run()),
        }
        trace::line(format_args!("passed, and the digest of all traffic is {:016x}", world::traffic_digest()));
        rare_paths::reached().iter().for_each(|path| println!("{}{path}", sweep::REACHED));
        println!("{self} has passed, in {:.0?} of cluster time", world::now());
        exit(0)
    }

    fn watch(&self) {
        loop {
            let before = world::now();
            thread::sleep(WATCHDOG);
            if world::now() == before {
                self.fail("time stands still, so something loops or blocks without waiting");
            }
        }
    }

    fn fail(&self, cause: impl fmt::Display) {
        eprintln!("{self} has failed at {:.3?} of cluster time: {cause}", world::now());
        eprintln!("repeat it with: {} --trace trace.log", self.command());
        exit(1);
    }

    fn arguments(&self) -> Vec<String> {
        let scenario = self.scenario.iter().flat_map(|name| ["--scenario".to_owned(), name.clone()]);
        scenario.chain(["--seed".to_owned(), self.seed.to_string()]).collect()
    }

    fn command(&self) -> String {
        format!("scripts/simulate {}", self.arguments().join(" "))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.scenario.iter().try_for_each(|name| write!(f, "scenario {name} with "))?;
        write!(f, "seed {}", self.seed)
    }
}

/// Exiting drops the caller's thread-local values, and so would tear the world down, in no order and for nothing.
fn exit(code: i32) -> ! {
    let _ = thread::spawn(move || process::exit(code)).join();
    unreachable!("the process has ended")
}

fn parse_seeds(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let ends =
        text.split_once("..").and_then(|(first, last)| Some(first.trim().parse().ok()?..=last.trim().parse().ok()?));
    ends.filter(|seeds| !seeds.is_empty()).ok_or("write the first and the last seed, such as 1..2000")
}
