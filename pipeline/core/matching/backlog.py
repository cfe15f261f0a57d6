"""One owner's waiting requests, by priority and place."""

from bisect import insort
from collections.abc import Iterator
from typing import TypeAlias

from pipeline.core.matching.index import ANYWHERE, NO_PREFERENCE, Index, Place, bulk
from pipeline.core.matching.requests import SHARED, Request, Shortage

View: TypeAlias = tuple[int, bool]
"""What decides which requests containers see: the top priority, and whether any there prefers a place."""

_Want: TypeAlias = tuple[tuple[tuple[str, int], ...], tuple[str, ...], tuple[str, ...]]


def rank_of(request: Request) -> int:
    """`order` as one integer, which heaps compare faster."""
    return request.order[0] << 32 | request.order[1]


class Entry:
    """A waiting request. `home` is the host that it inherited from its target."""

    __slots__ = (
        "bulk",
        "home",
        "homeless",
        "hosts",
        "kind",
        "located",
        "owner",
        "places",
        "rank",
        "request",
        "waiting",
        "want",
    )

    def __init__(self, request: Request, home: str | None) -> None:
        self.request = request
        self.rank = rank_of(request)
        self.owner = request.owner or SHARED
        self.home = home
        self.homeless = home is None and request.target is not None
        hosts = request.hosts if home is None else (*request.hosts, home)
        self.hosts: tuple[str, ...] = hosts if len(hosts) < 2 else tuple(dict.fromkeys(hosts))
        self.located = bool(hosts or request.racks)
        self.bulk = bulk(request.size)
        size = tuple(request.size.items())
        self.kind = (size, request.signature, request.accepts)
        self.want: _Want = (size, self.hosts, request.racks)
        self.places: list[Place] = []
        self.waiting = True

    def locate(self, racks_of_hosts: list[str]) -> None:
        places = [ANYWHERE] if self.located else [ANYWHERE, NO_PREFERENCE]
        if self.request.target is not None:
            places.append(("container", self.request.target))
        for host in self.hosts:
            places.append(("node", host))
        racks = [*self.request.racks, *racks_of_hosts]
        for rack in racks if len(racks) < 2 else list(dict.fromkeys(racks)):
            places.append(("rack", rack))
        self.places = places


class Tier:
    """The requests of one owner and priority. `fresh` are those that idle containers have not yet seen."""

    __slots__ = ("entries", "fresh", "homeless", "index", "located", "owner", "priority", "wants")

    def __init__(self, owner: str, priority: int) -> None:
        self.owner = owner
        self.priority = priority
        self.entries: dict[int, Entry] = {}
        self.index: Index[Entry] = Index()
        self.located = 0  # how many prefer a place
        self.homeless = 0  # how many have a target but not its host
        self.wants: dict[_Want, int] = {}
        self.fresh: list[Entry] = []

    def targets(self, container: str) -> bool:
        place = ("container", container)
        return any(place in lines for lines in self.index.kinds.values())


class Backlog:
    __slots__ = ("_freshened", "_priorities", "tiers", "top")

    def __init__(self) -> None:
        self.tiers: dict[int, Tier] = {}
        self.top: Tier | None = None
        self._priorities: list[int] = []
        self._freshened: list[Tier] = []

    def view(self) -> View | None:
        return None if self.top is None else (self.top.priority, self.top.located > 0)

    def by_urgency(self) -> Iterator[Tier]:
        for priority in reversed(self._priorities):
            yield self.tiers[priority]

    def add(self, entry: Entry) -> None:
        priority = entry.request.priority
        tier = self.tiers.get(priority)
        if tier is None:
            tier = self.tiers[priority] = Tier(entry.owner, priority)
            insort(self._priorities, priority)
            self.top = self.tiers[self._priorities[-1]]
        tier.entries[entry.rank] = entry
        tier.index.add(entry.kind, entry.places, entry.rank, entry)
        tier.located += entry.located
        tier.homeless += entry.homeless
        tier.wants[entry.want] = tier.wants.get(entry.want, 0) + 1
        if not tier.fresh:
            self._freshened.append(tier)
        tier.fresh.append(entry)

    def remove(self, entry: Entry) -> None:
        tier = self.tiers[entry.request.priority]
        del tier.entries[entry.rank]
        if not tier.entries:
            tier.index.kinds.clear()
            del self.tiers[tier.priority]
            self._priorities.remove(tier.priority)
            self.top = self.tiers[self._priorities[-1]] if self._priorities else None
            return
        tier.index.remove(entry.kind, entry.places, entry.rank)
        tier.located -= entry.located
        tier.homeless -= entry.homeless
        if others := tier.wants.pop(entry.want) - 1:
            tier.wants[entry.want] = others

    def end_cycle(self) -> None:
        while self._freshened:
            self._freshened.pop().fresh.clear()

    def shortages(self, owner: str | None) -> Iterator[Shortage]:
        for tier in self.by_urgency():
            for (size, hosts, racks), count in sorted(tier.wants.items()):
                yield Shortage(owner, dict(size), tier.priority, hosts, racks, count)
