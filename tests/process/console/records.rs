//! Producing, finding and following records.

use std::fs;

use flotilla_proto::v1::{ProduceRequest, Record};

use super::{
    assert_has,
    browser::Browser,
    console,
    http::{get, submit},
    run, start,
};
use crate::{
    harness::{eventually, keyed},
    models::set_schema,
};

const MARKUP: &str = "<img src=x onerror=\"window.hasRun=1\"><script>window.hasRun=1</script></pre><b>bold</b>";

#[tokio::test]
async fn a_record_is_produced_found_and_followed_and_markup_stays_text() {
    let cluster = start(1).await;
    cluster.create_topic("orders", 3).await;
    let (url, browser) = (console(&cluster, 1).await, Browser::start().await);
    browser.open(&format!("{url}/records")).await;
    browser.follow("orders").await;
    browser.sees("main", &["No records here"]).await;
    let produce = async |key: &str, format: &str, value: &str| {
        browser.follow("Produce").await;
        browser.fill("key", key).await;
        browser.choose("format", format).await;
        browser.fill("value", value).await;
        browser.fill("headers", &format!("source={key}")).await;
        browser.go("#submit").await;
    };
    produce("ada", "text", r#"{"total":120,"items":["tea"]}"#).await;
    assert_eq!(browser.texts(".content").await, ["{\n  \"total\": 120,\n  \"items\": [\n    \"tea\"\n  ]\n}"]);
    produce("binary", "hex", "00 ff 41").await;
    browser.sees(".content", &["00 ff 41", "..A"]).await;
    browser.click("[href^='/records/download']").await;
    let partition = flotilla_record::partition_for_key(b"binary", 3);
    let offset = cluster.any().read("orders", partition).await.unwrap().len() - 1;
    assert_eq!(fs::read(browser.downloaded(&format!("orders-{partition}-{offset}.bin")).await).unwrap(), b"\0\xffA");
    produce("binary", "hex", "0").await;
    browser.sees("form [role=alert]", &["not hex"]).await;
    produce(MARKUP, "text", MARKUP).await;
    assert_eq!(browser.texts("#record pre, #record dd").await, [MARKUP; 3]);
    assert!(run(&cluster, "consume orders --until-end", "").await.contains(MARKUP));

    run(&cluster, "produce orders", "filler\n".repeat(300)).await;
    browser.go(".tabs [href^='/records?']").await;
    browser.fill("key", "ADA").await;
    browser.go("#submit").await;
    assert_eq!(browser.texts(".record .value").await, [r#"{"total":120,"items":["tea"]}"#]);
    browser.fill("key", "<b>").await;
    browser.fill("text", "\"window").await;
    browser.go("#submit").await;
    assert_eq!(browser.texts(".record .key, .record .value").await, [MARKUP; 2]);

    browser.go("#follow").await;
    let live = [keyed("other", "\"window"), keyed("<b>", format!("live {MARKUP}"))];
    for record in live {
        cluster.any().produce("orders", [record]).await.unwrap();
    }
    let expected = [format!("live {MARKUP}"), MARKUP.to_owned()];
    eventually("the new record appears", async || browser.texts(".record .value").await == expected).await;
    browser.click(".record summary").await;
    browser.sees(".record[open] .content", &[&expected[0]]).await;
    assert_eq!(
        browser.evaluate("[window.hasRun, document.querySelector('main :is(img, b, script)')]").await,
        serde_json::json!([null, null])
    );
    browser.finish().await;
}

#[tokio::test]
async fn a_value_keeps_its_bytes_through_the_form_the_search_and_its_page() {
    let cluster = start(1).await;
    cluster.create_topic("orders", 1).await;
    set_schema(&cluster, "orders --type json", "{}").await.success();
    let url = console(&cluster, 1).await;
    let (form, value) =
        (format!("{url}/records/produce?topic=orders"), r#"[31415926535897932384,9876.5432109876543211,"Zo\u00eb"]"#);
    submit(&form, &format!("format=text&value={value}")).expect(303).await;
    assert_has(&submit(&form, "format=text&value=1&key=caf%e9").expect(400).await, &["not UTF-8"]);
    assert_eq!(cluster.any().read_values("orders").await, [value]);

    for page in
        ["/show?topic=orders&offset=0", "?topic=orders&text=31415926535897932384", "?topic=orders&text=zo%C3%AB"]
    {
        let shown = get(&format!("{url}/records{page}")).expect(200).await;
        assert_has(&shown, &[">31415926535897932384<", ">9876.5432109876543211<"]);
    }
}

/// The values of each page in turn, for as long as there is a next one.
async fn page_through(url: &str, query: &str) -> Vec<u32> {
    let (mut values, mut next) = (Vec::new(), Some(format!("/records?{query}")));
    while let Some(path) = next {
        let page = get(&format!("{url}{path}")).expect(200).await;
        let numbers = page.split("class=\"value\"><bdi>v").skip(1).map(|rest| rest[..4].parse::<u32>().unwrap());
        values.extend(numbers);
        next = page
            .split_once("rel=\"next\" href=\"")
            .map(|(_, rest)| rest.split('"').next().unwrap().replace("&amp;", "&"));
    }
    values
}

#[tokio::test]
async fn paging_shows_every_record_once_in_order() {
    const START_MS: i64 = 1_700_000_000_000;
    let cluster = start(1).await;
    cluster.create_topic("numbers", 3).await;
    cluster.any().alter("numbers", &[("retention.ms", "-1")]).await;
    // The partitions are uneven, and some records are so large that a stretch takes several reads.
    let partition_of = |number: u32| [0, 0, 0, 1, 1, 2][number as usize % 6];
    for chunk in Vec::from_iter(0..600u32).chunks(30) {
        for partition in 0..3 {
            let record = |number: &u32| Record {
                timestamp_ms: Some(START_MS + 1000 * i64::from(*number)),
                ..keyed(
                    format!("k{}", number % 7),
                    format!("v{number:04}{}", " ".repeat(if (300..318).contains(number) { 300_000 } else { 0 })),
                )
            };
            let records = chunk.iter().filter(|number| partition_of(**number) == partition).map(record).collect();
            let request =
                ProduceRequest { topic: "numbers".into(), records, partition: Some(partition), ..Default::default() };
            cluster.any().records().produce(request).await.unwrap();
        }
    }
    let url = console(&cluster, 1).await;
    for (query, expected) in [
        ("", Vec::from_iter((0..600).rev())),
        ("from=oldest", Vec::from_iter(0..600)),
        ("key=k3", (0..600).rev().filter(|number| number % 7 == 3).collect()),
        ("from=oldest&text=V01", Vec::from_iter(100..200)),
        ("from=time&at=2023-11-14+22:21:40", Vec::from_iter(500..600)),
        ("from=offset&at=98&partition=2", vec![593, 599]),
        ("from=offset&at=5000", vec![]),
    ] {
        assert_eq!(page_through(&url, &format!("topic=numbers&{query}")).await, expected, "{query}");
    }
    for query in ["from=time&at=soon", "from=offset", "cursor=a.b", "partition=-1"] {
        get(&format!("{url}/records?topic=numbers&{query}")).expect(400).await;
    }
    for path in ["?topic=absent", "?topic=numbers&partition=3", "/show?topic=numbers&offset=300"] {
        get(&format!("{url}/records{path}")).expect(404).await;
    }
}
