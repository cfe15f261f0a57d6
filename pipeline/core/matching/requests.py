"""What passes between the scheduler and the container matcher."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Protocol

from msgspec import Struct

from pipeline.core.resources import Resources
from topics.decisions import Locality
from topics.reasons import Reason

SHARED: Final = ""
"""The owner of requests and containers that name none. Such a container serves every owner."""


class Request(Struct, eq=False):
    """One task of an admitted workload that wants a container, or runs in one."""

    workload: str
    order: tuple[int, int]
    """Its place in line: the workload's arrival, then the task's position. Unique in the pool."""
    size: Resources
    priority: int
    owner: str | None
    hosts: tuple[str, ...]
    racks: tuple[str, ...]
    target: str | None
    signature: str | None
    accepts: Callable[[str], bool] | None
    """Whether it may run on a node, if it is particular. The answer changes only with `nodes_changed`."""
    task: Any = None
    """The scheduler's own, which the matcher never reads."""


def rank_of(request: Request) -> int:
    """`order` as one integer, which heaps compare faster."""
    return request.order[0] << 32 | request.order[1]


@dataclass(slots=True)
class Shortage:
    """`count` waiting tasks that each want such a container."""

    owner: str | None
    size: Resources
    priority: int
    hosts: tuple[str, ...]
    racks: tuple[str, ...]
    count: int


class Cluster(Protocol):
    """The scheduler as the matcher sees it. None of these calls re-enters the matcher."""

    def rack_of(self, node: str) -> str | None:
        """The rack that a `node-changed` gave."""

    def refuses(self, node: str) -> str | None:
        """The reason code if the node takes no new tasks: `node-blacklisted` or `node-unavailable`."""

    def match(self, request: Request, container: str, node: str, locality: Locality) -> int:
        """Emit `matched`, and return its attempt."""

    def release(self, container: str, node: str, why: Reason) -> None:
        """Emit `released`. The matcher has already forgotten the container."""

    def preempt(self, victim: Request, by: Request) -> None:
        """Ask for a running task to be revoked. After `run` returns, the scheduler calls `vacate` for
        its container (at once, or when the task has stopped), submits it again and calls `run` again."""
