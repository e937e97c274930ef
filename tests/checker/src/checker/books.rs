//! The part of the checker that judges transfers.
//!
//! A transfer is in doubt only from the first request to commit it until somebody learns what became of it: its teller
//! from an answer, or a reader from a posting. A forced recovery gets no allowance, since the faults leave it a survivor
//! that has all that was acknowledged.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::{Findings, Violation};
use crate::transfer::{Step, Transfer};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    /// Nobody has asked to commit it. It is open, or has been aborted.
    Unasked,
    InDoubt,
    Committed,
    Aborted,
}

#[derive(Default)]
pub struct Books {
    fates: BTreeMap<Transfer, Fate>,
    /// Where each posting was first read, by its transfer and its account.
    offsets: BTreeMap<(Transfer, u32), u64>,
    read: BTreeSet<(&'static str, Transfer, u32)>,
    latest: BTreeMap<u32, Transfer>,
    /// Each committed offset that a teller was given, with the transfer that it had last begun.
    positions: Vec<(Transfer, u64)>,
    /// The highest that each account's last stable offset is known to have been.
    stable: BTreeMap<u32, u64>,
}

impl Books {
    pub fn note(&mut self, step: Step, findings: &mut Findings) {
        match step {
            Step::Begun(transfer) => {
                self.fates.insert(transfer, Fate::Unasked);
                self.latest.insert(transfer.teller, transfer);
            }
            Step::CommitAsked(transfer) => drop(self.fates.insert(transfer, Fate::InDoubt)),
            Step::Committed(transfer) => {
                if self.fates.insert(transfer, Fate::Committed) == Some(Fate::Unasked) {
                    findings
                        .add(Violation::LostCommit, format!("a replaced producer is told it committed {transfer:?}"));
                }
            }
            Step::Refused(transfer) => {
                if self.fates.insert(transfer, Fate::Aborted) == Some(Fate::Committed) {
                    findings.add(Violation::AbortedRead, format!("{transfer:?} was read, and its commit is refused"));
                }
            }
            Step::Position { teller, offset } => {
                self.positions.push((self.latest[&teller], offset));
                self.check_position(self.latest[&teller], offset, findings);
            }
            Step::Read { reader, account, offset, found } => self.read(reader, account, offset, found, findings),
            Step::Fetched { account, stable } => drop(self.raise(account, stable)),
            Step::Listed { account, stable } => {
                let highest = self.raise(account, stable);
                if stable < highest {
                    let detail = format!("account {account} is stable up to {stable}, and had reached {highest}");
                    findings.add(Violation::StableOffsetWentBack, detail);
                }
            }
            Step::Closed { account, end } => {
                let stable = self.raise(account, 0);
                if stable < end {
                    let detail = format!("account {account} ends at {end}, and stays stable only up to {stable}");
                    findings.add(Violation::StableOffsetStalled, detail);
                }
            }
            Step::Audited(readers) => self.audit(readers, findings),
        }
    }

    pub fn count(&self) -> (usize, usize) {
        (self.fates.len(), self.fates.values().filter(|fate| **fate == Fate::Committed).count())
    }

    fn read(
        &mut self,
        reader: &'static str,
        account: u32,
        offset: u64,
        found: Result<Transfer, String>,
        findings: &mut Findings,
    ) {
        self.raise(account, offset + 1);
        let place = format!("offset {offset} of account {account}");
        let posted = found.as_ref().ok().filter(|it| [it.from, it.to].contains(&account));
        let Some((&transfer, fate)) = posted.and_then(|it| Some((it, self.fates.get_mut(it)?))) else {
            return findings.add(Violation::Changed, format!("{place} holds {found:?}"));
        };
        match fate {
            Fate::InDoubt | Fate::Committed => *fate = Fate::Committed,
            Fate::Unasked | Fate::Aborted => {
                findings.add(Violation::AbortedRead, format!("{reader} got {transfer:?} at {place}: it is {fate:?}"));
            }
        }
        let first = *self.offsets.entry((transfer, account)).or_insert(offset);
        if first != offset {
            findings.add(Violation::Doubled, format!("{transfer:?} is at {place}, and at {first}"));
        }
        self.read.insert((reader, transfer, account));
    }

    /// A position must be the one that the teller's last committed transfer gave it.
    fn check_position(&self, latest: Transfer, offset: u64, findings: &mut Findings) {
        let earlier = self.fates.range(..=latest).rev().take_while(|(it, _)| it.teller == latest.teller);
        let mut expected = 0;
        for (transfer, fate) in earlier {
            match fate {
                Fate::InDoubt if offset == transfer.order + 1 => return,
                Fate::Committed => {
                    expected = transfer.order + 1;
                    break;
                }
                _ => {}
            }
        }
        if offset != expected {
            let detail = format!("after {latest:?} the committed offset is {offset}, and the output says {expected}");
            findings.add(Violation::OffsetsDisagree, detail);
        }
    }

    fn audit(&mut self, readers: &[&'static str], findings: &mut Findings) {
        // Nobody has read these, so they did not commit.
        self.fates.values_mut().filter(|fate| **fate == Fate::InDoubt).for_each(|fate| *fate = Fate::Aborted);
        for (&transfer, _) in self.fates.iter().filter(|(_, fate)| **fate == Fate::Committed) {
            for &reader in readers {
                match [transfer.from, transfer.to].map(|account| self.read.contains(&(reader, transfer, account))) {
                    [true, true] => {}
                    [false, false] => findings.add(Violation::LostCommit, format!("{reader} never got {transfer:?}")),
                    _ => findings.add(Violation::Torn, format!("{reader} got only one posting of {transfer:?}")),
                }
            }
        }
        self.positions.iter().for_each(|&(latest, offset)| self.check_position(latest, offset, findings));
    }

    /// Returns the highest that the account's last stable offset has now been.
    fn raise(&mut self, account: u32, stable: u64) -> u64 {
        let highest = self.stable.entry(account).or_default();
        *highest = stable.max(*highest);
        *highest
    }
}
