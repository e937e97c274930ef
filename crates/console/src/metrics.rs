//! `/metrics`. Each node reports what it has done itself, and the cluster as it sees it.

mod budgets;
mod exposition;
mod groups;
mod shares;
mod storage;
mod transactions;

use axum::{http::header, response::IntoResponse};
use flotilla_broker::{Condition, Health, Instruments, ProcessorGauges, ReplicaState, Session, Subject, Traffic};
use flotilla_partition::Partition;

use self::exposition::Exposition;
use crate::State;

pub async fn serve(console: State) -> impl IntoResponse {
    let (mut out, session) = (Exposition::new(console.config.metrics_names), console.unchecked_session("").ok());
    let is_ready = session.as_ref().is_some_and(|session| session.check_ready().is_ok());
    out.gauges("build_info", "The version of Flotilla.", "version", [(env!("CARGO_PKG_VERSION"), 1)]);
    out.gauge("ready", "1 while /readyz passes.", is_ready.into());
    if let Some(tls) = &console.config.tls {
        let help = "When the node's certificate expires.";
        out.gauge("certificate_expiry_timestamp_seconds", help, tls.details().expiry.0.unsigned_abs() / 1000);
    }
    budgets::expose(&mut out, &console.config);
    if let Some(session) = &session
        && let Ok(instruments) = session.instruments().await
    {
        let health = session.health();
        work(&mut out, &instruments, &health);
        groups::coordinators(&mut out, session);
        transactions::expose(&mut out, session);
        cluster(&mut out, session, &health);
        storage(&mut out, session, &health);
        storage::expose(&mut out, &instruments.storage);
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.finish())
}

fn work(out: &mut Exposition, instruments: &Instruments, health: &Health) {
    let Instruments {
        meters,
        fsync_time,
        written_bytes,
        elections,
        wakes,
        reconciled_topics,
        lags,
        model_refusals,
        processors,
        storage,
    } = instruments;
    let mut traffic = |name: &str, help: &str, pick: fn(Traffic) -> u64| {
        out.counter(name, help, pick(meters.total()));
        let topics = health.topics.iter().filter_map(|(it, _)| Some((it.name.full(), pick(meters.of_topic(it.id)?))));
        out.named_counters(&format!("topic_{name}"), help, "topic", topics);
    };
    traffic("produced_records_total", "Records written through this node.", |it| it.produced_records);
    traffic("produced_bytes_total", "Bytes of batches written through this node.", |it| it.produced_bytes);
    traffic("consumed_records_total", "Records read through this node.", |it| it.consumed_records);
    traffic("consumed_bytes_total", "Bytes of batches read through this node.", |it| it.consumed_bytes);
    out.counter("failed_batches_total", "Batches that were refused, or not acknowledged.", meters.failed_batches());
    let help = "Batches that were refused for not fitting a data model.";
    out.counter("model_refusals_total", help, model_refusals.0);
    let topics = health.topics.iter().filter_map(|(it, _)| Some((it.name.full(), *model_refusals.1.get(&it.id)?)));
    out.named_counters("topic_model_refusals_total", help, "topic", topics);
    out.histogram("produce_duration_seconds", "From a batch's arrival to its acknowledgement.", &meters.produce_time);
    out.histogram("fetch_duration_seconds", "Reads that found records.", &meters.fetch_time);
    out.histogram("fsync_duration_seconds", "Writing and syncing what was pending for all logs.", fsync_time);
    out.counter("written_bytes_total", "Bytes handed to the write-ahead log, or straight to segments.", *written_bytes);
    out.counter("elections_total", "Elections that this node has started.", *elections);
    out.gauge("awake_replicas", "Replicas on this node whose Raft is running.", storage.awake_replicas);
    out.counter("replica_wakes_total", "Times that a sleeping replica on this node has woken.", *wakes);
    out.counter("reconciled_topics_total", "Topics that this node has looked at after changes.", *reconciled_topics);
    let lags = lags.iter().map(|(group, lag)| (group.full(), *lag));
    out.named_gauges("group_lag_records", "Records unread by the groups that this node coordinates.", "group", lags);
    let mut by_processor = |name: &str, help: &str, pick: fn(&ProcessorGauges) -> u64| {
        out.named_gauges(name, help, "processor", processors.iter().map(|it| (it.name.full(), pick(it))));
    };
    by_processor("processor_lag_records", "Unprocessed records of the partitions that this node leads.", |it| it.lag);
    by_processor("processor_missed_records", "Records of those that were deleted unprocessed.", |it| it.missed);
    by_processor("processor_blocked", "1 while it is stopped, or blocked on this node.", |it| it.is_stuck.into());
}

