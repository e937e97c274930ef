//! Transactions in the console, in the metrics and in the alerts.

use flotilla_proto::v1::Outcome;
use serde_json::json;

use super::{
    assert_has,
    browser::Browser,
    console,
    http::{get, submit},
    monitoring::{reaches, test_alerts, total},
    start,
};
use crate::harness::{Transactor, eventually};

const ID: &str = "<b>pay&ments?#</b>";

#[tokio::test]
async fn open_transactions_are_shown_oldest_first_and_one_is_aborted() {
    let cluster = start(1).await;
    cluster.create_topic("orders", 2).await;
    let (browser, url) = (Browser::start().await, console(&cluster, 1).await);
    browser.open(&url).await;
    browser.follow("Transactions").await;
    browser.sees("#transactions", &["No transaction is open"]).await;

    Transactor::start(cluster.any().channel(), "idle").await;
    let mut older = Transactor::start(cluster.any().channel(), ID).await;
    older.write("orders", 1, &["a", "b"]).await;
    older.move_group("billing", "orders", 0).await;
    browser.sees("#transactions", &[ID, "Open", "1h"]).await;
    // By name it would come first.
    let newer = Transactor::start(cluster.any().channel(), "1-newer").await;
    newer.write("orders", 0, &["c"]).await;
    eventually("both are listed", async || browser.texts("#transactions tbody th").await == [ID, "1-newer"]).await;
    browser.follow("All ids").await;
    assert_eq!(browser.texts("#transactions tbody th").await, ["1-newer", ID, "idle"]);

    browser.follow(ID).await;
    assert_eq!(browser.texts("#participants tbody th").await, ["orders", "billing"]);
    assert_eq!(browser.texts("#participants td").await, ["Partition 1", "0", "2", "Group"]);
    browser.go("#abort").await;
    browser.sees("form[method=post]", &[ID, "fences its producer"]).await;

    // The page that is shown asks about a transaction that then ends.
    older.end(Outcome::Commit).await.unwrap();
    older.write("orders", 1, &["d"]).await;
    browser.go("#submit").await;
    browser.sees("form [role=alert]", &["nothing was aborted"]).await;
    browser.go("#submit").await;
    browser.sees("main", &["has been aborted", "Aborted"]).await;
    assert!(browser.texts("#abort").await.is_empty());
    older.end(Outcome::Commit).await.unwrap_err();
    browser.finish().await;

    assert_has(&submit(&format!("{url}/transactions/abort?id=idle"), "").expect(400).await, &["no open transaction"]);
    assert_has(&get(&format!("{url}/transactions/show?id=missing")).expect(404).await, &["never used"]);
    assert_has(&get(&format!("{url}/transactions/show")).expect(400).await, &["Illegal transactional id"]);
    let found = get(&format!("{url}/transactions/ids?q=idl")).expect(200).await;
    assert!(found.contains("idle") && !found.contains("1-newer"), "{found}");
}

