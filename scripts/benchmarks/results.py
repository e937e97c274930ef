"""What a benchmark has measured: kept as JSON, and printed as Markdown."""

import json
import os
import resource
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Self

from . import machine, settings

Figures = dict[str, float]


@dataclass(frozen=True)
class Measure:
    key: str
    name: str
    target: float | None = None
    more_is_better: bool = False

    def judge(self, samples: dict[str, list[float]]) -> list[str]:
        """The cells for the target and for whether the medians meet it, which name those that do not."""
        if self.target is None or not samples:
            return ["", ""]
        sign = 1 if self.more_is_better else -1
        missed = [name for name, values in samples.items() if sign * median(values) < sign * self.target]
        return [f"{self.target:g} or {'more' if self.more_is_better else 'less'}", outcome(missed, len(samples))]


@dataclass
class Results:
    setup: str
    # By part and then by measure, with a value for each run.
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    # The measures whose missed targets fail the benchmark.
    misses: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(**json.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            sys.exit(f"error: {path} does not hold a benchmark's results: {error}")

    def add(self, part: str, figures: Mapping[str, float]) -> None:
        for measure, value in figures.items():
            self.samples.setdefault(part, {}).setdefault(measure, []).append(value)

    def of(self, part: str, measure: str) -> list[float]:
        return self.samples.get(part, {}).get(measure, [])

    def require(self, measure: str, cells: Sequence[str], target: str, met: bool) -> list[str]:
        """The table row for a target that must be met."""
        if not met:
            self.misses.append(measure)
        return [measure, *cells, target, verdict(met)]

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A part that fails is reported, and does not cost the others their figures."""
        print(f"==> {what}", file=sys.stderr)
        try:
            yield
        except Exception as error:
            self.failures.append(f"{what}: {error if isinstance(error, machine.Failure) else repr(error)}")
            print(f"error: {self.failures[-1]}", file=sys.stderr)


@contextmanager
def recording(name: str, workload: str) -> Iterator[Results]:
    """Frames a whole benchmark. What it has measured is saved even if it is interrupted."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # By unwinding, which stops the servers and removes their data.
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    path = Path(settings.text("BENCH_RESULTS", f"target/{name}.json"))
    path.parent.mkdir(parents=True, exist_ok=True)
    version = machine.run([settings.binary(), "--version"]).strip()
    file_system = machine.run(["findmnt", "--noheadings", "--output", "FSTYPE", "--target", settings.directory()])
    results = Results(f"{version} on {len(os.sched_getaffinity(0))} cores and {file_system.split()[-1]}: {workload}")
    try:
        yield results
    finally:
        path.write_text(json.dumps(asdict(results), indent=2) + "\n")
        print(f"==> The results are in {path}", file=sys.stderr)
    if errors := results.failures + [f"a target was missed: {measure}" for measure in results.misses]:
        sys.exit("\n".join(f"error: {error}" for error in errors))


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def spread(values: Sequence[float]) -> str:
    """The median, and the range if there is one."""
    if not values:
        return ""
    low, middle, high = number(min(values)), number(median(values)), number(max(values))
    return middle if low == high else f"{middle} ({low} to {high})"


def verdict(met: bool) -> str:
    return "yes" if met else "NO"


def outcome(missed: list[str], judged: int) -> str:
    return verdict(not missed) + (f": {', '.join(missed)}" if 0 < len(missed) < judged else "")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
