//! A topic loses partitions while it is written to. Each record must be in it or in a retired topic, and only once.

use std::time::Duration;

use flotilla_checker::stage::Stage;
use flotilla_client::Message;
use flotilla_proto::v1::ShrinkTopicRequest;
use tokio::time::sleep;

use super::{create, number_in, read_all};
use crate::world::roll_ms;

const TOPIC: &str = "waning";
const PARTITIONS: u32 = 3;
const INTERVAL: Duration = Duration::from_millis(50);

pub async fn run(stage: &Stage) {
    let pulse = stage.pulse("the shrinking topic");
    let producer = create(stage, TOPIC, PARTITIONS, &[]).await;
    let writing = async {
        let mut written = 0_u64;
        while !stage.is_ending() {
            let began = flotilla_host::now();
            producer.send(Message::new(written.to_string()).key(written.to_string())).await.unwrap().await.unwrap();
            written += 1;
            pulse.beat(began);
            sleep(stage.rest(INTERVAL)).await;
        }
        written
    };
    let shrinking = async {
        let mut topics = vec![TOPIC.to_owned()];
        for partitions in (1..PARTITIONS).rev() {
            sleep(roll_ms(5000..30_000)).await;
            let request = ShrinkTopicRequest { name: TOPIC.into(), partitions, force: true, ..Default::default() };
            let retired = stage.client.shrink_topic(request).await.unwrap().retired_topic;
            topics.push(retired.expect("a forced shrink retires its partitions"));
        }
        topics
    };
    let ((written, topics), mut found) = (tokio::join!(writing, shrinking), Vec::new());
    for topic in topics {
        found.extend(read_all(stage, &topic).await.iter().filter_map(number_in));
    }
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(0..written), "violation Lost or Doubled: the records of a shrunk topic");
}
