//! A RocksDB that outlasts a full disk.
//!
//! RocksDB refuses every write after one that found no space, and its C interface has no way to resume. So it is closed
//! and opened again, once there is room. Until then it still serves reads.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use parking_lot::RwLock;

use super::Disk;
use crate::{Error, Result};

pub struct Instance<T> {
    /// `None` if opening it again has failed.
    current: RwLock<Option<T>>,
    is_spoilt: AtomicBool,
    open: fn(&Disk) -> Result<T>,
    /// Last, so that the folder's lock outlasts RocksDB.
    pub disk: Arc<Disk>,
}

impl<T> Instance<T> {
    pub fn open(disk: Arc<Disk>, open: fn(&Disk) -> Result<T>) -> Result<Self> {
        let opened = match open(&disk) {
            Err(Error::Full) if disk.make_room() => open(&disk),
            opened => opened,
        };
        Ok(Self { current: RwLock::new(Some(opened?)), is_spoilt: false.into(), open, disk })
    }

    /// `read` must not keep any handle of the instance.
    pub fn reading<R>(&self, read: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        self.current.read().as_ref().map_or(Err(Error::Full), read)
    }

    pub fn writing<R>(&self, write: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        if self.is_spoilt.load(SeqCst) {
            self.reopen()?;
        }
        let current = self.current.read();
        let result = current.as_ref().map_or(Err(Error::Full), write);
        if matches!(result, Err(Error::Full)) {
            self.is_spoilt.store(true, SeqCst);
        }
        result
    }

    fn reopen(&self) -> Result<()> {
        if !self.disk.make_room() {
            return Err(Error::Full);
        }
        let mut current = self.current.write();
        if self.is_spoilt.load(SeqCst) {
            *current = None;
            *current = Some((self.open)(&self.disk)?);
            self.is_spoilt.store(false, SeqCst);
        }
        Ok(())
    }
}
