//! The bugs that seeds have found.

use std::time::Duration;

use flotilla_checker::record::TOPIC;
use flotilla_client::GroupOptions;
use tokio::time::{sleep, timeout};

use super::client_of;
use crate::{
    cluster::{Shape, perform},
    world::{CLIENTS, Condition, impose},
};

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
