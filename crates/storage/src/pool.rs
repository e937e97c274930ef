//! The few threads on which logs write to their segments side by side.

use std::{collections::VecDeque, sync::Arc};

use flotilla_host::Condvar;
use parking_lot::Mutex;

/// A queue of blocking jobs, which the pool's threads serve in turn with the others.
pub trait Jobs: Send + Sync {
    /// Runs the next job, and returns whether more are left.
    fn take_turn(self: Arc<Self>) -> bool;
}

#[derive(Default)]
pub struct Pool {
    waiting: Mutex<Waiting>,
    wake: Condvar,
}

#[derive(Default)]
struct Waiting {
    queues: VecDeque<Arc<dyn Jobs>>,
    is_closed: bool,
}

impl Pool {
    /// What each of its threads does. It ends once the pool is closed and has nothing left.
    pub fn run(&self) {
        let mut waiting = self.waiting.lock();
        loop {
            match waiting.queues.pop_front() {
                Some(jobs) => {
                    drop(waiting);
                    let unfinished = jobs.clone().take_turn().then_some(jobs);
                    waiting = self.waiting.lock();
                    waiting.queues.extend(unfinished);
                }
                None if waiting.is_closed => return,
                None => self.wake.wait(&mut waiting),
            }
        }
    }

    pub fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.wake.notify_all();
    }

    /// False if the pool is closed.
    pub fn add(&self, jobs: Arc<dyn Jobs>) -> bool {
        let mut waiting = self.waiting.lock();
        if !waiting.is_closed {
            waiting.queues.push_back(jobs);
            self.wake.notify_one();
        }
        !waiting.is_closed
    }
}
