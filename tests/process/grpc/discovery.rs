//! Clients that know nothing of Flotilla but `proto/`, or not even that.

use std::{fs, path::Path};

use tempfile::TempDir;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use super::follower_of_events;
use crate::harness::{Cluster, python, repository};

pub async fn generate_stubs(into: &Path) {
    let sources = fs::read_dir(repository().join("proto/flotilla/v1")).unwrap().map(|file| file.unwrap().path());
    let outputs = ["python_out", "grpc_python_out"].map(|flag| format!("--{flag}={}", into.display()));
    let protoc = python().args(["-m", "grpc_tools.protoc", "-I"]).arg(repository().join("proto"));
    protoc.args(outputs).args(sources).run().await.success();
}

#[tokio::test]
async fn the_python_example_writes_orders_and_reads_them_back() {
    let stubs = TempDir::new().unwrap();
    generate_stubs(stubs.path()).await;
    let cluster = Cluster::start(3).await;

    let address = cluster.address(2).to_string();
    let example = || python().env("PYTHONPATH", stubs.path()).args(["examples/python/orders.py", &address]);
    let printed = example().run().await.success();

    let by = |customer| printed.lines().filter_map(|line| Some(line.split_once(customer)?.1)).collect::<Vec<_>>();
    assert!(printed.starts_with("stored 3 orders\n"), "{printed}");
    assert_eq!(by("ada ordered "), ["2 teas", "1 scone"]);
    assert_eq!(by("grace ordered "), ["1 coffee"]);
    assert_eq!(by("billed ada for "), ["2 teas", "1 scone"]);

    let again = example().run().await.success();
    let count = |deed| again.lines().filter(|line| line.contains(deed)).count();
    assert_eq!((count(" ordered "), count("billed ")), (6, 3), "the group carries on where it stopped:\n{again}");
}

#[tokio::test]
async fn reflection_alone_is_enough_to_make_a_call() {
    let (cluster, grpc) = follower_of_events().await;
    let record = r#"{"topic": "events", "records": [{"value": "aGVsbG8="}]}"#;

    let call = python().arg("tests/python/reflect.py").arg(cluster.address(3).to_string());
    let services = call.args(["flotilla.v1.Records.Produce", record]).run().await.success();

    for service in ["flotilla.v1.Admin", "flotilla.v1.Records", "grpc.health.v1.Health"] {
        assert!(services.lines().any(|line| line == service), "{service} is missing from:\n{services}");
    }
    assert!(!services.contains("peer"), "the protocol between nodes is on offer to clients:\n{services}");
    assert_eq!(grpc.read_values("events").await, ["hello"]);
}

#[tokio::test]
async fn health_is_reported_for_the_node_and_for_each_service() {
    let cluster = Cluster::start(1).await;
    let mut health = HealthClient::new(cluster.any().channel());
    let mut check = async |service: &str| {
        let answer = health.check(HealthCheckRequest { service: service.into() }).await;
        answer.map(|answer| answer.get_ref().status()).map_err(|status| status.code())
    };

    for service in ["", "flotilla.v1.Admin", "flotilla.v1.Records", "flotilla.v1.Transactions"] {
        assert_eq!(check(service).await, Ok(ServingStatus::Serving), "{service:?}");
    }
    assert_eq!(check("flotilla.v1.Missing").await, Err(Code::NotFound));
}
