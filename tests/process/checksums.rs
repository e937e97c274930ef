//! Whether the binary was linked so that RocksDB computes its checksums with the fast code.

use crate::harness::Cluster;

/// A node logs the line only once RocksDB has called the replacement.
#[tokio::test]
async fn rocksdb_calls_the_fast_crc() {
    let cluster = Cluster::plan(1).logging("info").launch().await;

    assert!(
        cluster.log(1).contains("RocksDB's checksums are computed by crc-fast"),
        "RocksDB opened a database without calling Flotilla's CRC-32C, so its checksums are slow. If an upgrade of \
         RocksDB changed crc32c::Extend in util/crc32c.h, put the new symbol in crates/flotilla/build.rs"
    );
}
