//! How a node's disk behaves: the time that each sync takes, and the conditions that make one fail.

use std::{future, time::Duration};

use flotilla_host as host;
use flotilla_storage::{
    Error, Result, Space,
    engine::memory::{Drive, Unsynced},
};

use crate::{
    invariants, trace,
    world::{self, Condition, Machine, chance, find, holds, roll_ms},
};

const TOTAL_BYTES: u64 = 1 << 40;
const RESERVE_BYTES: u64 = 1 << 30;
/// How often a sync takes far longer than usual.
const HICCUPS: f64 = 0.01;
const STALL_POLL: Duration = Duration::from_millis(20);

pub struct SimulatedDrive {
    pub node: Machine,
    /// The longest that a usual sync takes.
    pub sync_ms: u64,
}

impl Drive for SimulatedDrive {
    fn sync(&self, change: &Unsynced) -> Result<()> {
        let node = self.node;
        if holds(Condition::NoSpace(node)) && matches!(change, Unsynced::Tail(..) | Unsynced::Frame { .. }) {
            return Err(Error::Full);
        }
        if holds(Condition::NoDescriptors(node)) && matches!(change, Unsynced::Frame { .. } | Unsynced::Seal(_)) {
            return Err(Error::File("a segment: too many open files".into()));
        }
        self.take_time();
        if holds(Condition::FailingDisk(node)) {
            return Err(Error::Unwritable("input/output error".into()));
        }
        let risk =
            find(|it| if let Condition::CrashingDisk(on, risk) = it { (on == node).then_some(risk) } else { None });
        if risk.is_some_and(chance) {
            trace::line(format_args!("crashes in the middle of a sync"));
            world::halt(node);
        }
        if world::is_halted(node) {
            host::block_on(future::pending::<()>());
        }
        invariants::note_synced(node, change);
        Ok(())
    }

    fn space(&self) -> Option<Space> {
        let free = |condition| match condition {
            Condition::FreeSpace(on, bytes) if on == self.node => Some(bytes),
            Condition::NoSpace(on) if on == self.node => Some(0),
            _ => None,
        };
        let free_bytes = find(free).unwrap_or(TOTAL_BYTES);
        let (full, exhausted) = (free_bytes < RESERVE_BYTES, free_bytes < RESERVE_BYTES / 2);
        Some(Space { total_bytes: TOTAL_BYTES, free_bytes, full, exhausted })
    }
}

impl SimulatedDrive {
    fn take_time(&self) {
        let node = self.node;
        let delay =
            find(|it| if let Condition::SlowDisk(on, delay) = it { (on == node).then_some(delay) } else { None });
        let longest_ms = if chance(HICCUPS) { 20 * self.sync_ms } else { self.sync_ms };
        host::sleep_thread(delay.unwrap_or_default() + roll_ms(1..=longest_ms));
        while holds(Condition::StalledDisk(node)) {
            host::sleep_thread(STALL_POLL);
        }
    }
}
