//! The signal that a storage is closing.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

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
        self.raised.wait_while_for(&mut self.is_raised.lock(), |is_raised| !*is_raised, time);
        self.check()
    }
}
