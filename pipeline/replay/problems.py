"""What a reader or a replay has to tell its user on the way."""

from collections.abc import Callable


class Problems:
    """Passes each message on at once and keeps only a count, so that a bad log costs no memory."""

    def __init__(self, write: Callable[[str], object] = lambda message: None) -> None:
        self._write = write
        self.bad_lines = 0

    def bad_line(self, source: str, line: int, cause: str) -> None:
        self.bad_lines += 1
        self._write(f"{source}:{line}: {' '.join(cause.splitlines())}")

    def warn(self, message: str) -> None:
        self._write(f"warning: {message}")

    def note(self, message: str) -> None:
        self._write(f"note: {message}")
