//! Kafka's calls cannot ask for consent, so they refuse a change that would lose records as a side effect.

use kafka_protocol::{
    ResponseError,
    messages::{
        AlterConfigsRequest, IncrementalAlterConfigsRequest, alter_configs_request as whole,
        incremental_alter_configs_request as incremental,
    },
};

use super::{leader_of_events, requests::batch, wire::Kafka};

const TOPIC: i8 = 2;

/// Returns the error code. A setting with no value is deleted.
async fn edit(kafka: &mut Kafka, name: &'static str, value: Option<&'static str>) -> i16 {
    let config = incremental::AlterableConfig::default().with_name(name.into()).with_value(value.map(Into::into));
    let resource = incremental::AlterConfigsResource::default()
        .with_resource_type(TOPIC)
        .with_resource_name("events".into())
        .with_configs(vec![config.with_config_operation(value.is_none().into())]);
    kafka.call(&IncrementalAlterConfigsRequest::default().with_resources(vec![resource]), 1).await.responses[0]
        .error_code
}

/// Returns the error code.
async fn replace_all(kafka: &mut Kafka, name: &'static str, value: &'static str) -> i16 {
    let resource = whole::AlterConfigsResource::default()
        .with_resource_type(TOPIC)
        .with_resource_name("events".into())
        .with_configs(vec![whole::AlterableConfig::default().with_name(name.into()).with_value(Some(value.into()))]);
    kafka.call(&AlterConfigsRequest::default().with_resources(vec![resource]), 2).await.responses[0].error_code
}

#[tokio::test]
async fn a_side_effect_that_would_lose_records_is_refused() {
    let (cluster, mut kafka) = leader_of_events(1, &[("retention.ms", "-1")]).await;
    kafka.produce("events", batch("no key")).await.unwrap();
    let refused = ResponseError::PolicyViolation.code();

    assert_eq!(edit(&mut kafka, "cleanup.policy", Some("compact")).await, refused);
    assert_eq!(replace_all(&mut kafka, "max.message.bytes", "2000").await, refused);
    assert_eq!(edit(&mut kafka, "retention.ms", Some("6M")).await, ResponseError::InvalidConfig.code());
    cluster.cli("topic defaults --retention 1ms").run().await.success();
    assert_eq!(edit(&mut kafka, "retention.ms", None).await, refused);

    // The caller names the setting, and no record is old enough to go.
    cluster.cli("topic defaults --retention 30d").run().await.success();
    assert_eq!(edit(&mut kafka, "retention.ms", None).await, 0);
    assert_eq!(replace_all(&mut kafka, "retention.ms", "3600000").await, 0);
    assert_eq!(cluster.any().read_values("events").await, ["no key"]);
}
