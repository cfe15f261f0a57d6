"""Ordered lines by kind and place. Waiting requests and idle containers are both listed this way."""

from collections.abc import Callable, Hashable
from heapq import heappop, heappush
from typing import Any, Final, Generic, TypeAlias, TypeVar

from pipeline.core.resources import Resources

Member = TypeVar("Member")

Place: TypeAlias = tuple[str, str]
"""A scope (`container`, `node`, `rack` or `any`) and a name within it."""

ANYWHERE: Final[Place] = ("any", "*")
NO_PREFERENCE: Final[Place] = ("any", "")
"""Lists only the requests that name no host or rack."""

_SLACK: Final = 16  # stale keys that a heap may hold beyond twice its members
_MAX_VIEWS: Final = 32

Bulk: TypeAlias = tuple[int, int, int]


def bulk(size: Resources) -> Bulk:
    """Orders sizes by memory, then cpu, then the rest. A size sorts above any other that fits in it."""
    return size.get("memory", 0), size.get("cpu", 0), sum(size.values())


class Line(Generic[Member]):
    """Members in key order. A heap keeps the keys of those who left until they reach its top."""

    __slots__ = ("_heap", "_views", "members")

    def __init__(self) -> None:
        self.members: dict[Any, Member] = {}
        self._heap: list[Any] = []
        self._views: dict[Hashable, list[Any]] | None = None

    def add(self, key: Any, member: Member) -> None:
        members = self.members
        members[key] = member
        heappush(self._heap, key)
        longest = 2 * len(members) + _SLACK
        if len(self._heap) > longest:
            self._heap = sorted(members)
        if self._views:
            self._views = {name: view for name, view in self._views.items() if len(view) < longest}
            for view in self._views.values():
                heappush(view, key)

    def first(self) -> Member:
        heap = self._heap
        while heap[0] not in self.members:
            heappop(heap)
        return self.members[heap[0]]

    def first_passing(self, test: Callable[[Member], bool]) -> Member | None:
        """For a test whose answers change often. Those who fail are tested again next time."""
        failed: list[Any] = []
        found = self._pop_until(self._heap, test, failed)
        for key in failed:
            heappush(self._heap, key)
        return found

    def first_in_view(self, name: Hashable, test: Callable[[Member], bool]) -> Member | None:
        """For a lasting test, known by `name`. A member that fails is not tested until it is added again."""
        if test(first := self.first()):
            return first
        if self._views is None or len(self._views) > _MAX_VIEWS:
            self._views = {}
        if name not in self._views:
            self._views[name] = self._heap.copy()
        return self._pop_until(self._views[name], test, [])

    def _pop_until(self, heap: list[Any], test: Callable[[Member], bool], failed: list[Any]) -> Member | None:
        while heap:
            member = self.members.get(heap[0])
            if member is None:
                heappop(heap)
            elif test(member):
                return member
            else:
                failed.append(heappop(heap))
        return None


class Index(Generic[Member]):
    """Members of one kind are alike in size and signature, so a line's first speaks for all of it."""

    __slots__ = ("kinds",)

    def __init__(self) -> None:
        self.kinds: dict[Hashable, dict[Place, Line[Member]]] = {}

    def add(self, kind: Hashable, places: list[Place], key: Any, member: Member) -> None:
        lines = self.kinds.get(kind)
        if lines is None:
            lines = self.kinds[kind] = {}
        for place in places:
            line = lines.get(place)
            if line is None:
                line = lines[place] = Line()
            line.add(key, member)

    def remove(self, kind: Hashable, places: list[Place], key: Any) -> None:
        lines = self.kinds[kind]
        for place in places:
            members = lines[place].members
            del members[key]
            if not members:
                del lines[place]
        if not lines:
            del self.kinds[kind]
