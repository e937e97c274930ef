//! The Rust client: [`Client`] manages topics and groups, and makes a [`Producer`], a
//! [`TransactionalProducer`], a [`Consumer`] or a [`GroupConsumer`].
//!
//! - Records go straight to their partition's leader when that can be reached, and through any other node when not.
//! - Within a partition, a producer's records are stored in order and once, and a consumer gives them in order and
//!   once, whichever nodes fail meanwhile. Where that cannot be kept up, the application gets an error.
//! - A group consumer skips nothing, and gives again what was not acknowledged in time.
//! - A transaction commits only if all its records were stored, and only its own `commit` commits it.
//! - What is buffered has a bound in bytes, and what is retried has a bound in time.
//!
//! Everything here must run inside a Tokio runtime.

mod access;
mod admin;
mod backoff;
mod client;
mod cluster;
mod consumer;
mod error;
mod group;
mod node;
mod nodes;
mod processors;
mod producer;
mod routes;
mod schemas;
mod tenants;
mod transaction;

pub use client::{Client, ClientOptions};
pub use consumer::{ConsumedRecord, Consumer, ConsumerOptions, ConsumerStats, Event, Start};
pub use error::{Error, Result};
pub use flotilla_base::Address;
/// The requests and answers of the admin calls.
pub use flotilla_proto::v1 as proto;
pub use flotilla_proto::v1::{Isolation, Location, Outcome, Reason, SubscriptionType};
pub use flotilla_record::{Compression, Header, Record};
pub use flotilla_tls::Credentials;
pub use group::{GroupConsumer, GroupEvent, GroupOptions, Receipt};
pub use producer::{Delivery, Message, Producer, ProducerOptions, ProducerStats};
pub use transaction::{Transaction, TransactionOptions, TransactionalProducer};
