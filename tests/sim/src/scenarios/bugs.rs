//! The bugs that seeds have found.

use std::time::Duration;

use flotilla_checker::{record::TOPIC, stage::FOR_EVER};
use flotilla_client::{Client, ClientOptions, GroupOptions};
use tokio::time::{sleep, timeout};

use crate::{
    cluster::{Shape, perform},
    node::CLIENT_PORT,
    world::{self, CLIENTS, Condition, Machine, impose},
};

/// A client of its own, which asks this node for as long as it answers.
async fn client_of(node: Machine) -> Client {
    let address = world::address(node, CLIENT_PORT).to_string().parse().unwrap();
    Client::connect_with(&[address], ClientOptions { timeout: FOR_EVER, ..Default::default() }).await.unwrap()
}

/// A node held a consumer's join while it was cut off, and passed it on after the consumer had subscribed elsewhere. The
/// group took it for a later consumer with the same id, and ended the true one for good.
pub async fn a_subscription_that_was_given_up_arrives_late() {
    perform(Shape::of(3), async |cluster| {
        let client = client_of(1).await;
        client.describe_topic(TOPIC).await.unwrap();
        let isolated = [2, 3].map(|peer| [Condition::Cut(1, peer), Condition::Cut(peer, 1)].map(impose));
        sleep(Duration::from_secs(2)).await;
        let (consumer, _unheard) = tokio::join!(client.subscribe(TOPIC, "late", GroupOptions::default()), async {
            sleep(Duration::from_millis(500)).await;
            [Condition::Cut(1, CLIENTS), Condition::Cut(CLIENTS, 1)].map(impose)
        });
        drop(isolated);
        let mut consumer = consumer.unwrap();
        let reading = async { while consumer.next().await.unwrap().is_some() {} };
        timeout(Duration::from_secs(8), reading).await.expect_err("the subscription has ended");
        cluster.stage.say("the consumer has kept its place");
    })
    .await;
}
