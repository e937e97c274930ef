//! How much of this node's disk each partition takes.

use std::{collections::HashSet, path::PathBuf};

use flotilla_host as host;
use flotilla_partition::Partition;
use kafka_protocol::messages::{
    DescribeLogDirsRequest, DescribeLogDirsResponse,
    describe_log_dirs_response::{DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic},
};
use nix::sys::statvfs::statvfs;

use crate::{
    call::Call,
    refusal::Refusal,
    wire::{text, topic_name},
};

/// Before this version, clients take an answer without folders for a denial.
const ERROR_CODE_VERSION: i16 = 3;

pub async fn describe_log_dirs(call: &Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    let (session, data_dir) = (call.session(), &call.config().data_dir);
    if let Err(denial) = session.permit().monitor_cluster() {
        let code = if call.version() >= ERROR_CODE_VERSION { Refusal::from(denial).code() } else { 0 };
        return DescribeLogDirsResponse::default().with_error_code(code);
    }
    let wanted: Option<HashSet<_>> = request.topics.as_ref().map(|topics| {
        topics.iter().flat_map(|it| it.partitions.iter().map(|number| (it.topic.as_str(), *number))).collect()
    });
    let mut folder = DescribeLogDirsResult::default().with_log_dir(text(data_dir.display()));
    for topic in session.topics().await {
        let name = session.name_of(&topic.name);
        let describe = |partition: Partition| {
            let number = partition.number() as i32;
            let is_wanted = wanted.as_ref().is_none_or(|wanted| wanted.contains(&(name, number)));
            let size_bytes = session.replica_extent(&partition).filter(|_| is_wanted)?.size_bytes;
            Some(
                DescribeLogDirsPartition::default().with_partition_index(number).with_partition_size(size_bytes as i64),
            )
        };
        let partitions: Vec<_> = Partition::all(&topic).filter_map(describe).collect();
        if !partitions.is_empty() {
            folder.topics.push(DescribeLogDirsTopic::default().with_name(topic_name(name)).with_partitions(partitions));
        }
    }
    if let Some((total_bytes, usable_bytes)) = disk_space(data_dir.clone()).await {
        folder = folder.with_total_bytes(total_bytes).with_usable_bytes(usable_bytes);
    }
    DescribeLogDirsResponse::default().with_results(vec![folder])
}

async fn disk_space(folder: PathBuf) -> Option<(i64, i64)> {
    let disk = host::try_blocking(move || statvfs(&folder)).await?.ok()?;
    let bytes = |blocks| (blocks as i64).saturating_mul(disk.fragment_size() as i64);
    Some((bytes(disk.blocks()), bytes(disk.blocks_available())))
}
