//! What keeps the transactions of two tenants apart.

use kafka_protocol::{
    ResponseError::{self, *},
    messages::ListTransactionsRequest,
};

use super::{Producer, assert_committed, listed, two_shops};
use crate::{
    access::secured::{ADMIN, Secured},
    console::{
        console,
        http::{get, submit},
        logins::log_in,
    },
    kafka::transactions::{
        producer::Outcome::{Abort, Commit},
        requests::Identity,
    },
};

const DENIED: ResponseError = TransactionalIdAuthorizationFailed;
const BLUE_ID: &str = "blue/shop/web/payroll";

/// Each tenant has an admin of its own name.
async fn with_admins() -> Secured {
    let secured = two_shops().await;
    for tenant in ["red", "blue"] {
        secured.add_user(tenant, &format!("{tenant}/shop/web"), &[&format!("admin --tenant {tenant}")]).await;
    }
    secured
}

#[tokio::test]
async fn two_tenants_use_the_same_bare_id_and_do_not_fence_each_other() {
    let secured = with_admins().await;
    let mut red = Producer::start(&secured, "red", "pay").await.unwrap();
    red.write("orders", "red 1").await.unwrap();
    let mut blue = Producer::start(&secured, "blue", "pay").await.unwrap();
    blue.write("orders", "blue 1").await.unwrap();
    red.end(Commit).await.unwrap();

    red.write("orders", "red 2").await.unwrap();
    Producer::start(&secured, "red", "pay").await.unwrap();
    assert_eq!(red.end(Commit).await, Err(ProducerFenced));
    blue.write("orders", "blue 2").await.unwrap();
    blue.end(Commit).await.unwrap();

    assert_committed(&secured, "red", "red 1\n").await;
    assert_committed(&secured, "blue", "blue 1\nblue 2\n").await;
    assert_eq!(listed(&secured, "red").await, ["pay"]);
    assert_eq!(listed(&secured, ADMIN).await, ["blue/shop/web/pay", "red/shop/web/pay"]);
}

#[tokio::test]
async fn a_tenant_can_neither_see_nor_end_nor_fence_the_transaction_of_another() {
    let secured = with_admins().await;
    let mut blue = Producer::start(&secured, "blue", BLUE_ID).await.unwrap();
    blue.write("orders", "wages").await.unwrap();

    assert_shut_out_of_kafka(&secured, &blue.identity).await;
    assert_shut_out_of_commands(&secured).await;
    assert_shut_out_of_the_console(&secured).await;

    blue.end(Commit).await.unwrap();
    assert_committed(&secured, "blue", "wages\n").await;
    secured.logs(1, &["audit", "user:red", "denied write on transactional id", BLUE_ID]).await;
}

/// It does not help `red` to know the producer's id and epoch.
async fn assert_shut_out_of_kafka(secured: &Secured, blue: &Identity) {
    assert_eq!(Producer::start(secured, "red", BLUE_ID).await.err(), Some(DENIED));
    let mut red = Producer::claiming(secured, "red", blue.clone()).await;
    assert_eq!(red.ask(&blue.describe(), 0).await.err(), Some(DENIED));
    assert_eq!(red.write("orders", "x").await, Err(DENIED));
    assert_eq!(red.stage("orders", 1).await, Err(DENIED));
    assert_eq!([red.end(Abort).await, red.end(Commit).await], [Err(DENIED); 2]);
    let marker = blue.write_marker(("blue/shop/web/orders", 0), Abort);
    assert_eq!(red.ask(&marker, 1).await.err(), Some(ClusterAuthorizationFailed));
    let by_producer = ListTransactionsRequest::default().with_producer_id_filters(vec![blue.id.into()]);
    assert_eq!(red.ask(&by_producer, 2).await.unwrap().transaction_states, []);

    Producer::start(secured, "red", "own").await.unwrap();
    red.identity.name = "own".into();
    assert_eq!(red.end(Abort).await, Err(InvalidProducerIdMapping));
}

async fn assert_shut_out_of_commands(secured: &Secured) {
    assert_eq!(listed(secured, "red").await, ["own"]);
    assert_eq!(secured.run("red", "transaction list").await, "");
    for command in ["transaction describe", "transaction abort --yes"] {
        let mut refusals = Vec::new();
        for id in [BLUE_ID, "blue/shop/web/unused"] {
            let output = secured.cli("red", &format!("{command} {id}")).run().await;
            output.failure(1, &["denied", "transactional id"]);
            refusals.push(output.stderr.replace(id, "?"));
        }
        assert_eq!(refusals[0], refusals[1]);
    }
}

async fn assert_shut_out_of_the_console(secured: &Secured) {
    let url = console(&secured.cluster, 1).await;
    let (red, blue) = (log_in(secured, "red").await, log_in(secured, "blue").await);
    for path in ["transactions", "transactions/ids"] {
        for (cookie, is_shown) in [(&red, false), (&blue, true)] {
            let page = get(&format!("{url}/{path}")).header("cookie", cookie).expect(200).await;
            assert_eq!(page.contains("payroll"), is_shown, "{page}");
        }
    }
    for path in ["show", "abort"] {
        let page = |id: &str| get(&format!("{url}/transactions/{path}?id={id}"));
        page(BLUE_ID).expect(401).await;
        page(BLUE_ID).header("cookie", &blue).expect(200).await;
        page(BLUE_ID).header("cookie", &red).expect(403).await;
        page("blue/shop/web/unused").header("cookie", &red).expect(403).await;
    }
    submit(&format!("{url}/transactions/abort?id={BLUE_ID}"), "").header("cookie", &red).expect(403).await;
}
