"""The lines that are awake, or at one gate, in order of their standing among all queues."""

from bisect import bisect_left, insort

from pipeline.core.ordering.lines import Entry, Line
from pipeline.core.ordering.margins import Margin


class Roster:
    __slots__ = ("filed", "margins", "unfiled")

    def __init__(self) -> None:
        self.unfiled: list[Entry] = []
        self.filed: list[Entry] = []
        self.margins: dict[Margin, int] = {}  # how many of its lines are filed under each

    def add(self, line: Line) -> None:
        insort(self.filed if line.files else self.unfiled, line.entry)
        for file in line.files:
            self.margins[file.margin] = self.margins.get(file.margin, 0) + 1
            insort(file.by_roster.setdefault(self, []), line.entry)

    def remove(self, line: Line) -> None:
        entries = self.filed if line.files else self.unfiled
        del entries[bisect_left(entries, line.entry)]
        for file in line.files:
            if others := self.margins.pop(file.margin) - 1:
                self.margins[file.margin] = others
            entries = file.by_roster[self]
            del entries[bisect_left(entries, line.entry)]
            if not entries:
                del file.by_roster[self]
