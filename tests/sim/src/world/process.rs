//! The process that runs on each machine, and whose turn it is.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    sync::oneshot,
    time,
};

use super::{CLIENTS, Condition, Machine, TURN, find, holds, now};

/// How long a starved process runs when it does.
const SLICE: Duration = Duration::from_millis(30);

struct Process {
    runtime: LocalRuntime,
    /// How far its clock is behind, because of turns that it has missed and fractions of a millisecond.
    owed: Cell<Duration>,
    is_halted: Cell<bool>,
}

thread_local! {
    static PROCESSES: RefCell<BTreeMap<Machine, Rc<Process>>> = const { RefCell::new(BTreeMap::new()) };
}

/// The receiver gets the program's result, or fails once the process has been halted and is gone. The process outlives
/// its program until it is halted.
pub fn start<T: 'static>(machine: Machine, program: impl Future<Output = T> + 'static) -> oneshot::Receiver<T> {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build_local(LocalOptions::default());
    let process = Process { runtime: runtime.unwrap(), owed: Cell::default(), is_halted: false.into() };
    let (done, result) = oneshot::channel();
    process.runtime.spawn_local(async { drop(done.send(program.await)) });
    let earlier = PROCESSES.with_borrow_mut(|processes| processes.insert(machine, Rc::new(process)));
    assert!(earlier.is_none(), "a machine runs one process at a time");
    result
}

/// From this moment the process has no effect on the world. It is gone after the present step.
pub fn halt(machine: Machine) {
    process(machine).inspect(|process| process.is_halted.set(true));
}

pub fn is_halted(machine: Machine) -> bool {
    process(machine).is_none_or(|process| process.is_halted.get())
}

/// A halted process counts until it is gone.
pub fn is_running(machine: Machine) -> bool {
    process(machine).is_some()
}

fn process(machine: Machine) -> Option<Rc<Process>> {
    PROCESSES.with_borrow(|processes| processes.get(&machine).cloned())
}

pub(super) fn take_turns(step: Duration) {
    for (machine, process) in PROCESSES.with_borrow(|all| Vec::from_iter(all.iter().map(|(id, it)| (*id, it.clone()))))
    {
        TURN.set(machine);
        if !process.is_halted.get() {
            process.take_turn(machine, step);
        }
        if process.is_halted.get() {
            PROCESSES.with_borrow_mut(|processes| processes.remove(&machine));
        }
    }
    TURN.set(CLIENTS);
}

impl Process {
    fn take_turn(&self, machine: Machine, step: Duration) {
        let rate =
            find(|it| if let Condition::Drifting(on, rate) = it { (on == machine).then_some(rate) } else { None });
        let owed = self.owed.get() + rate.map_or(step, |rate| step.mul_f64(rate));
        let whole = if may_run(machine) { Duration::from_millis(owed.as_millis() as u64) } else { Duration::ZERO };
        self.owed.set(owed - whole);
        if !whole.is_zero() {
            self.runtime.block_on(async {
                // A process that wakes finds all its timers due at once.
                if whole > step {
                    time::advance(whole - step).await;
                }
                time::sleep(whole.min(step)).await;
            });
        }
    }
}

fn may_run(machine: Machine) -> bool {
    let period =
        find(|it| if let Condition::Starved(on, period) = it { (on == machine).then_some(period) } else { None });
    let is_its_slice =
        |period: Duration| (now() + period * machine / 3).as_millis() % period.as_millis() < SLICE.as_millis();
    !holds(Condition::Frozen(machine)) && period.is_none_or(is_its_slice)
}