fn cluster(out: &mut Exposition, session: &Session, health: &Health) {
    let (nodes, me, margins) = (session.nodes(), session.node_id(), health.margins());
    let info = [("node", me.to_string()), ("cluster_id", session.cluster_id().to_string())];
    out.info("node_info", "Which node this is.", &info);
    let nodes_that_are = |up| nodes.iter().filter(|node| node.up == up).count() as u64;
    let states = [("up", nodes_that_are(true)), ("down", nodes_that_are(false))];
    out.gauges("nodes", "The cluster's nodes, by whether this one reaches them.", "state", states);
    out.gauge(
        "has_quorum",
        "1 while this node reaches the controller's leader.",
        session.controller().is_some().into(),
    );
    out.gauge("feature_level", "The cluster's feature level.", session.feature_level().0.into());
    let help = "1 while every node supports a higher feature level than the cluster's.";
    out.gauge("upgrade_waiting", help, session.is_upgrade_waiting().into());
    let spare = [("writes", margins.writes as u64), ("data", margins.data as u64)];
    out.gauges("spare_nodes", "How many nodes can be lost while writes go on, or with no data lost.", "keeping", spare);
    let conditions = [
        ("in_sync", Condition::Healthy),
        ("under_replicated", Condition::UnderReplicated),
        ("unwritable", Condition::Unwritable),
        ("leaderless", Condition::Leaderless),
    ];
    let count = |(name, condition)| (name, health.partitions().filter(|it| it.condition == condition).count() as u64);
    out.gauges("partitions", "The cluster's partitions, each in its worst state.", "state", conditions.map(count));
    let standings = [
        ("leader", ReplicaState::Leader),
        ("in_sync", ReplicaState::InSync),
        ("behind", ReplicaState::Behind),
        ("leaderless", ReplicaState::Waiting),
    ];
    let count = |(name, standing)| (name, health.partitions().filter(|it| it.on(me) == Some(standing)).count() as u64);
    out.gauges("replicas", "This node's replicas of partitions.", "state", standings.map(count));
}

fn storage(out: &mut Exposition, session: &Session, health: &Health) {
    let (status, me) = (session.cluster_status(), session.node_id());
    out.gauge("moving_logs", "Logs whose replicas are moving between nodes.", status.moving as u64);
    out.gauge("healthy", "1 while nothing in the cluster needs a person.", status.is_healthy().into());
    let count = |kind| (kind, status.concerns.iter().filter(|it| it.subject.kind() == kind).count() as u64);
    let help = "What needs a person, apart from nodes and replicas.";
    out.gauges("needs_attention", help, "kind", Subject::KINDS.map(count));
    if let Some(disk) = status.disks.get(&me) {
        out.gauge("disk_size_bytes", "The size of the data folder's disk.", disk.total_bytes);
        out.gauge("disk_free_bytes", "What is free on that disk.", disk.free_bytes);
        out.gauge("disk_full", "1 while the node refuses records for want of space.", disk.full.into());
    }
    if let Some(node) = session.nodes().into_iter().find(|node| node.id == me) {
        out.gauge("disk_slow", "1 while the node is set aside because its disk is slow.", node.slow_disk.into());
        out.gauge("in_maintenance", "1 while the operator has set the node aside.", node.maintenance.into());
        let help = "How far the node's clock is from the cluster's time, either way.";
        out.gauge("clock_skew_seconds", help, node.clock_skew_ms.map_or(0, |skew_ms| skew_ms.unsigned_abs() / 1000));
    }
    let reserved = status.reserved_bytes.get(&me).copied().unwrap_or(0);
    out.gauge("disk_reserved_bytes", "What the topics with a size limit may come to hold on this node.", reserved);
    let held = |topic| Partition::all(topic).filter_map(|it| session.replica_extent(&it)).map(|it| it.size_bytes).sum();
    let sizes = health.topics.iter().map(|(topic, _)| (topic.name.full(), held(topic)));
    out.named_gauges("topic_size_bytes", "What this node's replicas hold.", "topic", sizes);
    let tenants = session.known_tenants();
    shares::expose(out, &tenants);
    let limited =
        || tenants.iter().filter_map(|it| Some((it.name.as_str(), it.tenant.quota_bytes?, it.reserved.bytes)));
    out.named_gauges("tenant_quota_bytes", "Storage quotas.", "tenant", limited().map(|(name, it, _)| (name, it)));
    let help = "What the topics of tenants with a quota reserve.";
    out.named_gauges("tenant_reserved_bytes", help, "tenant", limited().map(|(name, _, it)| (name, it)));
}
