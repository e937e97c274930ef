"""scripts/bench-failover: how long writes stall when a leader fails, and whether load alone causes elections."""

import signal
from collections.abc import Iterator

from . import cluster, machine, rpc, settings
from .cluster import NODES, Cluster
from .results import Results, number, recording, spread, table, verdict

ROUNDS = settings.count("BENCH_RUNS", 3)
SIZE = settings.size("BENCH_SIZE", "2GB")
SECONDS = settings.seconds("BENCH_DURATION", "3s")

# Each with its name in the table, and the longest stall that it may cause, in ms.
FAULTS = {"kill": ("kill -9", 250), "freeze": ("freeze", 2000)}


def stall_ms(nodes: Cluster, fault: str, node: int) -> float:
    """The fault lasts until every record is acknowledged, so only a failover can end the stall."""
    # A new topic has its leaders spread evenly, whatever the last fault did.
    nodes.create_topic("steady")

    def partitions() -> list[dict[str, int]]:
        return list(nodes.ask("topic", "describe", "steady")["partitions"])

    def written_through_node() -> bool:
        return any(partition["leader"] == node and partition["end_offset"] for partition in partitions())

    with nodes.asking(*cluster.steadily("steady", SECONDS)) as (writer, answer):
        machine.wait_until("the first records", lambda: writer.poll() is not None or written_through_node(), 0.1)
        if writer.poll() is not None:
            answer()
            raise machine.Failure(f"the writes ended before node {node} had led any: raise BENCH_DURATION")
        if fault == "kill":
            nodes.stop(signal.SIGKILL, node)
        else:
            nodes.processes[node].send_signal(signal.SIGSTOP)
        stall = float(answer()["max_ms"])
    if fault == "kill":
        nodes.start(node)
    else:
        nodes.processes[node].send_signal(signal.SIGCONT)
    nodes.wait_until_healthy()
    machine.run(nodes.command("topic", "delete", "steady", "--yes"))
    return stall


def elections() -> dict[str, float]:
    with cluster.running(SIZE) as nodes:
        nodes.create_topic("load")

        def epochs() -> int:
            return max(rpc.leader_epochs(nodes.address(node), "load") for node in NODES)

        before = epochs()
        produced = nodes.ask(*cluster.flat_out("produce", "load", SIZE))
        nodes.wait_until_healthy()
        return {"count": epochs() - before, "seconds": produced["seconds"], "rate": produced["megabytes_per_second"]}


def rows(results: Results) -> Iterator[list[str]]:
    for fault, (name, target) in FAULTS.items():
        if stalls := results.of(fault, "stall_ms"):
            title = f"Stall after a leader's {name}, ms, over {len(stalls)} faults"
            yield [title, spread(stalls), f"{target:,} or less", verdict(max(stalls) <= target)]
    if counts := results.of("elections", "count"):
        seconds, rate = (number(results.of("elections", measure)[0]) for measure in ("seconds", "rate"))
        yield [f"Elections in {seconds} s of full load, at {rate} MB/s", spread(counts), "0", verdict(counts == [0])]


def main() -> None:
    parts = settings.parts([*FAULTS, "elections"])
    with recording("bench-failover", f"3 nodes, {settings.PARTITIONS} partitions, 1 kB records") as results:
        for fault in (part for part in parts if part in FAULTS):
            with results.attempt(f"{fault}: each node {ROUNDS} x"), cluster.running() as nodes:
                for node in NODES * ROUNDS:
                    results.add(fault, {"node": node, "stall_ms": stall_ms(nodes, fault, node)})
        if "elections" in parts:
            with results.attempt("elections"):
                results.add("elections", elections())
        print(f"{results.setup}. Medians, with ranges in brackets. The worst case must meet the target.\n")
        print(table(["Measure", "Result", "Target", "Met"], rows(results)))


if __name__ == "__main__":
    main()
