//! Reads a history, one event at a time, for broken promises. No I/O and no clock.

mod books;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
};

use self::books::Books;
use crate::{
    history::{Event, Mark, Records},
    record::{Found, Id},
};

const EXAMPLES_OF_EACH_KIND: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    /// A record that was acknowledged or read is gone.
    Lost,
    /// An in-sync replica had not fsynced an acknowledged record.
    NotDurable,
    Doubled,
    Reordered,
    /// A value that nobody sent to that partition.
    Changed,
    OffsetReused,
    /// The offsets of a partition that is never trimmed do not count up from 0.
    Gap,
    /// A group never got a record.
    Skipped,
    ReplicasDiffer,
    EndWentBack,
    CommitWentBack,
    /// A reader of committed records got one of a transaction that was open or aborted.
    AbortedRead,
    /// A reader got only a part of a transaction.
    Torn,
    /// A reader got nothing of a transaction that was answered or read as committed.
    LostCommit,
    /// A group's offset is not the one that was sent with the last transaction whose output counts.
    OffsetsDisagree,
    StableOffsetStalled,
    StableOffsetWentBack,
}

#[derive(Default)]
pub struct Checker {
    sent: HashSet<Id>,
    acknowledged: Vec<Id>,
    /// Where each record was first said to be, and the reverse.
    offsets: HashMap<Id, u64>,
    occupants: HashMap<(u32, u64), Id>,
    read: BTreeMap<&'static str, HashSet<(u32, u64)>>,
    /// The highest that each mark is known to have been.
    marks: BTreeMap<Mark, u64>,
    /// The commits that may land late on release 0.1, and those that a group made after it was sent back by one. Only
    /// an upgrade's history has any.
    stragglers: BTreeSet<(Mark, u64)>,
    /// The open question to each node, and the lowest right answer.
    questions: BTreeMap<u32, (Mark, u64)>,
    logs: BTreeMap<u32, Records>,
    books: Books,
    pub findings: Findings,
}

#[derive(Default)]
pub struct Findings(BTreeMap<Violation, Vec<String>>);

impl Checker {
    pub fn note(&mut self, event: Event) {
        match event {
            Event::Sent(id) => drop(self.sent.insert(id)),
            Event::Acknowledged { id, offset } => {
                self.acknowledged.push(id);
                self.locate(id.partition, offset, &Ok(id));
            }
            Event::Read { group, partition, offset, found } => {
                self.read.entry(group).or_default().insert((partition, offset));
                self.locate(partition, offset, &found);
            }
            Event::Committed { group, partition, offset } => {
                let mark = Mark::Commit { group, partition };
                if offset < self.highest(mark) && self.stragglers.range((mark, 0)..(mark, offset)).next().is_some() {
                    self.stragglers.insert((mark, offset));
                }
                self.raise(mark, offset);
            }
            Event::CommitInDoubt { group, partition, offset } => {
                self.stragglers.insert((Mark::Commit { group, partition }, offset));
            }
            Event::Asked { node, mark } => drop(self.questions.insert(node, (mark, self.highest(mark)))),
            Event::Answered { node, offset } => {
                let (mark, floor) = self.questions.remove(&node).expect("an answer follows its question");
                self.observe(mark, offset, floor, &format!("node {node}"));
            }
            Event::Disk { node, holds } => {
                for id in self.acknowledged.iter().filter(|id| !holds.contains(id)) {
                    self.findings.add(Violation::NotDurable, format!("{id:?} is not on the disk of node {node}"));
                }
            }
            Event::Log { partition, records } => {
                self.check_order(partition, &records);
                self.check_whole(partition, &records);
                self.logs.insert(partition, records);
            }
            Event::Replica { node, partition, records } => self.compare(node, partition, &records),
            Event::Transfers(step) => self.books.note(step, &mut self.findings),
        }
    }

    pub fn acknowledged(&self) -> usize {
        self.acknowledged.len()
    }

    /// The partition is known to reach at least this far.
    pub fn end_of(&self, partition: u32) -> u64 {
        self.highest(Mark::End { partition })
    }

    /// How many transfers were begun, and how many of them are known to have committed.
    pub fn transfers(&self) -> (usize, usize) {
        self.books.count()
    }

