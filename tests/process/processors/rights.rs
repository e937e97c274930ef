//! Whose rights a processor has.

use std::time::Duration;

use crate::{
    access::secured::{ADMIN, Secured},
    harness::{eventually, throughout},
};

#[tokio::test]
async fn a_processor_runs_with_the_rights_of_its_creator() {
    let secured = Secured::start(1).await;
    let grant = |right, topic| format!("{right} --topic default/default/default/{topic}");
    let (read, write) = (grant("read", "in"), grant("write", "out"));
    for command in ["topic create in", "topic create out", "topic create secret"] {
        secured.admin(command).await;
    }
    secured.add_user("ann", "default/default/default", &[&read, &write]).await;
    secured.add_user("bob", "default/default/default", &[&grant("admin", "out")]).await;
    let denied = async |who, arguments| secured.cli(who, arguments).run().await.failure(1, &["denied"]);
    denied("ann", "processor create p --from secret --to out").await;
    denied("ann", "processor create p --from in --to out --dead-letter secret").await;
    secured.run("ann", "processor create p --from in --to out --map value.n").await;
    denied("bob", "processor update p --map value").await;

    let produce = async |line: &str| secured.cli(ADMIN, "produce in").stdin(line).run().await.success();
    let shows = async |who, text: &str| {
        eventually(text, async || secured.run(who, "processor describe p").await.contains(text)).await;
    };
    produce(r#"{"n": 1}"#).await;
    shows("ann", "1 written").await;
    secured.admin(&format!("acl revoke ann {read}")).await;
    produce(r#"{"n": 2}"#).await;
    shows("ann", "stopped: user:ann lacks read on topic").await;
    let only = async |values: &str| assert_eq!(secured.admin("consume out --until-end").await, values);
    throughout(Duration::from_millis(500), async || only("1\n").await).await;
    secured.admin(&format!("acl grant ann {read}")).await;
    shows("ann", "2 written").await;

    secured.admin("user revoke ann").await;
    produce("{\"n\": 3}\nplain").await;
    shows(ADMIN, "stopped").await;
    secured.admin("processor update p").await;
    shows(ADMIN, "not JSON").await;
    only("1\n2\n3\n").await;
    let shown_to_bob = async |text| secured.run("bob", "processor describe p").await.contains(text);
    assert!(!shown_to_bob("3 written").await, "bob has no right on the source");
    secured.admin(&format!("acl grant bob {}", grant("write", "in"))).await;
    shows("bob", "3 written").await;
    assert!(!shown_to_bob("not JSON").await, "bob may not read the source");
}
