//! `flotilla user`. A user's key is made here, and only its certificate goes to the cluster.

use std::{fmt, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use clap::{ArgGroup, Args, Subcommand};
use flotilla_base::Home;
use flotilla_client::Client;
use flotilla_metadata::access::UserName;
use flotilla_proto::v1::{self, CreateUserRequest, RenewUserRequest};
use flotilla_tls::{Authorities, Bundle, Expiry, Staged, user_lifetime};
use serde::Serialize;

use super::tls::{parse_lifetime, report};
use crate::{
    config::connection::Connection,
    ui::{
        exit::Usage,
        output::{Output, Table, note, print},
    },
};

#[derive(Args)]
pub struct User {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Make a user, and a folder with its credentials. It has no rights yet
    Create {
        #[command(flatten)]
        issue: Issue,
        /// Where its bare names lie [default: the caller's own home]
        #[arg(long, value_name = "TENANT/PRODUCT/COMPONENT", value_parser = Home::parse)]
        home: Option<Home>,
    },
    /// List the users, and when their certificates expire
    List(Output),
    /// Give a user a new key and certificate. The earlier ones work until they expire
    Renew {
        #[command(flatten)]
        issue: Issue,
        /// End the earlier certificates now
        #[arg(long)]
        replace: bool,
    },
    /// Delete a user with its grants, and close its connections
    Revoke { name: UserName },
}

#[derive(Args)]
#[command(group = ArgGroup::new("source").args(["out", "certificate"]).required(true))]
struct Issue {
    name: UserName,
    /// The credentials folder to write
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// When the user's access ends. Only an admin can move that end [default: 365d, which the user can renew]
    #[arg(long, value_name = "TIME", value_parser = parse_lifetime)]
    valid_for: Option<Duration>,
    /// The nodes' CA, for the folder [default: the one in --credentials]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Write no folder, and accept this certificate, whose key the user already has
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ca", "valid_for"])]
    certificate: Option<PathBuf>,
}

/// A certificate that the cluster has yet to accept. Its folder is written first, so that a full disk makes no user.
struct Pending {
    certificate: String,
    folder: Option<(Bundle, Staged, PathBuf)>,
}

impl User {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        match self.action {
            Action::Create { issue, home } => {
                let pending = issue.prepare(&self.connection, |bundle, out| bundle.stage_new(out))?;
                create(&client, &issue.name, home, pending).await
            }
            Action::List(output) => list(&client, &output).await,
            Action::Renew { issue, replace } => {
                let pending = issue.prepare(&self.connection, |bundle, out| bundle.stage_renewal(out))?;
                renew(&client, &issue.name, replace, pending).await
            }
            Action::Revoke { name } => revoke(&client, &name).await,
        }
    }
}

impl Issue {
    fn prepare(
        &self,
        connection: &Connection,
        stage: impl Fn(&Bundle, &PathBuf) -> flotilla_tls::Result<Staged>,
    ) -> Result<Pending> {
        let Some(out) = &self.out else {
            let file = self.certificate.as_deref().context("--out or --certificate is needed")?;
            return Ok(Pending { certificate: flotilla_tls::read_certificate(file)?, folder: None });
        };
        let credentials = connection.credentials()?;
        let own_end = credentials.as_ref().and_then(|credentials| credentials.details().set_end());
        if let (None, Some(end)) = (self.valid_for, own_end) {
            note(format_args!(
                "Your own access ends at {end}, so the new certificate cannot be renewed beyond its end."
            ));
        }
        let authorities = match (&self.ca, credentials) {
            (Some(file), _) => Authorities::read(file)?,
            (None, Some(credentials)) => credentials.authorities(),
            (None, None) => {
                let advice = "to make users before it is turned on, give --ca DIR/ca.crt from `flotilla tls init DIR`";
                return Err(Usage(anyhow!("this cluster has no TLS: {advice}")).into());
            }
        };
        let bundle = Bundle::for_user(self.name.as_str(), user_lifetime(self.valid_for, own_end), authorities)?;
        let staged = stage(&bundle, out)?;
        Ok(Pending { certificate: bundle.certificate(), folder: Some((bundle, staged, out.clone())) })
    }
}

