"""The matcher's stored facts. Which tasks wait and run is stored with their workloads."""

from typing import Final

from msgspec import Struct

CONTAINER: Final = "container/"
OWNER: Final = "matching/owner/"
RACK: Final = "matching/rack/"  # by host: the rack that a container named
HOME: Final = "matching/home/"  # by request rank: the host inherited from its target
PAUSED: Final = "matching/paused/"


class ContainerRow(Struct, kw_only=True, omit_defaults=True, gc=False):
    """`size` is absent until the container is allocated, and `idle_since` while it is in use."""

    node: str
    owner: str = ""
    size: dict[str, int] | None = None
    priority: int | None = None
    reused: bool = False
    signature: str | None = None
    idle_since: int | None = None
    kept: bool = False
    retiring: bool = False
    preempted: tuple[int, ...] = ()


class OwnerRow(Struct, kw_only=True, omit_defaults=True, gc=False):
    wanted_since: int | None = None
    blocked: tuple[int, int] | None = None
