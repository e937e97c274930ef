//! What keeps other sites out of a console, and what it does with bad requests.

use super::{
    assert_has, console,
    http::{get, post, submit},
    http_flag, run,
};
use crate::harness::{Cluster, flotilla};

#[tokio::test]
async fn only_its_own_names_and_its_own_pages_are_served() {
    let cluster = Cluster::plan(1);
    let flags = format!("{} --http-advertise {},Console.Example", http_flag(&cluster), cluster.address(1).ip());
    let cluster = cluster.with_flags(&flags).launch().await;
    let url = console(&cluster, 1).await;
    assert_eq!(run(&cluster, "console", "").await.trim(), url);

    for host in ["localhost:1", "console.example", "CONSOLE.example:443", "[::1]:8080"] {
        get(&url).header("host", host).expect(200).await;
    }
    for path in ["/", "/metrics", "/assets/console.js", "/absent"] {
        for host in ["other.example", "localhost.other.example", "console.example@other.example", ""] {
            assert_has(&get(&format!("{url}{path}")).header("host", host).expect(403).await, &["--http-advertise"]);
        }
    }
    get(&format!("{url}/readyz")).header("host", "balancer.example").expect(200).await;

    let new = format!("{url}/topics/new");
    post(&new, "name=forged").expect(403).await;
    for origin in ["http://other.example", "null", &format!("{url}0"), url.rsplit_once(':').unwrap().0] {
        post(&new, "name=forged").header("origin", origin).expect(403).await;
    }
    for site in ["cross-site", "same-site"] {
        submit(&new, "name=forged").header("sec-fetch-site", site).expect(403).await;
    }
    get(&format!("{new}?name=forged")).expect(200).await;
    submit(&new, "name=genuine").expect(303).await;
    let topics = run(&cluster, "topic list", "").await;
    assert!(topics.contains("genuine") && !topics.contains("forged"), "{topics}");

    let page = get(&url).send().await;
    assert_has(
        page.header("content-security-policy"),
        &["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"],
    );
    assert_has(&get(&format!("{url}/absent")).expect(404).await, &["no such page"]);
    for (path, form, status) in [
        ("/topics/new", "name=%ff%00&partitions=99999999999", 400),
        ("/topics/new", "name=genuine", 400),
        ("/topics/delete?topic=genuine", "id=AAAAAAAAAAAAAAAAAAAAAA&confirmation=genuine", 404),
        ("/records/produce?topic=genuine", "partition=1", 404),
        ("/records/produce?topic=genuine", &format!("value={}", "x".repeat(1_100_000)), 400),
        ("/groups/reset?group=g", "topic=genuine&to=offset&at=-1", 400),
    ] {
        assert_has(&submit(&format!("{url}{path}"), form).expect(status).await, &["<main"]);
    }
}

#[tokio::test]
async fn a_mistake_in_the_flags_or_a_missing_console_is_explained() {
    for (flags, phrase) in [
        ("--http-advertise a", "add --http-listen"),
        ("--http-listen 127.0.0.1:9092", "would share a port"),
        ("--http-listen 127.0.0.1:0 --http-advertise 0.0.0.0", "wildcard"),
        ("--http-listen 127.0.0.1:0 --http-advertise http://a/console", "with no path"),
        ("--log-format xml", "text or json"),
    ] {
        flotilla(&format!("serve {flags}")).run().await.failure(2, &[phrase]);
    }
    Cluster::start(1).await.cli("console").run().await.failure(1, &["--http-listen"]);
}
