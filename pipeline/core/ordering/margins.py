"""Lines that have had to borrow, filed under the part of their queue's guarantee that they lacked.

A queue at the edge of its guarantee crosses it with every start and finish. Its lines stay where they are
meanwhile, and only whole files are listed and unlisted.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from typing import TYPE_CHECKING, TypeAlias

from pipeline.core.quota.accounts import Account, Charges
from pipeline.core.quota.bounds import Slot
from pipeline.core.quota.tree import Queue

if TYPE_CHECKING:
    from pipeline.core.ordering.lines import Entry, Line
    from pipeline.core.ordering.rosters import Roster

Listing: TypeAlias = tuple[int, int, "File"]
"""The standing of a file's first line. The `id` after it is for a line that is first in two files."""


class Margin:
    """So much of one flavor and resource, unused and within a queue's own guarantee."""

    __slots__ = ("files", "listed")

    def __init__(self) -> None:
        self.files: dict[Queue, File] = {}
        self.listed: list[Listing] = []  # in order, the files of the queues that have it


class File:
    """The lines of one queue that need one margin."""

    __slots__ = ("account", "amount", "entries", "listing", "margin", "queue", "rosters")

    def __init__(self, queue: Queue, margin: Margin, account: Account, amount: int) -> None:
        self.queue = queue
        self.margin = margin
        self.account = account
        self.amount = amount
        self.entries: list[Entry] = []
        self.rosters: dict[Roster, int] = {}  # how many of them are in each
        self.listing: Listing | None = None

    def enlist(self) -> None:
        self.listing = (self.entries[0][0], id(self), self)
        insort(self.margin.listed, self.listing)

    def unlist(self) -> None:
        if self.listing is not None:
            del self.margin.listed[bisect_left(self.margin.listed, self.listing)]
            self.listing = None


class Margins:
    def __init__(self) -> None:
        self._margins: dict[tuple[Slot, int], Margin] = {}
        self._files: dict[Queue, dict[File, None]] = {}
        self._changed: dict[Queue, None] = {}

    def file(self, line: Line, lacked: Charges) -> None:
        line.files = tuple([self._file_for(line.queue, account, amount) for account, amount in lacked])
        for file in line.files:
            file.unlist()
            insort(file.entries, line.entry)
        self._changed[line.queue] = None

    def unfile(self, line: Line) -> Charges:
        """Returns what it was filed under."""
        files, line.files = line.files, ()
        for file in files:
            file.unlist()
            del file.entries[bisect_left(file.entries, line.entry)]
            if not file.entries:
                del self._files[line.queue][file], file.margin.files[line.queue]
                if not file.margin.files:
                    del self._margins[file.account.slot, file.amount]
        self._changed[line.queue] = None
        return [(file.account, file.amount) for file in files]

    def _file_for(self, queue: Queue, account: Account, amount: int) -> File:
        margin = self._margins.get((account.slot, amount))
        if margin is None:
            margin = self._margins[account.slot, amount] = Margin()
        file = margin.files.get(queue)
        if file is None:
            file = margin.files[queue] = File(queue, margin, account, amount)
            self._files.setdefault(queue, {})[file] = None
        return file

    def use_changed(self, queue: Queue) -> None:
        if queue in self._files:
            self._changed[queue] = None

    def review(self) -> None:
        """Afterwards a file is listed exactly if its queue has the margin."""
        for queue in self._changed:
            for file in self._files[queue]:
                account = file.account
                if account.used + file.amount <= account.quota:
                    if file.listing is None:
                        file.enlist()
                elif file.listing is not None:
                    file.unlist()
        self._changed.clear()
