//! The processors, how they join topics, and what holds them up.

mod diagram;

use flotilla_broker::ProcessorStatus;
use flotilla_metadata::processor::{Expressions, Processor};
use flotilla_processors::{Fault, Hold, RecordCounts};
use maud::{Markup, html};

use crate::{
    params::Params,
    view::{
        Tone, badge, count, empty,
        form::{is_sought, search},
        heading, number, or_dash, paged, sentence, time,
    },
    viewer::{Page, Viewer},
};

/// A processor over all of its partitions.
struct Summary<'a> {
    processor: &'a Processor,
    hides_expressions: bool,
    tone: Tone,
    state: &'static str,
    /// `None` while a partition has no leader to say, or if the viewer has no right on the source.
    lag: Option<u64>,
    counts: RecordCounts,
    /// The records that were set aside, and those that hold a partition up.
    errors: u64,
    troubles: Vec<String>,
}

pub async fn show(viewer: Viewer, params: Params) -> Page {
    let mut all = viewer.processors().await;
    let total = all.len();
    all.retain(|ProcessorStatus { processor: it, .. }| {
        is_sought(&params, &[it.name.full(), it.spec.source.full(), it.spec.target.full()])
    });
    let (shown, pager) = paged(&all, &params, "/processors");
    let summaries: Vec<_> = shown.iter().map(summarize).collect();
    let body = html! {
        (heading("Processors", count(total, "processor"), search(&params, "Search processors and topics")))
        div #processors data-live {
            @if total == 0 {
                div.card { (empty("No processors yet", html! {
                    "One filters and maps a topic into another: " code { "flotilla processor create NAME --from TOPIC --to TOPIC" }
                })) }
            } @else if shown.is_empty() { div.card { (empty("No processor matches", "Try fewer words.")) } } @else {
                section.card { header { h2 { "Flow" } } div.scroll { (diagram::render(&viewer, &summaries)) } (pager) }
                @for summary in &summaries { (card(&viewer, summary)) }
            }
        }
    };
    Page::new("Processors", body)
}

fn summarize(status: &ProcessorStatus) -> Summary<'_> {
    const MAX_TROUBLES: usize = 5;
    let &ProcessorStatus { ref processor, hides_expressions, hides_progress, ref obstacle, ref partitions } = status;
    let known = || partitions.iter().filter_map(|(partition, standing)| Some((partition.number(), standing.as_ref()?)));
    let failed = |partition, Fault { offset, cause, time_ms }: &Fault| {
        format!(
            "offset {offset} of partition {partition} failed at {}: {cause}",
            time(*time_ms, "%Y-%m-%d %H:%M:%S UTC")
        )
    };
    let (mut counts, mut troubles, mut blocked) = (RecordCounts::default(), Vec::from_iter(obstacle.clone()), 0);
    for (partition, standing) in known() {
        counts.add(standing.counts.clone());
        blocked += u64::from(matches!(standing.hold, Some(Hold::Paused(_))));
        troubles.extend(standing.hold.as_ref().map(|hold| match hold {
            Hold::Paused(fault) => failed(partition, fault),
            Hold::Waiting(why) => format!("partition {partition} is waiting: {why}"),
        }));
    }
    let lag = status.lag();
    let (tone, state) = match () {
        () if processor.is_paused => (Tone::Plain, "Paused"),
        () if obstacle.is_some() => (Tone::Bad, "Stopped"),
        () if blocked > 0 => (Tone::Bad, "Blocked"),
        () if (lag.is_none() && !hides_progress) || !troubles.is_empty() => (Tone::Warn, "Waiting"),
        () => (Tone::Good, "Running"),
    };
    let set_aside = known().filter_map(|(partition, it)| Some((partition, it.counts.last_fault.as_ref()?)));
    troubles.truncate(MAX_TROUBLES);
    troubles.extend(set_aside.max_by_key(|(_, it)| it.time_ms).map(|(partition, it)| failed(partition, it)));
    Summary { processor, hides_expressions, tone, state, lag, errors: counts.dead_lettered + blocked, counts, troubles }
}

fn card(viewer: &Viewer, summary: &Summary) -> Markup {
    let Summary { processor, hides_expressions, tone, state, lag, counts, troubles, .. } = summary;
    let Expressions { filter, map, key } = &processor.spec.expressions;
    let rows = [
        ("Written", counts.written),
        ("Filtered out", counts.filtered),
        ("Dead letters", counts.dead_lettered),
        ("Missed", counts.missed),
    ];
    html! {
        section.card.processor id=(processor.name.full()) {
            header {
                h2 { (processor.name.relative_to(viewer.home())) span.muted { " · runs as " (processor.spec.owner) } }
                (badge(*tone, state))
            }
            div.parts {
                dl.figures {
                    div { dt { "Lag" } dd { (or_dash(lag.map(number))) } }
                    @for (name, value) in rows { div { dt { (name) } dd { (number(value)) } } }
                }
                dl.pairs {
                    @for (name, expression) in [("filter", filter), ("map", map), ("key", key)] {
                        @if let Some(expression) = expression { dt { (name) } dd { (expression) } }
                    }
                    @if *hides_expressions { dt { "expressions" } dd { "shown to those who may read the source" } }
                    @if let Some(rule) = processor.spec.tombstones { dt { "tombstones" } dd { (rule.name()) } }
                }
                @for trouble in troubles { p.banner.(if *tone == Tone::Bad { Tone::Bad } else { Tone::Warn }) { (sentence(trouble)) } }
            }
        }
    }
}
