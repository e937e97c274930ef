//! An answer on its way to a connection.

use anyhow::Result;
use flotilla_memory::Unsent;
use futures::{
    FutureExt,
    future::{self, BoxFuture},
};

/// Gives the frame to send. An error ends the connection.
pub type Reply = BoxFuture<'static, Result<Answer>>;

pub enum Answer {
    /// It counts against the node's memory from when its turn comes. It is empty if the client wants no answer.
    Plain(Vec<u8>),
    /// It has records, and has taken over their room.
    Charged(Unsent),
}

pub fn ready(frame: Vec<u8>) -> Reply {
    future::ok(Answer::Plain(frame)).boxed()
}
