//! The grants that a transaction needs, and what happens when one is taken back.

use kafka_protocol::ResponseError::{self, *};

use super::{Producer, assert_committed, listed, two_shops};
use crate::{
    access::secured::ADMIN,
    console::{
        console,
        http::{get, submit},
        logins::log_in,
    },
    kafka::transactions::producer::Outcome::{Abort, Commit},
    tenants::plans::on_file,
};

const DENIED: ResponseError = TransactionalIdAuthorizationFailed;
const HOME: &str = "red/shop/web";
const ON_TOPIC: &str = "--topic red/shop/web/orders";
const ON_GROUP: &str = "--group red/shop/web/app";
const ON_IDS: &str = "--transactional-id red/shop/web/pay-*";

#[tokio::test]
async fn a_stock_producer_is_told_which_grant_it_lacks() {
    let secured = two_shops().await;
    secured.add_user("till", HOME, &[&format!("admin {ON_TOPIC} {ON_GROUP}")]).await;
    let flags = format!("-b {} -F till/librdkafka.properties -P -t orders", secured.cluster.bootstrap());
    let produce = |id: &str| secured.tool("kcat", &format!("{flags} -X transactional.id={id}")).stdin("tea\n").run();

    let advice = "flotilla acl grant USER write --transactional-id NAME";
    produce("pay-1").await.failure(1, &["transactional id \"red/shop/web/pay-1\"", advice]);
    secured.cli(ADMIN, "acl grant till write --transactional-id pay-1").run().await.failure(2, &["full names"]);
    secured.admin(&format!("acl grant till write {ON_IDS}")).await;
    produce("pay-1").await.success();
    produce("refund-1").await.failure(1, &[advice]);

    assert_committed(&secured, "red", "tea\n").await;
}

#[tokio::test]
async fn a_broad_write_uses_only_the_ids_at_home_and_a_read_only_describes() {
    let secured = two_shops().await;
    secured.add_user("till", HOME, &["read,write --tenant red"]).await;
    secured.add_user("importer", "red/stock/daily", &["write --tenant red"]).await;
    secured.add_user("mirror", "blue/shop/web", &["write --cluster"]).await;
    secured.add_user("tracker", HOME, &[&format!("read {ON_IDS}")]).await;
    let mut till = Producer::start(&secured, "till", "pay-1").await.unwrap();
    till.write("orders", "tea").await.unwrap();
    till.stage("orders", 1).await.unwrap();

    let id = format!("{HOME}/pay-1");
    for (who, sees_participants) in [("importer", true), ("mirror", true), ("tracker", false)] {
        assert_eq!(Producer::start(&secured, who, &id).await.err(), Some(DENIED), "{who}");
        let abort = secured.cli(who, &format!("transaction abort {id} --yes")).run().await;
        abort.failure(1, &["denied write", "--transactional-id NAME", "only the ids in the user's home"]);
        let shown = secured.run(who, &format!("transaction describe {id} --output json")).await;
        assert_eq!([shown.contains("orders"), shown.contains("app")], [sees_participants; 2], "{who}: {shown}");
    }
    till.end(Commit).await.unwrap();

    Producer::start(&secured, "importer", "pay-1").await.unwrap();
    assert_eq!(listed(&secured, "tracker").await, ["pay-1"]);
}

#[tokio::test]
async fn a_right_that_is_taken_back_stops_a_transaction() {
    let secured = two_shops().await;
    secured.add_user("till", HOME, &[&format!("read,write {ON_TOPIC}"), &format!("write {ON_GROUP} {ON_IDS}")]).await;
    let change =
        async |verb: &str, right: &str, on: &str| secured.admin(&format!("acl {verb} till {right} {on}")).await;
    let mut till = Producer::start(&secured, "till", "pay-1").await.unwrap();
    till.write("orders", "before").await.unwrap();
    till.stage("orders", 1).await.unwrap();

    // Each of these is in the transaction already.
    change("revoke", "read", ON_TOPIC).await;
    assert_eq!(till.stage("orders", 2).await, Err(TopicAuthorizationFailed));
    change("revoke", "write", ON_GROUP).await;
    assert_eq!(till.stage("orders", 2).await, Err(GroupAuthorizationFailed));
    assert_eq!(till.ask(&till.identity.add_offsets(), 4).await.err(), Some(GroupAuthorizationFailed));
    change("revoke", "write", ON_TOPIC).await;
    assert_eq!(till.write("orders", "after").await, Err(TopicAuthorizationFailed));
    change("grant", "read", ON_TOPIC).await;
    let adding = till.identity.add_partitions(&[("orders", 0)]);
    assert_eq!(till.ask(&adding, 3).await.err(), Some(TopicAuthorizationFailed));
    till.end(Commit).await.unwrap();
    assert_committed(&secured, "red", "before\n").await;

    change("grant", "write", ON_TOPIC).await;
    till.write("orders", "stranded").await.unwrap();
    change("revoke", "write", ON_IDS).await;
    assert_eq!(till.write("orders", "after").await, Err(DENIED));
    assert_eq!([till.end(Commit).await, till.end(Abort).await], [Err(DENIED); 2]);

    secured.cli("till", "produce orders").stdin("behind\n").run().await.success();
    assert_committed(&secured, "red", "before\n").await;
    secured.admin(&format!("transaction abort {HOME}/pay-1 --yes")).await;
    assert_committed(&secured, "red", "before\nbehind\n").await;
    secured.logs(1, &["audit", "root:admin", "abort the transaction of", "red/shop/web/pay-1"]).await;
}

#[tokio::test]
async fn a_tenants_admin_grants_on_its_own_ids_in_a_plan_and_in_the_console() {
    let secured = two_shops().await;
    secured.add_user("boss", HOME, &["admin --tenant red"]).await;
    secured.add_user("till", HOME, &[]).await;
    let may_use = async |id: &str| Producer::start(&secured, "till", id).await.is_ok();

    let apply = |ids: &str| {
        let file =
            format!("[environments.test]\n[[grants]]\nuser = 'till'\nright = 'write'\ntransactional-id = '{ids}'");
        on_file(secured.cli("boss", "apply -e test").env("FLOTILLA_CREDENTIALS", secured.path("boss")), file)
    };
    apply("blue/*").await.failure(1, &["denied admin on tenant \"blue\""]);
    assert!(apply("red/shop/web/pay-*").await.success().contains("write on transactional id \"red/shop/web/pay-*\""));
    assert!(apply("red/shop/web/pay-*").await.success().contains("no changes"));
    assert_eq!([may_use("pay-1").await, may_use("refund").await], [true, false]);

    let (url, cookie) =
        (format!("{}/catalog/users", console(&secured.cluster, 1).await), log_in(&secured, "boss").await);
    for (action, ids, status) in
        [("grant", "*", 403), ("grant", "red/shop/web/refund", 303), ("withdraw", "red/shop/web/pay-*", 303)]
    {
        let form = format!("action={action}&user=till&right=write&on=transactional-id&name={ids}");
        submit(&url, &form).header("cookie", &cookie).expect(status).await;
    }
    assert_eq!([may_use("pay-1").await, may_use("refund").await], [false, true]);
    let page = get(&url).header("cookie", &cookie).expect(200).await;
    assert!(page.contains("write on transactional id &quot;red/shop/web/refund&quot;"), "{page}");
}
