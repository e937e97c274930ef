//! `flotilla dev`: a cluster of child processes, for trying things out.

mod layout;
mod local_node;

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use futures::future::{join_all, select_all};

use self::{
    layout::{Layout, NODES},
    local_node::LocalNode,
};
use super::cluster::wait_until_settled;
use crate::{
    config::connection::Connection,
    ui::{
        output::{Table, note, print},
        signals::stop_requested,
    },
};

const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct Dev {
    #[command(flatten)]
    layout: Layout,
}

impl Dev {
    pub async fn run(mut self) -> Result<()> {
        let stop = stop_requested()?;
        self.layout.prepare()?;
        let mut nodes = NODES.into_iter().map(|id| LocalNode::start(&self.layout, id)).collect::<Result<Vec<_>>>()?;
        let outcome = tokio::select! {
            outcome = self.supervise(&mut nodes) => outcome,
            () = stop => {
                note("Stopping the nodes. Their data is kept.");
                Ok(())
            }
        };
        join_all(nodes.into_iter().map(LocalNode::stop)).await;
        outcome
    }

    async fn supervise(&self, nodes: &mut Vec<LocalNode>) -> Result<()> {
        let connection = Connection::to(&self.bootstrap_servers())?;
        tokio::select! {
            health = wait_until_settled(&connection, START_TIMEOUT) => health?,
            death = next_death(nodes) => bail!("the cluster did not start: {}", death?.report),
        };
        let first = Connection::to(&self.layout.client_address(NODES[0]).to_string())?;
        print(self.welcome(nodes, &first.connect().await?.login_link().await?.url))?;
        while !nodes.is_empty() {
            let Death { node, report } = next_death(nodes).await?;
            note(format_args!("warning: {report}. To bring it back:\n  {}", self.layout.serve_command(node.id)));
        }
        Err(anyhow!("every node has stopped"))
    }

    fn bootstrap_servers(&self) -> String {
        NODES.map(|node| self.layout.client_address(node).to_string()).join(",")
    }

    fn welcome(&self, nodes: &[LocalNode], console: &str) -> String {
        let mut table = Table::new(["NODE", "ADDRESS", "PID", "LOG"]);
        for node in nodes {
            let pid = node.pid().unwrap_or_default();
            table.row([&node.id, &self.layout.client_address(node.id), &pid, &node.log.display()]);
        }
        format!(
            "The cluster is ready. Ctrl-C stops it.\n\n{table}\n\n\
             The console is at {console}\n\n\
             Try this in another terminal:\n\n  \
             export FLOTILLA_BOOTSTRAP_SERVER={}\n  \
             flotilla topic create greetings\n  \
             echo hello | flotilla produce greetings\n  \
             flotilla consume greetings --from-beginning --until-end\n",
            self.bootstrap_servers()
        )
    }
}

struct Death {
    node: LocalNode,
    report: String,
}

/// Waits for one of `nodes` to exit, and takes it off the list.
async fn next_death(nodes: &mut Vec<LocalNode>) -> Result<Death> {
    let (status, index, _) = select_all(nodes.iter_mut().map(|node| Box::pin(node.exited()))).await;
    let (status, node) = (status?, nodes.remove(index));
    let why = node.last_words().filter(|_| status.code().is_some_and(|code| code != 0));
    let why = why.unwrap_or_else(|| status.to_string());
    let report = format!("node {} has stopped ({why}), and its log is {}", node.id, node.log.display());
    Ok(Death { node, report })
}
