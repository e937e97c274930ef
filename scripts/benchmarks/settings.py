"""The BENCH_ variables. Each script's header lists those that it reads."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

RECORD_BYTES = 1000
PARTITIONS = 12
REPLICAS = 3
RECORDS_PER_SECOND = 1000

SIZE_UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
TIME_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60}


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def count(name: str, default: int, least: int = 1) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < least:
        sys.exit(f"error: {name} is {value!r}, but must be a whole number, {least} or more")
    return int(value)


def size(name: str, default: str) -> int:
    """In bytes, rounded up to whole records."""
    return -int(-quantity(name, default, SIZE_UNITS) // RECORD_BYTES) * RECORD_BYTES


def seconds(name: str, default: str) -> float:
    return quantity(name, default, TIME_UNITS)


def quantity(name: str, default: str, units: dict[str, float] | dict[str, int]) -> float:
    value = text(name, default)
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", value.lower())
    if not match or match[2] not in units or float(match[1]) == 0:
        sys.exit(f"error: {name} is {value!r}, but must be above 0 and written like {default}")
    return float(match[1]) * units[match[2]]


def parts(known: Iterable[str]) -> list[str]:
    """Those that BENCH_PARTS selects, or else all."""
    known, chosen = list(known), [word.lower() for word in words("BENCH_PARTS")]
    for part in chosen:
        if part not in known:
            sys.exit(f"error: BENCH_PARTS names {part!r}, but the parts here are {', '.join(known)}")
    return [part for part in known if part in chosen or not chosen]


def directory() -> Path:
    path = Path(text("BENCH_DIR", "target"))
    path.mkdir(parents=True, exist_ok=True)
    return path


def binary() -> str:
    return os.environ["FLOTILLA_BIN"]