impl Pending {
    /// `done` says what the cluster has done.
    fn finish(self, done: impl fmt::Display) -> Result<()> {
        let Some((bundle, staged, out)) = self.folder else { return print(done) };
        staged.commit().context("the user has no folder, and `flotilla user renew` makes one")?;
        print(done)?;
        report(&bundle, &out)
    }
}

async fn create(client: &Client, name: &UserName, home: Option<Home>, pending: Pending) -> Result<()> {
    let home = home.map(|home| home.to_string()).unwrap_or_default();
    let request = CreateUserRequest { name: name.to_string(), home, certificate: pending.certificate.clone() };
    let home = client.create_user(request).await?.home;
    pending.finish(format_args!("Created user {name}, with the home {home}."))?;
    note(format_args!("It has no rights yet. To give some: flotilla acl grant {name} read,write --topic '{home}/*'"));
    Ok(())
}

/// The earlier certificates end only once the new one is in its folder, since one of them may be the caller's own.
async fn renew(client: &Client, name: &UserName, replace: bool, pending: Pending) -> Result<()> {
    let request = RenewUserRequest { name: name.to_string(), certificate: pending.certificate.clone(), replace: false };
    client.renew_user(request.clone()).await?;
    let finished = pending.finish(format_args!("Renewed user {name}."));
    if replace && !finished.as_ref().is_err_and(|error| error.is::<flotilla_tls::Error>()) {
        let replacing = client.renew_user(RenewUserRequest { replace, ..request }).await;
        replacing.context("the new certificate works, and the earlier ones may too")?;
        note("Its earlier certificates have ended.");
    }
    finished
}

async fn revoke(client: &Client, name: &UserName) -> Result<()> {
    let nodes = client.describe_cluster().await?.nodes;
    client.revoke_user(name.as_str()).await?;
    for node in nodes.iter().filter(|node| !node.up) {
        note(format_args!(
            "warning: node {} is out of reach. If it is running, it serves the user until it is back",
            node.id
        ));
    }
    print(format_args!("Revoked user {name}."))
}

async fn list(client: &Client, output: &Output) -> Result<()> {
    let users = client.list_users().await?;
    if users.is_empty() && !output.is_json() {
        note("There are no users. `flotilla user create NAME --out DIR` makes one.");
        return Ok(());
    }
    for user in &users {
        if let Some(warning) = expiry_of(user).warning() {
            note(format_args!("warning: the last certificate of user {} {warning}", user.name));
        }
    }
    output.print(&Listing(users.into_iter().map(Entry::from).collect()))
}

fn expiry_of(user: &v1::User) -> Expiry {
    Expiry(user.certificates.iter().map(|certificate| certificate.expires_ms).max().unwrap_or_default())
}

#[derive(Serialize)]
struct Listing(Vec<Entry>);

#[derive(Serialize)]
struct Entry {
    name: String,
    home: String,
    expires: String,
    certificates: Vec<Certificate>,
}

#[derive(Serialize)]
struct Certificate {
    fingerprint: String,
    expires: String,
}

impl From<v1::User> for Entry {
    fn from(user: v1::User) -> Self {
        let expires = expiry_of(&user).to_string();
        let certificate = |it: v1::UserCertificate| Certificate {
            fingerprint: it.fingerprint,
            expires: Expiry(it.expires_ms).to_string(),
        };
        let certificates = user.certificates.into_iter().map(certificate).collect();
        Self { name: user.name, home: user.home, expires, certificates }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["USER", "HOME", "EXPIRES", "CERTIFICATES"]);
        self.0.iter().for_each(|user| table.row([&user.name, &user.home, &user.expires, &user.certificates.len()]));
        table.fmt(f)
    }
}
