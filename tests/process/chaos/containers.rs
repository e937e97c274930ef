//! The faults of the compose cluster, which `scripts/chaos --compose` has started.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use flotilla_checker::stage::Stage;
use rand::prelude::*;
use tokio::time::sleep;

use super::{
    processes::{OUTAGE_MS, roll},
    runner::Target,
};
use crate::harness::{Cli, Grpc, eventually};

/// Where `docker-compose.yml` publishes the brokers.
const PORTS: [u16; 3] = [9092, 9093, 9094];

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Kill,
    KillMajority,
    Pause,
    /// A container is taken off the network, and may come back with another address.
    Disconnect,
    RollingRestart,
}

pub struct Containers {
    /// From node 1.
    pub names: Vec<String>,
    pub network: String,
    pub folder: PathBuf,
}

async fn docker(arguments: &str) -> String {
    Cli::new("docker").args(arguments.split(' ')).run().await.success()
}

impl Containers {
    async fn wait_serving(&self) {
        for address in self.addresses() {
            eventually(&format!("{address} serves"), async || Grpc::to(address).is_serving().await).await;
        }
    }

    /// The restart policy would hide a crash, and a start by hand resets this count.
    async fn assert_no_crashes(&self) {
        let restarts = docker(&format!("inspect --format {{{{.RestartCount}}}} {}", self.names.join(" "))).await;
        assert!(restarts.lines().all(|count| count == "0"), "a broker exited by itself; the restarts: {restarts:?}");
    }
}

impl Target for Containers {
    type Fault = Fault;

    fn faults(&self) -> Vec<Fault> {
        vec![Fault::Kill, Fault::KillMajority, Fault::Pause, Fault::Disconnect, Fault::RollingRestart]
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        PORTS.map(|port| (Ipv4Addr::LOCALHOST, port).into()).into()
    }

    fn folder(&self) -> &Path {
        &self.folder
    }

    fn options(&self) -> String {
        "--compose".into()
    }

    async fn strike(&mut self, fault: Fault, dice: &mut StdRng, stage: &Stage) {
        self.assert_no_crashes().await;
        let mut nodes = [1, 2, 3];
        nodes.shuffle(dice);
        stage.say(&format!("  {fault:?}, with the nodes in the order {nodes:?}"));
        let (names @ [victim, second, _], network) = (nodes.map(|node| &self.names[node - 1]), &self.network);
        let (injection, cure) = match fault {
            Fault::Kill => (format!("kill {victim}"), format!("start {victim}")),
            Fault::KillMajority => (format!("kill {victim} {second}"), format!("start {victim} {second}")),
            Fault::Pause => (format!("pause {victim}"), format!("unpause {victim}")),
            Fault::Disconnect => (
                format!("network disconnect {network} {victim}"),
                format!("network connect --alias broker-{} {network} {victim}", nodes[0]),
            ),
            Fault::RollingRestart => {
                for name in names {
                    docker(&format!("restart {name}")).await;
                    self.wait_serving().await;
                }
                return;
            }
        };
        docker(&injection).await;
        sleep(roll(OUTAGE_MS, dice)).await;
        docker(&cure).await;
        self.wait_serving().await;
    }

    async fn stop(&mut self) -> Vec<PathBuf> {
        self.assert_no_crashes().await;
        let mut folders = Vec::new();
        for (node, name) in (1..).zip(&self.names) {
            let folder = self.folder.join(format!("node-{node}"));
            docker(&format!("stop {name}")).await;
            Cli::new("docker").args(["cp", &format!("{name}:/var/lib/flotilla")]).arg(&folder).run().await.success();
            folders.push(folder);
        }
        folders
    }
}
