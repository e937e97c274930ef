//! Managing topics, finding them among many, and their tenants' storage.

use std::fs;

use super::{
    assert_has,
    browser::{Browser, ENTER, TAB},
    console,
    http::get,
    run, start,
};
use crate::harness::eventually;

#[tokio::test]
async fn a_topic_is_created_edited_and_deleted() {
    let cluster = start(1).await;
    let browser = Browser::start().await;
    browser.open(&console(&cluster, 1).await).await;
    browser.follow("Topics").await;
    browser.sees("main", &["No topics yet"]).await;
    browser.follow("Create a topic").await;
    for (field, text) in
        [("name", "orders"), ("description", "<i>All</i> orders"), ("partitions", "3"), ("retention.bytes", "1234567")]
    {
        browser.fill(field, text).await;
    }
    browser.fill("retention.ms", "7").await;
    browser.go("#submit").await;
    browser.sees("form [role=alert]", &["\"7\" is not a duration"]).await;
    browser.fill("retention.ms", "3 days").await;
    browser.go("#submit").await;
    browser.sees("main", &["has been created", "<i>All</i> orders", "3d"]).await;
    run(&cluster, "produce orders --partition 2", "a\nb\n").await;
    eventually("the page shows the new end", async || browser.texts("#partition-2 .number").await == ["0", "2"]).await;
    browser.sees("#partition-2", &["Healthy", "of 1.23 MB"]).await;

    browser.follow("Edit").await;
    run(&cluster, "topic alter orders --config max.message.bytes=2000", "").await;
    browser.fill("partitions", "4").await;
    browser.fill("retention.ms", "1h").await;
    browser.go("#submit").await;
    browser.sees("form [role=alert]", &["retention falls from 3d to 1h"]).await;
    assert_eq!(cluster.any().topic("orders").await.unwrap().partitions.len(), 3);
    browser.click("[name=consent]").await;
    browser.go("#submit").await;
    browser.sees("main", &["have been saved", "in 4 partitions"]).await;
    // Neither the size that was shown rounded, nor what was changed meanwhile, is overwritten.
    assert_has(&run(&cluster, "topic describe orders --output json", "").await, &["3600000", "1234567", "\"2000\""]);

    browser.follow("Delete").await;
    browser.fill("confirmation", "order").await;
    browser.go("#submit").await;
    browser.sees("form [role=alert]", &["nothing was deleted"]).await;
    browser.fill("confirmation", "orders").await;
    browser.go("#submit").await;
    browser.sees("main", &["has been deleted", "No topics yet"]).await;
    assert!(cluster.any().topic("orders").await.is_err());
    browser.finish().await;
}

#[tokio::test]
async fn many_topics_are_found_by_tree_search_and_keyboard() {
    let cluster = start(1).await;
    run(&cluster, "tenant create acme --storage-quota 1GB", "").await;
    let topic = |number| {
        format!("[topics.\"acme/product-{}/service/topic-{number}\"]\nretention-bytes = \"2MB\"\n", number % 2)
    };
    let plan = cluster.folder().join("plan.toml");
    fs::write(&plan, "[environments.test]\n".to_owned() + &(0..120).map(topic).collect::<String>()).unwrap();
    cluster.cli("apply --environment test --yes").arg(&plan).run().await.success();
    run(&cluster, "produce acme/product-1/service/topic-7", "x".repeat(500_000)).await;
    let (url, browser) = (console(&cluster, 1).await, Browser::start().await);
    let map = get(&url).expect(200).await;
    assert_has(&map, &["100 other topics"]);

    browser.open(&format!("{url}/topics")).await;
    assert_eq!(browser.texts("tbody .name").await.len(), 100);
    browser.follow("Next").await;
    assert_eq!(browser.texts("tbody .name").await.len(), 20);
    browser.go(".tree [href$='product-1']").await;
    assert_eq!(browser.texts("tbody .name").await.len(), 60);

    browser.press(TAB).await;
    assert_eq!(browser.texts(":focus").await, ["Skip to the content"]);
    browser.press("/TOPIC-11").await;
    let odd = ["topic-11", "topic-111", "topic-113", "topic-115", "topic-117", "topic-119"];
    eventually("the list is narrowed", async || browser.texts("tbody .name").await == odd).await;
    eventually("Tab reaches the first topic", async || {
        browser.press(TAB).await;
        browser.texts(":focus").await == ["topic-11"]
    })
    .await;
    browser.press(ENTER).await;
    browser.sees("h1", &["topic-11"]).await;

    let background = async || browser.evaluate("getComputedStyle(document.body).backgroundColor").await;
    let light = background().await;
    browser.click("#theme").await;
    browser.follow("Storage").await;
    assert_ne!(background().await, light);
    // Each of the 120 topics reserves its 2 MB, and max.message.bytes for a last batch.
    assert_eq!(browser.texts("#tenant-acme dd").await, ["1 GB", "365.95 MB", "500.07 kB", "634.05 MB"]);
    assert_eq!(browser.evaluate("document.querySelector('#tenant-acme rect').getAttribute('width')").await, "36.6%");
    browser.fill("retention", "3 days").await;
    browser.go("#submit").await;
    assert_eq!(browser.texts("#capacity td strong").await[..3], ["1.5 GB", "1.5 GB", "4.5 GB"]);
    browser.fill("average-size", "big").await;
    browser.go("#submit").await;
    browser.sees("#capacity [role=alert]", &["Average size", "is not a size"]).await;
    browser.finish().await;
}
