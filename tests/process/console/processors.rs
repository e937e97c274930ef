//! Data models and processors.

use std::fs;

use super::{browser::Browser, console, run, start};

const AVRO: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "total", "type": "long"}]}"#;

#[tokio::test]
async fn a_model_is_decoded_and_processors_are_drawn_with_their_lag_and_errors() {
    let cluster = start(1).await;
    for topic in ["orders", "large", "failed", "strict"] {
        cluster.create_topic(topic, 1).await;
    }
    let schema = cluster.folder().join("order.avsc");
    fs::write(&schema, AVRO).unwrap();
    cluster.cli("schema set orders --type avro --file").arg(schema).run().await.success();
    let (url, browser) = (console(&cluster, 1).await, Browser::start().await);

    browser.open(&format!("{url}/records/produce?topic=orders")).await;
    browser.fill("value", r#"{"total": "many"}"#).await;
    browser.go("#submit").await;
    browser.sees("form [role=alert]", &["does not fit the Avro model"]).await;
    browser.fill("value", r#"{"total": 21}"#).await;
    browser.go("#submit").await;
    assert_eq!(cluster.any().read_values("orders").await, ["*"]);
    browser.open(&format!("{url}/records?topic=orders&text=total")).await;
    assert_eq!(browser.texts(".record .value").await, [r#"{"total":21}"#]);
    browser.open(&format!("{url}/catalog?topic=default/default/default/orders")).await;
    browser.sees("#topics", &["Avro, version 1"]).await;
    browser.sees("#model", &[AVRO]).await;

    browser.follow("Processors").await;
    browser.sees("main", &["No processors yet"]).await;
    run(&cluster, "produce large", "{}\n{}\n").await;
    run(&cluster, "processor create lenient --from orders --to large --dead-letter failed --map value.absent", "")
        .await;
    run(&cluster, "processor create picky --from large --to strict --filter value.absent>1", "").await;
    browser.sees("[id$='/lenient']", &["Running", "Offset 0 of partition 0 failed", "absent"]).await;
    browser.sees("[id$='/picky']", &["Blocked", "value.absent>1"]).await;
    let left_to_right = "[...document.querySelectorAll('#flow a')].sort((a, b) => a.getCTM().e - b.getCTM().e || a.getCTM().f - b.getCTM().f)\
                         .map(it => [...it.querySelectorAll('text')].map(text => text.textContent).join())";
    let boxes = [
        "orders,topic",
        "lenient,lag 0 · 1 error,Running",
        "large,topic",
        "failed,topic",
        "picky,lag 2 · 1 error,Blocked",
        "strict,topic",
    ];
    assert_eq!(browser.evaluate(left_to_right).await, serde_json::json!(boxes));
    browser.go("#flow [href$='failed']").await;
    browser.sees("h1", &["failed"]).await;
    browser.finish().await;
}
