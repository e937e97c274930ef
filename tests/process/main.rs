//! Tests that drive real Flotilla processes, with a module for each subject. They are one crate so that they link once.

mod access;
mod bench;
mod benchmarks;
mod budgets;
mod chaos;
mod checksums;
mod cli;
mod client;
mod cluster;
mod compaction;
mod console;
mod disks;
mod formats;
mod groups;
mod grpc;
mod harness;
mod interfaces;
mod kafka;
mod models;
mod processors;
mod recovery;
mod retention;
mod shrinking;
mod storage_settings;
mod tenants;
mod transport;
