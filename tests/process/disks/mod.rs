//! What a node does when its disk fails it.

mod bulk;
mod compaction;
mod corruption;
mod damage;
pub mod files;
mod fsync;
mod full;
mod migration;
mod preload;
mod retention;
mod torn;
pub mod usage;
