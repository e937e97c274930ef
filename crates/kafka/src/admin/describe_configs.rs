//! The settings of topics and brokers, as Kafka's tools show them.

use std::collections::HashSet;

use flotilla_base::{
    Settings,
    limits::MAX_FETCH_BYTES,
    quoted,
    settings::{Effective, Kind, Setting, Source},
};
use flotilla_broker::{Lookup, Session};
use flotilla_metadata::Topic;
use kafka_protocol::{
    ResponseError,
    messages::{
        DescribeConfigsRequest, DescribeConfigsResponse,
        describe_configs_request::DescribeConfigsResource,
        describe_configs_response::{
            DescribeConfigsResourceResult as Config, DescribeConfigsResult, DescribeConfigsSynonym,
        },
    },
};

use super::{BROKER, BROKER_LOGGER, TOPIC, changes::invalid};
use crate::{
    call::Call,
    refusal::{Refusal, code_and_message},
    wire::text,
};

// Where a value comes from.
const FROM_TOPIC: i8 = 1;
const FROM_NODE: i8 = 4;
const FROM_DEFAULT: i8 = 5;

// Kafka's types of value.
const BOOLEAN: i8 = 1;
const STRING: i8 = 2;
const INT: i8 = 3;
const LONG: i8 = 5;
const DOUBLE: i8 = 6;
const LIST: i8 = 7;

/// The names that a Kafka broker has for the defaults of topic settings.
const BROKER_NAMES: [(&str, &str); 8] = [
    ("cleanup.policy", "log.cleanup.policy"),
    ("compression.type", "compression.type"),
    ("max.message.bytes", "message.max.bytes"),
    ("message.timestamp.type", "log.message.timestamp.type"),
    ("min.insync.replicas", "min.insync.replicas"),
    ("retention.bytes", "log.retention.bytes"),
    ("retention.ms", "log.retention.ms"),
    ("unclean.leader.election.enable", "unclean.leader.election.enable"),
];

pub async fn describe_configs(call: &Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let (mut lookup, mut seen, mut results) = (call.session().lookup(), HashSet::new(), Vec::new());
    for resource in request.resources.iter().filter(|it| seen.insert((it.resource_type, it.resource_name.clone()))) {
        let outcome = configs_of(call, &mut lookup, resource).await;
        let (code, message) = code_and_message(&outcome);
        let keys: HashSet<_> = resource.configuration_keys.iter().flatten().collect();
        let wanted = outcome.into_iter().flatten().filter(|config| keys.is_empty() || keys.contains(&config.name));
        results.push(
            DescribeConfigsResult::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
                .with_configs(wanted.map(|config| as_requested(config, &request)).collect()),
        );
    }
    DescribeConfigsResponse::default().with_results(results)
}

async fn configs_of(
    call: &Call,
    lookup: &mut Lookup<'_>,
    resource: &DescribeConfigsResource,
) -> Result<Vec<Config>, Refusal> {
    let (name, node) = (resource.resource_name.as_str(), call.session().node_id());
    if matches!(resource.resource_type, BROKER | BROKER_LOGGER) {
        call.session().permit().monitor_cluster()?;
    }
    match resource.resource_type {
        TOPIC => lookup.topic(name).await.map(|topic| topic_configs(call.session(), &topic)).map_err(Refusal::of_admin),
        // With no name, it means the settings that were changed at run time for all brokers.
        BROKER if name.is_empty() => Ok(Vec::new()),
        BROKER if name == node.to_string() => Ok(broker_configs(call)),
        BROKER => {
            let message =
                format!("this is node {node}, and knows only its own settings, not those of {}", quoted(name));
            Err(Refusal::new(ResponseError::InvalidRequest, message))
        }
        BROKER_LOGGER => Ok(Vec::new()),
        _ => Err(invalid("only topics and brokers have settings in Flotilla")),
    }
}

fn as_requested(mut config: Config, request: &DescribeConfigsRequest) -> Config {
    config.documentation.take_if(|_| !request.include_documentation);
    if request.include_synonyms {
        let itself = DescribeConfigsSynonym::default().with_name(config.name.clone()).with_value(config.value.clone());
        config.synonyms.push(itself.with_source(config.config_source));
    }
    config
}

pub fn topic_configs(session: &Session, topic: &Topic) -> Vec<Config> {
    session.settings(topic).into_iter().map(config_of).collect()
}

fn config_of(Effective { setting, value, source }: Effective) -> Config {
    let source = match source {
        Source::Topic => FROM_TOPIC,
        Source::Node => FROM_NODE,
        Source::Default => FROM_DEFAULT,
    };
    Config::default()
        .with_name(setting.name.into())
        .with_value(Some(value.into()))
        .with_config_source(source)
        .with_config_type(type_of(setting))
        .with_documentation(Some(setting.help.unwrap_or("It has no effect in Flotilla.").into()))
}

pub fn is_list(setting: &Setting) -> bool {
    setting.name == "cleanup.policy" || setting.name.ends_with(".throttled.replicas")
}

fn type_of(setting: &Setting) -> i8 {
    match setting.kind {
        _ if is_list(setting) => LIST,
        Kind::Millis { .. } | Kind::Bytes { .. } | Kind::Count { .. } => LONG,
        Kind::Ratio => DOUBLE,
        Kind::OneOf(words) if words.contains(&"false") => BOOLEAN,
        _ => STRING,
    }
}

fn broker_configs(call: &Call) -> Vec<Config> {
    let (session, config) = (call.session(), call.config());
    let replicas = session.default_replication_factor();
    let rack = session.nodes().into_iter().find(|node| node.id == session.node_id()).and_then(|node| node.rack);
    let own = [
        ("auto.create.topics.enable", BOOLEAN, Some(text(config.auto_create_topics))),
        ("broker.id", INT, Some(text(session.node_id()))),
        ("broker.rack", STRING, rack.map(text)),
        ("connections.max.idle.ms", LONG, Some(text(config.transport.idle_timeout.as_millis()))),
        ("default.replication.factor", INT, Some(text(replicas))),
        ("delete.topic.enable", BOOLEAN, Some(text(true))),
        ("fetch.max.bytes", INT, Some(text(MAX_FETCH_BYTES))),
        ("log.dirs", STRING, Some(text(config.data_dir.display()))),
        ("node.id", INT, Some(text(session.node_id()))),
        ("num.partitions", INT, Some(text(1))),
        ("socket.request.max.bytes", INT, Some(text(config.transport.max_request_bytes))),
    ];
    let own = own.map(|(name, kind, value)| {
        let config = Config::default().with_name(name.into()).with_value(value).with_documentation(None);
        config.with_config_type(kind).with_config_source(FROM_NODE)
    });
    let defaults = Settings::default().effective(replicas, &Settings::default()).into_iter().filter_map(|effective| {
        let (_, broker_name) = BROKER_NAMES.iter().find(|(name, _)| *name == effective.setting.name)?;
        Some(config_of(effective).with_name((*broker_name).into()))
    });
    own.into_iter().chain(defaults).map(|config| config.with_read_only(true)).collect()
}
