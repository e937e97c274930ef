//! The order of one log's changes.
//!
//! A log's jobs run one at a time, in order. One that only hands a write to the tail's writer does not block, so it
//! runs at once unless others are ahead of it. A quiet log therefore never waits for a thread that a busy one has.

use std::{collections::VecDeque, sync::Arc};

use super::{Append, Site};
use crate::{Error, pool::Jobs, shelf::MAX_FRAME_BYTES};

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
}

impl Jobs for Site {
    /// A turn is one job that blocks, and the quick ones after it.
    fn take_turn(self: Arc<Self>) -> bool {
        let mut lane = self.lane.lock();
        match lane.jobs.pop_front() {
            Some(Job::Append(first)) => {
                let appends = lane.gather(first);
                drop(lane);
                self.append_directly(appends);
            }
            job => {
                drop(lane);
                job.into_iter().for_each(|job| job.run(&self));
            }
        }
        let mut lane = self.lane.lock();
        while lane.jobs.front().is_some_and(|job| !job.blocks())
            && let Some(job) = lane.jobs.pop_front()
        {
            job.run(&self);
        }
        lane.is_in_pool = !lane.jobs.is_empty();
        lane.is_in_pool
    }
}
