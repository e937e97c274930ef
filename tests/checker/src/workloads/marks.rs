//! Keeps asking every node for end offsets and committed offsets, so also one that has just been cut off or frozen.

use std::time::Duration;

use flotilla_host::Instant;
use flotilla_proto::v1::{
    DescribeGroupRequest, ListOffsetsRequest, groups_client::GroupsClient, records_client::RecordsClient,
};
use futures::future::join_all;
use rand::prelude::*;
use tokio::time::{sleep, timeout};
use tonic::{Code, transport::Channel};

use super::groups::GROUPS;
use crate::{
    history::{Event, Mark},
    record::{PARTITIONS, TOPIC},
    stage::Stage,
};

const INTERVAL: Duration = Duration::from_millis(50);
/// The fresher the question that a frozen node wakes up to, the more its answer shows.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(700);
/// Describing a group is much more work for a node.
const SHARE_OF_COMMITS: f64 = 0.25;

pub async fn run(stage: &Stage) {
    join_all((1..=stage.setup.addresses.len() as u32).map(|node| watch(stage, node, stage.channel(node)))).await;
}

async fn watch(stage: &Stage, node: u32, channel: Channel) {
    let (pulse, mut dice) = (stage.pulse(format!("answers of node {node}")), StdRng::seed_from_u64(node.into()));
    loop {
        let (partition, group) = (dice.random_range(0..PARTITIONS), *GROUPS.choose(&mut dice).unwrap());
        let mark = if dice.random_bool(SHARE_OF_COMMITS) {
            Mark::Commit { group, partition }
        } else {
            Mark::End { partition }
        };
        let began = Instant::now();
        if !stage.members.borrow().contains(&node) {
            pulse.beat(began);
            sleep(stage.rest(INTERVAL)).await;
            continue;
        }
        stage.note(Event::Asked { node, mark });
        if let Ok(Some(offset)) = timeout(ANSWER_TIMEOUT, ask(channel.clone(), mark)).await {
            stage.note(Event::Answered { node, offset });
            pulse.beat(began);
        }
        sleep(stage.rest(INTERVAL)).await;
    }
}

/// To say that the topic, the group or its position does not exist is to answer 0.
async fn ask(channel: Channel, mark: Mark) -> Option<u64> {
    let answer = match mark {
        Mark::End { partition } => {
            let request = ListOffsetsRequest { topic: TOPIC.into(), partitions: vec![partition], ..Default::default() };
            RecordsClient::new(channel).list_offsets(request).await.map(|answer| answer.get_ref().offsets[0].end_offset)
        }
        Mark::Commit { group, partition } => {
            let answer = GroupsClient::new(channel).describe_group(DescribeGroupRequest { name: group.into() }).await;
            answer.map(|answer| {
                let position = answer.get_ref().partitions.iter().find(|position| position.partition == partition);
                position.and_then(|position| position.committed).unwrap_or(0)
            })
        }
    };
    answer.map_or_else(|status| (status.code() == Code::NotFound).then_some(0), Some)
}
