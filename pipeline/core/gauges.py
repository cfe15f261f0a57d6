"""Something that waiting work can wait on."""

from typing import TypeAlias


class Gauge:
    """A reading that only rises when something is released or added."""

    def reading(self, enough: int) -> int:
        """May stop counting at `enough`."""
        raise NotImplementedError

    def watch(self) -> None:
        """Work now waits on it."""

    def unwatch(self) -> None:
        """No work waits on it any more."""


Bar: TypeAlias = tuple[Gauge, int]
"""A gauge and the reading that it has yet to reach."""
