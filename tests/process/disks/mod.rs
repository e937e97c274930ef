//! What a node does when its disk fails it.

mod bulk;
mod corruption;
mod fsync;
mod full;
