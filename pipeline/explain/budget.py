"""A bound on the time that a question takes."""

from time import monotonic, thread_time
from typing import Final

_WALL_TIME_FACTOR: Final = 3


class OutOfTimeError(Exception):
    pass


class Budget:
    """Counts CPU time, so that a busy machine gives the same answer. Wall time has a looser limit."""

    def __init__(self, seconds: float) -> None:
        self._processor_deadline = thread_time() + seconds
        self._wall_deadline = monotonic() + _WALL_TIME_FACTOR * seconds

    def left(self) -> float:
        by_wall_time = (self._wall_deadline - monotonic()) / _WALL_TIME_FACTOR
        return min(self._processor_deadline - thread_time(), by_wall_time)

    def check(self) -> None:
        if self.left() <= 0:
            raise OutOfTimeError
