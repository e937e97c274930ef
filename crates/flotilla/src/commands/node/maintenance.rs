//! `flotilla node maintenance`.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use flotilla_base::NodeId;
use flotilla_client::Client;
use flotilla_proto::v1::DescribeClusterResponse;
use tokio::time::{Instant, sleep};

use crate::ui::{
    output::{self, count},
    progress::Progress,
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long to watch a node that gives nothing away. A leader waits two seconds before it does.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Maintenance {
    #[arg(value_name = "ID")]
    node: NodeId,

    #[arg(value_enum, ignore_case = true)]
    state: State,

    /// Do not wait until the node leads nothing
    #[arg(long)]
    no_wait: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum State {
    /// The node keeps its replicas in sync, and leads only where no other node can
    On,
    /// Leadership returns to it
    Off,
}

impl Maintenance {
    pub async fn run(self, client: &Client) -> Result<()> {
        let node = self.node.0;
        client.set_maintenance(node, self.state == State::On).await?;
        if self.state == State::Off {
            return output::print(format_args!("Node {node} is out of maintenance, and leadership returns to it"));
        }
        if self.no_wait {
            return output::print(format_args!(
                "Node {node} is in maintenance; `flotilla node list` shows what it leads"
            ));
        }
        Progress::during(&format!("Moving leadership off node {node}"), until_it_leads_nothing(client, node)).await?;
        output::print(format_args!("Node {node} is in maintenance, and leads nothing"))
    }
}

async fn until_it_leads_nothing(client: &Client, node: u32) -> Result<()> {
    let (mut last, mut last_change) = (None, Instant::now());
    loop {
        let cluster = client.describe_cluster().await?;
        let state = Some((led_by(node, &cluster), cluster.leaderless_partitions));
        match &state {
            _ if state != last => (last, last_change) = (state, Instant::now()),
            // A partition that is being handed over has no leader for a moment, so one look is not enough.
            Some((led, _)) if led.is_empty() => return Ok(()),
            Some((led, _)) if last_change.elapsed() > PATIENCE => bail!(
                "node {node} is in maintenance, but still leads {led}, for want of another replica that is in sync and may \
                 lead: it hands over by itself once there is one"
            ),
            _ => {}
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// In words, which are none if it leads nothing.
fn led_by(node: u32, cluster: &DescribeClusterResponse) -> String {
    let (partitions, coordinators) =
        cluster.nodes.iter().find(|it| it.id == node).map_or((0, 0), |it| (it.leaders, it.coordinators));
    let led = [
        (partitions > 0).then(|| count(partitions, "partition")),
        (coordinators > 0).then(|| count(coordinators, "group coordinator")),
        (cluster.controller == Some(node)).then(|| "the controller".to_owned()),
    ];
    Vec::from_iter(led.into_iter().flatten()).join(" and ")
}
