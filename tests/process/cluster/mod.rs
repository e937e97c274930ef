//! What a cluster promises, and the faults that it keeps those promises through.

mod acknowledgement;
mod catch_up;
mod cut_links;
mod failover;
mod feature_level;
mod membership;
mod partitions;
mod resizing;
mod startup;
