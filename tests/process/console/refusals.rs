//! How the owner of a producer finds out why its records do not fit a topic's model.

use std::fs;

use super::{assert_has, console, http::get, http_flag, logins::log_in, start};
use crate::{
    access::secured::Secured,
    harness::{Cli, Cluster, Grpc},
    models::set_schema,
};

const SCHEMA: &str = r#"{"additionalProperties": {"properties": {"qty": {"type": "integer"}}}}"#;
const BAD: &str = r#"{"ada@example.com": {"qty": "<b>secret"}}"#;
const CARD: &str = "Refused by the data model";

#[tokio::test]
async fn a_refused_record_is_logged_without_its_value_and_shown_by_every_node() {
    let cluster = start(3).await;
    cluster.create_topic_on("orders", &[1], &[]).await;
    set_schema(&cluster, "orders --type json", SCHEMA).await.success();
    let page = format!("{}/topics/show?topic=orders", console(&cluster, 3).await);
    assert!(!get(&page).expect(200).await.contains(CARD));

    let kcat = Cli::new("kcat").words("-P -t orders -X client.id=till-7 -b").arg(cluster.bootstrap());
    kcat.stdin(format!("{BAD}\n")).run().await.failure(1, &["failed to validate record"]);
    for _ in 0..50 {
        cluster.grpc(2).append("orders", BAD).await.unwrap_err();
    }

    for (node, client) in [(1, "till-7"), (2, "gRPC client at 127.")] {
        let log = cluster.log(node);
        let lines = Vec::from_iter(log.lines().filter(|line| line.contains("does not fit the data model")));
        assert_eq!(lines.len(), 1, "{log}");
        assert_has(lines[0], &["orders", client, "*.qty"]);
        assert!(!log.contains("secret") && !log.contains("ada@"), "{log}");
    }
    assert_has(
        &get(&page).expect(200).await,
        &[CARD, "till-7", "gRPC", ">50<", "ada@example.com.qty", "&lt;b&gt;secret"],
    );
    let metrics = get(&format!("{}/metrics", console(&cluster, 2).await)).expect(200).await;
    let of_topic = r#"flotilla_topic_model_refusals_total{topic="default/default/default/orders"} 50"#;
    assert_has(&metrics, &["flotilla_model_refusals_total 50", of_topic]);
}

#[tokio::test]
async fn a_refusal_is_shown_only_to_readers_and_to_its_own_writer() {
    let secured = Secured::plan(Cluster::plan(1)).await;
    let flag = http_flag(&secured.cluster);
    let secured = secured.with_flags(&flag).launch().await;
    fs::write(secured.path("schema.json"), SCHEMA).unwrap();
    secured.admin("topic create orders").await;
    secured.admin("schema set orders --type json --file schema.json").await;
    let users = [("culprit", "write", true), ("reader", "read", true), ("writer", "write", false)];
    for (name, right, _) in users {
        secured
            .add_user(name, "default/default/default", &[&format!("{right} --topic default/default/default/orders")])
            .await;
    }
    // The command line would refuse the record by itself.
    Grpc(secured.channel("culprit", 1)).append("orders", BAD).await.unwrap_err();

    let page = format!("{}/topics/show?topic=orders", console(&secured.cluster, 1).await.replace("https:", "http:"));
    for (name, _, sees) in users {
        let body = get(&page).header("cookie", &log_in(&secured, name).await).expect(200).await;
        assert_eq!(
            [body.contains("user:culprit") && body.contains(CARD), body.contains("secret")],
            [sees; 2],
            "{name}"
        );
    }
}
