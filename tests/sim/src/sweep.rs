//! Many runs, side by side. Each has a process of its own, since a run leaves its mark on every global and generator.

use std::{
    collections::BTreeMap,
    env, fs,
    num::NonZero,
    process::{Command, Output},
    sync::Mutex,
    thread,
    time::Instant,
};

use crate::{Run, rare_paths};

/// A run prints this before each rare path that it has reached.
pub const REACHED: &str = "reached: ";

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    /// How many runs have reached each rare path.
    reached: BTreeMap<String, usize>,
}

pub struct Sweep {
    pub jobs: Option<NonZero<usize>>,
    pub stops_at_failure: bool,
}

impl Sweep {
    /// Returns whether every run has passed, and, if they must, have reached every rare path between them.
    pub fn run(&self, runs: impl Iterator<Item = Run> + Send, must_reach_all: bool) -> bool {
        let (began, runs, tally) = (Instant::now(), Mutex::new(runs), Mutex::<Tally>::default());
        let jobs = self.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZero::get);
        let next =
            || runs.lock().unwrap().next().filter(|_| !self.stops_at_failure || tally.lock().unwrap().failed == 0);
        thread::scope(|scope| {
            for _ in 0..jobs {
                scope.spawn(|| {
                    while let Some(run) = next() {
                        let output = command(&run).output().expect("the simulator cannot start itself");
                        tally.lock().unwrap().add(&run, &output);
                    }
                });
            }
        });
        let (Tally { passed, failed, reached }, seconds) = (tally.into_inner().unwrap(), began.elapsed().as_secs_f64());
        let rate = (passed + failed) as f64 * 3600.0 / seconds / jobs as f64;
        let mut has_reached_all = true;
        if must_reach_all {
            for path in rare_paths::ALL {
                let runs = reached.get(*path).copied().unwrap_or(0);
                println!("{runs:7} reached \"{path}\"{}", if runs == 0 { ", which fails the sweep" } else { "" });
                has_reached_all &= runs > 0;
            }
        }
        println!(
            "{passed} passed and {failed} failed in {seconds:.0} s, which is {rate:.0} an hour for each of {jobs} jobs"
        );
        failed == 0 && has_reached_all
    }
}

impl Tally {
    fn add(&mut self, run: &Run, output: &Output) {
        if !output.status.success() {
            self.failed += 1;
            eprint!("{}", String::from_utf8_lossy(&output.stderr));
            if output.status.code().is_none() {
                eprintln!("{run} has ended with {}; repeat it with: {}", output.status, run.command());
            }
            return;
        }
        self.passed += 1;
        for path in String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| line.strip_prefix(REACHED)) {
            *self.reached.entry(path.to_owned()).or_default() += 1;
        }
    }
}

/// Runs it twice, and returns whether the traces are the same, byte for byte.
pub fn repeats(run: &Run) -> bool {
    let folder = tempfile::tempdir().expect("there is no room for the traces");
    let paths = ["first", "second"].map(|name| folder.path().join(name));
    let outputs = thread::scope(|scope| {
        let running = paths.each_ref().map(|path| scope.spawn(move || command(run).arg("--trace").arg(path).output()));
        running.map(|it| it.join().unwrap().expect("the simulator cannot start itself"))
    });
    if let Some(failed) = outputs.iter().find(|output| !output.status.success()) {
        eprint!("{}", String::from_utf8_lossy(&failed.stderr));
        return false;
    }
    let [first, second] = paths.map(|path| fs::read_to_string(path).unwrap());
    match first.lines().zip(second.lines()).find(|(one, other)| one != other) {
        _ if first == second => println!("{run} gives the same trace twice, of {} lines", first.lines().count()),
        difference => eprintln!("{run} does not repeat. The traces part at {difference:#?}"),
    }
    first == second
}

fn command(run: &Run) -> Command {
    let mut command = Command::new(env::current_exe().expect("the simulator cannot find itself"));
    command.args(run.arguments());
    command
}
