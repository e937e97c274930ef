//! What counts as a break between two sets of facts.

use std::{collections::BTreeSet, fmt};

/// What an interface offers. Each fact begins with its subject, and may end with ` # ` and a note that is not compared.
pub type Facts = BTreeSet<String>;

#[derive(Debug, PartialEq)]
pub enum Breach<'a> {
    /// A released fact that no longer holds.
    Lost(&'a str),
    /// A new fact of the form `SUBJECT requires SOMETHING`, about a subject that was released without it.
    Demanded(&'a str),
}

impl Breach<'_> {
    pub fn fact(&self) -> &str {
        let (Self::Lost(fact) | Self::Demanded(fact)) = self;
        fact
    }
}

impl fmt::Display for Breach<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost(fact) => write!(f, "no longer true: {fact}"),
            Self::Demanded(fact) => write!(f, "not so in that release: {fact}"),
        }
    }
}

pub fn breaches<'a>(released: &'a Facts, present: &'a Facts) -> Vec<Breach<'a>> {
    let [old, new] = [released, present].map(|facts| BTreeSet::from_iter(facts.iter().map(|it| without_note(it))));
    let lost = released.iter().filter(|fact| demander(fact).is_none() && !new.contains(without_note(fact)));
    let demanded = new.difference(&old).filter(|fact| demander(fact).is_some_and(|subject| old.contains(subject)));
    lost.map(|fact| Breach::Lost(fact)).chain(demanded.map(|fact| Breach::Demanded(fact))).collect()
}

fn without_note(fact: &str) -> &str {
    fact.split_once(" # ").map_or(fact, |(fact, _)| fact)
}

/// The subject of a fact that makes a demand of the user.
fn demander(fact: &str) -> Option<&str> {
    fact.split_once(" requires ").map(|(subject, _)| subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_breaches(released: &[&str], present: &[&str], expected: &[Breach<'_>]) {
        let [released, present] = [released, present].map(|facts| facts.iter().map(|it| it.to_string()).collect());
        assert_eq!(breaches(&released, &present), expected);
    }

    #[test]
    fn an_addition_passes() {
        assert_breaches(&["T.a = 1: string"], &["T.a = 1: string", "T.b = 2: bool"], &[]);
    }

    #[test]
    fn a_removed_field_is_a_breach() {
        assert_breaches(&["T.a = 1: string", "T.b = 2: bool"], &["T.a = 1: string"], &[Breach::Lost("T.b = 2: bool")]);
    }

    #[test]
    fn a_changed_type_is_a_breach() {
        assert_breaches(&["T.a = 1: string"], &["T.a = 1: bytes"], &[Breach::Lost("T.a = 1: string")]);
    }

    #[test]
    fn a_note_may_change() {
        assert_breaches(&["request.1: bool # Ping.old"], &["request.1: bool # Ping.new"], &[]);
    }

    #[test]
    fn only_a_new_command_may_bring_a_new_requirement() {
        let present = ["new", "new requires --to", "old", "old requires --to"];
        assert_breaches(&["old"], &present, &[Breach::Demanded("old requires --to")]);
    }

    #[test]
    fn a_requirement_may_stay_or_go() {
        assert_breaches(&["old", "old requires --from", "old requires --to"], &["old", "old requires --to"], &[]);
    }
}