#[tokio::test]
async fn the_pages_of_records_stop_at_an_open_transaction_and_pass_over_aborted_ones() {
    let cluster = start(1).await;
    cluster.create_topic("orders", 1).await;
    let mut producer = Transactor::start(cluster.any().channel(), "p").await;
    producer.write("orders", 0, &["was-committed"]).await;
    producer.end(Outcome::Commit).await.unwrap();
    // These are more than a search looks ahead by.
    producer.write("orders", 0, &["was-aborted"; 300]).await;
    producer.end(Outcome::Abort).await.unwrap();
    producer.write("orders", 0, &["is-open"]).await;
    assert_eq!(cluster.any().append("orders", "is-behind").await.unwrap(), 304);

    let url = console(&cluster, 1).await;
    let page =
        async |path: &str, query: &str, status| get(&format!("{url}{path}?topic=orders&{query}")).expect(status).await;
    for (query, has_first) in [
        ("", true),
        ("from=oldest", true),
        ("text=was", true),
        ("from=time&at=1h", true),
        ("from=offset&at=1", false),
        ("from=offset&at=304", false),
    ] {
        let records = page("/records", query, 200).await;
        let shown =
            ["was-committed", "was-aborted", "is-open", "is-behind", "id=\"more\""].map(|it| records.contains(it));
        assert_eq!(shown, [has_first, false, false, false, false], "{query}: {records}");
        assert_has(&records, &["open transaction"]);
    }
    assert!(!page("/records/show", "offset=0", 200).await.contains("caveat"));
    assert_has(&page("/records/show", "offset=1", 404).await, &["marker"]);
    assert_has(&page("/records/show", "offset=2", 200).await, &["was-aborted", "transaction was aborted"]);
    assert_has(&page("/records/show", "offset=304", 200).await, &["is-behind", "behind an open transaction"]);
    assert_has(&page("/topics/show", "", 200).await, &["In 1 partition", "stable to 303"]);

    // Following goes on from the stable offset, and so misses nothing that was held back.
    assert_has(&page("/records", "follow=1", 200).await, &["/records/newer?cursor=303&"]);
    assert_has(&page("/records/newer", "cursor=303", 200).await, &["cursor=303&"]);
    producer.end(Outcome::Commit).await.unwrap();
    eventually("the commit is shown", async || page("/records/newer", "cursor=303", 200).await.contains("is-open"))
        .await;
    assert_has(&page("/records/newer", "cursor=303", 200).await, &["is-behind", "cursor=306&"]);
    assert!(!page("/topics/show", "", 200).await.contains("stable to"));
}

#[tokio::test]
async fn metrics_count_transactions_and_give_the_age_of_the_oldest() {
    let cluster = start(1).await;
    cluster.create_topic("orders", 1).await;
    let mut producer = Transactor::start(cluster.any().channel(), "p").await;
    producer.write("orders", 0, &["a"]).await;
    reaches(&cluster, 1, "open_transactions", 1.0).await;
    let age = async || total(&cluster, "oldest_transaction_age_seconds").await;
    eventually("the transaction is a second old", async || age().await >= 1.0).await;
    assert!(age().await < 3600.0);
    producer.end(Outcome::Commit).await.unwrap();

    let hasty = Transactor::with_timeout(cluster.any().channel(), "hasty", 100).await;
    // This opens a transaction, whose time-out may overtake the record on a slow machine.
    let _ = hasty.try_write("orders", 0, &["b"]).await;
    for (series, value) in [
        ("transaction_timeouts_total", 1.0),
        (r#"transactions_total{outcome="aborted"}"#, 1.0),
        (r#"transactions_total{outcome="committed"}"#, 1.0),
        ("transactional_ids", 2.0),
        ("open_transactions", 0.0),
        ("oldest_transaction_age_seconds", 0.0),
    ] {
        reaches(&cluster, 1, series, value).await;
    }

    // A share of 1% is 20 open transactions in each coordinator.
    cluster.cli("tenant create acme --share 1%").run().await.success();
    cluster.create_topic("acme/a/b/orders", 1).await;
    Transactor::start(cluster.any().channel(), "acme/a/b/p").await.write("acme/a/b/orders", 0, &["c"]).await;
    reaches(&cluster, 1, r#"transaction_coordinator_used_percent{limit="open_transactions"}"#, 5.0).await;
}

#[tokio::test]
async fn the_alerts_fire_for_an_old_transaction_and_a_crowded_coordinator() {
    for (series, values, alert) in [
        ("oldest_transaction_age_seconds", "290x20 301+60x20", "LeftOpen"),
        (r#"transaction_coordinator_used_percent{limit="transactional_ids"}"#, "85x20 90x20", "CoordinatorFilling"),
    ] {
        let firing = format!("count(ALERTS{{alertname=\"FlotillaTransaction{alert}\", alertstate=\"firing\"}})");
        test_alerts(json!({
            "interval": "1m",
            "input_series": [{"series": format!("flotilla_{series}"), "values": values}],
            "promql_expr_test": [
                {"expr": firing, "eval_time": "20m", "exp_samples": []},
                {"expr": firing, "eval_time": "30m", "exp_samples": [{"labels": "{}", "value": 1}]},
            ],
        }))
        .await;
    }
}
