//! Topics and processors as boxes, with the records flowing from left to right.

use std::collections::{BTreeMap, btree_map::Entry};

use flotilla_base::TopicName;
use maud::{Markup, html};

use super::Summary;
use crate::{
    params,
    view::{count, number},
    viewer::Viewer,
};

const BOX: (usize, usize) = (168, 56);
const PITCH: (usize, usize) = (208, 76);
const MARGIN: usize = 18;
const MAX_LABEL_CHARS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stop<'a> {
    Topic(&'a TopicName),
    /// By its place in the list.
    Processor(usize),
}

pub fn render(viewer: &Viewer, processors: &[Summary]) -> Markup {
    let (mut edges, mut dead_letters) = (Vec::new(), Vec::new());
    for (index, Summary { processor, .. }) in processors.iter().enumerate() {
        let (spec, own) = (&processor.spec, Stop::Processor(index));
        edges.extend([(Stop::Topic(&spec.source), own), (own, Stop::Topic(&spec.target))]);
        dead_letters.extend(spec.dead_letter.iter().map(|topic| (own, Stop::Topic(topic))));
    }
    let places = arrange(&[&edges[..], &dead_letters].concat());
    let corner = |(column, row): (usize, usize)| (MARGIN + column * PITCH.0, 1 + row * PITCH.1);
    let (right, bottom) = places.values().map(|it| corner(*it)).fold((0, 0), |a, b| (b.0.max(a.0), b.1.max(a.1)));
    let arrow = |class: &str, from: (usize, usize), to: (usize, usize)| {
        let ((x1, y1), (x2, y2)) = (corner(from), corner(to));
        let (x1, y1, y2) = (x1 + BOX.0, y1 + BOX.1 / 2, y2 + BOX.1 / 2);
        let bend = (x1 + x2) / 2;
        html! { path.(class) d=(format!("M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}")) marker-end="url(#tip)" {} }
    };
    html! {
        svg #flow width=(right + BOX.0 + MARGIN) height=(bottom + BOX.1 + MARGIN) role="group" aria-label="Topics and processors" {
            marker #tip viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5" orient="auto" { path d="M0 0l6 3-6 3z" {} }
            @for (from, to) in &edges { (arrow("edge", places[from], places[to])) }
            @for (from, to) in &dead_letters { (arrow("edge dead-letter", places[from], places[to])) }
            @for (stop, place) in &places {
                @let (x, y) = corner(*place);
                g transform=(format!("translate({x} {y})")) {
                    @match stop {
                        Stop::Topic(name) => (topic(viewer, name)),
                        Stop::Processor(index) => (processor(viewer, &processors[*index])),
                    }
                }
            }
        }
    }
}

fn topic(viewer: &Viewer, name: &TopicName) -> Markup {
    let scope = viewer.name_of(name).rsplit_once('/').map_or("topic", |(scope, _)| scope);
    html! {
        a.topic href=(params::link("/topics/show", "topic", name.full())) {
            title { "Topic " (viewer.name_of(name)) }
            rect width=(BOX.0) height=(BOX.1) rx="8" {}
            text.label x="12" y="24" { (clipped(name.last_part(), MAX_LABEL_CHARS)) }
            text x="12" y="42" { (clipped(scope, MAX_LABEL_CHARS + 4)) }
        }
    }
}

fn processor(viewer: &Viewer, Summary { processor, tone, state, lag, errors, .. }: &Summary) -> Markup {
    let name = processor.name.relative_to(viewer.home());
    html! {
        a.step.(tone) href={ "#" (processor.name.full()) } {
            title { "Processor " (name) ": " (state) }
            rect width=(BOX.0) height=(BOX.1) rx=(BOX.1 / 2) {}
            text.label x=(BOX.0 / 2) y="18" { (clipped(name.rsplit('/').next().unwrap_or(name), MAX_LABEL_CHARS - 2)) }
            text x=(BOX.0 / 2) y="33" { "lag " (lag.map_or("unknown".to_owned(), number)) " · " (count(*errors as usize, "error")) }
            text.state x=(BOX.0 / 2) y="48" { (state) }
        }
    }
}

/// Names are ASCII.
fn clipped(name: &str, max_chars: usize) -> String {
    if name.len() > max_chars { format!("{}…", &name[..max_chars - 1]) } else { name.to_owned() }
}

/// Gives each stop a column, to the right of all that feed it, and a row, level with the first of those where it can be.
fn arrange<T: Ord + Copy>(edges: &[(T, T)]) -> BTreeMap<T, (usize, usize)> {
    let mut columns: BTreeMap<_, usize> = edges.iter().flat_map(|(from, to)| [(*from, 0), (*to, 0)]).collect();
    // No path is longer than this, unless it is a loop.
    for _ in 0..edges.len() {
        let mut has_moved = false;
        for (from, to) in edges {
            if columns[to] <= columns[from] {
                columns.insert(*to, columns[from] + 1);
                has_moved = true;
            }
        }
        if !has_moved {
            break;
        }
    }
    let mut stack: Vec<_> = edges.iter().map(|(from, _)| *from).collect();
    stack.sort_by_key(|stop| columns[stop]);
    stack.reverse();
    let (mut places, mut last) = (BTreeMap::new(), None::<(T, usize)>);
    // Depth first. A row goes on for as long as each stop is fed by the one before it.
    while let Some(stop) = stack.pop() {
        if let Entry::Vacant(place) = places.entry(stop) {
            let row = last.map_or(0, |(before, row)| row + usize::from(!edges.contains(&(before, stop))));
            place.insert((columns[&stop], row));
            last = Some((stop, row));
            stack.extend(edges.iter().rev().filter(|(from, _)| *from == stop).map(|(_, to)| *to));
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_chain_is_a_row_and_no_two_stops_share_a_place() {
        let places = arrange(&[('b', 'c'), ('a', 'b'), ('b', 'd'), ('e', 'c')]);
        assert_eq!(Vec::from_iter(places.into_values()), [(0, 0), (1, 0), (2, 0), (2, 1), (0, 2)]);
        assert_eq!(BTreeSet::from_iter(arrange(&[(1, 2), (2, 3), (3, 1)]).into_values()).len(), 3);
    }
}
