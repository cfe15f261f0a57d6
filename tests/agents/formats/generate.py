"""Writes the stored fixture of the current format: `python -m tests.agents.formats.generate`.

Run it once, when the format is raised. A fixture that has been released is never written again.
"""

import gzip
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import msgspec

from agents.settings import Settings
from agents.telemetry import Telemetry
from agents.worker.ingest.decoding import RecordDecoder
from agents.worker.ingest.translation import Translator
from agents.worker.scheduling.batch import Batch, Outputs
from agents.worker.scheduling.partition import Partition
from tests.additions import unused_additions
from topics.codec import convert_event, encode
from topics.journal import JournalRecord, Source
from topics.state import Progress
from topics.versions import FORMAT

START = 1_700_000_000_000


class Fixture(msgspec.Struct):
    topics: dict[str, list[tuple[bytes | None, bytes | None]]]
    """The keys and values of one partition of each stored topic."""
    facts: dict


def outputs():
    return Outputs(Settings(broker="unused:1"), 0, defaultdict(lambda: 1), Telemetry())


def journal_record(offset, value):
    return SimpleNamespace(
        topic="journal", partition=0, offset=offset, timestamp=START + offset * 1000, value=value
    )


def facts_of(scheduler):
    """What no later release may read differently."""
    tasks = scheduler.queries.running_tasks().tasks
    return {
        "seq": scheduler.seq,
        "running": sorted([task.workload, task.task, task.attempt, task.node] for task in tasks),
        "waiting": sorted(
            each.workload
            for each in scheduler.queries.statuses(w for w in scheduler.queries.workloads.values() if not w.run)
        ),
        "used": {each.name: each.used for each in scheduler.queries.usage() if each.kind == "queue"},
        "timer": scheduler.next_timer(),
    }


def _event(kind, pool, **fields):
    return {"type": kind, "pool": pool, **fields}


def _submit(pool, workload, **fields):
    return _event("workload-submitted", pool, workload=workload, **{"requests": {"cpu": 1}, **fields})


def _cycles():
    """Traffic that leaves a row of every kind."""
    gpu = {"cpu": 400, "gpu": 2}
    queue = {"quotas": [{"flavor": "a", "resources": gpu}], "preemption": {"within_queue": "lower-priority"}}
    policy = {
        "stop_timeout": 600,
        "fair_sharing": True,
        "usage_half_life": 60,
        "node_score": "least-fragmentation",
    }
    return [
        [_event("config-changed", "nodes", config={**policy, "queues": {"default": queue}})],
        [
            _event("node-changed", "nodes", node=name, allocatable={"cpu": 200, "gpu": 1})
            for name in ("n1", "n2")
        ],
        [_submit("nodes", "gang", count=300), _submit("nodes", "done"), _submit("nodes", "flaky", user="u")],
        [
            _submit("nodes", "low", count=2, requests={"gpu": 0.75}),
            _submit("nodes", "huge", requests={"cpu": 999}),
        ],
        [_event("workload-finished", "nodes", workload="done"), {"pool": "nodes"}, 7],
        [_event("workload-finished", "nodes", workload="flaky", outcome="failed", retry=True, avoid_node=True)],
        [_submit("nodes", "urgent", priority=9, requests={"gpu": 1})],
        [_event("config-changed", "nodes", config={"queues": {"a": {"parent": "a"}}})],
        [_event("container-allocated", "tez", container=c, node="n1", resources={"cpu": 1}) for c in "abc"],
        [_submit("tez", "vertex", hosts=["n1"]), _submit("tez", "wide", requests={"cpu": 8})],
        [_event("container-released", "tez", container="c")],
        *_beyond_format_1(),
    ]


def _beyond_format_1():
    """Traffic that uses what format 2 added. Extend it until that format is released."""
    preemption = {"reclaim": "any", "while_borrowing": "entitled", "movable": True}
    queue = {"parent": "all", "quotas": [{"flavor": "a", "resources": {"cpu": 4}}], "preemption": preemption}
    config = {
        "topology": ["rack"],
        "reserve_grace": 60,
        "max_match_bytes": 10**6,
        "search": {"placement_steps": None},
        "estimates": "learned",
        "queues": {"all": {}, "default": {**queue, "reserve_after": 0}, "other": queue},
    }
    return [
        [_event("config-changed", "racks", config=config)],
        [_event("node-changed", "racks", node=name, rack=name, allocatable={"cpu": 4}) for name in "ab"],
        [_submit("racks", name, user="u", estimate=600) for name in ("learned", "running")],
        [_event("workload-finished", "racks", workload="learned")],
        [_submit("racks", "predicted", user="u", estimate=600)],
        [_submit("racks", "head", user="u", count=8, estimate=600)],
        [_event("node-changed", "racks", node="b", state="unready")],
        *_jobs(),
        *_large_pool("large", backfill_interval=600),
        [_event("node-changed", "large", node="n", state="unready")],
        *_large_pool("passed", backfill_interval=0),
        *_heads(),
    ]


