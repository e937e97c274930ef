//! What a cluster promises, and the faults that it keeps those promises through.

mod acknowledgement;
mod catch_up;
mod cut_links;
mod default_factor;
mod failover;
mod feature_level;
mod many_producers;
mod membership;
mod partitions;
mod resizing;
mod sleep;
mod startup;
