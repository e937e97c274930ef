//! The cluster's page, as nodes fail.

use super::{assert_has, browser::Browser, console, http::get, run, start};
use crate::harness::eventually;

#[tokio::test]
async fn an_open_page_shows_nodes_dying_and_the_quorum_going() {
    let mut cluster = start(3).await;
    cluster.create_topic("orders", 3).await;
    let (url, browser) = (console(&cluster, 1).await, Browser::start().await);
    browser.open(&url).await;
    browser.sees("#verdict .badge", &["Healthy"]).await;
    assert_eq!(browser.texts("#spare-writes, #spare-data").await, ["1", "2"]);
    browser.sees("#node-3", &["Up", "free of"]).await;
    assert_eq!(browser.texts(".map tbody tr:first-child .leader").await.len(), 3);

    // None of these records passes through the node that serves the page.
    cluster.create_topic_on("elsewhere", &[2], &[]).await;
    eventually("the chart shows another node's traffic", async || {
        cluster.grpc(2).append("elsewhere", "x").await.unwrap();
        browser
            .texts("#throughput .key.first strong")
            .await
            .iter()
            .all(|rate| !rate.starts_with("0 ") && !["0/s", "–"].contains(&&**rate))
    })
    .await;
    browser.sees("#verdict", &["The weakest is elsewhere"]).await;
    assert_eq!(browser.texts("#spare-writes, #spare-data").await, ["0", "0"]);
    run(&cluster, "topic delete elsewhere --yes", "").await;

    cluster.kill(3);
    browser.sees("#node-3", &["Down"]).await;
    browser.sees("#verdict .badge", &["Degraded"]).await;
    browser.sees(".map", &["Under-replicated"]).await;
    assert_eq!(browser.texts("#spare-writes").await, ["0"]);
    assert_eq!(browser.texts(".map tbody tr:first-child .down").await.len(), 3);

    cluster.kill(2);
    browser.sees("#quorum", &["no quorum", "nodes 2, 3"]).await;
    browser.sees(".map", &["No leader"]).await;
    for (path, status, phrase) in [
        ("/", 200, "Node 3"),
        ("/topics", 200, "orders"),
        ("/topics/show?topic=orders", 200, "No leader"),
        ("/records?topic=orders", 200, "for want of a leader"),
        ("/groups", 503, "no coordinator"),
        ("/storage", 200, "default"),
        ("/processors", 200, "No processors yet"),
        ("/catalog", 200, "orders"),
    ] {
        assert_has(&get(&format!("{url}{path}")).expect(status).await, &["no quorum", phrase]);
    }

    browser.follow("Groups").await;
    cluster.restart(2).await;
    browser.sees("main", &["No groups yet"]).await;
    cluster.kill(1);
    browser.sees("#offline:not([hidden])", &["does not answer"]).await;
    browser.finish().await;
}
