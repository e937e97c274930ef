//! What a group consumer asks for.

use std::time::Duration;

use flotilla_host as host;
use flotilla_proto::v1::{self, Reason, SubscriptionType};

use crate::{Error, Result, Start};

#[derive(Debug, Clone, Default)]
pub struct GroupOptions {
    /// How the group's consumers share the topic. They must all ask for the same. Default: balanced.
    pub kind: SubscriptionType,
    /// Where the group begins, if it has no position in the topic yet.
    pub start: Start,
    /// The group and its positions are forgotten when its last consumer leaves. One that was only paused or cut off
    /// brings the positions back.
    pub ephemeral: bool,
    /// How many records may be unacknowledged. Default: 1,000, or 16 if shared.
    pub max_in_flight: Option<u32>,
    /// A consumer takes the place of any other in the group that has its id. Default: a random one.
    pub consumer_id: Option<String>,
    /// Stop when the group has acknowledged everything up to the end offsets that were found on subscribing.
    pub until_end: bool,
    /// Shared only: how long a consumer has for a record before it is delivered again. Default: 30 seconds.
    pub ack_timeout: Option<Duration>,
    /// Shared only: an existing topic for the records that fail too often. Without one, they are tried for ever.
    pub dead_letter_topic: Option<String>,
    /// Needs `dead_letter_topic`. Default: 5.
    pub max_attempts: Option<u32>,
}

impl GroupOptions {
    pub(super) fn into_start(self, topic: &str, group: &str) -> Result<v1::Start> {
        Ok(v1::Start {
            topic: topic.to_owned(),
            group: group.to_owned(),
            r#type: self.kind.into(),
            from: Some(self.start.into()),
            resume: None,
            attempt: None,
            ephemeral: self.ephemeral,
            max_in_flight: positive("max_in_flight", self.max_in_flight.map(u128::from))?,
            consumer_id: self.consumer_id.unwrap_or_else(|| format!("{:016x}", host::random::<u64>())),
            until_end: self.until_end,
            ack_timeout_ms: positive("ack_timeout, in milliseconds,", self.ack_timeout.map(|it| it.as_millis()))?,
            dead_letter_topic: self.dead_letter_topic.unwrap_or_default(),
            max_attempts: positive("max_attempts", self.max_attempts.map(u128::from))?,
        })
    }
}

/// On the wire, 0 asks for the default.
fn positive(name: &str, value: Option<u128>) -> Result<u32> {
    match value.map(u32::try_from) {
        None => Ok(0),
        Some(Ok(value @ 1..)) => Ok(value),
        Some(_) => Err(Error::refused(Reason::Invalid, format!("{name} must be from 1 to {}", u32::MAX))),
    }
}
