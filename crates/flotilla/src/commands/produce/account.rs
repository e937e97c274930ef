//! What became of each line after a failure, for someone who has to carry on by hand.

use std::ops::RangeInclusive;

use flotilla_client::{Error, Location};

/// Keys spread lines over the partitions, so a failure of one partition can make very many runs.
const MAX_RUNS_SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Stored,
    NotStored,
    Unknown,
}

impl Fate {
    pub fn of(answer: Option<Result<Location, Error>>) -> Self {
        let may_be_stored = |error: &Error| match error {
            Error::Abandoned { cause, .. } => cause.is_retriable(),
            error => error.is_retriable(),
        };
        match answer {
            Some(Ok(_)) => Self::Stored,
            Some(Err(error)) if !may_be_stored(&error) => Self::NotStored,
            _ => Self::Unknown,
        }
    }
}

/// `lines` are those that were sent, in order, from the first that is not known to be stored.
pub fn describe(lines: &[(u64, Fate)], first_unsent: u64) -> String {
    let Some((first, _)) = lines.first() else { return format!("Nothing from line {first_unsent} on was sent.") };
    if lines.iter().all(|(_, fate)| *fate == Fate::NotStored) {
        return format!("Nothing from line {first} on is stored.");
    }
    let mut text = format!("All before line {first} is stored, and nothing from line {first_unsent} on was sent.");
    for (fate, label) in [(Fate::Stored, "Stored"), (Fate::Unknown, "May be stored"), (Fate::NotStored, "Not stored")] {
        let runs = lines.chunk_by(|one, next| one.1 == next.1).filter(|run| run[0].1 == fate);
        let total: usize = runs.clone().map(<[_]>::len).sum();
        let shown = Vec::from_iter(runs.take(MAX_RUNS_SHOWN));
        if total > 0 {
            let spans = Vec::from_iter(shown.iter().map(|run| span(run[0].0..=run[run.len() - 1].0)));
            text += &format!("\n{label}: {} {}", if total == 1 { "line" } else { "lines" }, spans.join(", "));
        }
        match total - shown.iter().map(|run| run.len()).sum::<usize>() {
            0 => {}
            more => text += &format!(", and {more} more"),
        }
    }
    text
}

fn span(lines: RangeInclusive<u64>) -> String {
    let (first, last) = lines.into_inner();
    if first == last { first.to_string() } else { format!("{first} to {last}") }
}

#[cfg(test)]
mod tests {
    use super::{Fate::*, *};

    #[test]
    fn each_line_is_under_its_fate() {
        let lines = [(3, NotStored), (4, Stored), (5, Stored), (6, Unknown), (7, NotStored)];
        let expected = "All before line 3 is stored, and nothing from line 8 on was sent.\n\
                        Stored: lines 4 to 5\nMay be stored: line 6\nNot stored: lines 3, 7";
        assert_eq!(describe(&lines, 8), expected);
        assert_eq!(describe(&lines[..1], 4), "Nothing from line 3 on is stored.");
    }

    #[test]
    fn a_long_list_is_cut() {
        let lines = Vec::from_iter((1..=100).map(|line| (line, if line % 2 == 0 { Stored } else { Unknown })));
        assert!(describe(&lines, 101).ends_with("37, 39, and 30 more"));
    }
}
