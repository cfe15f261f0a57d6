"""A MapReduce application master's log. Attempts become workloads, to be matched to its containers."""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Final

from pipeline.importers.report import Skip
from pipeline.importers.trace import Trace
from pipeline.importers.yarn import PRIORITIES, our_priority
from pipeline.importers.yarn_log.lines import CONTAINER, DESCRIBED, NOTHING_NEW, SIZE, Handlers, parse_size
from topics.quantities import Quantity

_ATTEMPT: Final = r"(?P<attempt>attempt_(?P<task>(?P<job>\d+_\d+)_(?P<kind>[mr])_\d+)_\d+)"
_KINDS: Final = {"m": "map", "r": "reduce"}
_FAILED_MAP_PRIORITY: Final = 5
_DEFAULT_SIZE: Final[dict[str, Quantity]] = {"memory": "1024Mi", "cpu": 1}


@dataclass
class _Attempt:
    job: str
    kind: str
    priority: int
    requested: float | None
    started: float | None = None
    ended: float | None = None


@dataclass
class _Container:
    job: str
    granted: float
    kind: str = "map"
    size: dict[str, Quantity] = field(default_factory=dict)
    host: str | None = None
    released: float | None = None


class MasterLog:
    """One job's lines can come in any order, so its events are made at the end."""

    def __init__(self, trace: Trace, pool: str | None) -> None:
        self._trace = trace
        self._pool = {"pool": pool} if pool else {}
        self._attempts: dict[str, _Attempt] = {}
        self._unrequested: dict[str, _Attempt] = {}
        self._containers: dict[str, _Container] = {}
        self._failed_tasks: set[str] = set()
        self._sizes: dict[str, dict[str, Quantity]] = {}
        self._racks: dict[str, str] = {}
        self._queue: str | None = None
        self._scheduled_reduces = 0
        patterns = {
            rf"{_ATTEMPT} TaskAttempt Transitioned from NEW to UNASSIGNED": self._created,
            rf"{_ATTEMPT} TaskAttempt Transitioned from \w+ to (?P<end>SUCCEEDED|FAILED|KILLED)\b": self._ended,
            rf"Assigned container {CONTAINER} to {_ATTEMPT}": self._assigned,
            rf"using containerId: \[{CONTAINER} on NM: \[(?P<host>[^\s:\]]+)": self._located,
            rf"Cannot assign container .*?{DESCRIBED}": self._surplus,
            rf"Received completed container {CONTAINER}": self._released,
            rf"(map|reduce)ResourceRequest: ?{SIZE}": self._sized,
            r"(?:Allocator|Communicator)\b.{0,80}?[:-] queue: (\S+)": self._queued,
            r"Resolved (\S+) to /(\S+)": self._resolved,
            r" ScheduledReds:(\d{1,9})\b": self._counted,
        }
        self.handlers: Handlers = [(re.compile(pattern), handle) for pattern, handle in patterns.items()]

    def _sized(self, time: float, match: re.Match[str]) -> None:
        self._sizes[match[1]] = parse_size(match["size"])

    def _queued(self, time: float, match: re.Match[str]) -> None:
        self._queue = match[1]

    def _resolved(self, time: float, match: re.Match[str]) -> None:
        self._racks[match[1]] = match[2]

    def _attempt(self, time: float, match: re.Match[str]) -> _Attempt:
        name, kind = match["attempt"], _KINDS[match["kind"]]
        if name not in self._attempts:
            is_retry = kind == "map" and match["task"] in self._failed_tasks
            priority = _FAILED_MAP_PRIORITY if is_retry else PRIORITIES[kind]
            self._attempts[name] = _Attempt(match["job"], kind, priority, time if kind == "map" else None)
            if kind == "reduce":
                self._unrequested[name] = self._attempts[name]
        return self._attempts[name]

    def _created(self, time: float, match: re.Match[str]) -> None:
        self._attempt(time, match)

    def _counted(self, time: float, match: re.Match[str]) -> None:
        """Reduces exist from the start, but are requested only as this count rises."""
        more, self._scheduled_reduces = int(match[1]) - self._scheduled_reduces, int(match[1])
        if more <= 0:
            raise Skip(NOTHING_NEW)
        for name in list(islice(self._unrequested, more)):
            self._unrequested.pop(name).requested = time

    def _container(self, time: float, match: re.Match[str]) -> _Container:
        return self._containers.setdefault(match["container"], _Container(match["app"], time))

    def _assigned(self, time: float, match: re.Match[str]) -> None:
        attempt = self._attempt(time, match)
        attempt.requested, attempt.started = attempt.requested or time, time
        self._unrequested.pop(match["attempt"], None)
        self._container(time, match).kind = attempt.kind

    def _located(self, time: float, match: re.Match[str]) -> None:
        self._container(time, match).host = match["host"]

    def _surplus(self, time: float, match: re.Match[str]) -> None:
        container = self._container(time, match)
        container.host, container.size = match["host"], parse_size(match["size"])

    def _released(self, time: float, match: re.Match[str]) -> None:
        if match["container"] not in self._containers:
            raise Skip("it is about a container that was not granted in this log")
        self._containers[match["container"]].released = time

    def _ended(self, time: float, match: re.Match[str]) -> None:
        if match["attempt"] not in self._attempts:
            raise Skip("it is about an attempt that did not begin in this log")
        attempt = self._attempts[match["attempt"]]
        attempt.ended = attempt.ended or time
        if match["end"] == "FAILED":
            self._failed_tasks.add(match["task"])

    def _size(self, kind: str) -> dict[str, Quantity]:
        if kind not in self._sizes:
            self._trace.assume(f"the log does not give the size of a {kind}, so it is 1024 MiB and 1 vcore")
        return self._sizes.get(kind, _DEFAULT_SIZE)

    def finish(self) -> None:
        if self._attempts:
            self._trace.assume("MapReduce reuses no container, and does not log which hosts a task prefers")
        for name, attempt in self._attempts.items():
            with self._trace.noting_repeats():
                self._add_attempt(name, attempt)
        for name, container in self._containers.items():
            self._add_container(name, container)

    def _add_attempt(self, name: str, attempt: _Attempt) -> None:
        trace = self._trace
        if attempt.requested is None:
            trace.assume("a reduce that the log never requests is left out", 1)
            return
        ran = None if attempt.started is None or attempt.ended is None else attempt.ended - attempt.started
        trace.submit(
            workload=name,
            time=attempt.requested,
            owner=f"application_{attempt.job}",
            queue=self._queue,
            priority=our_priority(attempt.priority, trace),
            requests=self._size(attempt.kind),
            recorded_start=attempt.started,
            duration=None if ran is None else round(ran, 3),
            **self._pool,
        )
        if attempt.started is None and attempt.ended is not None:
            ending = {"type": "workload-finished", "outcome": "cancelled"}
            trace.add({**ending, "time": attempt.ended, "workload": name, **self._pool})

    def _add_container(self, name: str, container: _Container) -> None:
        if container.host is None:
            self._trace.assume("a container whose host is not in the log is on the node `unknown`", 1)
        about = {"container": name, **self._pool}
        allocation = {
            "time": container.granted,
            "node": container.host or "unknown",
            "rack": self._racks.get(container.host or ""),
            "resources": container.size or self._size(container.kind),
            "owner": f"application_{container.job}",
        }
        self._trace.add({"type": "container-allocated", **about, **allocation})
        if container.released is not None:
            self._trace.add({"type": "container-released", "time": container.released, **about})
