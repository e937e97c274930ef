//! The calls of transactional producers, in Kafka's old protocol (KIP-98) and in version 2 (KIP-890), and of their tools.

mod admin;
mod producer;
mod writes;

pub use admin::{describe_producers, describe_transactions, list_transactions, write_txn_markers};
use flotilla_base::Error;
use flotilla_broker::{Session, Transactor};
use flotilla_transactions::ProducerEpoch;
use kafka_protocol::{
    messages::{
        ApiVersionsResponse,
        api_versions_response::{FinalizedFeatureKey, SupportedFeatureKey},
    },
    protocol::StrBytes,
};
pub use producer::{add_offsets_to_txn, add_partitions_to_txn, end_txn, init_producer_id};
pub use writes::enlist;

/// Java's client from 4.0 on, and franz-go, speak version 2 if they find it among the finalized features.
pub fn announce(versions: ApiVersionsResponse) -> ApiVersionsResponse {
    let name = StrBytes::from_static_str("transaction.version");
    let supported = SupportedFeatureKey::default().with_name(name.clone()).with_min_version(1).with_max_version(2);
    let finalized = FinalizedFeatureKey::default().with_name(name).with_min_version_level(2).with_max_version_level(2);
    versions
        .with_supported_features(vec![supported])
        .with_finalized_features(vec![finalized])
        .with_finalized_features_epoch(1)
}

pub fn transactor(session: &Session, name: &str, id: i64, epoch: i16) -> Result<Transactor, Error> {
    Ok(Transactor { id: session.transactional_id(name)?, producer: ProducerEpoch { id, epoch } })
}
