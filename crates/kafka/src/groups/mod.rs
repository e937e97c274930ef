//! The calls that go to a group's coordinator.

mod admin;
mod batch;
mod classic;
mod commits;
mod consumer;
mod describe;
mod embedded;
mod positions;
mod transactional;

pub use admin::{delete_groups, list_groups};
pub use classic::{heartbeat, join_group, leave_group, sync_group};
pub use commits::{offset_commit, offset_delete};
pub use consumer::consumer_group_heartbeat;
pub use describe::{consumer_group_describe, describe_groups};
use flotilla_groups::{Client, classic::Credentials};
pub use positions::offset_fetch;
pub use transactional::txn_offset_commit;

use crate::call::Call;

fn client(call: &Call) -> Client {
    Client { id: call.header.client_id.as_deref().unwrap_or_default().into(), host: call.client.host.to_string() }
}

fn credentials(member: &str, instance: Option<&str>, generation: i32) -> Credentials {
    Credentials { member: member.into(), instance: instance.map(Into::into), generation }
}
