"""A ResourceManager's log. Its nodes become nodes, and each container that it granted a workload."""

import re
from dataclasses import dataclass, field
from typing import Any, Final

from pipeline.importers.report import Skip
from pipeline.importers.trace import Trace
from pipeline.importers.yarn import MASTER_PRIORITY, our_priority
from pipeline.importers.yarn_log.lines import CONTAINER, DESCRIBED, SIZE, Handlers, parse_size

_FINAL_STATES: Final = "(?:COMPLETED|KILLED|RELEASED|EXPIRED)"


@dataclass
class _Application:
    queue: str | None = None
    user: str | None = None
    waiting_since: float | None = None
    """For its first container, which runs its master."""
    containers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those that have not been released."""


class ManagerLog:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._applications: dict[str, _Application] = {}
        self._racks: dict[str, str] = {}
        self._ports: dict[str, str] = {}
        self._unregistered = 0
        patterns = {
            rf"Assigned container {CONTAINER} of capacity {SIZE} on host (?P<host>[^\s:,]+)": self._granted,
            rf"Released container {CONTAINER} of capacity": self._ended,
            # Later releases of Hadoop log only this.
            rf"{CONTAINER} Container Transitioned from \w+ to {_FINAL_STATES}": self._ended,
            rf"assignedContainer application .*?{DESCRIBED}, Priority: (?P<priority>\d{{1,9}})": self._priority,
            r"Accepted application application_(\S+) from user: (.*?), in queue: ([^\s,]+)": self._accepted,
            r"added - appId: application_(\S+) user: (\S+?),? leaf-queue(?:: ([^\s,]+))?": self._added,
            r"appId=application_([\d_]+),name=.*?,user=(.*?),queue=(.*?),state=": self._summary,
            r"Resolved (\S+) to /(\S+)": self._resolved,
            rf"registered with capability: {SIZE}, assigned nodeId ([^\s:,]+):(\d+)": self._registered,
            r"Removed node ([^\s:,]+):(\d+) cluster": self._removed,
        }
        self.handlers: Handlers = [(re.compile(pattern), handle) for pattern, handle in patterns.items()]

    def _application(self, name: str) -> _Application:
        return self._applications.setdefault(name, _Application())

    def _resolved(self, time: float, match: re.Match[str]) -> None:
        self._racks[match[1]] = match[2]

    def _registered(self, time: float, match: re.Match[str]) -> None:
        size, host, port = match.groups()
        if self._ports.get(host, port) != port:
            self._trace.assume("a host that registers again under another port is the same node", 1)
        self._ports[host] = port
        self._trace.node(time=time, node=host, allocatable=parse_size(size), rack=self._racks.get(host))

    def _removed(self, time: float, match: re.Match[str]) -> None:
        if self._ports.get(match[1]) != match[2]:
            raise Skip("it removes a node that is not registered under that port")
        del self._ports[match[1]]
        self._trace.node(time=time, node=match[1], state="removed")

    def _added(self, time: float, match: re.Match[str]) -> None:
        application = self._application(match[1])
        application.queue = application.queue or match[3]
        if "$User@" not in match[2]:  # some releases print the object, and not its name
            application.user = match[2]
        application.waiting_since = application.waiting_since or time

    def _accepted(self, time: float, match: re.Match[str]) -> None:
        application = self._application(match[1])
        application.user, application.queue = match[2], match[3]
        application.waiting_since = application.waiting_since or time

    def _granted(self, time: float, match: re.Match[str]) -> None:
        application, is_master = self._application(match["app"]), int(match["serial"]) == 1
        self._unregistered += match["host"] not in self._ports
        application.containers[match["container"]] = {
            "time": (is_master and application.waiting_since) or time,
            "recorded_start": time,
            "requests": parse_size(match["size"]),
            "hosts": [match["host"]],
            "priority": MASTER_PRIORITY if is_master else None,
        }
        application.waiting_since = None

    def _held(self, match: re.Match[str]) -> _Application:
        application = self._applications.get(match["app"])
        if application is None or match["container"] not in application.containers:
            raise Skip("its container has already ended, or was granted before this log")
        return application

    def _priority(self, time: float, match: re.Match[str]) -> None:
        container = self._held(match).containers[match["container"]]
        container["priority"] = our_priority(int(match["priority"]), self._trace)

    def _ended(self, time: float, match: re.Match[str]) -> None:
        self._held(match)
        self._submit(match["app"], match["container"], time)

    def _summary(self, time: float, match: re.Match[str]) -> None:
        application = self._application(match[1])
        application.user, application.queue = match[2], application.queue or match[3]
        self._close(match[1], time)

    def _close(self, name: str, time: float) -> None:
        for container in list(self._applications[name].containers):
            self._trace.assume("a container with no release ends with its application, or with the log", 1)
            with self._trace.noting_repeats():
                self._submit(name, container, time)
        del self._applications[name]

    def _submit(self, name: str, container: str, end: float) -> None:
        trace, application = self._trace, self._applications[name]
        fields = application.containers.pop(container)
        trace.assume(
            "the log shows grants and not requests, so a container is a workload that arrives when granted"
        )
        if application.queue is None:
            trace.assume("a container whose application's queue is not in the log is in the queue default", 1)
        if fields["priority"] is None:
            trace.assume("a container whose priority is not in the log has priority 0", 1)
        trace.submit(
            workload=container,
            owner=f"application_{name}",
            queue=application.queue,
            user=application.user,
            duration=round(end - fields["recorded_start"], 3),
            **fields,
        )

    def finish(self, time: float) -> None:
        for name in list(self._applications):
            self._close(name, time)
        if self._unregistered and self._ports and not self._trace.options.nodes:
            self._trace.warn(
                f"{self._unregistered:,} containers ran on nodes that did not register in this log, "
                "so the cluster is too small; add the earlier log, or --nodes"
            )
