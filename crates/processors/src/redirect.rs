//! Sending an unfinished plan's input another way, because one of its topics is deleted or may no longer be written.
//!
//! A topic that the plan did not name gets all of the plan's output. One that it did name may have part of it already.

use flotilla_partition::checkpoints::{Detour, Outlet, Plan, Recipe};

/// The recipe and the detours of the plan that takes the place of one.
pub fn redirect(old: &Recipe, plan: &Plan, current: Recipe, keeps_target: bool) -> (Recipe, Vec<Detour>) {
    // A new target must not get what only the old filter would have let through.
    let mut new = if keeps_target { Recipe { dead_letter: current.dead_letter, ..old.clone() } } else { current };
    let is_same_topic =
        |a: &Option<Outlet>, b: &Option<Outlet>| a.as_ref().map(|it| it.id) == b.as_ref().map(|it| it.id);
    let fails_alike = keeps_target || fail_alike(old, &new);
    if fails_alike && is_same_topic(&old.dead_letter, &new.dead_letter) {
        new.dead_letter = old.dead_letter.clone();
    }
    let mut detours = Vec::new();
    for (role, outlet) in new.outlets() {
        match old.outlets().find(|(_, it)| it.id == outlet.id) {
            None => {}
            // It is owed the same outputs as before, so its sequences say which it has.
            Some((old_role, _)) if old_role == role && fails_alike => {
                detours.extend(plan.detours.iter().filter(|it| it.role == role).cloned());
            }
            // Its sequences would hide outputs that it has never had. Detours give them all higher ones, at the price
            // of repeats.
            Some(_) => {
                let retired = outlet.logs.iter().map(|log| (*log, None)).collect();
                detours.extend(vec![Detour { role, retired, logs: outlet.logs.clone() }; plan.detours.len() + 1]);
            }
        }
    }
    (new, detours)
}

/// Whether the same records are sure to fail under both.
fn fail_alike(old: &Recipe, new: &Recipe) -> bool {
    (&old.expressions, old.model, &old.target.settings) == (&new.expressions, new.model, &new.target.settings)
        && old.drops_tombstones() == new.drops_tombstones()
        && old.keeps_bytes == new.keeps_bytes
        && [old.target.model, new.target.model] == [0, 0]
}
