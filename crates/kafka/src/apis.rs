//! The calls that are served. [`APIS`] both routes requests and is what clients are told.

use std::{ops::RangeInclusive, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use flotilla_groups::Arrival;
use flotilla_memory::Hold;
use futures::{
    FutureExt,
    future::{self, BoxFuture},
};
use kafka_protocol::{
    ResponseError,
    messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, api_versions_response::ApiVersion},
    protocol::{Encodable, HeaderVersion},
};

use crate::{
    acls, admin,
    call::{Call, Client},
    cluster, coordinator, groups,
    limits::MAX_REQUEST_FIELDS,
    metadata, records,
    records::FetchAnswer,
    reply::{Answer, Reply, ready},
    transactions,
    wire::{self, Decoder},
};

pub struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    /// The connection reads on when this is ready, while the reply may still be in the making.
    start: for<'a> fn(&'a Call, &'a mut Decoder) -> BoxFuture<'a, Result<Reply>>,
}

/// A row for an `async fn(&Call, Request) -> Response`. The connection's next request waits until it has returned.
macro_rules! api {
    ($key:ident, $versions:expr, $handler:path) => {
        api!($key, $versions, $handler, at_once)
    };
    ($key:ident, $versions:expr, $handler:path, $reply:ident) => {
        Api {
            key: ApiKey::$key,
            versions: $versions,
            start: |call, body| {
                Box::pin(async move {
                    let response = $handler(call, body.decode(call.version())?).await;
                    $reply(call, response)
                })
            },
        }
    };
}

pub const APIS: &[Api] = &[
    Api { key: ApiKey::Produce, versions: 0..=13, start: |call, body| records::produce(call, body).boxed() },
    api!(Fetch, 4..=18, records::fetch, with_records),
    api!(ListOffsets, 1..=10, records::list_offsets),
    api!(OffsetForLeaderEpoch, 2..=4, records::offset_for_leader_epoch),
    api!(DeleteRecords, 0..=2, records::delete_records),
    api!(InitProducerId, 0..=5, transactions::init_producer_id),
    api!(ApiVersions, 0..=4, api_versions),
    api!(Metadata, 0..=13, metadata::metadata),
    api!(DescribeCluster, 0..=2, cluster::describe_cluster),
    api!(FindCoordinator, 0..=6, coordinator::find_coordinator),
    api!(JoinGroup, 0..=9, groups::join_group, later),
    api!(SyncGroup, 0..=5, groups::sync_group, later),
    api!(Heartbeat, 0..=4, groups::heartbeat),
    api!(LeaveGroup, 0..=5, groups::leave_group),
    api!(ConsumerGroupHeartbeat, 0..=1, groups::consumer_group_heartbeat),
    api!(OffsetCommit, 2..=9, groups::offset_commit, later),
    api!(OffsetFetch, 1..=9, groups::offset_fetch),
    api!(OffsetDelete, 0..=0, groups::offset_delete),
    api!(ListGroups, 0..=5, groups::list_groups),
    api!(DescribeGroups, 0..=6, groups::describe_groups),
    api!(ConsumerGroupDescribe, 0..=1, groups::consumer_group_describe),
    api!(DeleteGroups, 0..=2, groups::delete_groups),
    api!(AddPartitionsToTxn, 0..=3, transactions::add_partitions_to_txn),
    api!(AddOffsetsToTxn, 0..=4, transactions::add_offsets_to_txn),
    api!(TxnOffsetCommit, 0..=5, groups::txn_offset_commit),
    api!(EndTxn, 0..=5, transactions::end_txn, or_hang_up),
    api!(ListTransactions, 0..=2, transactions::list_transactions),
    api!(DescribeTransactions, 0..=0, transactions::describe_transactions),
    api!(DescribeProducers, 0..=0, transactions::describe_producers),
    api!(WriteTxnMarkers, 1..=1, transactions::write_txn_markers),
    api!(CreateTopics, 2..=7, admin::create_topics),
    api!(DeleteTopics, 1..=6, admin::delete_topics),
    api!(CreatePartitions, 0..=3, admin::create_partitions),
    api!(DescribeConfigs, 1..=4, admin::describe_configs),
    api!(AlterConfigs, 0..=2, admin::alter_configs),
    api!(IncrementalAlterConfigs, 0..=1, admin::incremental_alter_configs),
    api!(DescribeLogDirs, 1..=4, admin::describe_log_dirs),
    api!(DescribeAcls, 1..=3, acls::describe_acls),
    api!(CreateAcls, 1..=3, acls::create_acls),
    api!(DeleteAcls, 1..=3, acls::delete_acls),
];

