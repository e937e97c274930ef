//! `flotilla plan`: how a cluster differs from a file.
//!
//! A plan is made in three steps, none of which changes anything: the file is read, each kind of declaration is
//! compared with the cluster, and the cluster rehearses the resulting changes by its own rules. `apply` carries it out.
//!
//! A kind of declaration is a module with a [`Declaration`](environments::Declaration) and a `changes` function. It is
//! named once in [`file`] and once in [`Target::survey`].

mod apply;
mod change;
mod destination;
mod document;
mod environments;
mod file;
mod grants;
mod processors;
mod record;
mod schemas;
mod storage;
mod survey;
mod tenants;
mod topics;
mod values;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

pub use self::apply::Apply;
pub use self::survey::Survey;
use self::{file::File, record::Record};
use crate::{
    config::connection::Connection,
    ui::{
        exit::Drift,
        output::{Output, note},
        progress::Progress,
    },
};

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    target: Target,

    /// Exit with 3 if the cluster differs from the file
    #[arg(long, aliases = ["check", "detailed-exitcode"])]
    exit_code: bool,

    /// Accepted so that plan and apply take the same arguments
    #[arg(long, short, hide = true)]
    yes: bool,

    #[command(flatten)]
    output: Output,
}

impl Plan {
    pub async fn run(self) -> Result<()> {
        let survey = self.target.survey().await?;
        // A closed pipe must not turn a verdict into success.
        let printed = self.output.print(&survey);
        survey.check()?;
        if self.exit_code && survey.has_drift() {
            bail!(Drift);
        }
        printed
    }
}

/// The arguments that `plan` and `apply` share.
#[derive(Args)]
pub struct Target {
    /// A TOML file that declares topics, tenants and grants
    file: PathBuf,

    /// Which of the file's environments the cluster is
    #[arg(long, short, value_name = "NAME", alias = "env")]
    environment: String,

    /// Delete what the file names and excludes from this environment, with its records
    #[arg(long)]
    prune: bool,

    #[command(flatten)]
    connection: Connection,
}

impl Target {
    pub async fn survey(&self) -> Result<Survey> {
        let file = File::read(&self.file, &self.environment)?;
        let connection = self.connection_for(&file)?;
        let client = connection.connect().await?;
        let _progress = Progress::start("Comparing the file with the cluster", None);
        let cluster = client.describe_cluster().await?;
        destination::check(&file, &connection, &cluster).await?;
        let record = Record::fetch(&client, &file, cluster.cluster_id).await?;

        let mut changes = tenants::changes(&client, &file.tenants).await?;
        let topics = topics::compare(&client, &file.topics, &record.home, &changes).await?;
        changes.extend(topics.changes);
        changes.extend(grants::changes(&client, &file.grants).await?);
        changes.extend(schemas::changes(&client, &file.topics).await?);
        changes.extend(processors::changes(&client, &file.processors, &record.home).await?);

        Survey::rehearse(client, record, changes, topics.needs, self.prune).await
    }

    /// As for every option, the flag and the variable come before the file.
    fn connection_for(&self, file: &File) -> Result<Connection> {
        let Some(servers) = &file.environment.bootstrap_server else { return Ok(self.connection.clone()) };
        let connection = self.connection.or_servers(servers)?;
        if connection.to_string() != Connection::to(servers)?.to_string() {
            note(format_args!(
                "note: using {connection} from --bootstrap-server or FLOTILLA_BOOTSTRAP_SERVER, not the file's {servers}"
            ));
        }
        Ok(connection)
    }
}
