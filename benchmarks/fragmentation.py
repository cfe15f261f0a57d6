"""The share of GPUs that `least-fragmentation` fills, by the protocol of Weng et al., USENIX ATC 2023."""

import csv
import os
import time
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Final, NamedTuple, TypeAlias

from benchmarks.driving import Driver, configure
from benchmarks.session import Session, fresh_each
from benchmarks.table import Row
from topics.decisions import Matched
from topics.events import NodeChanged, Quantities, WorkloadSubmitted
from topics.selectors import Requirement

Record: TypeAlias = dict[str, str]

_PUBLISHED: Final = {"default": (95.23, 95.39), "gpuspec33": (87.84, 94.55), "multigpu40": (96.91, 96.99)}
"""What the paper's own policy, FGD, allocates when 100% and 130% of the GPUs have been asked for."""
_SEEDS: Final = range(42, 47)


class Filled(NamedTuple):
    at_100: float
    at_130: float
    seconds: float
    """For each pod."""


def fragmentation(session: Session) -> Iterator[Row]:
    nodes, seeds = session.data("openb/openb_node_list_gpu_node.csv"), _SEEDS[: session.size(len(_SEEDS))]
    lists = [session.data(f"openb/openb_pod_list_{name}.csv") for name in _PUBLISHED]
    calls = [(nodes, pods, seed, session.scale) for pods in lists for seed in seeds]
    results = iter(fresh_each(_fill, calls, at_once=os.cpu_count() or 1))
    for name, published in _PUBLISHED.items():
        at_100, at_130, seconds = zip(*(next(results) for _ in seeds), strict=True)
        for load, shares, theirs in zip((100, 130), (at_100, at_130), published, strict=True):
            yield Row(
                f"GPUs allocated, openb `{name}`, {load}% load", mean(shares), "%", ("FGD, published", theirs)
            )
        yield Row(f"`least-fragmentation`, openb `{name}`", 1e6 * median(seconds), "µs/pod")


def _fill(nodes_file: Path, pods_file: Path, seed: int, scale: float) -> Filled:
    nodes = _read(nodes_file)[:: round(1 / scale)]
    capacity = sum(1000 * int(node["gpu"]) for node in nodes)
    pods = _arrivals(_read(pods_file), 1.3 * capacity, Random(seed))
    driver = Driver(configure(node_score="least-fragmentation"))
    driver.cycle(
        [
            NodeChanged(
                node=n["sn"], labels={"model": n["model"]}, allocatable=_amounts(n, 1000 * int(n["gpu"]))
            )
            for n in nodes
        ]
    )
    submissions = [_submission(str(number), pod) for number, pod in enumerate(pods)]
    began = time.process_time()
    cycles = [driver.cycle([submission]) for submission in submissions]
    took = time.process_time() - began
    driver.audit()
    # Nothing ever leaves, so a pod that waits never starts, as if it had been discarded.
    placed = (sum(_demand(pods[int(d.workload)]) for d in each if isinstance(d, Matched)) for each in cycles)
    curve = [
        (100 * arrived / capacity, 100 * allocated / capacity)
        for arrived, allocated in zip(accumulate(map(_demand, pods)), accumulate(placed), strict=True)
    ]
    return Filled(_share_at(100, curve), _share_at(130, curve), took / len(pods))


def _share_at(load: int, curve: list[tuple[float, float]]) -> float:
    """The mean over the arrivals at which the load rounds to this, or else over the nearest."""
    nearest = min(abs(round(arrived) - load) for arrived, _ in curve)
    return mean(allocated for arrived, allocated in curve if abs(round(arrived) - load) == nearest)


def _arrivals(listed: list[Record], target: float, random: Random) -> list[Record]:
    """Shuffled, then cut or topped up with random draws to the target demand."""
    pods = random.sample(listed, len(listed))
    total = sum(map(_demand, pods))
    if total > target:
        while total > target:
            total -= _demand(pods.pop())
        return pods
    while total + int((drawn := random.choice(listed))["gpu_milli"]) <= target:
        pods.append(drawn)
        total += _demand(drawn)
    return pods


def _submission(name: str, pod: Record) -> WorkloadSubmitted:
    models = tuple(filter(None, pod.get("gpu_spec", "").split("|")))
    affinity = ((Requirement(key="model", operator="In", values=models),),) if models else ()
    return WorkloadSubmitted(workload=name, requests=_amounts(pod, _demand(pod)), node_affinity=affinity)


def _demand(pod: Record) -> int:
    return int(pod["num_gpu"]) * int(pod["gpu_milli"])


def _amounts(record: Record, gpu_thousandths: int) -> Quantities:
    return {
        "cpu": f"{record['cpu_milli']}m",
        "memory": f"{record['memory_mib']}Mi",
        "gpu": f"{gpu_thousandths}m",
    }


def _read(path: Path) -> list[Record]:
    return list(csv.DictReader(path.read_text().splitlines()))
