//! Where `consume` gets its records: straight from a topic, or through a group.

use anyhow::{Context, Result};
use flotilla_client::{Consumer, Error, Event, GroupConsumer, GroupEvent, Receipt};

use crate::ui::{output::note, signals::stop_requested};

pub enum Source {
    Topic(Box<Consumer>),
    Group(Box<GroupConsumer>),
}

/// A group's records come with a receipt.
pub type Item = (Event, Option<Receipt>);

impl Source {
    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Item>, Error> {
        match self {
            Self::Topic(consumer) => Ok(consumer.next().await?.map(|event| (event, None))),
            Self::Group(consumer) => {
                while let Some(event) = consumer.next().await? {
                    if let Some(item) = printable(event) {
                        return Ok(Some(item));
                    }
                }
                Ok(None)
            }
        }
    }

    /// `None` if nothing is at hand.
    pub fn try_next(&mut self) -> Result<Option<Item>, Error> {
        match self {
            Self::Topic(consumer) => Ok(consumer.try_next()?.map(|event| (event, None))),
            Self::Group(consumer) => Ok(std::iter::from_fn(|| consumer.try_next()).find_map(printable)),
        }
    }

    /// How many records are left before the ends, if it knows.
    pub fn backlog(&self) -> Option<u64> {
        if let Self::Topic(consumer) = self { Some(consumer.backlog()) } else { None }
    }

    pub fn acknowledge(&mut self, receipts: impl IntoIterator<Item = Receipt>) {
        if let Self::Group(consumer) = self {
            consumer.acknowledge_all(receipts);
        }
    }

    /// Says that a shared subscription's record has failed.
    pub fn reject(&mut self, receipt: Receipt) -> Result<(), Error> {
        if let Self::Group(consumer) = self { consumer.reject(receipt) } else { Ok(()) }
    }

    /// Waits until a group's position is stored, or for Ctrl-C.
    pub async fn close(self) -> Result<()> {
        let Self::Group(consumer) = self else { return Ok(()) };
        let closed = tokio::select! {
            closed = consumer.close() => closed.map_err(anyhow::Error::new),
            () = stop_requested()? => Err(anyhow::anyhow!("interrupted")),
        };
        match closed {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Unconfirmed { .. })) => {
                note(format_args!("warning: {error}"));
                Ok(())
            }
            closed => closed.context("the group's position may not be stored, so the last records may come again"),
        }
    }
}

fn printable(event: GroupEvent) -> Option<Item> {
    match event {
        GroupEvent::Record { consumed, receipt, .. } => Some((Event::Record(consumed), Some(receipt))),
        GroupEvent::Missed { partition, records } => Some((Event::Missed { partition, records }, None)),
        GroupEvent::Assigned(_) => None,
    }
}
