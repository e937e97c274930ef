//! Scripted runs, under the same workloads and checks as a seed's.
//!
//! A seed means the same faults only until the code changes. So each bug that one has found is kept here, as the few
//! steps that brought it about.

mod bugs;
mod sleep;
mod timing;

use std::time::Duration;

use flotilla_checker::stage::FOR_EVER;
use flotilla_client::{Client, ClientOptions};
use futures::{FutureExt, future::LocalBoxFuture};

use crate::{
    node::CLIENT_PORT,
    world::{self, Machine},
};

type Scenario = fn() -> LocalBoxFuture<'static, ()>;

macro_rules! scenarios {
    ($($module:ident::$name:ident),* $(,)?) => {
        &[$((stringify!($name), || $module::$name().boxed_local())),*]
    };
}

const ALL: &[(&str, Scenario)] = scenarios![
    bugs::a_subscription_that_was_given_up_arrives_late,
    bugs::a_replica_that_compacts_late_takes_over,
    bugs::a_voter_campaigns_while_it_stores_its_vote,
    bugs::a_new_topic_gets_its_leader_at_once,
    bugs::a_topic_is_deleted_while_it_leaves_the_tail,
    sleep::a_sleeping_leader_is_replaced_while_it_is_frozen,
    sleep::a_partition_that_is_written_to_gets_its_leader_ahead_of_idle_ones,
    timing::every_fsync_is_slow,
    timing::every_link_is_slow,
    timing::every_node_is_starved,
    timing::a_healthy_cluster_fails_over_fast,
    timing::one_disk_is_slow,
    timing::one_clock_is_a_year_ahead,
    timing::two_nodes_start_and_disagree_on_the_date,
];

pub fn names() -> impl Iterator<Item = &'static str> + Send {
    ALL.iter().map(|(name, _)| *name)
}

pub fn run(name: &str) -> LocalBoxFuture<'static, ()> {
    ALL.iter().find(|(it, _)| *it == name).expect("the name has been checked").1()
}

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A client of its own, which asks this node for as long as it answers.
async fn client_of(node: Machine) -> Client {
    let address = world::address(node, CLIENT_PORT).to_string().parse().unwrap();
    Client::connect_with(&[address], ClientOptions { timeout: FOR_EVER, ..Default::default() }).await.unwrap()
}
