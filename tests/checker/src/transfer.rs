//! Transfers between accounts, and what becomes known of them.
//!
//! An account is a partition. A transfer is one transaction, with a **posting** in each of two accounts. It carries out an
//! **order**, which is an offset of its teller's input, and commits the offset after that.

/// Each teller numbers its transfers from 0. A second try at an order is another transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transfer {
    pub teller: u32,
    pub number: u32,
    pub order: u64,
    pub from: u32,
    pub to: u32,
}

impl Transfer {
    /// Of both its postings.
    pub fn value(self) -> String {
        let Self { teller, number, order, from, to } = self;
        format!("{teller}-{number}-{order}-{from}-{to}")
    }

    /// The transfer that a posting names, or else its text.
    pub fn of(value: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(value);
        let named = match Vec::from_iter(text.split('-').map_while(|field| field.parse::<u32>().ok()))[..] {
            [teller, number, order, from, to] => Some(Self { teller, number, order: order.into(), from, to }),
            _ => None,
        };
        named.filter(|transfer| transfer.value() == text).ok_or_else(|| text.to_string())
    }
}

#[derive(Debug)]
pub enum Step {
    Begun(Transfer),
    /// The first request to commit it is about to be sent.
    CommitAsked(Transfer),
    Committed(Transfer),
    /// Its commit was refused, and no earlier attempt can have succeeded.
    Refused(Transfer),
    /// The teller's stable committed offset, between two of its transfers.
    Position {
        teller: u32,
        offset: u64,
    },
    /// By a reader of committed records.
    Read {
        reader: &'static str,
        account: u32,
        offset: u64,
        found: Result<Transfer, String>,
    },
    /// The last stable offset that came with a fetch. A leader that has been replaced may give an old one.
    Fetched {
        account: u32,
        stable: u64,
    },
    /// The same from ListOffsets, which was asked after all the earlier steps of this account.
    Listed {
        account: u32,
        stable: u64,
    },
    /// The tellers have finished, the account ends here, and its transactions have had ample time to end.
    Closed {
        account: u32,
        end: u64,
    },
    /// Each of these readers has read every account to its end.
    Audited(&'static [&'static str]),
}