def _jobs():
    def change(workload, **fields):
        return _event("workload-changed", "jobs", workload=workload, **fields)

    def finish(workload, **fields):
        return _event("workload-finished", "jobs", workload=workload, **fields)

    later = START // 1000 + 86_400
    limited = {"default_time_limit": 3600, "max_time_limit": 7200, "namespaces": ["ml"]}
    config = {
        "stop_timeout": None,
        "priority_classes": {"high": 5},
        "queues": {"default": {}, "limited": limited},
        "windows": [
            {"name": "w", "start": later, "end": later + 60, "nodes": {"rack": "r"}, "queues": ["limited"]}
        ],
    }
    elastic = {"count": 3, "min_count": 1, "elastic": True, "requests": {"cpu": 1}}
    adopted = {"tasks": [{"task": "main/0", "node": "elsewhere"}], "rest": "wait"}
    after = ["failed", {"workload": "unknown", "when": "ended"}]
    return [
        [_event("config-changed", "jobs", config=config)],
        [_event("node-changed", "jobs", node="n", rack="r", allocatable={"cpu": 64}, foreign={"cpu": 2})],
        [
            _submit("jobs", "limited", queue="limited", estimate=9000, checkpoint=60, preempts=False),
            _submit("jobs", "own-limit", time_limit=600, evictable=False, queued_since=0, request_id="applied"),
            _submit("jobs", "traced", traceparent=f"00-{'1' * 32}-{'2' * 16}-01", tracestate="vendor=1"),
            _submit("jobs", "later", not_before=later, recorded_outcome="failed"),
            _submit("jobs", "elastic", **elastic),
            _submit("jobs", "pod-sets", requests={}, pod_sets=[elastic]),
            _submit("jobs", "adopted", count=2, requests={"cpu": 100}, running=adopted),
            _submit("jobs", "sweep", array={"size": 1000, "max_running": 2, "first": 1}),
            _submit("jobs", "next-sweep", array={"size": 2}, after=["sweep"]),
            *(_submit("jobs", name, count=2) for name in ("failed", "requeued", "replaced")),
            _submit("jobs", "dependant", after=after[1:]),
            _submit("jobs", "doomed", after=after),
        ],
        [
            finish("failed", outcome="failed"),
            finish("sweep[1]", outcome="failed"),
            finish("requeued", requeue=True),
            finish("replaced", tasks=["main/1"], outcome="failed", replace=True, avoid_node=True),
            change("elastic", count=2),
            change(
                "later", count=2, time_limit=60, evictable=False, priority_class="high", recorded_start=later
            ),
            change("sweep[9]", held=True),
            change("sweep", estimate=60),
            change("nobody", held=True, request_id="refused"),
        ],
    ]


def _large_pool(pool, **more):
    """Bounds so low that a few workloads leave the rows of backfill and preemption passes."""
    search = {
        **dict.fromkeys(("backfill_above", "small_pool", "reserve_anyway_after"), 2),
        **dict.fromkeys(("reservations", "queue_depth", "backfill_depth", "preemption_steps"), 1),
        **dict.fromkeys(("victim_steps", "cheap_eviction", "urgent_eviction"), 4),
        **dict.fromkeys(("fair_share_margin", "fair_share_nominees"), 3),
        "preemption_interval": 600,
        **more,
    }
    queue = {"reserve_after": 0, "preemption": {"within_queue": "lower-priority"}}
    return [
        [_event("config-changed", pool, config={"search": search, "queues": dict.fromkeys("ab", queue)})],
        [_event("node-changed", pool, node="n", allocatable={"cpu": 4})],
        [_submit(pool, f"running{n}", queue="a", estimate=5000) for n in range(3)],
        [_submit(pool, f"{name}{n}", queue=name, count=n) for name in "ab" for n in (2, 3, 4)],
    ]


def _heads():
    """One waits for a run that is overdue, and one for a run with no estimate."""
    quota = [{"flavor": "a", "resources": {"cpu": 3}}]
    queues = {
        "all": {},
        "strict": {"parent": "all", "quotas": quota, "order": "strict-fifo"},
        "borrower": {"parent": "all", "quotas": quota},
        "overdue": {"quotas": quota, "reserve_after": 0},
    }
    return [
        [_event("config-changed", "heads", config={"placement": "none", "queues": queues})],
        [
            _submit("heads", "endless", queue="borrower", count=5),
            _submit("heads", "late", queue="overdue", estimate=0.5),
            _submit("heads", "timely", queue="overdue", estimate=600),
        ],
        [_submit("heads", name, queue=name, count=2) for name in ("strict", "overdue")],
    ]


def _journal():
    seed = encode(_event("config-changed", "tez", config={"placement": "containers"}))
    records, source = [JournalRecord(pool="tez", seed=seed)], Source("events", "0" * 32, 0)
    for offset, events in enumerate(_cycles()):
        sent = SimpleNamespace(topic="events", offset=offset, value=encode(events), headers=())
        records += Translator(RecordDecoder()).journal_records(source, None, [sent])
    return [record.encode() for record in (*records, JournalRecord(pool="nodes"))]


def main():
    path = Path(__file__).with_name(f"format-{FORMAT}.json.gz")
    if path.exists():
        sys.exit(f"{path.name} exists; delete it first, unless its format has been released")
    unused = unused_additions(convert_event(each) for cycle in _beyond_format_1() for each in cycle)
    assert not unused, f"the traffic does not use {sorted(unused)}"
    written, journal = defaultdict(list), _journal()
    partition = Partition(outputs(), Progress(partitions=1, journal_id="0" * 32, checkpointed_at=START), {})
    for offset, value in enumerate(journal):
        batch = Batch(outputs())
        partition.apply(journal_record(offset, value), batch)
        partition.views.write(batch)
        if offset == len(journal) - 1:
            partition.checkpoint(batch, START)
        partition.store_changes(batch)
        for topic in ("state", "checkpoints"):
            written[topic] += [(key, value) for key, value, _ in batch.outbox[topic, 0]]
    facts = {name: facts_of(pool.scheduler) for name, pool in partition.pools.items() if pool.scheduler}
    fixture = Fixture({"journal": [(None, value) for value in journal], **written}, facts)
    assert partition.progress.format == FORMAT, "the traffic uses nothing of the current format"
    path.write_bytes(gzip.compress(encode(fixture), mtime=0))


if __name__ == "__main__":
    main()
