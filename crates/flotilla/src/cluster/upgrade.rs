//! `flotilla cluster upgrade`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use flotilla_client::Client;

use crate::output::{self, ask, can_ask};

#[derive(Args)]
pub struct Upgrade {
    /// Do not ask. After an upgrade, no node can go back to the earlier release
    #[arg(long, short)]
    yes: bool,
}

impl Upgrade {
    pub async fn run(self, client: &Client) -> Result<()> {
        // Were the next call to reach a node of release 0.1, that node could say only that it does not know the call.
        let nodes = client.describe_cluster().await?.nodes;
        if let Some(old) = nodes.iter().find(|node| node.version.starts_with("0.1.")) {
            bail!("the feature level cannot be raised: node {} runs release {}, so upgrade it", old.id, old.version);
        }
        let preview = client.preview_upgrade().await?;
        let (from, to) = (preview.previous_level, preview.feature_level);
        if from == to {
            return output::print(format_args!("The cluster is at feature level {to} already"));
        }
        if !self.yes {
            let consequence = "no node can go back to the earlier release afterwards";
            ensure!(can_ask(), "raising the feature level from {from} to {to} needs --yes, because {consequence}");
            if !ask(&format!("Raise the feature level from {from} to {to}, though {consequence}?"))? {
                bail!("nothing was changed");
            }
        }
        output::print(format_args!("Raised the feature level to {}", client.upgrade_cluster().await?.feature_level))
    }
}
