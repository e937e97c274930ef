//! The bounds on what clients may ask for. `docs/limits.md` lists them for users.
//!
//! A tenant gets only a share of each limit of the whole cluster. `Metadata::share_of` works it out.

use std::time::Duration;

const MIB: usize = 1 << 20;

/// The last part of a topic's name, as in Kafka.
pub const MAX_TOPIC_NAME_BYTES: usize = 249;
/// A tenant, product or component.
pub const MAX_SCOPE_NAME_BYTES: usize = 64;
pub const MAX_DESCRIPTION_BYTES: usize = 1024;
pub const MAX_SETTING_VALUE_BYTES: usize = 256;
pub const MAX_CONVENTION_BYTES: usize = 512;

pub const MAX_TENANTS: usize = 1_000;
/// The changes of one `plan` or `apply`.
pub const MAX_PLAN_STEPS: usize = 10_000;
pub const MAX_TOPICS: usize = 20_000;
/// Over all topics.
pub const MAX_PARTITIONS: usize = 100_000;
/// The unfinished groups that a shrink names.
pub const MAX_LAGGING_GROUPS: usize = 100;

/// The highest value of `max.message.bytes`.
pub const MAX_MESSAGE_BYTES: usize = 32 * MIB;
/// What a batch of one record may add to the record's own bytes, and not have counted against `max.message.bytes`.
pub const FRAMING_ALLOWANCE_BYTES: usize = 1024;
/// Tombstones may pass the size at which a partition refuses writes by one part in this many, so that it can be emptied.
pub const TOMBSTONE_SHARE: u64 = 8;
/// One gRPC message or Kafka frame from a client.
pub const MAX_REQUEST_BYTES: usize = MAX_MESSAGE_BYTES + MIB;
/// The records and headers of one gRPC request, together.
pub const MAX_REQUEST_ITEMS: usize = 250_000;
/// What one compressed batch may expand to.
pub const MAX_DECOMPRESSED_BYTES: usize = 64 * MIB;
/// What one read returns from one partition, unless its first batch is larger.
pub const MAX_FETCH_BYTES: usize = 16 * MIB;
pub const MAX_FETCH_WAIT_MS: u64 = 30_000;

/// The idempotent producers that a partition remembers. Beyond this, new ones wait for room.
pub const MAX_PRODUCERS_PER_PARTITION: usize = 100_000;
/// No producer is forgotten before it has been silent for this long. Kafka's clients stop retrying within a third of it.
pub const PRODUCER_RETRY_WINDOW_MS: u32 = 15 * 60 * 1000;
/// A producer that has been silent for this long is forgotten when the next new one arrives.
pub const PRODUCER_LIFETIME_MS: u32 = 24 * 3600 * 1000;
/// The batches of each producer whose retries are recognized, and so how many it may have in flight to a partition.
pub const REMEMBERED_BATCHES: usize = 5;

/// Groups and transactional ids are spread by name over this many replicated logs, and so over the nodes.
pub const COORDINATORS: usize = 12;
/// Unless a topic has more.
pub const COORDINATOR_REPLICAS: usize = 3;
/// Also the longest transactional id.
pub const MAX_GROUP_NAME_BYTES: usize = 512;
pub const MAX_GROUP_MEMBERS: usize = 1_000;
/// A member's id, instance id or client id, or a subscription's pattern.
pub const MAX_MEMBER_TEXT_BYTES: usize = 1024;
/// What the members of one group have told their coordinator, together.
pub const MAX_MEMBERSHIP_BYTES: usize = 8 * MIB;
/// What one coordinator holds of positions, and again of members.
pub const MAX_COORDINATOR_BYTES: usize = 24 * MIB;
/// The text that a Kafka client may commit with an offset.
pub const MAX_COMMIT_METADATA_BYTES: usize = 4096;
/// The unacknowledged records of one gRPC consumer.
pub const MAX_IN_FLIGHT: u32 = 100_000;
/// The records of one partition that a shared subscription has delivered and not settled.
pub const MAX_OPEN_RECORDS: usize = 10_000;

/// Flink asks for this much by default.
pub const MAX_TRANSACTION_TIMEOUT_MS: u32 = 3600 * 1000;
/// The partitions and groups of one transaction.
pub const MAX_TRANSACTION_PARTICIPANTS: usize = 10_000;
/// The groups among those. Their names take far more of a coordinator's memory than partitions' ids do.
pub const MAX_TRANSACTION_GROUPS: usize = 16;
/// What one coordinator holds: transactional ids, the transactions that have not ended, and their partitions and groups.
pub const MAX_COORDINATOR_IDS: usize = 20_000;
pub const MAX_COORDINATOR_TRANSACTIONS: usize = 2_000;
pub const MAX_COORDINATOR_PARTICIPANTS: usize = 100_000;
/// A transactional id is forgotten when it has not been used for this long.
pub const TRANSACTIONAL_ID_LIFETIME_MS: i64 = 7 * 24 * 3600 * 1000;
/// The same, while its coordinator is short of room for ids.
pub const CROWDED_ID_LIFETIME_MS: i64 = 3600 * 1000;

/// The text of one version of a data model.
pub const MAX_SCHEMA_BYTES: usize = 128 << 10;
/// Beyond either of these, a topic forgets its oldest version.
pub const MAX_SCHEMA_VERSIONS: usize = 100;
pub const MAX_TOPIC_SCHEMA_BYTES: usize = MIB;
pub const MAX_CLUSTER_SCHEMA_BYTES: usize = 8 * MIB;
/// How deep `$ref`, `allOf` and the like may lead, and to how many schemas, without going into a part of the value.
pub const MAX_SCHEMA_CHAIN: usize = 16;
pub const MAX_SCHEMA_FAN_OUT: usize = 1_000;
/// The looks at a value that checking it against a JSON Schema may take. A short value gets fewer.
pub const MAX_SCHEMA_STEPS: usize = 8_000_000;
pub const MAX_SCHEMA_PATTERNS: usize = 100;
/// A field or symbol of Avro or Protobuf.
pub const MAX_FIELD_NAME_BYTES: usize = 256;
/// The nesting of a schema, and of a value that is checked or processed.
pub const MAX_VALUE_DEPTH: usize = 64;
/// The fields and list items of such a value, together.
pub const MAX_VALUE_ITEMS: usize = 250_000;

pub const MAX_PROCESSORS: usize = 500;
/// Each of a processor's filter, map and key.
pub const MAX_EXPRESSION_BYTES: usize = 4096;
pub const MAX_EXPRESSION_DEPTH: usize = 48;
/// The `matches` of one processor.
pub const MAX_EXPRESSION_PATTERNS: usize = 16;
/// What a processor's expressions may do for one record. A step is an item or 16 bytes read, or an operation in a loop.
pub const MAX_EXPRESSION_STEPS: usize = 1_000_000;

/// How long groups have to finish the partitions that a shrink removes, unless the request says.
pub const SHRINK_TIMEOUT: Duration = Duration::from_secs(30);
