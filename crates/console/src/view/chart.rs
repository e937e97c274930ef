//! Line charts of the recent past. The lines are SVG that stretches, and the labels are text that does not.

use std::time::Duration;

use maud::{Markup, html};

use super::time;
use crate::params::Params;

const RANGES: [(&str, i64); 3] = [("5m", 300_000), ("15m", 900_000), ("1h", 3_600_000)];
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;

pub struct Series {
    pub name: &'static str,
    /// Times and values, oldest first.
    pub points: Vec<(i64, f64)>,
}

pub struct Chart<'a> {
    pub title: &'a str,
    /// What follows a value and its prefix, such as `B/s`.
    pub unit: &'a str,
    /// Between points. A longer gap is left blank.
    pub interval: Duration,
    pub series: Vec<Series>,
}

/// Links that choose how far back the page's charts go.
pub fn ranges(params: &Params, path: &str) -> Markup {
    html! {
        nav.segments aria-label="Time range" {
            @for (name, span_ms) in RANGES {
                a href=(params.clone().with("done", "").with("range", name).link(path))
                    aria-current=[(span_ms == span(params)).then_some("true")] { (name) }
            }
        }
    }
}

fn span(params: &Params) -> i64 {
    RANGES.into_iter().find(|(name, _)| *name == params.text("range")).unwrap_or(RANGES[0]).1
}

impl Chart<'_> {
    /// `now_ms` is the cluster's time, by which the points are dated.
    pub fn render(mut self, now_ms: i64, params: &Params) -> Markup {
        let (span_ms, step_ms) = (span(params), self.interval.as_millis() as i64);
        // The newest samples may not all have been taken yet.
        let end_ms = (now_ms - 1000) / step_ms * step_ms;
        let start_ms = end_ms - span_ms;
        self.series.iter_mut().for_each(|it| it.points.retain(|(time_ms, _)| (start_ms..=end_ms).contains(time_ms)));
        let peak = self.series.iter().flat_map(|it| &it.points).map(|(_, value)| *value).fold(0.0, f64::max);
        let top = round_up(peak);
        let place = |&(time_ms, value): &(i64, f64)| {
            (WIDTH * (time_ms - start_ms) as f64 / span_ms as f64, HEIGHT * (1.0 - value / top))
        };
        let show = |value| compact(value, self.unit);
        html! {
            figure.chart {
                figcaption {
                    h3 { (self.title) }
                    @for (class, series) in ["first", "second"].iter().zip(&self.series) {
                        span.key.(class) {
                            (series.name) " "
                            strong { (series.points.last().map_or("–".to_owned(), |(_, value)| show(*value))) }
                        }
                    }
                }
                div.values aria-hidden="true" { @for share in [1.0, 0.5, 0.0] { span { (show(top * share)) } } }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                    aria-label={ (self.title) ", with a peak of " (show(peak)) } {
                    path.grid d={ "M0 0H" (WIDTH) "M0 " (HEIGHT / 2.0) "H" (WIDTH) "M0 " (HEIGHT) "H" (WIDTH) } {}
                    @for (class, series) in ["first", "second"].iter().zip(&self.series) {
                        @for run in series.points.chunk_by(|a, b| b.0 - a.0 <= 2 * step_ms) {
                            (line(class, &Vec::from_iter(run.iter().map(place))))
                        }
                    }
                }
                div.times aria-hidden="true" {
                    span { (time(start_ms, "%H:%M:%S")) }
                    span { (time(start_ms + span_ms / 2, "%H:%M:%S")) }
                    span { (time(end_ms, "%H:%M:%S UTC")) }
                }
            }
        }
    }
}

fn line(class: &str, points: &[(f64, f64)]) -> Markup {
    let through: String = points.iter().map(|(x, y)| format!("L{x:.1} {y:.1}")).collect();
    let (x, y) = points[0];
    html! {
        path.area.(class) d=(format!("M{x:.1} {HEIGHT}{through}V{HEIGHT}z")) {}
        path.line.(class) d=(format!("M{x:.1} {y:.1}{through}")) {}
    }
}

/// The top of the scale: a round number whose half is round too.
fn round_up(peak: f64) -> f64 {
    let power = 10f64.powf(peak.max(1.0).log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0].into_iter().map(|it| it * power).find(|top| *top >= peak.max(2.0)).unwrap_or(10.0 * power)
}

fn compact(value: f64, unit: &str) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = prefixes.into_iter().find(|(size, _)| value >= *size).unwrap_or((1.0, ""));
    let space = if unit.starts_with(char::is_alphabetic) { " " } else { "" };
    format!("{}{space}{prefix}{unit}", (value / size * 10.0).round() / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_is_round() {
        assert_eq!([0.0, 1.0, 7.0, 100.0, 101.0, 8001.0].map(round_up), [2.0, 2.0, 8.0, 100.0, 200.0, 10_000.0]);
        assert_eq!([compact(1260.0, "B/s"), compact(2e6, "/s"), compact(0.0, "")], ["1.3 kB/s", "2M/s", "0"]);
    }
}
