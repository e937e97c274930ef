//! The flags by which `consume` joins a group.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum, value_parser};
use flotilla_base::{limits::MAX_IN_FLIGHT, units::parse_duration};
use flotilla_client::{GroupOptions, SubscriptionType};

use crate::ui::exit::Usage;

#[derive(Args)]
#[command(next_help_heading = "Groups")]
pub struct Membership {
    /// Carry on from this group's positions, and share the topic with its other members. Only a new group starts where
    /// it is told
    #[arg(long, value_name = "NAME", conflicts_with = "partition")]
    pub group: Option<String>,

    /// How the members share the topic [default: balanced]
    #[arg(long = "type", value_name = "TYPE", requires = "group", ignore_case = true)]
    kind: Option<Kind>,

    /// Forget the group when its last member leaves
    #[arg(long, requires = "group")]
    ephemeral: bool,

    /// How many records it may hold unacknowledged [default: 1000, 2000 into a pipe, or 16 if shared]
    #[arg(long, value_name = "N", requires = "group", value_parser = value_parser!(u32).range(1..=MAX_IN_FLIGHT.into()))]
    max_in_flight: Option<u32>,

    /// Shared only: deliver a record again if it is not read in this time [default: 30s, which into a pipe counts
    /// for each record in flight]
    #[arg(long, value_name = "TIME", requires = "group", value_parser = parse_ack_timeout)]
    ack_timeout: Option<Duration>,

    /// Shared only: move records that fail too often to this topic
    #[arg(long, value_name = "TOPIC", requires = "group", alias = "dead-letter-topic")]
    dead_letter: Option<String>,

    /// How often a record is tried before it is moved there [default: 5]
    #[arg(long, value_name = "N", requires = "dead_letter", value_parser = value_parser!(u32).range(1..))]
    max_attempts: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    /// Each partition has one reader
    Balanced,
    /// One member; a second is refused
    Exclusive,
    /// One member reads, and the others stand by
    Failover,
    /// A work queue: each record goes to whichever member has room
    Shared,
}

fn parse_ack_timeout(text: &str) -> Result<Duration> {
    let timeout = parse_duration(text)?;
    ensure!((1..=u32::MAX.into()).contains(&timeout.as_millis()), "give a time from 1ms to 49 days");
    Ok(timeout)
}

impl Membership {
    pub fn options(&self) -> Result<GroupOptions, Usage> {
        if self.kind != Some(Kind::Shared) && (self.ack_timeout.is_some() || self.dead_letter.is_some()) {
            return Err(Usage(anyhow!("--ack-timeout and --dead-letter are for work queues: add --type shared")));
        }
        Ok(GroupOptions {
            kind: match self.kind {
                Some(Kind::Balanced) | None => SubscriptionType::Balanced,
                Some(Kind::Exclusive) => SubscriptionType::Exclusive,
                Some(Kind::Failover) => SubscriptionType::Failover,
                Some(Kind::Shared) => SubscriptionType::Shared,
            },
            ephemeral: self.ephemeral,
            max_in_flight: self.max_in_flight,
            ack_timeout: self.ack_timeout,
            dead_letter_topic: self.dead_letter.clone(),
            max_attempts: self.max_attempts,
            ..GroupOptions::default()
        })
    }
}
