//! The keywords for arrays.

use super::{
    Comparison,
    case::Case,
    holds,
    node::{Node, decimal},
    scalars::keeps_count,
};
use crate::violation::Checked;

impl<'a> Comparison<'a> {
    pub(super) fn array_keeps(&mut self, case: &Case<'a>, new: Node<'a>, keyword: &'a str) -> Checked<()> {
        let is_kept = match keyword {
            "prefixItems" => {
                let mut items = new.list(keyword).enumerate();
                return items
                    .try_for_each(|(index, new)| self.reads_item(case, index, new).map_err(|it| it.in_item(index)));
            }
            "items" => {
                // From the end of the longest prefix on, all items are alike.
                let prefix = |node: &Node<'a>| node.values("prefixItems").len();
                let mut indexes = prefix(&new)..=case.fits.iter().chain([&new]).map(prefix).max().unwrap_or(0);
                let rest = new.get(keyword).unwrap_or(Node::anything());
                return indexes.try_for_each(|index| self.reads_item(case, index, rest)).map_err(|it| it.in_item(""));
            }
            "minItems" | "maxItems" => keeps_count(case, new, keyword, |it| it.as_array().map(Vec::len)),
            "uniqueItems" => new.schema[keyword] == false || case.all(keyword).any(|had| *had.schema == true),
            "contains" => case.fits.iter().any(|old| self.contains_as_many(*old, new)),
            // What it applies to depends on all else in its schema, so only one that has not changed at all is taken.
            "unevaluatedItems" => new.has("items") || new.list(keyword).all(|it| self.reads(&[], it).is_ok()),
            _ => true,
        };
        holds(is_kept, case, keyword)
    }

    fn reads_item(&mut self, case: &Case<'a>, index: usize, new: Node<'a>) -> Checked<()> {
        self.spend(case.size())?;
        if case.numbers("maxItems").any(|most| most <= decimal(index)) {
            return Ok(());
        }
        let old = case.fits.iter().filter_map(|old| old.list("prefixItems").nth(index).or(old.get("items")));
        self.reads(&Vec::from_iter(old), new)
    }

    fn contains_as_many(&mut self, old: Node<'a>, new: Node<'a>) -> bool {
        let (Some(had), Some(wanted)) = (old.get("contains"), new.get("contains")) else { return false };
        let least = |node: Node<'a>| node.number("minContains").unwrap_or(decimal(1));
        least(old) >= least(new)
            && match new.number("maxContains") {
                // A wider schema could find too many.
                Some(most) => old.number("maxContains").is_some_and(|had| had <= most) && self.is_same(had, wanted),
                None => self.reads(&[had], wanted).is_ok(),
            }
    }
}
