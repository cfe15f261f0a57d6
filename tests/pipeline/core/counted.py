"""For tests of how much work a cycle does."""

from collections import Counter

from pipeline.core.scheduler import Scheduler
from tests.pipeline.core.driver import kind
from topics.codec import convert_event


class Counted:
    """A pool that counts the calls of some methods during its last cycle."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.scheduler = Scheduler()
        self.calls = Counter()

    def count(self, owner, *names):
        for name in names:
            self._monkeypatch.setattr(owner, name, self._counting(name, getattr(owner, name)))

    def _counting(self, name, function):
        def counted(*arguments, **keywords):
            self.calls[name] += 1
            return function(*arguments, **keywords)

        return counted

    def send(self, *events, after=1):
        """Returns how many decisions there were of each kind."""
        self.calls.clear()
        outcome = self.scheduler.cycle(self.scheduler.now + after * 1000, list(map(convert_event, events)))
        assert not outcome.refused
        self.decisions = outcome.decisions
        return Counter(map(kind, outcome.decisions))
