//! The order of one log's changes, and the few threads on which logs write to their segments side by side.
//!
//! A log's jobs run one at a time, in order. One that only hands a write to the tail's writer does not block, so it
//! runs at once unless others are ahead of it. A quiet log therefore never waits for a thread that a busy one has.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::{Condvar, Mutex};

use crate::{Error, log::Append, shelf::MAX_FRAME_BYTES, site::Site};

type Work = Box<dyn FnOnce(&Arc<Site>) + Send>;

pub enum Job {
    Append(Append),
    /// Does not block, and later appends may pass it.
    Rows(Work),
    /// Does not block.
    Quick(Work),
    Blocking(Work),
}

impl Job {
    fn blocks(&self) -> bool {
        matches!(self, Self::Blocking(_) | Self::Append(Append { is_direct: true, .. }))
    }

    fn run(self, site: &Arc<Site>) {
        match self {
            Self::Append(append) if append.is_direct => site.append_directly(vec![append]),
            Self::Append(append) => site.append_to_tail(append),
            Self::Rows(work) | Self::Quick(work) | Self::Blocking(work) => work(site),
        }
    }
}

#[derive(Default)]
pub struct Lane {
    jobs: VecDeque<Job>,
    /// Whether the pool has it, waiting or running.
    is_in_pool: bool,
}

impl Lane {
    /// Takes the appends that can share one frame with this one.
    fn gather(&mut self, first: Append) -> Vec<Append> {
        let (mut bytes, mut appends, mut passed) = (first.bytes, vec![first], Vec::new());
        while let Some(job) = self.jobs.pop_front() {
            match job {
                Job::Rows(_) => passed.push(job),
                Job::Append(append) if bytes + append.bytes <= MAX_FRAME_BYTES => {
                    bytes += append.bytes;
                    appends.push(append);
                }
                _ => {
                    passed.push(job);
                    break;
                }
            }
        }
        passed.into_iter().rev().for_each(|job| self.jobs.push_front(job));
        appends
    }
}

impl Site {
    pub fn enqueue(self: &Arc<Self>, job: Job) {
        let mut lane = self.lane.lock();
        if !lane.is_in_pool && !job.blocks() {
            return job.run(self);
        }
        lane.is_in_pool = lane.is_in_pool || self.shared.pool.add(self.clone());
        match job {
            job if lane.is_in_pool => lane.jobs.push_back(job),
            Job::Append(append) => (append.done)(Err(Error::Closed)),
            _ => {}
        }
    }

    /// Runs one job that blocks, and the quick ones after it. Returns whether more are left.
    fn take_turn(self: &Arc<Self>) -> bool {
        let mut lane = self.lane.lock();
        match lane.jobs.pop_front() {
            Some(Job::Append(first)) => {
                let appends = lane.gather(first);
                drop(lane);
                self.append_directly(appends);
            }
            job => {
                drop(lane);
                job.into_iter().for_each(|job| job.run(self));
            }
        }
        let mut lane = self.lane.lock();
        while lane.jobs.front().is_some_and(|job| !job.blocks())
            && let Some(job) = lane.jobs.pop_front()
        {
            job.run(self);
        }
        lane.is_in_pool = !lane.jobs.is_empty();
        lane.is_in_pool
    }
}

#[derive(Default)]
pub struct Pool {
    waiting: Mutex<Waiting>,
    wake: Condvar,
}

#[derive(Default)]
struct Waiting {
    sites: VecDeque<Arc<Site>>,
    is_closed: bool,
}

impl Pool {
    /// What each of its threads does. It ends once the pool is closed and has nothing left.
    pub fn run(&self) {
        let mut waiting = self.waiting.lock();
        loop {
            match waiting.sites.pop_front() {
                Some(site) => {
                    drop(waiting);
                    let unfinished = site.take_turn().then_some(site);
                    waiting = self.waiting.lock();
                    waiting.sites.extend(unfinished);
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
    fn add(&self, site: Arc<Site>) -> bool {
        let mut waiting = self.waiting.lock();
        if !waiting.is_closed {
            waiting.sites.push_back(site);
            self.wake.notify_one();
        }
        !waiting.is_closed
    }
}
