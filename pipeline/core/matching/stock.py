"""One owner's containers, with the idle ones listed by place and by how long they have been idle."""

from collections.abc import Hashable
from typing import Final, NamedTuple

from sortedcontainers import SortedList

from pipeline.core.matching.containers import Container
from pipeline.core.matching.index import ANYWHERE, Index, Place


class Cohort(NamedTuple):
    """Idle containers that follow one timetable, so that the longest idle is always the first due."""

    usable: bool
    reused: bool
    priority: int | None


_UNUSABLE: Final = Cohort(usable=False, reused=False, priority=None)
_REUSED: Final = Cohort(usable=True, reused=True, priority=None)


class _Listing(NamedTuple):
    kind: Hashable
    places: list[Place]
    cohort: Cohort | None


class Stock:
    """A container that is freed and matched in one cycle is never listed: listing waits until it is needed."""

    __slots__ = ("_listings", "_unlisted", "cohorts", "freed", "held", "idle", "index", "kept", "woken")

    def __init__(self) -> None:
        self.held: dict[str, Container] = {}
        self.idle: dict[str, Container] = {}  # the usable ones only
        self.kept: dict[str, Container] = {}
        self.freed: dict[str, Container] = {}  # idle since this cycle
        self.woken: dict[str, Container] = {}  # may now match a request that they have already seen
        self.index: Index[Container] = Index()
        self.cohorts: dict[Cohort, SortedList[tuple[int, str]]] = {}
        self._unlisted: dict[str, Container] = {}
        self._listings: dict[str, _Listing] = {}

    def has_idle(self) -> bool:
        """Usable or not."""
        return bool(self._unlisted or self._listings)

    def add_idle(self, container: Container) -> None:
        name = container.id
        self._unlisted[name] = container
        if container.usable():
            self.idle[name] = self.woken[name] = container.host.idle[name] = container

    def remove_idle(self, container: Container) -> None:
        """Call this before changing anything by which an idle container is listed."""
        name = container.id
        if name in self.idle:
            del self.idle[name], container.host.idle[name]
            self.woken.pop(name, None)
        if self._unlisted.pop(name, None) is None and name in self._listings:
            kind, places, cohort = self._listings.pop(name)
            if places:
                self.index.remove(kind, places, container)
            if cohort is not None:
                self.cohorts[cohort].remove(container.order)
                if not self.cohorts[cohort]:
                    del self.cohorts[cohort]

    def list_idle(self) -> None:
        """Bring `index` and `cohorts` up to date."""
        while self._unlisted:
            name, container = self._unlisted.popitem()
            kind, places, cohort = self._listings[name] = _listing(container, name in self.idle)
            if places:
                self.index.add(kind, places, container)
            if cohort is not None:
                if cohort not in self.cohorts:
                    self.cohorts[cohort] = SortedList()
                self.cohorts[cohort].add(container.order)

    def idle_between(self, cohort: Cohort, earliest: int, latest: int) -> list[Container]:
        """The members that became idle in this closed range of time."""
        return [self.held[name] for _, name in self.cohorts[cohort].irange((earliest, ""), (latest + 1, ""))]

    def next_idle_after(self, cohort: Cohort, time: int) -> int | None:
        for since, _ in self.cohorts[cohort].irange((time + 1, "")):
            return since
        return None


def _listing(container: Container, usable: bool) -> _Listing:
    if not usable:
        return _Listing(None, [], _UNUSABLE)
    host = container.host
    places = [ANYWHERE, ("node", host.name)]
    if host.rack is not None:
        places.append(("rack", host.rack))
    cohort = _REUSED if container.reused else Cohort(usable=True, reused=False, priority=container.priority)
    kind = (tuple(container.size.items()), container.signature, cohort)
    return _Listing(kind, places, None if container.kept else cohort)
