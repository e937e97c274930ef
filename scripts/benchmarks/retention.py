"""scripts/bench-retention: what storage costs at full load, and over a long time at retention."""

from . import full_load, settings, soak, soak_report
from .results import recording

PARTS = {"full-load": (full_load.measure, full_load.markdown), "soak": (soak.measure, soak_report.markdown)}


def main() -> None:
    parts = settings.parts(PARTS)
    with recording("bench-retention", "3 nodes, 3 replicas, 1 kB records") as results:
        print(f"{results.setup}.", flush=True)
        for part in parts:
            measure, markdown = PARTS[part]
            with results.attempt(part):
                measure(results)
                print(f"\n{markdown(results)}", flush=True)


if __name__ == "__main__":
    main()
