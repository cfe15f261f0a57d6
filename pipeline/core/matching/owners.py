"""Everything that is kept for each owner."""

from pipeline.core.matching.backlog import Backlog, View
from pipeline.core.matching.stock import Stock


class Owner:
    __slots__ = ("backlog", "blocked", "name", "rescan", "seen", "stock", "timer", "wanted_since")

    def __init__(self, name: str) -> None:
        self.name = name
        self.backlog = Backlog()
        self.stock = Stock()
        self.seen: View | None = None  # the backlog as the last cycle left it
        self.rescan = False  # any idle container may now match any request
        self.wanted_since: int | None = None  # since when requests have waited that its containers may serve
        self.blocked: tuple[int, int] | None = None  # the top priority, and since when it could preempt
        self.timer: int | None = None

    def end_cycle(self) -> None:
        """Its idle containers have now seen every request."""
        self.seen = self.backlog.view
        self.rescan = False
        self.backlog.end_cycle()
        self.stock.woken.clear()
        self.stock.freed.clear()

    def search_start(self, idle_since: int, now: int) -> int:
        """A container searches from when it is idle and a request waits, whichever comes later."""
        return max(idle_since, now if self.wanted_since is None else self.wanted_since)
