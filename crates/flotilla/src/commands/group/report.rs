//! Groups as the `group` commands show them, to people and as JSON.

use std::fmt;

use flotilla_proto::v1;
use serde::Serialize;

use crate::ui::output::{Table, known, or_dash};

#[derive(Serialize)]
pub struct Listing(Vec<Summary>);

#[derive(Serialize)]
struct Summary {
    name: String,
    r#type: String,
    state: String,
    member_count: u32,
    ephemeral: bool,
    coordinator: u32,
}

#[derive(Serialize)]
pub struct Description {
    #[serde(flatten)]
    summary: Summary,
    /// Over all partitions. `None` if one of them has no leader.
    lag: Option<u64>,
    members: Vec<Member>,
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Member {
    id: String,
    instance_id: String,
    client_id: String,
    host: String,
    partitions: u32,
}

#[derive(Serialize)]
struct Partition {
    topic: String,
    partition: u32,
    committed: Option<u64>,
    end_offset: Option<u64>,
    lag: Option<u64>,
    member: Option<String>,
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["NAME", "TYPE", "STATE", "MEMBERS", "COORDINATOR"]);
        for group in &self.0 {
            table.row([&group.name, &or_dash(&group.r#type), &group.state, &group.member_count, &group.coordinator]);
        }
        table.fmt(f)
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.headline().fmt(f)?;
        if !self.members.is_empty() {
            write!(f, "\n\n{}", self.members())?;
        }
        if !self.partitions.is_empty() {
            write!(f, "\n\n{}", self.partitions())?;
        }
        Ok(())
    }
}

impl Description {
    fn headline(&self) -> Table<2> {
        let (mut table, group) = (Table::without_headings(), &self.summary);
        table.row([&"Name", &group.name]);
        table.row([&"Type", &or_dash(&group.r#type)]);
        table.row([&"Kept", &if group.ephemeral { "until its last member leaves" } else { "until it is deleted" }]);
        table.row([&"State", &group.state]);
        table.row([&"Members", &group.member_count]);
        table.row([&"Coordinator", &format_args!("node {}", group.coordinator)]);
        table.row([&"Lag", &known(self.lag)]);
        table
    }

    fn members(&self) -> Table<5> {
        let mut table = Table::new(["MEMBER", "PARTITIONS", "HOST", "INSTANCE", "CLIENT"]);
        for Member { id, instance_id, client_id, host, partitions } in &self.members {
            table.row([id, partitions, &or_dash(host), &or_dash(instance_id), &or_dash(client_id)]);
        }
        table
    }

    fn partitions(&self) -> Table<6> {
        let mut table = Table::new(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"]);
        for Partition { topic, partition, committed, end_offset, lag, member } in &self.partitions {
            table.row([
                topic,
                partition,
                &known(*committed),
                &known(*end_offset),
                &known(*lag),
                &known(member.as_ref()),
            ]);
        }
        table
    }
}

impl From<Vec<v1::GroupSummary>> for Listing {
    fn from(groups: Vec<v1::GroupSummary>) -> Self {
        Self(groups.into_iter().map(Summary::from).collect())
    }
}

impl From<v1::GroupSummary> for Summary {
    fn from(v1::GroupSummary { name, r#type, state, members, ephemeral, coordinator }: v1::GroupSummary) -> Self {
        Self { name, r#type, state, member_count: members, ephemeral, coordinator }
    }
}

impl From<v1::DescribeGroupResponse> for Description {
    fn from(v1::DescribeGroupResponse { group, members, partitions }: v1::DescribeGroupResponse) -> Self {
        let member = |v1::GroupMember { id, instance_id, client_id, host, partitions }| Member {
            id,
            instance_id,
            client_id,
            host,
            partitions,
        };
        let partition = |v1::GroupPartition { topic, partition, committed, end_offset, lag, member }| Partition {
            topic,
            partition,
            committed,
            end_offset,
            lag,
            member: Some(member).filter(|member| !member.is_empty()),
        };
        Self {
            summary: group.unwrap_or_default().into(),
            lag: partitions.iter().map(|partition| partition.lag).sum(),
            members: members.into_iter().map(member).collect(),
            partitions: partitions.into_iter().map(partition).collect(),
        }
    }
}