    /// How many different offsets a group has been given.
    pub fn read_by(&self, group: &str) -> usize {
        self.read.get(group).map_or(0, HashSet::len)
    }

    /// Somebody says that this is what an offset holds.
    fn locate(&mut self, partition: u32, offset: u64, found: &Found) {
        self.raise(Mark::End { partition }, offset + 1);
        let place = || format!("offset {offset} of partition {partition}");
        let Some(&id) = found.as_ref().ok().filter(|id| id.partition == partition && self.sent.contains(id)) else {
            return self.findings.add(Violation::Changed, format!("{} holds {found:?}", place()));
        };
        let first = *self.offsets.entry(id).or_insert(offset);
        if first != offset {
            self.findings.add(Violation::Doubled, format!("{id:?} is at offsets {first} and {offset}"));
        }
        let occupant = *self.occupants.entry((partition, offset)).or_insert(id);
        if occupant != id {
            self.findings.add(Violation::OffsetReused, format!("{} went to {occupant:?} and to {id:?}", place()));
        }
    }

    fn check_order(&mut self, partition: u32, records: &Records) {
        let (mut next_offset, mut latest) = (0, BTreeMap::new());
        for (offset, found) in records {
            if *offset != next_offset {
                self.findings.add(Violation::Gap, format!("partition {partition} has {offset} for {next_offset}"));
            }
            next_offset = offset + 1;
            if let Ok(id) = found
                && let Some(earlier) = latest.insert(id.producer, id).filter(|earlier| earlier.number > id.number)
            {
                self.findings.add(Violation::Reordered, format!("{id:?} is at offset {offset}, after {earlier:?}"));
            }
        }
    }

    fn check_whole(&mut self, partition: u32, records: &Records) {
        let (mark, end) = (Mark::End { partition }, records.last().map_or(0, |(offset, _)| offset + 1));
        self.observe(mark, end, self.highest(mark), "the last read");
        let kept: HashSet<_> = records.iter().filter_map(|(_, found)| found.as_ref().ok()).collect();
        for (id, offset) in self.offsets.iter().filter(|(id, _)| id.partition == partition && !kept.contains(id)) {
            self.findings.add(Violation::Lost, format!("{id:?} was at offset {offset}"));
        }
        for (offset, found) in records {
            self.locate(partition, *offset, found);
            for (group, _) in self.read.iter().filter(|(_, read)| !read.contains(&(partition, *offset))) {
                let detail = format!("group {group} never got offset {offset} of partition {partition}");
                self.findings.add(Violation::Skipped, detail);
            }
        }
    }

    fn compare(&mut self, node: u32, partition: u32, copy: &Records) {
        let log = &self.logs[&partition];
        if let Some(at) = (0..log.len().max(copy.len())).find(|&at| log.get(at) != copy.get(at)) {
            let (theirs, served) = (copy.get(at), log.get(at));
            let detail = format!("node {node} has {theirs:?} in partition {partition}, and readers got {served:?}");
            self.findings.add(Violation::ReplicasDiffer, detail);
        }
    }

    fn observe(&mut self, mark: Mark, offset: u64, floor: u64, source: &str) {
        if offset < floor && !self.stragglers.contains(&(mark, offset)) {
            let kind =
                if matches!(mark, Mark::End { .. }) { Violation::EndWentBack } else { Violation::CommitWentBack };
            self.findings.add(kind, format!("{source} gave {offset} for {mark:?}, which had reached {floor}"));
        }
        self.raise(mark, offset);
    }

    fn highest(&self, mark: Mark) -> u64 {
        self.marks.get(&mark).copied().unwrap_or(0)
    }

    fn raise(&mut self, mark: Mark, offset: u64) {
        self.marks.insert(mark, offset.max(self.highest(mark)));
    }
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, kind: Violation, detail: String) {
        self.0.entry(kind).or_default().push(detail);
    }
}

/// The scripts that try broken builds look for these headings.
impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (kind, details) in &self.0 {
            writeln!(f, "violation {kind:?}, {} in all:", details.len())?;
            details.iter().take(EXAMPLES_OF_EACH_KIND).try_for_each(|detail| writeln!(f, "    {detail:.300}"))?;
        }
        Ok(())
    }
}
