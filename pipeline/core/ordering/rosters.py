"""Sorted lists of lines that can be searched without touching the lines."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from itertools import compress, count
from typing import Any, Generic, TypeVar

from pipeline.core.ordering.lines import Entry, Line
from pipeline.core.ordering.margins import Margin

Item = TypeVar("Item", bound=tuple[Any, ...])
Tag = TypeVar("Tag")


class Tagged(Generic[Item, Tag]):
    """Items in order. Tags are few and so stay in the processor's cache, which the items do not."""

    __slots__ = ("_tags", "items")

    def __init__(self) -> None:
        self.items: list[Item] = []
        self._tags: list[Tag] = []

    def add(self, item: Item, tag: Tag) -> None:
        index = bisect_left(self.items, item)
        self.items.insert(index, item)
        self._tags.insert(index, tag)

    def remove(self, item: Item) -> None:
        index = bisect_left(self.items, item)
        del self.items[index], self._tags[index]

    def having(self, tags: Mapping[Tag, object]) -> Iterator[Item]:
        return map(self.items.__getitem__, compress(count(), map(tags.__contains__, self._tags)))


class Roster:
    """Lines of any queues."""

    __slots__ = ("filed", "margins", "unfiled")

    def __init__(self) -> None:
        self.unfiled: list[Entry] = []
        self.filed: list[Entry] = []
        self.margins: dict[Margin, int] = {}  # how many of its lines are filed under each

    def add(self, line: Line) -> None:
        insort(self.filed if line.files else self.unfiled, line.entry)
        for file in line.files:
            self.margins[file.margin] = self.margins.get(file.margin, 0) + 1
            file.rosters[self] = file.rosters.get(self, 0) + 1

    def remove(self, line: Line) -> None:
        entries = self.filed if line.files else self.unfiled
        del entries[bisect_left(entries, line.entry)]
        for file in line.files:
            if others := self.margins.pop(file.margin) - 1:
                self.margins[file.margin] = others
            if others := file.rosters.pop(self) - 1:
                file.rosters[self] = others
