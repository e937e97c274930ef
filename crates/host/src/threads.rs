//! Threads, and the ways in which one may wait.
//!
//! A simulation runs every thread on one real thread, and can switch between them only here. So a thread must wait by
//! these means alone, and must hold no `Mutex` meanwhile.

use std::{io, num::NonZero, pin::pin, thread, time::Duration};

use futures::{FutureExt, executor};
use parking_lot::MutexGuard;
use tokio::{sync::Notify, task, time};

use crate::simulation::world;

/// `None` in a simulation, whose machine waits for its threads itself.
pub struct Thread(Option<thread::JoinHandle<()>>);

impl Thread {
    pub fn is_finished(&self) -> bool {
        self.0.as_ref().is_none_or(thread::JoinHandle::is_finished)
    }

    /// Fails if the thread has panicked.
    pub fn join(self) -> thread::Result<()> {
        self.0.map_or(Ok(()), thread::JoinHandle::join)
    }
}

/// For work that blocks for as long as its owner lives.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let Some(world) = world() else {
        return thread::Builder::new().name(name.to_owned()).spawn(work).map(|thread| Thread(Some(thread)));
    };
    world.spawn_thread(Box::new(work));
    Ok(Thread(None))
}

pub fn sleep_thread(duration: Duration) {
    if world().is_some() { block_on(time::sleep(duration)) } else { thread::sleep(duration) }
}

/// Blocks this thread until a future is ready. The future must need no runtime, as a channel or a lock needs none.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let future = task::unconstrained(future);
    let Some(world) = world() else { return executor::block_on(future) };
    let mut output = None;
    world.block_on(pin!(future.map(|ready| output = Some(ready))));
    output.expect("the future has run to its end")
}

/// How many threads can run at once.
pub fn cores() -> usize {
    world().map_or_else(|| thread::available_parallelism().map_or(1, NonZero::get), |world| world.cores())
}

/// A condition variable. A wait may end without cause.
#[derive(Default)]
pub struct Condvar {
    real: parking_lot::Condvar,
    simulated: Notify,
}

impl Condvar {
    pub fn wait<T>(&self, guard: &mut MutexGuard<T>) {
        match world() {
            Some(_) => MutexGuard::unlocked(guard, || block_on(self.simulated.notified())),
            None => self.real.wait(guard),
        }
    }

    pub fn wait_for<T>(&self, guard: &mut MutexGuard<T>, limit: Duration) {
        match world() {
            Some(_) => _ = MutexGuard::unlocked(guard, || block_on(time::timeout(limit, self.simulated.notified()))),
            None => _ = self.real.wait_for(guard, limit),
        }
    }

    pub fn notify_one(&self) {
        if world().is_some() { self.simulated.notify_waiters() } else { _ = self.real.notify_one() }
    }

    pub fn notify_all(&self) {
        if world().is_some() { self.simulated.notify_waiters() } else { _ = self.real.notify_all() }
    }
}
