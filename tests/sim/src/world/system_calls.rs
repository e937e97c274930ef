//! Replaces the C library's randomness and monotonic clock, which reach code that `flotilla-host` cannot.
//!
//! The standard library seeds each hash table from `getrandom`, and tokio and `rand` seed their generators from there
//! too. HTTP/2 forgets a reset stream by the standard library's clock. With either left alone, a seed would not repeat.

#![allow(unsafe_code, reason = "the linker takes these functions in place of the C library's")]

use std::{
    ffi::{c_int, c_uint, c_void},
    slice,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use nix::libc;
use rand::prelude::*;

static ENTROPY: Mutex<Option<StdRng>> = Mutex::new(None);
static IS_SIMULATING: AtomicBool = AtomicBool::new(false);
static NOW_MS: AtomicU64 = AtomicU64::new(0);

pub(super) fn replace(seed: u64) {
    *ENTROPY.lock().unwrap() = Some(StdRng::seed_from_u64(!seed));
    IS_SIMULATING.store(true, Relaxed);
}

/// The true time since the simulation began.
pub fn now() -> Duration {
    Duration::from_millis(NOW_MS.load(Relaxed))
}

pub(super) fn advance(step: Duration) {
    NOW_MS.fetch_add(step.as_millis() as u64, Relaxed);
}

/// Until a simulation begins it gives zeros, so that a thread that is seeded early is seeded the same way every time.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, _: c_uint) -> isize {
    if length > 0 {
        // SAFETY: the caller lends a buffer of this length, which is initialized before it is borrowed.
        let bytes = unsafe {
            buffer.cast::<u8>().write_bytes(0, length);
            slice::from_raw_parts_mut(buffer.cast(), length)
        };
        ENTROPY.lock().unwrap().iter_mut().for_each(|entropy| entropy.fill_bytes(bytes));
    }
    length as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    if !IS_SIMULATING.load(Relaxed) {
        // SAFETY: this is the system call that the C library would make, with the caller's arguments.
        return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) as c_int };
    }
    let now = now();
    // SAFETY: the caller lends room for one value.
    unsafe { time.write(libc::timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() }) };
    0
}
