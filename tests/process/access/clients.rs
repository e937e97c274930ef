//! Stock clients, with a folder as it was issued.

use super::secured::{ADMIN, Secured};
use crate::harness::python;

const TENANTS: [&str; 2] = ["acme", "globex"];

#[tokio::test]
async fn two_tenants_each_use_orders_and_app_with_stock_clients_and_never_meet() {
    let secured = Secured::start(2).await;
    for tenant in TENANTS {
        let home = format!("{tenant}/shop/checkout");
        secured.admin(&format!("tenant create {tenant}")).await;
        secured.admin(&format!("topic create {home}/orders")).await;
        secured.add_user(tenant, &home, &[&format!("read,write --topic {home}/* --group {home}/*")]).await;
    }
    let bootstrap = secured.cluster.bootstrap();
    let kcat =
        |tenant, flags| secured.tool("kcat", &format!("-b {bootstrap} -F {tenant}/librdkafka.properties {flags}"));

    // Each client writes a record and then reads in the group, which has read all the earlier ones.
    let use_orders = async |tenant: &'static str| {
        let own = python().args(["tests/python/tls_clients.py", &bootstrap, tenant]).arg(secured.path(tenant));
        let expected =
            ["confluent-kafka", "kafka-python", "aiokafka", "grpc"].map(|client| format!("{tenant} {client}\n"));
        assert_eq!(own.run().await.success(), expected.concat());
        let line = format!("{tenant} kcat\n");
        kcat(tenant, "-P -t orders -X enable.idempotence=true").stdin(line.clone()).run().await.success();
        assert_eq!(kcat(tenant, "-c 1 -q -G app orders").run().await.success(), line);
    };
    tokio::join!(use_orders(TENANTS[0]), use_orders(TENANTS[1]));

    let names =
        |listing: String| Vec::from_iter(listing.lines().skip(1).map(|it| it.split(' ').next().unwrap().to_owned()));
    assert_eq!(names(secured.run("acme", "topic list").await), ["orders"]);
    assert_eq!(names(secured.run("globex", "group list").await), ["app"]);
    assert_eq!(names(secured.admin("group list").await), TENANTS.map(|it| format!("{it}/shop/checkout/app")));
    kcat("acme", "-C -e -t globex/shop/checkout/orders").run().await.failure(1, &["Topic authorization failed"]);
    secured.admin("user revoke acme").await;
    kcat("acme", "-L -m 3").run().await.failure(1, &["alert certificate unknown"]);
}

#[tokio::test]
async fn a_stock_admin_client_manages_grants_as_acls() {
    let secured = Secured::start(1).await;
    secured.admin("tenant create acme").await;
    secured.add_user("boss", "acme/a/b", &["admin --tenant acme"]).await;
    secured.add_user("ann", "acme/a/b", &[]).await;

    let script = python().args(["tests/python/kafka_acls.py", &secured.cluster.bootstrap()]);
    script.arg(secured.path("boss")).run().await.success();

    let listing = secured.run(ADMIN, "acl list --user ann").await;
    let grants = listing.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    let expected = [
        "ann read topic acme/a/b/orders",
        "ann admin group acme/a/b/app-*",
        "ann write transactional-id acme/a/b/jobs/1",
        "ann read transactional-id acme/a/b/pay-*",
    ];
    assert_eq!(Vec::from_iter(grants), expected);
}
