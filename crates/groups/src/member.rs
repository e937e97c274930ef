//! What every protocol knows about a member.

use flotilla_base::{Error, ErrorKind, GroupFault, Result, limits::MAX_MEMBER_TEXT_BYTES, quoted};
use serde::{Deserialize, Serialize};

pub type MemberId = String;

/// What a member costs its coordinator beyond the text and bytes that it sent.
const MEMBER_OVERHEAD_BYTES: usize = 512;

/// For those who describe the group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub host: String,
}

/// Checks the names that a joining member gives, and returns what it will cost to keep them.
pub fn weigh(id: &str, instance: Option<&str>, client: &Client) -> Result<usize> {
    let texts = [id, instance.unwrap_or_default(), &client.id, &client.host];
    match texts.into_iter().find(|text| text.len() > MAX_MEMBER_TEXT_BYTES) {
        Some(long) => {
            Err(ErrorKind::InvalidRequest.with(format!("{} is over {MAX_MEMBER_TEXT_BYTES} bytes", quoted(long))))
        }
        None => Ok(MEMBER_OVERHEAD_BYTES + texts.into_iter().map(str::len).sum::<usize>()),
    }
}

pub fn unknown(member: &str) -> Error {
    GroupFault::UnknownMember.with(format!("{} is not a member; it may have been silent for too long", quoted(member)))
}

pub fn fenced(instance: &str) -> Error {
    GroupFault::FencedInstance.with(format!("a later consumer has taken the id {}", quoted(instance)))
}

pub fn full() -> Error {
    GroupFault::Full.with("the group has as many members, or as much of their metadata, as it may")
}

pub fn not_owner() -> Error {
    GroupFault::NotOwner.with("the partition belongs to another member")
}
