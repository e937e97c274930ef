//! Has the linker replace RocksDB's CRC-32C with the faster one in `flotilla-storage`, whose comments say why.
//!
//! A build script's arguments for the linker reach only its own package, so they cannot be given by that crate.

use std::env;

/// `rocksdb::crc32c::Extend(uint32_t, const char*, size_t)`, through which RocksDB computes every CRC-32C.
const ORIGINAL: &str = "_ZN7rocksdb6crc32c6ExtendEjPKcm";
const REPLACEMENT: &str = "flotilla_crc32c_extend";

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    // The linkers of other systems take other arguments.
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // This overrides the definition in a static RocksDB. For a shared one the executable exports the symbol, and
        // the dynamic loader prefers that to the library's own.
        println!("cargo:rustc-link-arg-bins=-Wl,--defsym={ORIGINAL}={REPLACEMENT}");
        // With a shared RocksDB, GNU ld would otherwise discard the replacement as unused, and export a null address.
        println!("cargo:rustc-link-arg-bins=-Wl,--undefined={REPLACEMENT}");
    }
}
