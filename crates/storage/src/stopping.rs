//! The signal that a storage is closing.

use std::time::Duration;

use flotilla_host::Condvar;
use parking_lot::Mutex;

use crate::{Error, Result};

/// Tells background work to end, which it does with [`Error::Closed`].
#[derive(Default)]
pub struct Stopping {
    is_raised: Mutex<bool>,
    raised: Condvar,
}

impl Stopping {
    pub fn raise(&self) {
        *self.is_raised.lock() = true;
        self.raised.notify_all();
    }

    pub fn is_raised(&self) -> bool {
        *self.is_raised.lock()
    }

    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::Closed) } else { Ok(()) }
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        let mut is_raised = self.is_raised.lock();
        if !*is_raised {
            self.raised.wait_for(&mut is_raised, time);
        }
        drop(is_raised);
        self.check()
    }
}
