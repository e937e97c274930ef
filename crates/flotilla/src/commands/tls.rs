//! `flotilla tls`. It works on files, and needs no cluster.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use flotilla_base::units::parse_duration;
use flotilla_metadata::access::UserName;
use flotilla_tls::{Authority, Bundle};

use crate::{
    config::host_name,
    ui::{
        exit::Usage,
        output::{note, print},
    },
};

const ADMIN_NAME: &str = "admin";

#[derive(Args)]
pub struct Tls {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a CA in DIR, with DIR/node for --tls-dir and DIR/admin for --credentials
    Init {
        /// A folder for the CA
        dir: PathBuf,
        /// A name or IP address by which clients reach a node. Repeat it for all of them [default: this machine's name]
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        host: Vec<String>,
        #[command(flatten)]
        lifetime: Lifetime,
    },
    /// Make or renew a folder for --tls-dir
    IssueNode {
        #[command(flatten)]
        issue: Issue,
        /// A name or IP address by which clients reach the node. It can be repeated
        #[arg(long, value_name = "NAME", value_delimiter = ',', num_args = 1.., required = true)]
        host: Vec<String>,
    },
    /// Make or renew credentials that have every right
    IssueAdmin {
        #[command(flatten)]
        issue: Issue,
        /// What the audit log calls their holder
        #[arg(long, default_value = ADMIN_NAME)]
        name: UserName,
    },
}

#[derive(Args)]
struct Issue {
    /// The folder with ca.crt and ca.key
    dir: PathBuf,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    lifetime: Lifetime,
}

/// The `--valid-for` flag.
#[derive(Args)]
pub struct Lifetime {
    /// How long until the certificate expires
    #[arg(long, value_name = "TIME", default_value = "365d", value_parser = parse_lifetime)]
    pub valid_for: Duration,
}

impl Tls {
    pub fn run(self) -> Result<()> {
        match self.action {
            Action::Init { dir, host, lifetime } => init(&dir, host, lifetime.valid_for),
            Action::IssueNode { issue: Issue { dir, out, lifetime }, host } => {
                renew(&node(&Authority::open(&dir)?, &host, lifetime.valid_for)?, &out)
            }
            Action::IssueAdmin { issue: Issue { dir, out, lifetime }, name } => {
                renew(&Authority::open(&dir)?.issue_admin(name.as_str(), lifetime.valid_for)?, &out)
            }
        }
    }
}

fn init(dir: &Path, mut hosts: Vec<String>, lifetime: Duration) -> Result<()> {
    let (authority, node_dir, admin_dir) = (Authority::generate()?, dir.join("node"), dir.join("admin"));
    if hosts.is_empty() {
        // It is what a node that listens on every interface advertises.
        hosts.extend(Some(host_name()).filter(|name| flotilla_tls::is_host(name)));
    }
    let (node, admin) = (node(&authority, &hosts, lifetime)?, authority.issue_admin(ADMIN_NAME, lifetime)?);
    for staged in [authority.stage(dir)?, node.stage_new(&node_dir)?, admin.stage_new(&admin_dir)?] {
        staged.commit()?;
    }
    print(format_args!("Made a CA in {}.", dir.display()))?;
    report(&node, &node_dir)?;
    report(&admin, &admin_dir)?;
    note(format_args!(
        "Start each node with --tls-dir {}, and give commands --credentials {}.\n\
         Keep {} safe, and off the nodes: whoever has it can make an admin.",
        node_dir.display(),
        admin_dir.display(),
        dir.join("ca.key").display()
    ));
    Ok(())
}

fn node(authority: &Authority, hosts: &[String], lifetime: Duration) -> Result<Bundle> {
    let hosts: Vec<_> = hosts.iter().map(|host| host.trim().to_owned()).collect();
    let is_usage = !hosts.iter().all(|host| flotilla_tls::is_host(host));
    authority.issue_node(&hosts, lifetime).map_err(|error| match is_usage {
        true => Usage(anyhow::Error::new(error).context("--host")).into(),
        false => error.into(),
    })
}

fn renew(bundle: &Bundle, out: &Path) -> Result<()> {
    bundle.stage_renewal(out)?.commit()?;
    report(bundle, out)
}

/// Says what a folder now holds.
pub fn report(bundle: &Bundle, folder: &Path) -> Result<()> {
    let details = bundle.details();
    print(format_args!("Wrote {details} to {}. It expires at {}.", folder.display(), details.expiry))
}

pub fn parse_lifetime(text: &str) -> Result<Duration> {
    let lifetime = parse_duration(text)?;
    ensure!(lifetime >= Duration::from_secs(1), "a certificate must last at least 1s");
    Ok(lifetime)
}
