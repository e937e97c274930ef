//! How a node comes to belong to a cluster: at its first start, from a copy of its folder, and after the others are lost.

pub mod bootstrap;
pub mod copies;
pub mod offline;
