"""The ids of finished workloads and released containers, so that a late repeat changes nothing."""

from collections import deque

from topics.config import Retention
from topics.times import to_millis


class Tombstones:
    """Keys are row keys: the live row of a workload is replaced by its tombstone."""

    def __init__(self) -> None:
        self.entries: dict[str, tuple[int, int]] = {}  # serial and time
        self.serial = 0
        self._oldest_first: deque[str] = deque()

    def add(self, key: str, now: int) -> None:
        self.serial += 1
        self.restore(key, self.serial, now)

    def restore(self, key: str, serial: int, time: int) -> None:
        """Call in order of serial."""
        self.entries[key] = (serial, time)
        self._oldest_first.append(key)

    def expire(self, now: int, retention: Retention) -> list[str]:
        expired = []
        horizon = now - to_millis(retention.seconds)
        keys = self._oldest_first
        while keys and (len(keys) > retention.ids or self.entries[keys[0]][1] < horizon):
            key = keys.popleft()
            del self.entries[key]
            expired.append(key)
        return expired
