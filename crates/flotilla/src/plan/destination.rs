//! Whether the cluster that answered is the one that the file means by the chosen environment.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use flotilla_base::quoted;
use flotilla_proto::v1::DescribeClusterResponse;
use futures::future::join_all;
use tokio::{net::lookup_host, time::timeout};

use super::{environments::Environment, file::File};
use crate::config::connection::Connection;

/// Another environment's names may not resolve from here, and that must not hold a plan up.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(2);

/// Refuses a cluster that the file gives to another environment, by its id or by an address. `--yes` does not help,
/// because a script that has it would carry a forgotten `FLOTILLA_BOOTSTRAP_SERVER` straight through.
pub async fn check(file: &File, connection: &Connection, cluster: &DescribeClusterResponse) -> Result<()> {
    let (chosen, others, id) = (&file.environment, &file.other_environments, &cluster.cluster_id);
    let name = &chosen.name;
    match &chosen.cluster_id {
        Some((expected, _)) if expected == id => return Ok(()),
        Some((expected, place)) => {
            return Err(place.fault(format_args!(
                "environment {name} has the cluster-id {}, and this cluster's is {id:?}: \
                 check the address, or correct the file if the cluster has been replaced",
                quoted(expected)
            )));
        }
        None => {}
    }
    let owner = match others.iter().find(|other| other.cluster_id.as_ref().is_some_and(|(other, _)| other == id)) {
        Some(owner) => Some(owner),
        None => owner_by_address(chosen, others, connection, cluster).await?,
    };
    if let Some(owner) = owner {
        bail!(
            "nothing was changed: the cluster at {connection} is the file's environment {}, and --environment is \
             {name}. Check --bootstrap-server and FLOTILLA_BOOTSTRAP_SERVER. If this cluster is {name} too, give \
             that environment cluster-id = {id:?}",
            owner.name
        );
    }
    Ok(())
}

/// The other environment that has an address of this cluster, unless the chosen one has one too.
async fn owner_by_address<'a>(
    chosen: &Environment,
    others: &'a [Environment],
    connection: &Connection,
    cluster: &DescribeClusterResponse,
) -> Result<Option<&'a Environment>> {
    let (used, own) = (connection.to_string(), servers_of(chosen)?);
    if used == own || others.iter().all(|other| other.bootstrap_server.is_none()) {
        return Ok(None);
    }
    let advertised = Vec::from_iter(cluster.nodes.iter().map(|node| node.address.as_str())).join(",");
    let here = spellings(&format!("{used},{advertised}")).await;
    if !here.is_disjoint(&spellings(&own).await) {
        return Ok(None);
    }
    for other in others {
        if !here.is_disjoint(&spellings(&servers_of(other)?).await) {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

/// As a comma list of `HOST:PORT`, which is empty if it has none.
fn servers_of(environment: &Environment) -> Result<String> {
    environment.bootstrap_server.as_deref().map_or(Ok(String::new()), |it| Ok(Connection::to(it)?.to_string()))
}

/// Each address of a comma list as it is written and as it resolves, so that `localhost` is `127.0.0.1`.
async fn spellings(servers: &str) -> BTreeSet<String> {
    let written = Vec::from_iter(servers.split(',').filter(|it| !it.is_empty()).map(str::to_lowercase));
    let lookups = join_all(written.iter().map(|address| timeout(LOOKUP_PATIENCE, lookup_host(address.clone())))).await;
    let resolved = lookups.into_iter().flatten().flatten().flatten();
    resolved.map(|address| address.to_string()).chain(written).collect()
}
