//! How a command's outcome becomes a message and an exit code.

use std::process::ExitCode;

use flotilla_client::{Error, Reason};

use super::output::note;

/// A mistake in how the command was called, of a kind that clap cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Usage(pub anyhow::Error);

/// Whoever read standard output has seen enough, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

/// `plan --exit-code` has found a difference.
#[derive(Debug, thiserror::Error)]
#[error("the cluster differs from the file")]
pub struct Drift;

/// The failure has been written to a log that must hold nothing but JSON.
#[derive(Debug, thiserror::Error)]
#[error("see the log")]
pub struct Logged(pub ExitCode);

pub fn code_of(error: &anyhow::Error) -> ExitCode {
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}

pub fn conclude(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome.map_err(anyhow::Error::downcast) {
        Err(Ok(Logged(code))) => code,
        Err(Err(error)) if error.is::<Drift>() => {
            note(error);
            ExitCode::from(3)
        }
        Err(Err(error)) if !error.is::<ClosedPipe>() => {
            note(format_args!("error: {error:#}"));
            if let Some(step) = error.chain().find_map(|cause| next_step(cause.downcast_ref()?)) {
                note(format_args!("hint: {step}"));
            }
            code_of(&error)
        }
        _ => ExitCode::SUCCESS,
    }
}

/// The cluster and the client name causes, and cannot know the commands that deal with them.
fn next_step(error: &Error) -> Option<&'static str> {
    match (error, error.reason()) {
        (Error::Unreachable(_), _) if ["TLS", "certificate"].iter().any(|word| error.to_string().contains(word)) => {
            Some("check that --credentials or FLOTILLA_CREDENTIALS is for the cluster at --bootstrap-server")
        }
        (Error::Unreachable(_), _) => {
            Some("check --bootstrap-server or FLOTILLA_BOOTSTRAP_SERVER, or start a local cluster with `flotilla dev`")
        }
        (Error::TimedOut { .. }, _) => {
            Some("start the nodes that are down; their logs and `flotilla cluster status` tell more")
        }
        (Error::Abandoned { cause, .. }, _) => next_step(cause),
        (_, Some(Reason::UnknownTopic)) => {
            Some("`flotilla topic list` shows the topics, and `flotilla topic create NAME` makes one")
        }
        (_, Some(Reason::TopicExists)) => Some("`flotilla topic alter NAME` changes a topic that exists"),
        (_, Some(Reason::TooLarge)) => {
            Some("`flotilla topic alter NAME --config max.message.bytes=SIZE` raises the limit")
        }
        (_, Some(Reason::OffsetOutOfRange)) => Some("choose an offset in that range, or use --from-beginning"),
        (_, Some(Reason::UnknownGroup)) => Some("`flotilla group list` shows the groups"),
        (_, Some(Reason::GroupActive | Reason::SubscriptionTaken)) => {
            Some("`flotilla group describe NAME` shows its members")
        }
        (_, Some(Reason::GroupIncompatible)) => {
            Some("match its --type and --ephemeral, which `flotilla group describe NAME` shows, or use another group")
        }
        (_, Some(Reason::TransactionState)) => Some("`flotilla transaction list` shows the open transactions"),
        (_, Some(Reason::Denied)) => {
            Some("`flotilla catalog` shows what you may use, and an admin gives more with `flotilla acl grant`")
        }
        (_, Some(Reason::Unauthenticated)) => Some(
            "give --credentials or FLOTILLA_CREDENTIALS a current folder, from `flotilla user create`, \
             `user renew` or `tls issue-admin`",
        ),
        _ => None,
    }
}
