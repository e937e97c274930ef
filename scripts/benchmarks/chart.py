"""Draws the results of scripts/bench as SVG: a panel for each measure, with a bar for each way of running."""

import sys
import textwrap
from collections.abc import Iterator
from html import escape
from pathlib import Path
from statistics import median

from .results import Measure, Results, number
from .speed_report import COLUMNS, TRAFFIC

PANELS = ["produce", "consume", "cpu", "loaded_memory", "p50", "p99"]
MARGIN, PANEL_WIDTH, LABEL_WIDTH, PLOT_WIDTH, ROW_HEIGHT, BAR_HEIGHT, LINE_HEIGHT = 24, 420, 140, 200, 26, 16, 16
# The chart has its own background, as the page's theme need not be the system's.
STYLE = """
text { font: 13px system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .note { font-size: 11px; fill: #59636e } .page { fill: #ffffff }
.grpc { fill: #2f7ed8 } .kafka { fill: #1fa187 } .jetstream { fill: #9aa3ad }
.range { stroke: #1f2328 } .target { stroke: #d1600f; stroke-width: 1.5; stroke-dasharray: 4 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .note { fill: #9aa3ad } .page { fill: #0d1117 } .range { stroke: #e6edf3 }
  .jetstream { fill: #656d76 } .target { stroke: #f0883e }
}
"""


def text(x: float, y: float, content: str, style: str = "label", anchor: str = "start") -> str:
    return f'<text class="{style}" x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def target_of(measure: Measure, results: Results) -> float | None:
    """A rate's target is a share of the disk baseline."""
    share = next((other.target for other in TRAFFIC if other.key == f"{measure.key}_share"), None)
    baseline = results.of("disk", "rate")
    return share * median(baseline) if share and baseline else measure.target


def panel(measure: Measure, results: Results, left: int, top: int) -> Iterator[str]:
    bars = {part: values for part in COLUMNS if (values := results.of(part, measure.key))}
    target = target_of(measure, results)
    scale = PLOT_WIDTH / (max(target or 0, *(max(values) for values in bars.values())) or 1)
    zero, y = left + LABEL_WIDTH, top + 38
    yield text(left, top + 12, measure.name, "title")
    yield text(left, top + 27, "Higher is better" if measure.more_is_better else "Lower is better", "note")
    for part, values in bars.items():
        low, high, width = zero + min(values) * scale, zero + max(values) * scale, median(values) * scale
        yield text(zero - 8, y + 12, COLUMNS[part], anchor="end")
        yield f'<rect class="{part}" x="{zero}" y="{y}" width="{width:.1f}" height="{BAR_HEIGHT}" rx="2"/>'
        if high > low:
            yield f'<path class="range" d="M{low:.1f} {y + 4}v8m0 -4H{high:.1f}m0 -4v8" fill="none"/>'
        yield text(zero + PLOT_WIDTH + 48, y + 12, number(median(values)), "title", "end")
        y += ROW_HEIGHT
    if target:
        x = zero + target * scale
        yield f'<path class="target" d="M{x:.1f} {top + 33}V{y - 4}"/>'
        yield text(x, y + 8, f"target {number(target)}", "note", "middle")


def draw(results: Results) -> str:
    by_key = {measure.key: measure for measure in TRAFFIC}
    measures = [by_key[key] for key in PANELS if any(results.of(part, key) for part in COLUMNS)]
    if not measures:
        sys.exit(f"error: there is nothing to draw: run scripts/bench with one of the parts {', '.join(COLUMNS)}")
    shapes: list[str] = []
    y = MARGIN
    for first in range(0, len(measures), 2):
        pair = measures[first : first + 2]
        for column, measure in enumerate(pair):
            shapes += panel(measure, results, MARGIN + column * PANEL_WIDTH, y)
        y += 68 + ROW_HEIGHT * max(sum(bool(results.of(part, m.key)) for part in COLUMNS) for m in pair)
    for line in textwrap.wrap(f"Bars are medians, and whiskers are ranges. {results.setup}.", 135):
        shapes.append(text(MARGIN, y + 8, line, "note"))
        y += LINE_HEIGHT
    width, height = MARGIN + 2 * PANEL_WIDTH, y + MARGIN // 2
    size = f'width="{width}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" role="img">'
    head = ["<title>Flotilla's throughput, cost and latency</title>", f"<style>{STYLE}</style>"]
    return "\n".join([opening, *head, f'<rect class="page" {size} rx="8"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    source, destination = map(Path, sys.argv[1:])
    destination.write_text(draw(Results.load(source)))
    print(f"Wrote {destination}")
