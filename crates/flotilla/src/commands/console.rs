//! `flotilla console`.

use anyhow::Result;
use clap::Args;

use crate::{
    config::connection::Connection,
    ui::output::{note, print},
};

#[derive(Args)]
pub struct Console {
    #[command(flatten)]
    connection: Connection,
}

impl Console {
    pub async fn run(self) -> Result<()> {
        let link = self.connection.connect().await?.login_link().await?;
        print(&link.url)?;
        if let Some(lifetime_ms) = link.lifetime_ms {
            note(format_args!("Open it within {} seconds. It works once, for whoever has it.", lifetime_ms / 1000));
        }
        Ok(())
    }
}
