//! A node that gets the processor only now and then, as one does on an overloaded machine.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::Cluster;

/// How long it runs each time.
const SLICE: Duration = Duration::from_millis(200);

/// Drop it before the node is stopped. The node then runs freely again.
pub struct Starving(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Cluster {
    /// Freezes a node for this long, again and again.
    pub fn starve(&self, id: u32, pause: Duration) -> Starving {
        let (pid, (going_on, ended)) = (Pid::from_raw(self.pid(id) as i32), mpsc::channel());
        let starving = thread::spawn(move || {
            // So that the nodes do not all run at the same moments.
            let mut running = pause * id / 3;
            while ended.recv_timeout(running) == Err(RecvTimeoutError::Timeout) && kill(pid, Signal::SIGSTOP).is_ok() {
                let _ = ended.recv_timeout(pause);
                let _ = kill(pid, Signal::SIGCONT);
                running = SLICE;
            }
        });
        Starving(Some((going_on, starving)))
    }
}

impl Drop for Starving {
    fn drop(&mut self) {
        if let Some((going_on, starving)) = self.0.take() {
            drop(going_on);
            starving.join().unwrap();
        }
    }
}