pub fn find(key: i16) -> Result<&'static Api> {
    APIS.iter().find(|api| api.key as i16 == key).with_context(|| match ApiKey::try_from(key) {
        Ok(known) => format!("Flotilla does not serve {known:?} requests"),
        Err(()) => format!("no Kafka request has the key {key}"),
    })
}

impl Api {
    /// Starts a request, and returns its reply and the number of its fields.
    pub async fn start(
        &self,
        client: Arc<Client>,
        arrival: Arrival,
        frame: Bytes,
        room: Option<Hold>,
    ) -> Result<(Reply, u32)> {
        let (key, mut after_key) = (self.key, &frame[size_of::<i16>()..]);
        let (version, correlation_id) = (after_key.try_get_i16()?, after_key.try_get_i32()?);
        if !self.versions.contains(&version) {
            ensure!(key == ApiKey::ApiVersions, "{key:?} is served in versions {:?}, not {version}", self.versions);
            // A client cannot know which versions to use before it has asked, so it is told in the oldest form.
            let refusal = served_versions().with_error_code(ResponseError::UnsupportedVersion.code());
            return Ok((ready(wire::encode(&refusal, correlation_id, 0)?), 0));
        }
        let mut decoder = Decoder::new(frame, MAX_REQUEST_FIELDS);
        let starting = async {
            let call = Call {
                client,
                arrival,
                room: room.map(Arc::new),
                header: decoder.decode(key.request_header_version(version))?,
            };
            (self.start)(&call, &mut decoder).await
        };
        let reply = starting.await.with_context(|| format!("a {key:?} request of version {version}"))?;
        Ok((reply, decoder.fields()))
    }
}

fn at_once(call: &Call, response: impl Encodable + HeaderVersion) -> Result<Reply> {
    wire::encode(&response, call.header.correlation_id, call.version()).map(ready)
}

/// An error ends the connection, with no answer.
fn or_hang_up(call: &Call, response: Result<impl Encodable + HeaderVersion>) -> Result<Reply> {
    at_once(call, response?)
}

/// The frame is counted before the response gives back the room of its records.
fn with_records(call: &Call, response: FetchAnswer) -> Result<Reply> {
    let frame = response.frame(call.header.correlation_id, call.version())?;
    Ok(future::ok(Answer::Charged(call.client.account.charge_pieces(frame))).boxed())
}

/// For a call that waits for other clients or for replicas. Its handler returns a future of the response, which is
/// awaited once the request has given back its share of the frame budget.
fn later<A: Encodable + HeaderVersion>(
    call: &Call,
    response: impl Future<Output = A> + Send + 'static,
) -> Result<Reply> {
    let (correlation_id, version) = (call.header.correlation_id, call.version());
    Ok(response.map(move |response| wire::encode(&response, correlation_id, version).map(Answer::Plain)).boxed())
}

async fn api_versions(call: &Call, _: ApiVersionsRequest) -> ApiVersionsResponse {
    const FEATURES_VERSION: i16 = 3;
    match call.version() >= FEATURES_VERSION && call.session().has_transactions() {
        true => transactions::announce(served_versions()),
        false => served_versions(),
    }
}

fn served_versions() -> ApiVersionsResponse {
    let describe = |api: &Api| {
        let (min, max) = api.versions.clone().into_inner();
        ApiVersion::default().with_api_key(api.key as i16).with_min_version(min).with_max_version(max)
    };
    ApiVersionsResponse::default().with_api_keys(APIS.iter().map(describe).collect())
}
