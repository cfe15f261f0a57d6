"""A node's devices of one resource, grouped by what is free, so that no question has to visit each of them."""

from collections.abc import Collection
from typing import Final

from topics.quantities import WHOLE

_MANY: Final = 16  # more adjacent devices than this are quicker to treat as one range


def _range_of(first: int, count: int) -> int:
    return ((1 << count) - 1) << first


class Devices:
    __slots__ = ("free", "levels", "total", "unhealthy")

    def __init__(self, free: list[int], unhealthy: int, levels: dict[int, int]) -> None:
        """A set of devices is an integer, with a bit for each index."""
        self.free = free  # negative for a device that is overbooked, or gone but in use
        self.total = sum(free)
        self.unhealthy = unhealthy
        self.levels = levels  # for each free amount above 0, the healthy devices that have it

    def copy(self) -> "Devices":
        return Devices(list(self.free), self.unhealthy, dict(self.levels))

    def take(self, index: int, amount: int) -> None:
        """A negative amount is given back."""
        before, bit, levels = self.free[index], 1 << index, self.levels
        after = self.free[index] = before - amount
        self.total -= amount
        if self.unhealthy & bit:
            return
        if before > 0:
            if others := levels[before] ^ bit:
                levels[before] = others
            else:
                del levels[before]
        if after > 0:
            levels[after] = levels.get(after, 0) | bit

    def take_whole(self, indices: tuple[int, ...], sign: int) -> None:
        """As `take` for each, with one change to `levels` for all that are healthy and shared with nobody."""
        free, before, moved = self.free, WHOLE if sign > 0 else 0, 0
        if len(indices) > _MANY and (moved := self._as_one_range(indices, before)):
            free[indices[0] : indices[-1] + 1] = [WHOLE - before] * len(indices)
        for index in () if moved else indices:
            if free[index] == before and not self.unhealthy >> index & 1:
                free[index] = WHOLE - before
                moved |= 1 << index
            else:
                self.take(index, sign * WHOLE)
        self.total -= sign * WHOLE * moved.bit_count()
        if untouched := self.levels.pop(WHOLE, 0) ^ moved:
            self.levels[WHOLE] = untouched

    def _as_one_range(self, indices: tuple[int, ...], free: int) -> int:
        """Their set, if they are adjacent, healthy and all have this much free. Otherwise 0."""
        first, count = indices[0], len(indices)
        devices = _range_of(first, count)
        is_plain = not devices & self.unhealthy and self.free[first : first + count].count(free) == count
        return devices if is_plain and indices == tuple(range(first, first + count)) else 0

    def largest_request(self) -> int:
        untouched = self.levels.get(WHOLE, 0).bit_count()
        return min(untouched * WHOLE if untouched else max(self.levels, default=0), self.total)

    def fractions(self, amount: int) -> int:
        """How many requests for this part of a device fit."""
        shared = sum([free // amount * devices.bit_count() for free, devices in self.levels.items()])
        return min(shared, self.total // amount)

    def spare(self) -> int:
        return sum([free * devices.bit_count() for free, devices in self.levels.items()])

    def first_with(self, free: int) -> int:
        devices = self.levels[free]
        return (devices & -devices).bit_length() - 1

    def untouched(self, count: int) -> list[int]:
        """The first so many healthy devices that are wholly free. There must be enough."""
        devices, indices = self.levels[WHOLE], []
        if count > _MANY:
            first = self.first_with(WHOLE)
            if not _range_of(first, count) & ~devices:
                return list(range(first, first + count))
        for _ in range(count):
            lowest = devices & -devices
            indices.append(lowest.bit_length() - 1)
            devices ^= lowest
        return indices

    def counts(self) -> list[tuple[int, int]]:
        """Each free amount above 0, from the least, and how many healthy devices have it."""
        return sorted([(free, devices.bit_count()) for free, devices in self.levels.items()])

    def usable(self) -> list[int]:
        """The free amount of each device, or 0 for one that is unhealthy or overbooked."""
        return [0 if free < 0 or self.unhealthy >> index & 1 else free for index, free in enumerate(self.free)]


def devices_with(free: list[int], unhealthy: Collection[int]) -> Devices:
    left_out = sum([1 << index for index in set(unhealthy)])
    levels: dict[int, int] = {}
    if free and free.count(WHOLE) == len(free):
        levels[WHOLE] = (1 << len(free)) - 1
    else:
        for index, amount in enumerate(free):
            if amount > 0:
                levels[amount] = levels.get(amount, 0) | 1 << index
    healthy = {amount: own for amount, each in levels.items() if (own := each & ~left_out)}
    return Devices(free, left_out, healthy)
