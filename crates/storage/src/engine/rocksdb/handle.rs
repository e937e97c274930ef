//! Handles to column families, through RocksDB's C interface, which takes `unsafe` code.
//!
//! RocksDB rewrites and rereads the options of every family whenever it is asked for new ones, and its binding asks for
//! one at a time. A thousand topics took over two minutes that way. The C interface makes any number in one call.

#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char},
    ptr,
    sync::Arc,
};

use librocksdb_sys as ffi;
use rocksdb::{AsColumnFamilyRef, AsRawPtr, BoundColumnFamily, Options};

use super::tail::Rocks;
use crate::{Error, Result};

type Borrowed<'a> = Arc<BoundColumnFamily<'a>>;

self_cell::self_cell! {
    struct Bound {
        owner: Arc<Rocks>,
        #[covariant]
        dependent: Borrowed,
    }
}

/// It keeps its database open.
pub struct Handle(Origin);

enum Origin {
    /// The binding opened it with the database, and knows it by this name.
    Opened(Bound, String),
    Made(Raw, Arc<Rocks>),
}

/// Dropped before the database that it belongs to.
struct Raw(*mut ffi::rocksdb_column_family_handle_t);

// SAFETY: RocksDB lets any number of threads use a handle at once, and any thread destroy it.
unsafe impl Send for Raw {}
unsafe impl Sync for Raw {}

impl Drop for Raw {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and the database is still open.
        unsafe { ffi::rocksdb_column_family_handle_destroy(self.0) }
    }
}

impl Handle {
    /// Of a family that was there when the database was opened.
    pub fn opened(database: &Arc<Rocks>, name: String) -> Result<Self> {
        let missing = || Error::Corrupt(format!("the column family {name} is missing"));
        let bound = Bound::try_new(database.clone(), |it| it.cf_handle(&name).ok_or_else(missing))?;
        Ok(Self(Origin::Opened(bound, name)))
    }

    /// Makes families, and returns their handles in the order of the names.
    pub fn make(database: &Arc<Rocks>, names: Vec<String>, options: &Options) -> Result<Vec<Self>> {
        let names: Vec<_> = names.into_iter().map(|name| CString::new(name).expect("ids have no NUL")).collect();
        let (names, mut made): (Vec<_>, _) = (names.iter().map(|name| name.as_ptr()).collect(), 0);
        let mut handles = Vec::new();
        // SAFETY: every pointer outlives the call, which returns a list of `made` handles even if it fails.
        checked(|error| unsafe {
            let (rocks, options, count) = (database.as_raw_ptr(), options.as_raw_ptr(), names.len() as i32);
            let list = ffi::rocksdb_create_column_families(rocks, options, count, names.as_ptr(), &mut made, error);
            handles.extend((0..made).map(|it| Self(Origin::Made(Raw(*list.add(it)), database.clone()))));
            ffi::rocksdb_create_column_families_destroy(list);
        })?;
        Ok(handles)
    }

    /// The family's files go when the handle is dropped too.
    pub fn drop_family(&self) -> Result<()> {
        match &self.0 {
            Origin::Opened(_, name) => Ok(self.rocks().drop_cf(name)?),
            // SAFETY: the handle is alive, and belongs to this database.
            Origin::Made(raw, _) => {
                checked(|error| unsafe { ffi::rocksdb_drop_column_family(self.rocks().as_raw_ptr(), raw.0, error) })
            }
        }
    }

    pub fn property(&self, name: &str) -> Result<u64> {
        Ok(self.rocks().property_int_value_cf(self, name)?.unwrap_or(0))
    }

    /// Writes what is in memory to a file, so that the WAL need not keep it.
    pub fn flush(&self) -> Result<()> {
        self.rocks().flush_cf(self).map_err(Error::of_write)
    }

    pub fn rocks(&self) -> &Rocks {
        match &self.0 {
            Origin::Opened(bound, _) => bound.borrow_owner(),
            Origin::Made(_, database) => database,
        }
    }
}

impl AsColumnFamilyRef for Handle {
    fn inner(&self) -> *mut ffi::rocksdb_column_family_handle_t {
        match &self.0 {
            Origin::Opened(bound, _) => bound.borrow_dependent().inner(),
            Origin::Made(raw, _) => raw.0,
        }
    }
}

/// Makes a call of the C interface, which reports a failure by leaving a message.
fn checked(call: impl FnOnce(&mut *mut c_char)) -> Result<()> {
    let mut message = ptr::null_mut();
    call(&mut message);
    if message.is_null() {
        return Ok(());
    }
    // SAFETY: RocksDB has left a C string, and it is ours to free.
    unsafe {
        let cause = CStr::from_ptr(message).to_string_lossy().into_owned();
        ffi::rocksdb_free(message.cast());
        Err(Error::of_failed_write(cause))
    }
}
