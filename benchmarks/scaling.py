"""From the measurements to the size of one pool, and the workers for a fleet."""

import math
from collections.abc import Iterator, Mapping
from typing import Final

from benchmarks.table import rounded

FLEET_NODES: Final = 1_000_000
WORKLOADS_PER_NODE: Final = 8
MINUTES_PER_WORKLOAD: Final = 10
BUSY_SHARE: Final = 0.5
RECOVERY_SECONDS: Final = 10
WORKER_GIB: Final = 4

_NEEDED: Final = (
    "events per second",
    "seconds per large workload",
    "bytes per large workload",
    "recovery seconds per workload",
)


def arithmetic(facts: Mapping[str, float]) -> Iterator[str]:
    """Paragraphs, if the run had all the benchmarks that they rest on."""
    if not facts.keys() >= set(_NEEDED):
        return
    rate, core, memory, recovery = (facts[name] for name in _NEEDED)
    live = 2 / rate  # it includes deciding in a small pool, which is counted on top to be safe
    turnover, held = WORKLOADS_PER_NODE / (60 * MINUTES_PER_WORKLOAD), 2 * WORKLOADS_PER_NODE
    limits = {
        "Deciding": (
            f"{BUSY_SHARE:g} / (({rounded(live * 1e6)} µs live + {rounded(core * 1e6)} µs in a large pool) "
            f"x {rounded(turnover)} workloads a second on each node)",
            BUSY_SHARE / ((live + core) * turnover),
        ),
        "Recovery": (
            f"{RECOVERY_SECONDS} s / ({rounded(recovery * 1e6)} µs x {held} workloads for each node)",
            RECOVERY_SECONDS / (recovery * held),
        ),
        "Memory": (
            f"{WORKER_GIB} GiB / ({rounded(memory)} bytes x {held} workloads for each node)",
            WORKER_GIB * 2**30 / (memory * held),
        ),
    }
    yield (
        f"Assumed: each node runs {WORKLOADS_PER_NODE} workloads of {MINUTES_PER_WORKLOAD} minutes, "
        f"and as many wait. A worker has one core and {WORKER_GIB} GiB, is at most {BUSY_SHARE:.0%} busy, "
        f"and must take over another's pools within {RECOVERY_SECONDS} s."
    )
    lines = (f"| {name} | {sum_} | {rounded(nodes)} |" for name, (sum_, nodes) in limits.items())
    yield "\n".join(["| Limit | Arithmetic | Nodes |", "|---|---|--:|", *lines])
    first = min(limits, key=lambda name: limits[name][1])
    most = round(limits[first][1])
    yield (
        f"One pool stops at about {rounded(most)} nodes, where the limit is {first.lower()}. "
        f"{FLEET_NODES:,} nodes send {rounded(2 * turnover * FLEET_NODES)} events a second, and need "
        f"{math.ceil(FLEET_NODES / most)} workers with at least as many pools and journal partitions, "
        "and one more worker to spare."
    )
