//! The `flotilla` binary: the command line.
//!
//! Every command keeps to the same rules. Results go to standard output, and progress and errors to standard error.
//! The exit code is 0, 1 for a failure or 2 for a usage error. An error names its cause and the next step.

mod bench;
mod commands;
mod config;
#[cfg(test)]
mod interfaces;
mod plan;
mod ui;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use self::{
    commands::{
        acl, capacity, catalog, cluster, completions, console, consume, dev, group, kafka_topics, node, processor,
        produce, recover, schema, serve, tenant, tls, topic, transaction, user,
    },
    ui::exit,
};

/// An event streaming cluster in one binary
#[derive(Parser)]
#[command(name = "flotilla", version, max_term_width = 100)]
#[command(after_help = "To try it, run `flotilla dev`.")]
enum Command {
    /// Run one node
    Serve(serve::Serve),
    /// Run a cluster of three nodes on this machine, until Ctrl-C
    Dev(dev::Dev),
    /// Look at the cluster, and finish an upgrade
    Cluster(cluster::Cluster),
    /// Print a link that opens the web console, logged in as you
    Console(console::Console),
    /// List the nodes, and take some out of the cluster
    Node(node::Node),
    /// Restart a cluster from this node, after most of the others are lost for good
    Recover(recover::Recover),
    /// Create, inspect, change and delete topics
    Topic(topic::Topic),
    /// Manage topics with the flags and output of kafka-topics.sh
    KafkaTopics(kafka_topics::KafkaTopics),
    /// Set, show and remove the data model that a topic's values must fit
    Schema(schema::Schema),
    /// Filter, map and re-key the records of one topic into another
    Processor(processor::Processor),
    /// Store each line of the input as a record
    Produce(produce::Produce),
    /// Print each record of a topic as a line
    Consume(consume::Consume),
    /// List, inspect, reset and delete consumer groups
    Group(group::Group),
    /// List, inspect and abort transactions
    Transaction(transaction::Transaction),
    /// Create, inspect, change and delete tenants
    Tenant(tenant::Tenant),
    /// Make a CA, and certificates for nodes and admins
    Tls(tls::Tls),
    /// Create, list, renew and revoke users
    User(user::User),
    /// Grant, revoke and list users' rights
    Acl(acl::Acl),
    /// Show the topics that a user may use, and how to connect
    Catalog(catalog::Catalog),
    /// Work out the storage that a topic needs
    Capacity(capacity::Capacity),
    /// Show how a cluster differs from a file of declared topics
    Plan(plan::Plan),
    /// Make a cluster match a file of declared topics
    Apply(plan::Apply),
    /// Measure throughput and latency
    Bench(bench::Bench),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            Self::Serve(serve) => serve.run().await,
            Self::Dev(dev) => dev.run().await,
            Self::Cluster(cluster) => cluster.run().await,
            Self::Console(console) => console.run().await,
            Self::Node(node) => node.run().await,
            Self::Recover(recover) => recover.run().await,
            Self::Topic(topic) => topic.run().await,
            Self::KafkaTopics(kafka_topics) => kafka_topics.run().await,
            Self::Schema(schema) => schema.run().await,
            Self::Processor(processor) => processor.run().await,
            Self::Produce(produce) => produce.run().await,
            Self::Consume(consume) => consume.run().await,
            Self::Group(group) => group.run().await,
            Self::Transaction(transaction) => transaction.run().await,
            Self::Tenant(tenant) => tenant.run().await,
            Self::Tls(tls) => tls.run(),
            Self::User(user) => user.run().await,
            Self::Acl(acl) => acl.run().await,
            Self::Catalog(catalog) => catalog.run().await,
            Self::Capacity(capacity) => capacity.run(),
            Self::Plan(plan) => plan.run().await,
            Self::Apply(apply) => apply.run().await,
            Self::Bench(bench) => bench.run().await,
            Self::Completions(completions) => completions.run(Self::command()),
        }
    }
}

fn main() -> ExitCode {
    exit::conclude(run(Command::parse()))
}

fn run(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    // A thread that waits on a terminal or a pipe cannot be cancelled, and must not hold up the exit. But a node's
    // tasks must be gone by then: RocksDB aborts if it is used or closed while the process is exiting.
    let grace = if matches!(command, Command::Serve(_)) { Duration::from_secs(5) } else { Duration::ZERO };
    let outcome = runtime.block_on(command.run());
    runtime.shutdown_timeout(grace);
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Command::command().debug_assert();
    }
}
