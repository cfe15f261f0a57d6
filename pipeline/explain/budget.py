"""A bound on the time that a question takes."""

from time import monotonic, thread_time
from typing import Final

_PATIENCE: Final = 3


class Budget:
    """Seconds of processor time, so that a busy machine gives the same answer, if not much later."""

    def __init__(self, seconds: float) -> None:
        self._processor_deadline = thread_time() + seconds
        self._wall_deadline = monotonic() + _PATIENCE * seconds

    def left(self) -> float:
        return min(self._processor_deadline - thread_time(), (self._wall_deadline - monotonic()) / _PATIENCE)
