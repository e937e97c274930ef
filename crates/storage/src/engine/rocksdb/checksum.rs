//! The CRC-32C that RocksDB computes for its WAL, MANIFEST and blob files.
//!
//! RocksDB chooses between the CPU's CRC instructions and lookup tables when it is compiled. It takes the tables unless
//! it is given flags, which a package cannot set for itself. `crc-fast` chooses at run time. On the 32 KiB blocks of a
//! WAL it was measured at 42 GB/s, against 1.2 GB/s for RocksDB's tables and 23 GB/s for RocksDB's SSE4.2 code.
//!
//! RocksDB has no option for another implementation, so the build script of the `flotilla` binary has the linker put
//! [`flotilla_crc32c_extend`] in the place of `rocksdb::crc32c::Extend`. That call from C++ is why `unsafe` is needed.
//! Both compute the same values, so an executable that is linked without the replacement uses the same files.

#![allow(unsafe_code)]

use std::{
    slice,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crc_fast::{CrcAlgorithm::Crc32Iscsi, Digest};

/// Whether the replacement has been called. The linker does not complain if the function to replace has been renamed.
static IN_USE: AtomicBool = AtomicBool::new(false);

/// Takes the CRC-32C of some bytes, and returns that of those bytes followed by `data`.
///
/// # Safety
///
/// `data` must point to `length` readable bytes, unless `length` is 0.
// SAFETY: Nothing else in the program has this name.
#[unsafe(no_mangle)]
unsafe extern "C" fn flotilla_crc32c_extend(crc: u32, data: *const u8, length: usize) -> u32 {
    // Storing on every call would make the threads that compute checksums contend for the cache line.
    if !IN_USE.load(Relaxed) {
        IN_USE.store(true, Relaxed);
    }
    if length == 0 {
        return crc;
    }
    // A finished CRC is the complement of the state that it was computed in.
    let mut digest = Digest::new_with_init_state(Crc32Iscsi, u64::from(!crc));
    // SAFETY: The caller vouches for the bytes, and a null pointer comes only with a length of 0.
    digest.update(unsafe { slice::from_raw_parts(data, length) });
    digest.finalize() as u32
}

/// Logs whose code computes RocksDB's checksums. Call it once a database is open, since opening one computes some.
///
/// The line "Fast CRC32 supported" in RocksDB's own `LOG` file is about RocksDB's code, even if that is replaced.
pub fn log_implementation() {
    if IN_USE.load(Relaxed) {
        let instructions = crc_fast::get_calculator_target(Crc32Iscsi);
        tracing::info!(%instructions, "RocksDB's checksums are computed by crc-fast");
    } else {
        tracing::warn!("this build uses RocksDB's own checksums, which may be slow");
    }
}

#[cfg(test)]
mod tests {
    use std::ptr;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn extend(crc: u32, data: &[u8]) -> u32 {
        // SAFETY: The pointer and the length are those of a slice.
        unsafe { flotilla_crc32c_extend(crc, data.as_ptr(), data.len()) }
    }

    /// CRC-32C by its definition, a bit at a time.
    fn reference(crc: u32, data: &[u8]) -> u32 {
        const POLYNOMIAL: u32 = 0x82f6_3b78;
        let shift = |state: u32, _| (state >> 1) ^ ((state & 1) * POLYNOMIAL);
        !data.iter().fold(!crc, |state, &byte| (0..8).fold(state ^ u32::from(byte), shift))
    }

    #[test]
    fn it_gives_the_standard_check_value() {
        assert_eq!(extend(0, b"123456789"), 0xe306_9283);
        assert_eq!(extend(extend(0, b"1234"), b"56789"), 0xe306_9283);
    }

    #[test]
    fn no_bytes_at_a_null_pointer_leave_the_crc_as_it_was() {
        for crc in [0, 0x1234_5678, u32::MAX] {
            // SAFETY: The length is 0.
            assert_eq!(unsafe { flotilla_crc32c_extend(crc, ptr::null(), 0) }, crc);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        /// `crc-fast` has separate code for short inputs, for the bytes before an aligned address, and for the tail.
        #[test]
        fn it_agrees_with_the_definition(
            crc: u32,
            start in 0..64usize,
            length in prop_oneof![10 => 0..300usize, 10 => 300..2000usize, 1 => 2000..100_000usize],
            mut rng in Just(()).prop_perturb(|(), rng| rng),
        ) {
            let mut buffer = vec![0; start + length];
            rng.fill_bytes(&mut buffer);
            prop_assert_eq!(extend(crc, &buffer[start..]), reference(crc, &buffer[start..]));
        }
    }
}
